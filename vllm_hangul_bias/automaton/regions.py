"""Tabulate the rules of `syntax/` together with a model's markers, for the back ends to run.

A *region* is a place and the start of a marker just seen there. Most characters continue no
marker, so a region's row is its place's row with a few columns changed.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np

from vllm_hangul_bias.automaton.formats import Role
from vllm_hangul_bias.automaton.markers import Pattern
from vllm_hangul_bias.automaton.syntax import code, json_text, latex, prose, turn
from vllm_hangul_bias.automaton.syntax.place import (
    CONTROLS,
    LETTERS,
    NAMED,
    SETS,
    WHITE_SPACE,
    At,
    Grammar,
    Place,
    Step,
)
from vllm_hangul_bias_kernels import tables as t

MAX_REGIONS = 1 << t.REGION_BITS - 1  # each is doubled, for before and after the first letter

_STEPS: dict[At, Callable[[Place, int], Step]] = {
    At.START: json_text.step_start,
    At.LINE_START: prose.step_prose,
    At.PROSE: prose.step_prose,
    At.OPENING: code.step_opening,
    At.LANGUAGE: code.step_language,
    At.AFTER_LANGUAGE: code.step_language,
    At.INLINE: code.step_inline,
    At.FENCE_LINE_START: code.step_fence,
    At.FENCE: code.step_fence,
    At.CLOSING: code.step_closing,
    At.DOLLAR: latex.step_dollar,
    At.PRICE: latex.step_price,
    At.AFTER_PRICE: latex.step_price,
    At.MATH: latex.step_math,
    At.BRACKET: json_text.step_bracket,
    At.BRACE: json_text.step_bracket,
    At.CALL_NAME: json_text.step_call_name,
    At.ARGUMENT_NAME: json_text.step_call_name,
    At.JSON: json_text.step_json,
    At.JSON_STRING: json_text.step_json,
    At.JSON_CLOSED: json_text.step_json,
    At.GRAMMAR: json_text.step_json_text,
    At.FUNCTION_NAME: turn.step_call,
    At.CALL_START: turn.step_call,
}
# A thought starts only before any other text: vLLM's parsers show the user what follows a later
# marker. So its pattern begins with BEGIN, which stays in `partial` until the answer has text.
_AT_START = (t.BEGIN,)
_IN_WORD = (-1,)  # in a word that began as a marker does
_Region = tuple[Place, Pattern]


@dataclass(frozen=True, eq=False)
class Regions:
    """A text starts in region `int(grammar)`, reads the prompt's end, then takes BEGIN."""

    next_region: np.ndarray  # [regions, COLUMNS] int16
    mode: np.ndarray  # [regions, COLUMNS] int8: the mode of the character in that column
    reads_escapes: np.ndarray  # [regions] bool: `\u6703` stands for `會` here
    in_tag: np.ndarray  # [regions] bool: prose has begun what may be a marker, with `<`


class _ZoneMarkers:
    """The markers that one zone heeds."""

    def __init__(self, zone: turn.Zone, patterns: tuple[tuple[Pattern, Role], ...]) -> None:
        self.roles: dict[Pattern, Role] = {}
        for pattern, role in patterns:
            if turn.is_heeded(zone, role, starts_with_token=pattern[0] in CONTROLS):
                self.roles.setdefault(pattern, role)
            elif role is Role.THINK and zone in (turn.Zone.PROSE, turn.Zone.CODE):
                self.roles[_AT_START + pattern] = role
        # For each start of a marker, the kinds that continue it.
        self.continuations: dict[Pattern, set[int]] = defaultdict(set)
        for pattern in self.roles:
            for length, kind in enumerate(pattern):
                self.continuations[pattern[:length]].add(kind)
        self.continuations = dict(self.continuations)

    def partial(self, seen: Pattern) -> Pattern:
        """Return the longest end of `seen` that starts a marker."""
        while seen and seen not in self.continuations:
            seen = seen[1:]
        return seen

    def role(self, seen: Pattern) -> Role | None:
        """Return the role of the longest marker that `seen` ends with."""
        while seen and seen not in self.roles:
            seen = seen[1:]
        return self.roles.get(seen)

    def expected(self, partial: Pattern) -> tuple[set[int], set[int]]:
        """Return the kinds that continue a marker that has begun, and those that begin one."""
        continuing: set[int] = set()
        beginning = set(self.continuations.get((), ()))
        for start in range(len(partial)):
            kinds = beginning if partial[start:] == _AT_START else continuing
            kinds |= self.continuations.get(partial[start:], set())
        return continuing, beginning - {t.BEGIN}


