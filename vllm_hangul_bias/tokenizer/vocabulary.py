"""A tokenizer reduced to what the rules need: the raw bytes of each id."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """What each token id writes.

    tokens: by id, the bytes that the token adds in the middle of a text. A control token
        holds its name in UTF-8, and an id that the tokenizer does not use holds b"".
    control_ids: special tokens, markup and unused ids. They have no category.
    """

    tokens: Sequence[bytes] = field(repr=False)
    control_ids: frozenset[int] = field(repr=False)

    def __len__(self) -> int:
        return len(self.tokens)

    @cached_property
    def is_control(self) -> np.ndarray:
        """[tokens] bool."""
        mask = np.zeros(len(self), dtype=bool)
        mask[list(self.control_ids)] = True
        return mask

    @cached_property
    def data(self) -> np.ndarray:
        """[bytes] uint8: all tokens, joined."""
        return np.frombuffer(b"".join(self.tokens), dtype=np.uint8)

    @cached_property
    def offsets(self) -> np.ndarray:
        """[tokens + 1] int32: token `i` is `data[offsets[i]:offsets[i + 1]]`."""
        offsets = np.zeros(len(self) + 1, dtype=np.int32)
        np.cumsum(np.fromiter(map(len, self.tokens), np.int32, len(self)), out=offsets[1:])
        return offsets

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the bytes of every ordinary token, with its id.

        Control tokens count as gaps, so a fine-tune that renames or appends some keeps it.
        """
        ordinary = ~self.is_control
        lengths = np.diff(self.offsets)
        digest = hashlib.sha256(np.flatnonzero(ordinary).astype("<i4").tobytes())
        digest.update(lengths[ordinary].astype("<i4").tobytes())
        digest.update(self.data[np.repeat(ordinary, lengths)].tobytes())
        return digest.hexdigest()
