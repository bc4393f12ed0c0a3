"""Where in an answer a character stands. `_step` states the rules; the back ends get a table."""

from dataclasses import dataclass
from enum import IntEnum, auto
from functools import lru_cache
from string import ascii_letters, digits
from typing import NamedTuple

import numpy as np

from vllm_hangul_bias.automaton.markers import Pattern, Role
from vllm_hangul_bias_kernels import tables as t

MAX_REGIONS = 1 << t.REGION_BITS - 1  # each is doubled, for before and after the first letter
MAX_FENCE = 16  # a longer run of backticks counts as this long

_TICK = ord("`")
_LINE_ENDS = frozenset(b"\n\r")
_BLANKS = frozenset(b" \t")
_LETTERS = frozenset(ascii_letters.encode())
_NAME = frozenset(f"{ascii_letters}{digits}_.-+#".encode())  # of a function, or a fence's language
_HANGUL = frozenset((t.SYLLABLE, t.JAMO, t.OTHER_HANGUL))


class Grammar(IntEnum):
    """When a request's grammar holds."""

    NONE = 0
    AFTER_THINKING = 1
    ALWAYS = 2


class _At(IntEnum):
    START = auto()  # nothing but white space so far
    BRACKET = auto()  # the answer opened with `[`
    CALL_NAME = (
        auto()
    )  # then a name: a tool call if `(` follows, and prose as in `[AI 요약]` if not
    LINE_START = auto()
    TEXT = auto()
    HANGUL = auto()
    GLOSS = auto()
    CLOSING_TICKS = auto()
    OPENING_FENCE = auto()
    OPENING_INLINE = auto()
    INLINE = auto()
    LANGUAGE_NAME = auto()  # after three backticks within a line, as in a list: a fence if it ends
    FENCE_FIRST_LINE = auto()
    FENCE_LINE_START = auto()
    FENCE = auto()
    UNMARKED_CALL = auto()
    TOOL = auto()
    FUNCTION = auto()
    HEADER = auto()
    TOOL_HEADER = auto()
    THINKING_HEADER = auto()
    CHANNEL_NAME = auto()
    THINKING = auto()
    PROMPT = auto()
    PROMPT_HEADER = auto()
    PROMPT_AFTER_THINKING = auto()
    PROMPT_CHANNEL_NAME = auto()
    PROMPT_THINKING = auto()


_PROSE = frozenset(at for at in _At if at <= _At.CLOSING_TICKS)
_PROMPT = frozenset(at for at in _At if at >= _At.PROMPT)
_HEADERS = {_At.HEADER: _At.START, _At.TOOL_HEADER: _At.TOOL, _At.THINKING_HEADER: _At.THINKING}


class _Region(NamedTuple):
    at: _At
    grammar: Grammar = Grammar.NONE
    opened: int = 0  # backticks that opened the code
    run: int = 0  # backticks just seen
    partial: Pattern = ()  # the start of a marker, just seen
    # Only at the very start. vLLM's parsers show the user what follows any later marker.
    may_think: bool = False

    def to(self, at: _At, opened: int = 0, run: int = 0) -> "_Region":
        return _Region(at, self.grammar, opened, run)


@dataclass(frozen=True, eq=False)
class Regions:
    """A text starts in region `int(grammar)`, reads the prompt's end, then takes BEGIN."""

    next_region: np.ndarray  # [regions, COLUMNS]
    mode: np.ndarray  # [regions, COLUMNS]: the mode in which that character is weighed
    reads_escapes: np.ndarray  # [regions] bool: a backslash here may start a JSON escape


def _mode(region: _Region, kind: int) -> int:
    at = region.at
    if at is _At.THINKING or (at is _At.CHANNEL_NAME and kind not in _LETTERS):
        return t.THINKING
    if at is _At.GLOSS:
        return t.GLOSS
    if _may_be_call(at, kind):
        return t.CODE
    return t.ANSWER if (at in _PROSE and not region.grammar) or at in _PROMPT else t.CODE


def _may_be_call(at: _At, kind: int) -> bool:
    if at is _At.BRACKET:
        return kind in _LETTERS or kind == ord("{")
    return at is _At.CALL_NAME and (kind in _NAME or kind == ord("("))