@lru_cache(maxsize=8)
def build_regions(patterns: tuple[tuple[Pattern, Role], ...]) -> Regions:
    """Tabulate every region that a text with these markers can reach."""
    zones = {zone: _ZoneMarkers(zone, patterns) for zone in turn.Zone}
    regions: list[_Region] = [(Place(At.START, grammar, in_prompt=True), ()) for grammar in Grammar]
    numbers = {region: number for number, region in enumerate(regions)}

    def number_of(region: _Region) -> int:
        if region not in numbers:
            if len(regions) == MAX_REGIONS:
                raise ValueError("The markers are too long.")
            numbers[region] = len(regions)
            regions.append(region)
        return numbers[region]

    @cache
    def plain_row(place: Place) -> tuple[np.ndarray, np.ndarray]:
        modes, places = zip(*_steps(place), strict=True)
        after = np.array([number_of((place, ())) for place in places], dtype=np.int16)
        return after[_STAND_IN], np.array(modes, dtype=np.int8)[_STAND_IN]

    next_region, mode = [], []
    for place, partial in regions:
        after, modes = (row.copy() for row in plain_row(place))
        continuing, beginning = zones[turn.zone_of(place)].expected(partial)
        changed = continuing | beginning
        if place.in_prompt:
            changed.add(t.BEGIN)
        elif partial == _AT_START:
            changed |= WHITE_SPACE | CONTROLS
        for kind in sorted(changed):
            after[kind] = number_of(_advance(zones, place, partial, kind))
        # A marker's letters are not prose. Once one has begun, that goes for the whole word, even
        # if it turns out to be `<div`. So no token of letters has to be walked to find out.
        is_in_word = bool(continuing) or partial == _IN_WORD
        for letter in LETTERS if is_in_word else beginning & LETTERS:
            if modes[letter] not in (t.JSON, t.JSON_GLOSS) and not place.in_prompt:
                modes[letter] = t.CODE
                following, begun = regions[after[letter]]
                if not begun and not zones[turn.zone_of(place)].role((*partial, letter)):
                    after[letter] = number_of((following, _IN_WORD))
        next_region.append(after)
        mode.append(modes)
    reads_escapes = np.array([turn.reads_escapes(place) for place, _ in regions])
    in_tag = [ord("<") in seen and turn.zone_of(at) is turn.Zone.PROSE for at, seen in regions]
    return Regions(np.array(next_region), np.array(mode), reads_escapes, np.array(in_tag))


def _advance(
    zones: dict[turn.Zone, _ZoneMarkers], place: Place, partial: Pattern, kind: int
) -> _Region:
    """Return the region after a character or control token that may be part of a marker."""
    markers, seen = zones[turn.zone_of(place)], (*partial, kind)
    after = _steps(place)[_STAND_IN[kind]][1]
    if kind == t.BEGIN:
        # A template may stop within a marker, as at `<|im_start|>assistant`.
        seen = partial if partial and partial[0] in CONTROLS else ()
        if place.at is At.START and after.at is At.START:
            seen = _AT_START + seen
    elif role := markers.role(seen):
        after = turn.after_marker(place, role)
    elif partial == _AT_START and kind in WHITE_SPACE | CONTROLS:
        seen = markers.partial(seen) or _AT_START
    else:
        seen = markers.partial(seen)
    return after, zones[turn.zone_of(after)].partial(seen)


def _stand_ins() -> tuple[list[int], np.ndarray]:
    """Return one kind for each set that the rules treat alike, and each column's index in them."""
    first: dict[object, int] = {}
    stand_ins = [
        first.setdefault(kind if kind in NAMED else tuple(kind in s for s in SETS), kind)
        for kind in range(t.COLUMNS)
    ]
    kinds, index = np.unique(stand_ins, return_inverse=True)
    return kinds.tolist(), index


_KINDS, _STAND_IN = _stand_ins()


@cache
def _steps(place: Place) -> list[Step]:
    """Return the step from `place` for each of `_KINDS`."""
    if place.in_prompt:
        return [turn.step_prompt(place, kind) for kind in _KINDS]
    step = _STEPS.get(place.at, turn.step_plain)
    # A control token that is no marker here changes nothing, except that it parts two backticks.
    mode, after = step(place, t.OTHER)
    on_control = mode, after if place.at in code.SPAN else place
    on_begin = mode, place
    return [
        on_control if kind in CONTROLS else on_begin if kind == t.BEGIN else step(place, kind)
        for kind in _KINDS
    ]
