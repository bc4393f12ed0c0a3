"""Has a whole line drifted out of the scripts that are wanted?"""

import re
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from vllm_hangul_bias.categories.character_kinds import character_kinds
from vllm_hangul_bias.tools.check.batch import Batch

LEAST_WORDS = 5
# Written without spaces, so every two of their letters count as a word.
_UNSPACED = ("han", "kana", "thai", "lao", "khmer", "myanmar", "tibetan")
_ADDRESS = re.compile(r"https?://[!-~]+")
# The bits that describe a character. Those of a word are the union of its characters'.
_OWN, _FOREIGN, _IS_UNSPACED, _ENDS_LINE, _SPACE = (1 << bit for bit in range(5))


class _Lines(NamedTuple):
    """Each field is [lines]."""

    ends: np.ndarray  # the index of the line break in the batch
    own: np.ndarray  # words with a letter of a wanted script, as `iPhone은` is in Korean
    foreign: np.ndarray  # the other words with a letter


def drifted_lines(
    batch: Batch, scripts: frozenset[str], is_prose: np.ndarray | None = None
) -> dict[int, list[int]]:
    """Return, by each text's index, its lines of five or more words that are mostly foreign.

    `is_prose` is [characters] bool, where only some of them count.

    >>> texts = ["네.", "안녕하세요.\\nThis line is in English."]
    >>> drifted_lines(Batch(texts), frozenset(["hangul"]))
    {1: [1]}
    """
    bits = _bits_of_points(scripts).take(batch.points)
    for address in _ADDRESS.finditer(batch.joined):
        bits[address.start() : address.end()] = 0
    if is_prose is not None:
        bits = np.where(is_prose, bits, bits & _ENDS_LINE | _SPACE)
    ends, own, foreign = _count_words(bits)
    (lines,) = ((own + foreign >= LEAST_WORDS) & (foreign > own)).nonzero()
    owners = batch.starts.searchsorted(ends[lines], side="right") - 1
    lines -= ends.searchsorted(batch.starts[owners])
    by_text: dict[int, list[int]] = {}
    for owner, line in zip(owners.tolist(), lines.tolist(), strict=True):
        by_text.setdefault(owner, []).append(line)
    return by_text


def _count_words(bits: np.ndarray) -> _Lines:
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
    return _Lines(word_ends[last_words], own, foreign)


def foreign_kinds(scripts: frozenset[str]) -> np.ndarray:
    """Return [character kinds] bool: the letters of other scripts."""
    return _bits_of_kinds(scripts) & _FOREIGN != 0


def _starts(ends: np.ndarray) -> np.ndarray:
    return np.concatenate(([0], ends[:-1] + 1))


@lru_cache(maxsize=8)
def _bits_of_points(scripts: frozenset[str]) -> np.ndarray:
    return _bits_of_kinds(scripts)[character_kinds().kinds]


def _bits_of_kinds(scripts: frozenset[str]) -> np.ndarray:
    covers = character_kinds().covers
    is_letter = covers["other_scripts"]
    is_own = np.any([np.zeros_like(is_letter), *(covers[name] for name in scripts)], axis=0)
    is_unspaced = np.any([covers[name] for name in _UNSPACED], axis=0)
    bits = is_letter * (np.where(is_own, _OWN, _FOREIGN) | is_unspaced * _IS_UNSPACED)
    bits[covers["space"]] = _SPACE
    bits[ord("\n")] |= _ENDS_LINE
    return bits.astype(np.uint8)