def _step(region: _Region, kind: int) -> _Region:
    """Return the region after a character or control token that completes no marker."""
    at = region.at
    if at in _PROMPT:
        return _step_prompt(region, kind)
    if t.CONTROL <= kind <= t.BEGIN or (at is _At.START and kind in _BLANKS | _LINE_ENDS):
        return region._replace(partial=(), may_think=region.may_think and at is _At.START)
    if at in _PROSE:
        return _step_prose(region, kind)
    if at <= _At.FENCE:
        return _step_code(region, kind)
    return region.to(_At.THINKING if at is _At.CHANNEL_NAME and kind not in _LETTERS else at)


def _step_prose(region: _Region, kind: int) -> _Region:
    at = region.at
    if at is _At.START:
        if region.grammar or kind == ord("{"):
            return region.to(_At.UNMARKED_CALL)
        if kind == ord("["):
            return region.to(_At.BRACKET)
    if _may_be_call(at, kind):
        return region.to(_At.CALL_NAME if kind in _NAME else _At.UNMARKED_CALL)
    if kind == _TICK:
        if at is _At.CLOSING_TICKS:
            return region.to(at)
        opens_line = at in (_At.START, _At.LINE_START)
        return region.to(_At.OPENING_FENCE if opens_line else _At.OPENING_INLINE, 1)
    if kind in _LINE_ENDS or (at is _At.LINE_START and kind in _BLANKS):
        return region.to(_At.LINE_START)
    if (at is _At.HANGUL and kind == ord("(")) or (at is _At.GLOSS and kind != ord(")")):
        return region.to(_At.GLOSS)
    return region.to(_At.HANGUL if kind in _HANGUL else _At.TEXT)


def _step_code(region: _Region, kind: int) -> _Region:
    at, opened, run = region.at, region.opened, region.run
    if at in (_At.OPENING_FENCE, _At.OPENING_INLINE):
        if kind == _TICK:
            return region.to(at, min(opened + 1, MAX_FENCE if at is _At.OPENING_FENCE else 3))
        if opened < 3:
            at = _At.INLINE
        else:
            at = _At.FENCE_FIRST_LINE if at is _At.OPENING_FENCE else _At.LANGUAGE_NAME
    if at is _At.LANGUAGE_NAME and kind not in _NAME | _LINE_ENDS:
        at = _At.INLINE
    if kind == _TICK:
        run = min(run + 1, opened)
        # Within a line of a fence, as in `s = "```"`, a run closes it only if the line ends there.
        closes = run == opened and at is not _At.FENCE
        return region.to(_At.CLOSING_TICKS) if closes else region.to(at, opened, run)
    if kind in _LINE_ENDS:
        ends = at is _At.INLINE or run == opened
        return region.to(_At.LINE_START) if ends else region.to(_At.FENCE_LINE_START, opened)
    if at is _At.FENCE_LINE_START and (run or kind not in _BLANKS):
        at = _At.FENCE
    return region.to(at, opened)


def _step_prompt(region: _Region, kind: int) -> _Region:
    at = region.at
    if kind == t.BEGIN:
        if region.grammar is Grammar.ALWAYS:
            return _Region(_At.UNMARKED_CALL, Grammar.AFTER_THINKING)
        opened = {_At.PROMPT_THINKING: _At.THINKING, _At.PROMPT_CHANNEL_NAME: _At.CHANNEL_NAME}
        may_think = at in (_At.PROMPT, _At.PROMPT_HEADER)
        return region.to(opened.get(at, _At.START))._replace(may_think=may_think)
    if at is _At.PROMPT_CHANNEL_NAME and kind in _LETTERS:
        return region.to(at)
    if at >= _At.PROMPT_AFTER_THINKING and kind in _BLANKS | _LINE_ENDS:
        return region.to(_At.PROMPT_THINKING if at is _At.PROMPT_CHANNEL_NAME else at)
    return region.to(at if at is _At.PROMPT_HEADER and kind in _LETTERS else _At.PROMPT)


