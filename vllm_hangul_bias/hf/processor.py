"""The logits processor for transformers' `generate`."""

import weakref
from functools import cache, partial
from itertools import dropwhile
from typing import Any

import torch
from transformers import LogitsProcessor

from vllm_hangul_bias.automaton.compiler import Rules
from vllm_hangul_bias.automaton.format_setting import parse_markers
from vllm_hangul_bias.automaton.markers import Markers, vocabulary_markers
from vllm_hangul_bias.automaton.matcher import Matcher
from vllm_hangul_bias.automaton.prompts import PromptReader
from vllm_hangul_bias.categories.mask_file import load_masks
from vllm_hangul_bias.categories.masks import Masks, build_masks
from vllm_hangul_bias.hf.overrides import Overrides
from vllm_hangul_bias.hf.sequences import Sequences
from vllm_hangul_bias.policy.modes import Mode, parse_mode, report_field
from vllm_hangul_bias.policy.parser import parse_policy
from vllm_hangul_bias.policy.policy import check_id_lists
from vllm_hangul_bias.tokenizer import vocabulary_of
from vllm_hangul_bias_kernels.bias_torch import BiasRows
from vllm_hangul_bias_kernels.count_torch import add_and_count
from vllm_hangul_bias_kernels.tables import ENOUGH_TOKENS


class HangulBiasLogitsProcessor(LogitsProcessor):
    """Applies a policy in greedy, sampled, batched, beam and assisted `generate`.

    Pass it as `model.generate(..., logits_processor=[HangulBiasLogitsProcessor(tokenizer, "ko")])`.

    max_length: `generate`'s limit, prompt included. With it, no character is cut in half there.
    masks: the path of a mask file, needed only for its `ids.NAME` lists.
    prompt: the user's message, where `generate` does not show it: with an encoder, or embeddings.
    markers: a model's format, if its tokens do not show it. See `docs/formats.md`.
    mode: "report" also counts overrides, for `report`. "shadow" counts them and changes no score.

    One instance serves any number of `generate` calls, one at a time.
    """

    # Continuous batching shows a processor no history.
    supports_continuous_batching = False

    def __init__(
        self,
        tokenizer: Any,
        policy: object,
        max_length: int | None = None,
        *,
        masks: str | None = None,
        prompt: str | None = None,
        markers: object = None,
        mode: str = Mode.ENFORCE,
    ) -> None:
        if max_length is not None and (type(max_length) is not int or max_length < 1):
            raise ValueError(f"max_length must be a positive integer, not {max_length!r}.")
        self.policy, self.mode = parse_policy(policy), parse_mode(mode)
        self.max_length, self._prompt = max_length, prompt
        if masks is None:
            self._shared = _shared_for(tokenizer)
        else:
            self._shared = _Shared(load_masks(masks, vocabulary_of(tokenizer)), tokenizer)
        check_id_lists(self.policy, self._shared.masks.token_categories)
        self._markers = self._shared.markers(parse_markers(markers))
        # `generate` hands its processors to a draft model too, whose scores may be another shape.
        self._by_layout: dict[tuple, tuple[BiasRows, Sequences]] = {}
        # The model's own are last, since it checks every draft.
        self._overrides: dict[tuple, Overrides] = {}
        pads_with_its_end = self._shared.padding == getattr(tokenizer, "eos_token_id", None)
        self._padding = None if pads_with_its_end else self._shared.padding

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        """Return new scores: `generate(output_logits=True)` keeps the ones passed in."""
        if self.policy.is_off:
            return scores
        layout = (scores.shape[-1], scores.device, scores.dtype)
        if layout not in self._by_layout:
            rules, rows = self._shared.back_end(self._markers, *layout)
            self._by_layout[layout] = rows, Sequences(partial(self._begin, rules))
        rows, sequences = self._by_layout[layout]
        ids = input_ids.numpy(force=True)
        followed = sequences.follow(ids)
        left = ENOUGH_TOKENS if self.max_length is None else self.max_length - ids.shape[1] - 1
        if 0 <= left < ENOUGH_TOKENS:
            patches = [matcher.patch_at_limit(state, left) for matcher, state in followed]
        else:
            patches = [matcher.patch(state) for matcher, state in followed]
        if self.mode is Mode.ENFORCE:
            return rows.biased(scores, patches)
        overrides = self._overrides.pop(layout, None)
        if overrides is None or sequences.is_at_prompt:
            overrides = Overrides(ids, followed)
        self._overrides[layout] = overrides
        is_shadow, given = self.mode is Mode.SHADOW, scores.detach()
        out = given if is_shadow else rows.new_output(scores)
        flags = add_and_count(rows, given, patches, [is_shadow] * len(patches), out)
        overrides.note(ids, flags.tolist())
        if is_shadow:
            return scores
        return rows.biased(scores, patches) if scores.requires_grad else out

    def report(self, sequences: torch.Tensor) -> list[dict[str, object]]:
        """Return the policy and the overrides of each row that `generate` has just returned."""
        if not self.mode.counts:
            raise ValueError('report needs a processor made with mode="report" or mode="shadow".')
        if self.policy.is_off:
            return [report_field(str(self.policy), 0) for _ in sequences]
        if not self._overrides:
            raise ValueError("report comes after a generate call that used this processor.")
        *_, overrides = self._overrides.values()
        controls = self._shared.masks.vocabulary.control_ids
        counts = (overrides.count(r, controls, self._padding) for r in sequences.numpy(force=True))
        return [report_field(str(policy), count) for policy, count in counts]

    def _begin(self, rules: Rules, ids: list[int]) -> Matcher:
        if self._prompt is not None:
            return Matcher(rules, self._shared.prompts.read_text(self.policy, self._prompt), ids)
        vocabulary = rules.masks.vocabulary
        needs_prompt = self.policy.is_auto or self.policy.quote == "always"
        if needs_prompt and all(i in vocabulary.control_ids or i >= len(vocabulary) for i in ids):
            raise ValueError(
                f"The policy '{self.policy}' reads the prompt, and generate shows a processor none "
                "for an encoder-decoder model or for embeddings. Pass its text as prompt=."
            )
        # Some tokenizers pad with a token that would otherwise stand for an image.
        ids = list(dropwhile(lambda token: token == self._shared.padding, ids))
        reading, start = self._shared.prompts.read(self.policy, ids)
        return Matcher(rules, reading, ids, answer_start=start)


