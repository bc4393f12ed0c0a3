"""Turn the regions into the back ends' table of moves, and sort them into groups."""

from dataclasses import dataclass
from functools import lru_cache
from string import ascii_letters, hexdigits

import numpy as np

from vllm_hangul_bias.automaton.regions import Grammar, Regions
from vllm_hangul_bias.categories.alphabet import Alphabet
from vllm_hangul_bias_kernels import tables as t


@dataclass(frozen=True, eq=False)
class Groups:
    """The regions as seen from afar. Where those of one group disagree, all outcomes are kept."""

    mode: np.ndarray  # [groups, columns]
    following: np.ndarray  # [groups, columns]: a bit for each group that may come next


@dataclass(frozen=True, eq=False)
class Automaton:
    """Each region stands twice: as numbered, and `opening` further on for before any letter."""

    moves: t.Moves
    groups: Groups
    opening: int


@lru_cache(maxsize=8)
def build_automaton(regions: Regions, alphabet: Alphabet) -> Automaton:
    is_letter = np.zeros(alphabet.kinds, dtype=bool)
    is_letter[: alphabet.character_kinds] = alphabet.categories["other_scripts"]
    seen_as = np.arange(alphabet.kinds)
    seen_as[t.OTHER :] = np.where(is_letter[t.OTHER :], t.OTHER_LETTER, t.OTHER)
    kind_column, samples = _columns(regions, seen_as, is_letter)
    seen = seen_as[samples]
    next_region, mode = regions.next_region[:, seen].astype(np.int32), regions.mode[:, seen]

    opening = len(next_region)
    is_prose = mode == t.ANSWER
    # An answer that opens with a tag, as `<html>`, has not drifted. A marker such as `<response>`
    # is no part of the answer, so the first letter is still to come.
    leaves_tag = regions.in_tag[:, None] & ~regions.in_tag[next_region] & (samples != ord(">"))
    stays_opening = ~(is_prose & is_letter[samples] | leaves_tag)
    next_region = np.concatenate([next_region, next_region + opening * stays_opening], dtype="i4")
    mode = np.concatenate([mode, np.where(is_prose, t.OPENING, mode)]).astype(np.int8)
    reads_escapes = np.tile(regions.reads_escapes, 2)
    starts_escape = reads_escapes[:, None] & (samples == ord("\\"))

    is_reached = _reachable(next_region, kind_column[t.BEGIN], opening)
    region_group = _sort_into_groups(next_region, mode, kind_column, is_reached)
    moves = t.Moves(kind_column, next_region, mode, starts_escape, region_group)
    return Automaton(moves, _groups(moves, reads_escapes, is_reached), opening)


def _reachable(next_region: np.ndarray, begin: int, opening: int) -> np.ndarray:
    """Return [regions] bool. A gloss, for one, never comes before the first letter."""
    is_reached = np.arange(len(next_region)) < opening
    in_prompt = _closure(next_region, np.arange(len(Grammar)), begin, np.zeros_like(is_reached))
    return _closure(next_region, next_region[in_prompt, begin] + opening, begin, is_reached)


def _closure(
    next_region: np.ndarray, found: np.ndarray, begin: int, is_reached: np.ndarray
) -> np.ndarray:
    """Add to `is_reached` all that text leads to from the regions `found`."""
    while len(found):
        is_reached[found] = True
        found = np.unique(np.delete(next_region[found], begin, axis=1))
        found = found[~is_reached[found]]
    return is_reached


def _sort_into_groups(
    next_region: np.ndarray, mode: np.ndarray, kind_column: np.ndarray, is_reached: np.ndarray
) -> np.ndarray:
    """Regions share a group if they give the same modes, and a letter or a space leads to the same.

    Most tokens are made of those, so this keeps them out of the lists that are walked.
    """
    by_mode = _numbered(mode[is_reached])
    group = np.zeros(len(mode), dtype=np.int32)
    group[is_reached] = by_mode
    letters = np.unique(kind_column[list(ascii_letters.encode())])
    after_letter = np.bitwise_or.reduce(
        1 << group[next_region[is_reached][:, letters]].astype(int), axis=1
    )
    after_space = group[next_region[is_reached, kind_column[ord(" ")]]]
    group[is_reached] = _numbered(np.column_stack([by_mode, after_letter, after_space]))
    return group


def _numbered(rows: np.ndarray) -> list[int]:
    numbers: dict[bytes, int] = {}
    return [numbers.setdefault(row.tobytes(), len(numbers)) for row in rows]


def _columns(
    regions: Regions, seen_as: np.ndarray, is_letter: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each kind's column, and one kind of each column. Kinds that act alike share one."""
    distinct: dict[tuple[bytes, bytes], int] = {}
    effects = [
        distinct.setdefault((following.tobytes(), mode.tobytes()), len(distinct))
        for following, mode in zip(regions.next_region.T, regions.mode.T, strict=True)
    ]
    kinds = np.arange(len(is_letter))
    traits = (
        np.take(effects, seen_as),
        is_letter,
        np.isin(kinds, _ESCAPE_LETTERS),
        kinds == ord("\\"),
        kinds == ord(">"),
    )
    _, samples, kind_column = np.unique(
        np.array(traits), axis=1, return_index=True, return_inverse=True
    )
    return kind_column.astype(np.int32).ravel(), samples


_ESCAPE_LETTERS = list(f"u{hexdigits}".encode())


def _groups(moves: t.Moves, reads_escapes: np.ndarray, is_reached: np.ndarray) -> Groups:
    count = moves.region_group.max() + 1
    if count > 62:
        raise ValueError("The markers make too many kinds of region.")
    bits = (1 << moves.region_group.astype(np.int64))[moves.next_region]
    # Within an escape, a region sees nothing of a digit, or sees the character that it finishes.
    escaped = np.unique(moves.kind_column[t.SYLLABLE :])
    in_escape = np.bitwise_or.reduce(bits[reads_escapes][:, escaped], axis=1)
    in_escape |= 1 << moves.region_group[reads_escapes].astype(np.int64)
    for column in np.unique(moves.kind_column[_ESCAPE_LETTERS]):
        bits[reads_escapes, column] |= in_escape
    order = np.flatnonzero(is_reached)
    order = order[np.argsort(moves.region_group[order], kind="stable")]
    starts = np.searchsorted(moves.region_group[order], np.arange(count))
    mode, following = moves.mode[order[starts]], np.bitwise_or.reduceat(bits[order], starts)
    # A marker tells its letters from the others. Pooling them keeps a word in one segment.
    letters = np.unique(moves.kind_column[list(ascii_letters.encode())])
    _, alike = np.unique(mode[:, letters], axis=1, return_inverse=True)
    for pool in (letters[alike.ravel() == number] for number in range(alike.max() + 1)):
        following[:, pool] = np.bitwise_or.reduce(following[:, pool], axis=1, keepdims=True)
    return Groups(mode, following)