def _marked(region: _Region, role: Role, pattern: Pattern) -> _At | None:
    """Return where a marker leads, or None if it means nothing here."""
    at, is_token = region.at, len(pattern) == 1
    if at in _PROMPT:
        if (at, role) in (
            (_At.PROMPT_HEADER, Role.THINK_CHANNEL),
            (_At.PROMPT_THINKING, Role.END_HEADER),
        ):
            return _At.PROMPT_THINKING
        return {
            Role.THINK: _At.PROMPT_THINKING,
            Role.NAMED_THINK: _At.PROMPT_CHANNEL_NAME,
            Role.END_THINK: _At.PROMPT_AFTER_THINKING,
            Role.HEADER: _At.PROMPT_HEADER,
        }.get(role)
    if at in _HEADERS:
        if role is Role.THINK_CHANNEL and at is _At.HEADER:
            return _At.THINKING_HEADER
        return {Role.END_HEADER: _HEADERS[at], Role.RECIPIENT: _At.TOOL_HEADER}.get(role)
    if at in (_At.THINKING, _At.CHANNEL_NAME):
        return {Role.END_THINK: _At.START, Role.TOOL: _At.TOOL}.get(role)
    if role is Role.HEADER:
        return _At.HEADER
    if at is _At.TOOL:
        return _At.LINE_START if role is Role.END_TOOL and not region.grammar else None
    if at is _At.FUNCTION and role is Role.END_FUNCTION:
        return _At.LINE_START
    if role in (Role.THINK, Role.NAMED_THINK):
        opened = _At.THINKING if role is Role.THINK else _At.CHANNEL_NAME
        return opened if region.may_think else None
    if role is Role.FUNCTION:
        return _At.FUNCTION if at in _PROSE and not region.grammar else None
    # The first character of a spelled marker may already have opened an unmarked call.
    if at in _PROSE or (at is _At.UNMARKED_CALL and region.partial):
        if role is Role.END_THINK and is_token:
            return _At.START
        return _At.TOOL if role is Role.TOOL else None
    return _At.TOOL if role is Role.TOOL and is_token else None


@lru_cache(maxsize=8)
def build_regions(patterns: tuple[tuple[Pattern, Role], ...]) -> Regions:
    """Tabulate every region that a text with these markers can reach."""
    # Kinds that no rule names act alike, so one stands for each group.
    named = {kind for pattern, _ in patterns for kind in pattern} | {*b"`(){[\n ", t.BEGIN}
    groups = (_LINE_ENDS, _BLANKS, _LETTERS, _NAME, _HANGUL, range(t.CONTROL, t.BEGIN))
    stand_ins: dict[tuple[bool, ...], int] = {}
    columns = [
        kind if kind in named else stand_ins.setdefault(tuple(kind in g for g in groups), kind)
        for kind in range(t.COLUMNS)
    ]
    kinds, column_of_kind = np.unique(columns, return_inverse=True)

    regions = [_Region(_At.PROMPT, grammar) for grammar in Grammar]
    numbers = {region: number for number, region in enumerate(regions)}
    rows = []
    for region in regions:
        marked = {pattern: _marked(region, role, pattern) for pattern, role in patterns}
        live = {pattern: at for pattern, at in marked.items() if at}
        starts = {pattern[:length] for pattern in live for length in range(1, len(pattern))}
        row = []
        for kind in kinds.tolist():
            after = _advance(region, kind, live, starts)
            if after not in numbers:
                numbers[after] = len(regions)
                regions.append(after)
            row.append((numbers[after], _mode(region, kind)))
        rows.append(row)
    if len(regions) >= MAX_REGIONS:
        raise ValueError("The reasoning markers are too long.")
    next_region, mode = np.array(rows, dtype=np.int32)[:, column_of_kind].transpose(2, 0, 1)
    return Regions(next_region, mode, np.zeros(len(regions), dtype=bool))


def _advance(region: _Region, kind: int, live: dict[Pattern, _At], starts: set[Pattern]) -> _Region:
    seen = (*region.partial, kind)
    while seen:
        if seen in live:
            return region.to(live[seen])
        if seen in starts:
            may_think = region.may_think and len(seen) > len(region.partial)
            return _step(region, kind)._replace(partial=seen, may_think=may_think)
        seen = seen[1:]
    return _step(region, kind)
