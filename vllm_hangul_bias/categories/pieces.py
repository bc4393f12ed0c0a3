"""Cut every token of a vocabulary into characters and fragments, all at once."""

import numpy as np

from vllm_hangul_bias.categories.alphabet import Alphabet
from vllm_hangul_bias.tokenizer.vocabulary import Vocabulary

_INVALID_UNIT = 0xFF  # no character starts with this byte


class Pieces:
    """A piece is a character, an unfinished one that ends its token, or invalid bytes.

    Continuation bytes that open a token are one invalid piece. Control tokens have no piece.
    """

    def __init__(self, vocabulary: Vocabulary, alphabet: Alphabet) -> None:
        self.is_ordinary = ~vocabulary.is_control & (np.diff(vocabulary.offsets) > 0)
        lengths = np.diff(vocabulary.offsets)
        data = vocabulary.data[np.repeat(self.is_ordinary, lengths)]
        lengths = lengths * self.is_ordinary
        ends = np.cumsum(lengths, dtype=np.int32)
        opens_piece = np.append(data & 0xC0 != 0x80, True)
        opens_piece[ends - lengths] = True
        edges = np.flatnonzero(opens_piece).astype(np.int32)
        at, sizes = edges[:-1], np.diff(edges)

        # [tokens + 1]: token `i` has the pieces from `starts[i]` to `starts[i + 1]`.
        self.starts = np.searchsorted(edges, np.append(np.int32(0), ends)).astype(np.int32)
        self.counts = np.diff(self.starts)
        self.tokens = np.repeat(np.arange(len(vocabulary), dtype=np.int32), self.counts)

        decoder = alphabet.decoder
        self.units = units = data[at].astype(np.int32)
        longer = np.flatnonzero(sizes > 1)
        for step in range(1, 5):
            byte = data[at[longer] + step]
            following, continues = decoder.follow(decoder.unit_pending[units[longer]], byte)
            units[longer] = np.where(continues, following, _INVALID_UNIT)
            longer = longer[sizes[longer] > step + 1]
        unfinished = np.flatnonzero(decoder.unit_pending.take(units))
        cut_short = unfinished[unfinished + 1 != self.starts[self.tokens[unfinished] + 1]]
        units[cut_short] = _INVALID_UNIT
        self.kinds = decoder.unit_kind.take(units).astype(np.int16)

        first = self.starts[:-1][self.is_ordinary]
        self.first_byte = np.zeros(len(vocabulary), dtype=np.uint8)
        self.first_byte[self.is_ordinary] = data[at[first]]
        # [tokens]: how many continuation bytes each opens with.
        self.heads = np.zeros(len(vocabulary), dtype=np.int32)
        self.heads[self.is_ordinary] = sizes[first]
        self.heads *= self.first_byte & 0xC0 == 0x80

    def count(self, chosen: np.ndarray) -> np.ndarray:
        """Return [tokens]: how many of each token's pieces are `chosen`."""
        totals = np.zeros(len(chosen) + 1, dtype=np.int32)
        np.cumsum(chosen, out=totals[1:])
        return np.diff(totals[self.starts])

    def any(self, chosen: np.ndarray) -> np.ndarray:
        return self.count(chosen) > 0
