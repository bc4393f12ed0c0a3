"""A vocabulary as the decoder reads it: each token's symbols, and what it can continue."""

import numpy as np

from vllm_hangul_bias.automaton.markers import Markers, control_name
from vllm_hangul_bias.tokenizer.vocabulary import Vocabulary
from vllm_hangul_bias_kernels import tables as t

# A token's lead says how it begins. HEX + n is n hex digits and then something else; a token with
# four of them, or with nothing else, is at HEX + 4. The order makes each expectation's a range.
HEX = 0
LETTER_U, U_AND_DIGIT, BACKSLASH, CONTINUATION_BYTE, LEADS = range(HEX + 5, HEX + 10)
# Inside an escape, a token that leaves it unfinished and goes on is ordinary text.
CONTINUING_LEADS = {
    t.NOTHING: range(0),
    t.CONTINUATION: range(CONTINUATION_BYTE, LEADS),
    t.PAIR_BACKSLASH: range(BACKSLASH, CONTINUATION_BYTE),
    t.PAIR_U: range(LETTER_U, BACKSLASH),
    t.PAIR_DIGIT: range(HEX + 1, LETTER_U),
    t.ESCAPE_U: range(U_AND_DIGIT, BACKSLASH),
    t.FOUR_DIGITS: range(HEX + 4, LETTER_U),
    t.THREE_DIGITS: range(HEX + 3, LETTER_U),
    t.TWO_DIGITS: range(HEX + 2, LETTER_U),
    t.ONE_DIGIT: range(HEX + 1, LETTER_U),
}


class Spelling:
    """Spells `tokens` ids. One that writes no text, or is past the vocabulary, is one symbol."""

    def __init__(
        self, vocabulary: Vocabulary, markers: Markers, decoder: t.Decoder, tokens: int
    ) -> None:
        lengths = np.diff(vocabulary.offsets)
        is_text = np.zeros(tokens, dtype=bool)
        is_text[: len(vocabulary)] = ~vocabulary.is_control & (lengths > 0)
        sizes = np.ones(tokens, dtype=np.int32)
        sizes[is_text] = lengths[is_text[: len(vocabulary)]]
        self.offsets = np.append(0, np.cumsum(sizes)).astype(np.int32)
        self.symbols = symbols = np.full(self.offsets[-1], t.CONTROL_SYMBOL, dtype=np.int16)
        symbols[np.repeat(is_text, sizes)] = vocabulary.data[
            np.repeat(is_text[: len(lengths)], lengths)
        ]
        for token in vocabulary.control_ids:
            kind = markers.kinds.get(control_name(vocabulary, token), t.CONTROL)
            symbols[self.offsets[token]] += kind - t.CONTROL

        self.lead = self._leads(sizes, decoder.branch >= 0)
        # [tokens] bool: it holds `\u`, so in JSON some of its letters may spell a character.
        self.holds_escape = np.zeros(tokens, dtype=bool)
        at = np.flatnonzero(symbols[:-1] == ord("\\"))
        at = at[symbols[at + 1] == ord("u")]
        owners = np.searchsorted(self.offsets, at, side="right") - 1
        self.holds_escape[owners[at + 1 < self.offsets[owners + 1]]] = True

    def _leads(self, sizes: np.ndarray, meets: np.ndarray) -> np.ndarray:
        starts, is_digit = self.offsets[:-1], meets[t.ONE_DIGIT]
        # A short token counts as going on with its last symbol.
        first, *others = (self.symbols[starts + np.minimum(n, sizes - 1)] for n in range(4))
        lead = HEX + np.logical_and.accumulate(is_digit[[first, *others]]).sum(axis=0)
        is_u = first == ord("u")
        lead[is_u] = np.where(is_digit[others[0][is_u]], U_AND_DIGIT, LETTER_U)
        lead[first == ord("\\")] = BACKSLASH
        lead[meets[t.CONTINUATION][first]] = CONTINUATION_BYTE
        return lead
