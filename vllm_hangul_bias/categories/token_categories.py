"""The categories of whole tokens, under the names that Llama4 Token Editor gave them."""

from collections.abc import Iterable, Mapping

import numpy as np

from vllm_hangul_bias.categories.alphabet import Alphabet
from vllm_hangul_bias.categories.names import ID_LIST
from vllm_hangul_bias.categories.pieces import Pieces
from vllm_hangul_bias.tokenizer.vocabulary import Vocabulary
from vllm_hangul_bias_kernels import tables as t

MAX_ID_LISTS = 64


def token_categories(pieces: Pieces, alphabet: Alphabet) -> dict[str, np.ndarray]:
    """Return [tokens] bool for each name in `presets.TOKEN_CATEGORIES`."""

    def count(kinds: Iterable[int]) -> np.ndarray:
        chosen = np.zeros(alphabet.kinds, dtype=bool)
        chosen[list(kinds)] = True
        return pieces.count(chosen[pieces.kinds])

    covers = alphabet.categories
    letters = count(np.flatnonzero(covers["latin"][:128]))
    signs = count(np.flatnonzero(covers["punctuation"] | covers["symbol"] | covers["emoji"]))
    after_space = pieces.counts - (pieces.first_byte == ord(" "))

    has_head = pieces.heads > 0
    can_be_written = (count([t.INVALID]) == has_head) & (pieces.heads <= 3)
    syllable_starts = np.flatnonzero(alphabet.completions[:, t.SYLLABLE]) + alphabet.character_kinds
    # Any one or two continuation bytes end some syllable.
    partial = can_be_written & ((has_head & (pieces.heads <= 2)) | (count(syllable_starts) > 0))
    complete = count([t.SYLLABLE]) > 0
    found = {
        "complete_hangul": complete,
        "partial_hangul": partial,
        "hangul_possible": complete | partial | (count([t.JAMO]) > 0),
        "pure_english": (letters > 0) & (letters == after_space),
        "english_containing": letters > 0,
        "special_char": (signs > 0) & (signs == after_space),
    }
    return found | {"uncategorized": pieces.is_ordinary & ~np.any(list(found.values()), axis=0)}


def id_categories(
    vocabulary: Vocabulary, id_lists: Mapping[str, Iterable[int]]
) -> dict[str, np.ndarray]:
    """Return [tokens] bool for each `ids.NAME`. Control tokens join none."""
    if len(id_lists) > MAX_ID_LISTS:
        raise ValueError(f"{len(id_lists)} ID lists are given; the limit is {MAX_ID_LISTS}.")
    found = {}
    for name, listed in id_lists.items():
        category = f"ids.{name.lower()}"
        if not ID_LIST.fullmatch(category):
            raise ValueError(f"The list name {name!r} must be 1 to 64 letters, digits, _ or -.")
        if category in found:
            raise ValueError(f"The list name {name!r} is given twice.")
        ids = list(listed)
        if stray := [token for token in ids if not 0 <= token < len(vocabulary)]:
            raise ValueError(
                f"The list {name!r} holds id {stray[0]}, but this tokenizer's ids run from 0 to "
                f"{len(vocabulary) - 1}. Was it made for another model?"
            )
        found[category] = np.zeros(len(vocabulary), dtype=bool)
        found[category][ids] = ~vocabulary.is_control[ids]
    return found
