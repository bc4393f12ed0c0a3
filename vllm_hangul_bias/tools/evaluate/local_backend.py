"""Ask a transformers model in this process."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from vllm_hangul_bias.tools.evaluate.backend import GREETING, Keep
from vllm_hangul_bias.tools.evaluate.local_requests import local_request
from vllm_hangul_bias.tools.evaluate.markers import open_thought
from vllm_hangul_bias.tools.evaluate.plan import Arm, Batch, Question
from vllm_hangul_bias.tools.evaluate.replies import Failure, Reply

if TYPE_CHECKING:
    from vllm_hangul_bias.tools.local_model import LocalModel

# Prompts are padded to the longest beside them, so a much longer one runs apart.
_SHORT_PROMPT = 64


class _Prepared(NamedTuple):
    ids: list[int]
    sampling: dict[str, Any]
    thought: str  # the marker with which the prompt opens one


@dataclass
class LocalBackend:
    model: str
    trust_remote_code: bool
    dtype: str | None = None
    _prepared: dict[Question, _Prepared] = field(default_factory=dict, init=False)

    @property
    def settings(self) -> dict[str, Any]:
        return {"model": self.model} | ({"dtype": self.dtype} if self.dtype else {})

    @cached_property
    def _loaded(self) -> "LocalModel":
        # Late, so that reporting on saved answers loads neither torch nor the model.
        from vllm_hangul_bias.tools.local_model import LocalModel

        return LocalModel(self.model, trust_remote_code=self.trust_remote_code, dtype=self.dtype)

    def refusals(self, questions: Sequence[Question]) -> dict[Question, str]:
        model, refused = self._loaded, {}
        for question in questions:
            try:
                prompt, options, sampling = local_request(question)
                ids = model.encode(prompt, **options)
                model.check_length(ids, sampling["max_tokens"])
            except ValueError as error:
                refused[question] = str(error)
            else:
                thought = open_thought(model.tokenizer.decode(ids))
                self._prepared[question] = _Prepared(ids, sampling, thought)
        return refused

    def verify(self, arms: Sequence[Arm], questions: Sequence[Question]) -> None:
        for arm in arms:
            self._loaded.answer([GREETING], arm.sent, max_tokens=1)

    def ask(self, arm: Arm, batches: Sequence[Batch], keep: Keep) -> None:
        for group in (group for batch in batches for group in self._groups(batch)):
            outcomes = self._answer([self._prepared[question] for question in group], arm)
            for question, outcome in zip(group, outcomes, strict=True):
                keep(question, outcome)

    def _groups(self, batch: Batch) -> Iterator[list[Question]]:
        """Yield the questions that can share one call of `generate`."""
        groups = defaultdict(list)
        for question in batch:
            ids, sampling, _ = self._prepared[question]
            size = (len(ids) // _SHORT_PROMPT).bit_length()
            groups[size, *sampling.items()].append(question)
        yield from groups.values()

    def _answer(self, group: list[_Prepared], arm: Arm) -> Sequence[Reply | Failure]:
        start = time.perf_counter()
        try:
            answers = self._loaded.generate(
                [one.ids for one in group], arm.sent, keeps_markers=True, **group[0].sampling
            )
        except ValueError as error:
            return [Failure(f"Its batch failed. {error}")] * len(group)
        # A batch runs until its longest answer ends, and each answer takes its share of the steps.
        step = (time.perf_counter() - start) / max(1, *(answer.tokens for answer in answers))
        return [
            Reply(one.thought + text, "length" if is_cut_off else "stop", tokens, step * tokens)
            for one, (text, tokens, is_cut_off) in zip(group, answers, strict=True)
        ]
