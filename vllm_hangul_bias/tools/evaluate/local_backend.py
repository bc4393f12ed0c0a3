"""Ask a transformers model in this process."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from vllm_hangul_bias.tools.evaluate.plan import Arm, Batch
from vllm_hangul_bias.tools.evaluate.prompts import Prompt, prompt_text
from vllm_hangul_bias.tools.evaluate.replies import GREETING, Failure, Keep, Reply

if TYPE_CHECKING:
    from vllm_hangul_bias.tools.local_model import LocalModel


@dataclass
class LocalBackend:
    model: str
    max_tokens: int
    temperature: float
    trust_remote_code: bool
    dtype: str | None = None

    @property
    def settings(self) -> dict[str, Any]:
        sampling = {"temperature": self.temperature, "max_tokens": self.max_tokens}
        return {"model": self.model} | ({"dtype": self.dtype} if self.dtype else {}) | sampling

    @cached_property
    def _loaded(self) -> "LocalModel":
        # Late, so that reporting on saved answers loads neither torch nor the model.
        from vllm_hangul_bias.tools.local_model import LocalModel

        return LocalModel(self.model, trust_remote_code=self.trust_remote_code, dtype=self.dtype)

    def verify(self, arms: Sequence[Arm]) -> None:
        for arm in arms:
            self._loaded.answer([GREETING], arm.spec, max_tokens=1)

    def ask(self, arm: Arm, batches: Sequence[Batch], keep: Keep) -> None:
        texts = [[_user_text(question.prompt) for question in batch] for batch in batches]
        for batch, prompts in zip(batches, texts, strict=True):
            outcomes = self._answer(prompts, arm, batch[0].seed)
            for question, outcome in zip(batch, outcomes, strict=True):
                keep(question, outcome)

    def _answer(self, prompts: list[str], arm: Arm, seed: int) -> Sequence[Reply | Failure]:
        start = time.perf_counter()
        try:
            answers = self._loaded.answer(
                prompts,
                arm.spec,
                max_tokens=self.max_tokens,
                temperature=self.temperature,
                seed=seed,
            )
        except ValueError as error:
            return [Failure(f"Its batch failed. {error}")] * len(prompts)
        # A batch runs until its longest answer ends, and each answer takes its share of the steps.
        step = (time.perf_counter() - start) / max(1, *(answer.tokens for answer in answers))
        return [
            Reply(text, "length" if is_cut_off else "stop", tokens, step * tokens)
            for text, tokens, is_cut_off in answers
        ]


def _user_text(prompt: Prompt) -> str:
    if isinstance(prompt, list) and [turn["role"] for turn in prompt] != ["user"]:
        raise ValueError(
            "A local model takes one user message for each prompt. For conversations, serve it "
            "and give --base-url, or pick one message with --field messages.-1.content."
        )
    return prompt_text(prompt)
