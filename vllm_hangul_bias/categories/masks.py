"""The boolean category masks of a vocabulary. Tokens with equal masks share a class."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from vllm_hangul_bias.categories.alphabet import Alphabet, installed_alphabet
from vllm_hangul_bias.categories.pieces import Pieces
from vllm_hangul_bias.categories.token_categories import id_categories, token_categories
from vllm_hangul_bias.tokenizer.vocabulary import Vocabulary


@dataclass(frozen=True, eq=False)
class Masks:
    """A class is a set of the alphabet's kinds and a *token kind*: its whole-token categories."""

    vocabulary: Vocabulary
    alphabet: Alphabet
    pieces: Pieces
    token_class: np.ndarray  # [tokens] int32
    class_kinds: np.ndarray  # [classes, alphabet kinds] bool
    class_token_kind: np.ndarray  # [classes] int32
    token_categories: dict[str, np.ndarray]  # name -> [token kinds] bool
    token_kind_is_ascii: np.ndarray  # [token kinds] bool

    def mask(self, name: str) -> np.ndarray:
        """Return [tokens] bool: the tokens in a category, or with a whole character of it."""
        if name in self.token_categories:
            by_class = self.token_categories[name][self.class_token_kind]
        elif name in self.alphabet.categories:
            by_class = self.class_kinds[:, np.flatnonzero(self.alphabet.categories[name])].any(1)
        else:
            raise ValueError(f"Unknown category {name!r}.")
        return by_class[self.token_class]


def build_masks(
    vocabulary: Vocabulary,
    id_lists: Mapping[str, Iterable[int]] | None = None,
    alphabet: Alphabet | None = None,
) -> Masks:
    """Sort every token into a class. `id_lists` gives the categories `ids.NAME`."""
    alphabet = alphabet or installed_alphabet()
    pieces = Pieces(vocabulary, alphabet)
    categories = token_categories(pieces, alphabet) | id_categories(vocabulary, id_lists or {})
    is_ascii = ~pieces.any(pieces.kinds >= 128)
    token_kind, kind_samples = number_rows([is_ascii, *categories.values()])

    kinds = merge_ascii(alphabet)[pieces.kinds]
    token_class, class_samples = number_rows([token_kind, *_bit_sets(pieces, kinds)])
    class_kinds = np.zeros((len(class_samples), alphabet.kinds), dtype=bool)
    for row, token in zip(class_kinds, class_samples, strict=True):
        row[kinds[pieces.starts[token] : pieces.starts[token + 1]]] = True
    return Masks(
        vocabulary,
        alphabet,
        pieces,
        token_class,
        class_kinds,
        token_kind[class_samples],
        {name: mask[kind_samples] for name, mask in categories.items()},
        is_ascii[kind_samples],
    )


def merge_ascii(alphabet: Alphabet) -> np.ndarray:
    """Map each kind to one of the same weight: regions tell ASCII apart, but no policy does."""
    covers = np.array(list(alphabet.categories.values()))[:, :128]
    group, samples = number_rows(covers[covers.any(axis=1)])
    return np.concatenate([samples[group], np.arange(128, alphabet.kinds)]).astype(np.int16)


def _bit_sets(pieces: Pieces, kinds: np.ndarray) -> Iterable[np.ndarray]:
    """Yield each token's set of kinds, 32 kinds at a time."""
    present = np.flatnonzero(np.bincount(kinds))
    is_new = np.ones(len(kinds), dtype=bool)
    is_new[1:] = (kinds[1:] != kinds[:-1]) | (pieces.tokens[1:] != pieces.tokens[:-1])
    kinds, tokens = kinds[is_new], pieces.tokens[is_new]
    for start in range(0, len(present), 32):
        word = present[start : start + 32]
        bits = np.zeros(present[-1] + 1, dtype=np.uint32)
        bits[word] = 1 << np.arange(len(word))
        chosen = (kinds >= word[0]) & (kinds <= word[-1])
        sets = np.zeros(len(pieces.counts), dtype=np.uint32)
        np.bitwise_or.at(sets, tokens[chosen], bits[kinds[chosen]])
        yield sets


def number_rows(columns: Iterable[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Number the distinct rows of columns of up to 32 bits. Also return one row of each."""
    key = None
    for column in columns:
        if key is None:
            key = np.zeros(len(column), dtype=np.int64)
        # Most columns are nearly all zero, so only the other rows get new numbers.
        rows = np.flatnonzero(column)
        _, split = np.unique(key[rows] << 32 | column[rows], return_inverse=True)
        key[rows] = key.max() + 1 + split
    assert key is not None
    group = (np.cumsum(np.bincount(key) > 0) - 1)[key].astype(np.int32)
    samples = np.zeros(group.max() + 1, dtype=np.int32)
    samples[group] = np.arange(len(group))
    return group, samples