class _Shared:
    """What all processors for one tokenizer share."""

    def __init__(self, masks: Masks, tokenizer: Any = None) -> None:
        self.masks, self.padding = masks, getattr(tokenizer, "pad_token_id", None)
        # It keeps only the template's marks, so the tokenizer can still be collected.
        self.prompts = PromptReader(masks.vocabulary, tokenizer)
        self.markers = cache(partial(vocabulary_markers, masks.vocabulary, None))
        self.back_end = cache(self._back_end)

    def _back_end(
        self, markers: Markers, width: int, device: torch.device, dtype: torch.dtype
    ) -> tuple[Rules, BiasRows]:
        rules = Rules(self.masks, width, markers=markers)
        return rules, BiasRows(width, device, dtype)


_SHARED: weakref.WeakKeyDictionary[Any, tuple[object, _Shared]] = weakref.WeakKeyDictionary()


def _shared_for(tokenizer: Any) -> _Shared:
    # A tokenizer is changed in place, as by `add_tokens`.
    version = (
        len(tokenizer),
        *(getattr(tokenizer, n, None) for n in ("chat_template", "pad_token_id")),
    )
    if tokenizer not in _SHARED or _SHARED[tokenizer][0] != version:
        _SHARED[tokenizer] = (version, _Shared(build_masks(vocabulary_of(tokenizer)), tokenizer))
    return _SHARED[tokenizer][1]
