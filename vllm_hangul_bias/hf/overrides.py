"""Count the overrides in finished sequences.

A processor is never told which beams and drafts were kept. So each override is noted with the text
before it, and counted in those sequences that start with that text.
"""

import hashlib
from collections.abc import Collection
from itertools import compress

import numpy as np

from vllm_hangul_bias.hf.sequences import Row
from vllm_hangul_bias.policy.policy import Policy


class Overrides:
    """Those of one `generate` call, from its first step's [rows, length] ids."""

    def __init__(self, prompts: np.ndarray, rows: list[Row]) -> None:
        self._start = prompts.shape[1]
        self._policies = {
            _digest(prompt): matcher.policy
            for prompt, (matcher, _) in zip(prompts, rows, strict=True)
        }
        self._by_length: dict[int, set[bytes]] = {}

    def note(self, ids: np.ndarray, is_overridden: list[bool]) -> None:
        # It replaces a drafter's step, which comes before the model's own at the same length.
        self._by_length[ids.shape[1]] = {*map(_digest, compress(ids, is_overridden))}

    def count(
        self, sequence: np.ndarray, control_ids: Collection[int], padding: int | None
    ) -> tuple[Policy, int]:
        """Return the policy that ran, and the count. `padding` is a token that ends no answer."""
        policy = self._policies.get(_digest(sequence[: self._start]))
        if policy is None:
            raise ValueError(
                "report takes what the last generate call returned, each row with its prompt."
            )
        # A row that is done is padded while the others go on.
        end = len(sequence)
        while end > self._start and sequence[end - 1] in control_ids:
            end -= 1
        end += end < len(sequence) and sequence[end] != padding
        noted = ((n, found) for n, found in self._by_length.items() if found and n < end)
        return policy, sum(_digest(sequence[:length]) in found for length, found in noted)


def _digest(ids: np.ndarray) -> bytes:
    return hashlib.sha256(ids.astype(np.int64).tobytes()).digest()
