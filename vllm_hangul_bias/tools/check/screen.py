"""Look at many texts at once, to find the few that the matcher has to read."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from vllm_hangul_bias.automaton.matcher import TextVerdicts
from vllm_hangul_bias.categories import characters
from vllm_hangul_bias.categories.character_kinds import character_kinds
from vllm_hangul_bias.policy.policy import Policy
from vllm_hangul_bias.tools.check import drift
from vllm_hangul_bias.tools.check.batch import Batch
from vllm_hangul_bias.tools.check.findings import REPLACEMENT, Finding, find_runs
from vllm_hangul_bias.tools.check.language import own_scripts
from vllm_hangul_bias.tools.check.prose import (
    kinds_that_leave_prose,
    markers_in_plain_characters,
    text_rules,
)
from vllm_hangul_bias_kernels import tables as t

# The bits that describe a character. Those of a text are the union of its characters'.
_SUSPECT, _LEAVES_PROSE, _FOREIGN = (1 << bit for bit in range(3))


class Screened(NamedTuple):
    """Texts are given by their index. One that stands in no field has no fault."""

    mixed: set[int]  # it may have a fault, and may hold more than prose
    suspect: set[int]  # it is all prose, and has a character that is broken or may be banned
    drifted_lines: dict[int, list[int]]  # out of the policy's own language, if it is all prose


class Screen:
    """For one policy, which is not `auto`."""

    def __init__(self, policy: Policy) -> None:
        self._scripts = own_scripts(policy)
        is_foreign = drift.foreign_kinds(self._scripts)
        penalty = text_rules().compile(replace(policy, own_drift=0.0)).tables.penalty
        penalty = penalty[:, : len(is_foreign)]
        self._prose_penalty = penalty[t.ANSWER]
        is_suspect = (penalty <= t.BANNED).any(axis=0)
        # A backslash may start the escape of any character.
        is_suspect[character_kinds().kinds[[ord(REPLACEMENT), ord("\\")]]] = True
        leaves = kinds_that_leave_prose()[: len(is_foreign)]
        bits = is_suspect * _SUSPECT | leaves * _LEAVES_PROSE | is_foreign * _FOREIGN
        self._bits = bits.astype(np.uint8)[character_kinds().kinds]

    def __call__(self, texts: Sequence[str]) -> Screened:
        batch = Batch(texts)
        bits = np.bitwise_or.reduceat(self._bits.take(batch.points), batch.starts)
        for name in markers_in_plain_characters():
            if name in batch.joined:
                bits[[name in text for text in texts]] |= _LEAVES_PROSE
        is_mixed = (bits & _LEAVES_PROSE != 0) & (bits != _LEAVES_PROSE)
        is_suspect = bits & (_SUSPECT | _LEAVES_PROSE) == _SUSPECT
        mixed, suspect = (set(mask.nonzero()[0].tolist()) for mask in (is_mixed, is_suspect))
        return Screened(mixed, suspect, drift.drifted_lines(batch, self._scripts))

    def findings(self, text: str) -> list[Finding]:
        """Return the findings in a text that is all prose, with no gloss and nothing exempt."""
        kinds = character_kinds().kinds.take(characters.code_points(text))
        modes, is_exempt = np.full(len(text), t.ANSWER), np.zeros(len(text), dtype=bool)
        verdicts = TextVerdicts(modes, kinds, self._prose_penalty.take(kinds), is_exempt)
        return find_runs(text, verdicts)[0]
