"""Has a whole line drifted out of the scripts that are wanted?"""

import re
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from vllm_hangul_bias.categories import characters
from vllm_hangul_bias.categories.character_kinds import character_kinds

LEAST_WORDS = 5
# Written without spaces, so every two of their letters count as a word.
_UNSPACED = ("han", "kana", "thai", "lao", "khmer", "myanmar", "tibetan")
_ADDRESS = re.compile(r"https?://[!-~]+")
# The bits that describe a character. Those of a word are the union of its characters'.
_OWN, _FOREIGN, _IS_UNSPACED, _ENDS_LINE, _SPACE = (1 << bit for bit in range(5))


class Lines(NamedTuple):
    """Each field is [lines]."""

    ends: np.ndarray  # the index of the line break, or the text's length
    own: np.ndarray  # words with a letter of a wanted script, as `iPhone은` is in Korean
    foreign: np.ndarray  # the other words with a letter

    @property
    def has_drifted(self) -> np.ndarray:
        return (self.own + self.foreign >= LEAST_WORDS) & (self.foreign > self.own)


def drifted_lines(text: str, scripts: frozenset[str]) -> list[int]:
    """Return the index of each line of five or more words that is mostly not in `scripts`.

    >>> drifted_lines("안녕하세요.\\nThis line is in English.", frozenset(["hangul"]))
    [1]
    """
    return count_words(text, scripts).has_drifted.nonzero()[0].tolist()


def count_words(text: str, scripts: frozenset[str], kinds: np.ndarray | None = None) -> Lines:
    """Count the words of each line, leaving out web addresses.

    `kinds` are those of `text` and one more line break, where they are known already.
    """
    bits = _bits_of_kinds(scripts).take(kinds_with_break(text) if kinds is None else kinds)
    for address in _ADDRESS.finditer(text):
        bits[address.start() : address.end()] = 0
    # A word is taken together with the space that ends it.
    (word_ends,) = (bits >= _SPACE).nonzero()
    words = np.bitwise_or.reduceat(bits, _starts(word_ends))
    is_own = words & _OWN
    counts = np.array([is_own, words & (_OWN | _FOREIGN) == _FOREIGN], dtype=np.int32)
    (letters,) = (bits & _IS_UNSPACED != 0).nonzero()
    if len(letters):
        word = word_ends.searchsorted(letters)
        is_counted = bits[letters] & _OWN == is_own[word]
        pairs = np.bincount(word[is_counted], minlength=len(words)) // 2
        counts *= pairs.clip(min=1)
    (last_words,) = (words & _ENDS_LINE != 0).nonzero()
    own, foreign = np.add.reduceat(counts, _starts(last_words), axis=1)
    return Lines(word_ends[last_words], own, foreign)


def kinds_with_break(text: str) -> np.ndarray:
    """Return the kind of each character, and of a line break after the last."""
    return character_kinds().kinds.take(characters.code_points(text + "\n"))


def foreign_kinds(scripts: frozenset[str]) -> np.ndarray:
    """Return [character kinds] bool: the letters of other scripts."""
    return _bits_of_kinds(scripts) & _FOREIGN != 0


def _starts(ends: np.ndarray) -> np.ndarray:
    return np.concatenate(([0], ends[:-1] + 1))


@lru_cache(maxsize=256)
def _bits_of_kinds(scripts: frozenset[str]) -> np.ndarray:
    covers = character_kinds().covers
    is_letter = covers["other_scripts"]
    is_own = np.any([np.zeros_like(is_letter), *(covers[name] for name in scripts)], axis=0)
    is_unspaced = np.any([covers[name] for name in _UNSPACED], axis=0)
    bits = is_letter * (np.where(is_own, _OWN, _FOREIGN) | is_unspaced * _IS_UNSPACED)
    bits[covers["space"]] = _SPACE
    bits[ord("\n")] |= _ENDS_LINE
    return bits.astype(np.uint8)
