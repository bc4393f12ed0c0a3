r"""The decoder's trie: every way to spell a character, in UTF-8 or as a JSON escape.

`똠` is the bytes eb 98 a0, or `\ub620`. Both spellings end at the same unit, so whatever holds for
the character holds for both.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property, reduce
from operator import or_
from string import hexdigits

import numpy as np

from vllm_hangul_bias.categories.character_kinds import (
    UnicodeData,
    character_kinds,
    installed_unicode,
    kinds_of,
)
from vllm_hangul_bias_kernels import tables as t

# For each number of continuation bytes: the lead bytes, and the least code point they may spell.
_LEADS = {
    1: (range(0xC0, 0xE0), 0x80),
    2: (range(0xE0, 0xF0), 0x800),
    3: (range(0xF0, 0xF8), 0x10000),
}
_HIGH_SURROGATES, _LOW_SURROGATES = range(0xD800, 0xDC00), range(0xDC00, 0xE000)
_DIGITS_EXPECTED = {4: t.FOUR_DIGITS, 3: t.THREE_DIGITS, 2: t.TWO_DIGITS, 1: t.ONE_DIGIT}

# A unit before it has a place: its kind, `pending` after it, and a bit for each kind it can become.
_Unit = tuple[int, int, int]
_INVALID: _Unit = (t.INVALID, 0, 1 << t.INVALID)
_NO_UNIT = -1


@dataclass(frozen=True, eq=False)
class Alphabet:
    """The kinds of whole characters come first, then those of unfinished ones."""

    unicode: UnicodeData
    point_kind: np.ndarray  # [code points] int16
    categories: dict[str, np.ndarray]  # name -> [character kinds] bool
    decoder: t.Decoder
    # [unfinished kinds, character kinds] bool: what each can become, INVALID included.
    outcomes: np.ndarray
    # The same without INVALID, and without UNASSIGNED where there is anything else.
    completions: np.ndarray
    # For each run of BRANCHES code points: the unit of the first, and the unfinished units that
    # end with them in UTF-8 and in an escape. Those two have their own starts in `parent`.
    first_unit: np.ndarray  # [runs] int32
    last_starts: np.ndarray  # [runs, 2] int32
    parent: np.ndarray  # [units / BRANCHES] int32: the unit that leads to these

    @property
    def character_kinds(self) -> int:
        return self.completions.shape[1]

    @property
    def kinds(self) -> int:
        return sum(self.completions.shape)

    def units_of(self, points: np.ndarray) -> np.ndarray:
        """Return the units of code points. Unassigned ones may share theirs."""
        return self.first_unit[points // t.BRANCHES] + points % t.BRANCHES

    @cached_property
    def run_starts(self) -> np.ndarray:
        """[runs, 12]: the unfinished units that can become a run's code points, padded with -1."""
        levels = [self.last_starts]
        while (levels[-1] != _NO_UNIT).any():
            parents = self.parent[levels[-1] // t.BRANCHES]
            levels.append(np.where(levels[-1] == _NO_UNIT, _NO_UNIT, parents))
        starts = np.hstack(levels)
        return np.ascontiguousarray(starts[:, (starts != _NO_UNIT).any(axis=0)])


@cache
def installed_alphabet() -> Alphabet:
    return _Trie(installed_unicode(), *character_kinds()).finish()


def alphabet_of(unicode: UnicodeData) -> Alphabet:
    return _Trie(unicode, *kinds_of(unicode)).finish()


class _Trie:
    def __init__(self, unicode: UnicodeData, kinds: np.ndarray, covers: dict[str, np.ndarray]):
        self._unicode, self._kinds, self._covers = unicode, kinds, covers
        self._character_kinds = len(covers["hangul"])
        self._is_assigned = (kinds != t.UNASSIGNED).reshape(-1, t.BRANCHES).any(axis=1).tobytes()
        self._unit_kinds: list[int] = [t.INVALID] * t.SYMBOLS
        self._unit_pendings: list[int] = [0] * t.SYMBOLS
        self._unfinished: dict[int, int] = {}
        self._first_unit = np.zeros(len(kinds) // t.BRANCHES, dtype=np.int32)
        self._last_pendings = np.zeros((len(self._first_unit), 2), dtype=np.int32)
        # Most of Unicode is unassigned, and shares one branch for each depth and spelling.
        self._empty: dict[tuple[str, int], _Unit] = {}
        self._outcomes_of_run: dict[bytes, int] = {}
        # An escaped ASCII character has no weight, and is no backtick or line end to the regions.
        self._plain_kind = int(kinds[ord("\N{ZERO WIDTH JOINER}")])

    def finish(self) -> Alphabet:
        self._unit_kinds[:128] = range(128)
        self._unit_kinds[t.CONTROL_SYMBOL : t.SYMBOLS] = range(t.CONTROL, t.BEGIN + 1)
        self._first_unit[: 128 // t.BRANCHES] = range(0, 128, t.BRANCHES)
        for missing, (leads, least) in _LEADS.items():
            for index, lead in enumerate(leads):
                unit = self._bytes(index * 64**missing, missing, least)
                self._unit_kinds[lead], self._unit_pendings[lead], _ = unit
        self._unassigned = self._branch(t.ONE_DIGIT, [self._whole(t.UNASSIGNED)] * t.BRANCHES)
        is_unassigned = ~np.frombuffer(self._is_assigned, dtype=bool)
        self._first_unit[is_unassigned] = self._unassigned[1] - t.ONE_DIGIT
        self._ascii = self._branch(t.ONE_DIGIT, [self._whole(self._plain_kind)] * t.BRANCHES)
        after_backslash = self._branch(t.ESCAPE_U, [self._digits(0, 4), self._whole(ord("\\"))])[1]

        pendings = np.array(self._unit_pendings, dtype=np.int32)
        decoder = t.Decoder(
            np.array(self._unit_kinds, dtype=np.int32), pendings, _branches(), after_backslash
        )
        size = -(-self._character_kinds // 8)
        packed = b"".join(bits.to_bytes(size, "little") for bits in self._unfinished)
        outcomes = np.unpackbits(
            np.frombuffer(packed, np.uint8).reshape(-1, size),
            axis=1,
            count=self._character_kinds,
            bitorder="little",
        ).astype(bool)
        completions = outcomes.copy()
        completions[:, [t.INVALID, t.UNASSIGNED]] = False
        completions[:, t.UNASSIGNED] = ~completions.any(axis=1)

        unit_before = np.full(len(pendings), _NO_UNIT, dtype=np.int32)  # by `pending`
        unit_before[pendings] = np.arange(len(pendings))
        unit_before[0] = _NO_UNIT
        parent = unit_before.reshape(-1, t.BRANCHES).max(axis=1)
        # A byte of UTF-8 chooses among 64 units.
        wide = np.flatnonzero(unit_before[t.CONTINUATION :: t.BRANCHES] != _NO_UNIT)
        parent[wide[:, None] + np.arange(64 // t.BRANCHES)] = unit_before[
            wide * t.BRANCHES + t.CONTINUATION, None
        ]
        return Alphabet(
            self._unicode,
            self._kinds,
            self._covers,
            decoder,
            outcomes,
            completions,
            self._first_unit,
            unit_before[self._last_pendings],
            parent,
        )

    def _bytes(self, first: int, missing: int, least: int) -> _Unit:
        """Return the unit that `missing` bytes finish as a code point from `first` up."""
        size = 64**missing
        if first + size <= least or first >= len(self._kinds) or 0xD800 <= first < 0xE000:
            return _INVALID
        is_empty = self._is_empty(first, size)
        if is_empty and ("bytes", missing) in self._empty:
            return self._empty["bytes", missing]
        if missing > 1:
            starts = range(first, first + size, size // 64)
            unit = self._branch(
                t.CONTINUATION, [self._bytes(at, missing - 1, least) for at in starts]
            )
        else:
            runs = slice(first // t.BRANCHES, (first + size) // t.BRANCHES)
            place = len(self._unit_kinds)
            self._unit_kinds += self._kinds[first : first + size].tolist()
            self._unit_pendings += [0] * size
            unit = self._unfinished_unit(place + t.CONTINUATION, self._outcomes(first, size))
            self._first_unit[runs] = range(place, place + size, t.BRANCHES)
            self._last_pendings[runs, 0] = unit[1]
        if is_empty:
            self._empty["bytes", missing] = unit
        return unit

    def _digits(self, first: int, missing: int, high: int | None = None) -> _Unit:
        """Return the unit that `missing` digits finish as a number from `first` up.

        `high` is the first half of the surrogate pair that this escape must complete.
        """
        size = t.BRANCHES**missing
        is_low = first in _LOW_SURROGATES
        awaits_low = high is not None and not is_low
        if awaits_low and not first <= _LOW_SURROGATES.start < first + size:
            return _INVALID
        if not missing:
            return self._pair(first)
        if missing > 1 or first in _HIGH_SURROGATES:
            starts = range(first, first + size, size // t.BRANCHES)
            units = [self._digits(at, missing - 1, high) for at in starts]
            return self._branch(t.PAIR_DIGIT if awaits_low else _DIGITS_EXPECTED[missing], units)
        point = first if high is None else _paired(high) + first - _LOW_SURROGATES.start
        run = point // t.BRANCHES
        if point < 128:
            return self._ascii
        if not self._is_assigned[run]:  # a lone surrogate too
            return self._unassigned
        pending = self._last_pendings[run, 1] = self._first_unit.item(run) + t.ONE_DIGIT
        return self._unfinished_unit(pending, self._outcomes(point, size))

    def _pair(self, high: int) -> _Unit:
        """Return the unit after the first half of a surrogate pair."""
        is_empty = self._is_empty(_paired(high), len(_LOW_SURROGATES))
        if is_empty and ("pair", 0) in self._empty:
            return self._empty["pair", 0]
        unit = self._branch(t.PAIR_BACKSLASH, [self._branch(t.PAIR_U, [self._digits(0, 4, high)])])
        if is_empty:
            self._empty["pair", 0] = unit
        return unit

    def _branch(self, expected: int, units: Sequence[_Unit]) -> _Unit:
        """Give `units` their place, and return the unit that leads to them."""
        place, padding = len(self._unit_kinds), [_INVALID] * (-len(units) % t.BRANCHES)
        kinds, pendings, outcomes = zip(*units, *padding, strict=True)
        self._unit_kinds += kinds
        self._unit_pendings += pendings
        return self._unfinished_unit(place + expected, reduce(or_, outcomes))

    def _unfinished_unit(self, pending: int, outcomes: int) -> _Unit:
        number = self._unfinished.setdefault(outcomes, len(self._unfinished))
        return self._character_kinds + number, pending, outcomes

    def _outcomes(self, first: int, size: int) -> int:
        kinds = self._kinds[first : first + size]
        key = kinds.tobytes()
        if key not in self._outcomes_of_run:
            self._outcomes_of_run[key] = sum(1 << kind for kind in set(kinds.tolist()))
        return self._outcomes_of_run[key]

    def _is_empty(self, first: int, size: int) -> bool:
        return self._is_assigned.find(1, first // t.BRANCHES, (first + size) // t.BRANCHES) < 0

    @staticmethod
    def _whole(kind: int) -> _Unit:
        return kind, 0, 1 << kind


def _paired(high: int) -> int:
    """Return the first code point whose surrogate pair starts with `high`."""
    return 0x10000 + (high - _HIGH_SURROGATES.start) * len(_LOW_SURROGATES)


def _branches() -> np.ndarray:
    """Return `Decoder.branch`."""
    branch = np.full((t.EXPECTATIONS, t.SYMBOLS), -1, dtype=np.int8)
    branch[t.CONTINUATION, 0x80:0xC0] = np.arange(64)
    branch[t.PAIR_BACKSLASH, ord("\\")] = branch[[t.PAIR_U, t.ESCAPE_U], ord("u")] = 0
    # In `\\u`, the second backslash is a character, and starts no escape.
    branch[t.ESCAPE_U, ord("\\")] = 1
    for digit in hexdigits:
        branch[[t.PAIR_DIGIT, *_DIGITS_EXPECTED.values()], ord(digit)] = int(digit, 16)
    return branch
