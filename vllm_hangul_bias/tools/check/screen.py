"""Look at many texts at once, to find the few that the matcher has to read."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vllm_hangul_bias.categories.character_kinds import character_kinds
from vllm_hangul_bias.policy.policy import Policy
from vllm_hangul_bias.tools.check import drift
from vllm_hangul_bias.tools.check.batch import Batch
from vllm_hangul_bias.tools.check.findings import REPLACEMENT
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
    """Texts are given by their index. One that stands in neither field has no fault."""

    unsure: list[int]  # it may have a finding, or it may drift and may hold more than prose
    drifted_lines: dict[int, list[int]]  # out of the policy's own language, if it is all prose


class Screen:
    """For one policy, which is not `auto`."""

    def __init__(self, policy: Policy) -> None:
        self._scripts = own_scripts(policy)
        is_foreign = drift.foreign_kinds(self._scripts)
        penalty = text_rules().compile(policy).tables.penalty[:, : len(is_foreign)]
        is_suspect = penalty.min(axis=0) <= t.BANNED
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
        (unsure,) = ((bits & _SUSPECT != 0) | (bits == _LEAVES_PROSE | _FOREIGN)).nonzero()
        return Screened(unsure.tolist(), drift.drifted_lines(batch, self._scripts))
