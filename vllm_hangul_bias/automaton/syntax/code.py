"""Markdown's fences and code spans."""

from vllm_hangul_bias.automaton.syntax.json_text import step_json_text
from vllm_hangul_bias.automaton.syntax.place import (
    BLANKS,
    LETTERS,
    LINE_ENDS,
    NAME,
    TICK,
    TILDE,
    At,
    Place,
    Step,
    code_if_ascii,
    code_if_letter,
)
from vllm_hangul_bias.automaton.syntax.prose import (
    LINE_START,
    MARGIN,
    PROSE,
    after_prose,
    step_prose,
)
from vllm_hangul_bias_kernels import tables as t

MIN_FENCE = 3
MAX_FENCE = 6  # a longer run counts as this long
SPAN = (At.OPENING, At.LANGUAGE, At.AFTER_LANGUAGE, At.INLINE)  # what may be a code span
_JSON = b"json"
_NOT_JSON = -1
# Models close a fence straight after these. After anything else, the run is part of a comment.
_CLOSING_BRACKETS = frozenset(b")]}>;")


def step_opening(place: Place, kind: int) -> Step:
    is_short = place.opened < MIN_FENCE
    if kind == place.sign:
        after = place._replace(opened=min(place.opened + 1, MAX_FENCE))
        return (t.ANSWER if kind == TILDE and is_short else t.CODE), after
    if not is_short:
        return step_language(place._replace(at=At.LANGUAGE), kind)
    if place.sign == TILDE:
        return step_prose(PROSE, kind)
    return step_inline(Place(At.INLINE, opened=place.opened), kind)


def step_language(place: Place, kind: int) -> Step:
    """Read the rest of the line on which a fence may open."""
    if place.sign == TILDE and kind >= 128:
        # `~~~ 안녕 ~~~` is an ornament.
        return step_prose(PROSE, kind)
    matched = place.language
    if kind in LINE_ENDS:
        is_json = matched == len(_JSON)
        after = Place(At.FENCE_LINE_START, sign=place.sign, opened=place.opened, is_json=is_json)
    elif place.at is At.LANGUAGE and kind in NAME:
        if 0 <= matched < len(_JSON):
            matched = matched + 1 if bytes([kind]).lower()[0] == _JSON[matched] else _NOT_JSON
        after = place._replace(language=matched)
    elif kind in BLANKS and place.at is At.LANGUAGE and not matched:
        after = place
    elif kind in BLANKS or (place.at_line_start and not kind == place.sign == TICK):
        language = matched if matched == len(_JSON) else _NOT_JSON
        after = place._replace(at=At.AFTER_LANGUAGE, language=language)
    else:
        return step_inline(Place(At.INLINE, opened=place.opened), kind)
    return (code_if_ascii(kind) if place.sign == TILDE else t.CODE), after


def step_inline(place: Place, kind: int) -> Step:
    """Only a run as long as the opening one closes a span, and that shows at the next character."""
    is_closed = place.run == place.opened
    if kind == TICK:
        after = place._replace(run=min(place.run + 1, place.opened + 1))
        return (t.ANSWER if is_closed else t.CODE), after
    if is_closed:
        return step_prose(PROSE, kind)
    return t.CODE, LINE_START if kind in LINE_ENDS else place._replace(run=0)


def step_fence(place: Place, kind: int) -> Step:
    mode = t.CODE
    if place.is_json:
        mode, place = step_json_text(place, kind)
    fence = Place(At.FENCE, sign=place.sign, opened=place.opened, is_json=place.is_json)
    if kind in LINE_ENDS:
        closes = place.run == place.opened
        return mode, LINE_START if closes else fence._replace(at=At.FENCE_LINE_START)
    if place.at is At.FENCE_LINE_START:
        if kind == place.sign:
            if place.run + 1 == place.opened:
                return mode, fence._replace(at=At.CLOSING)
            return mode, place._replace(run=place.run + 1)
        if kind in MARGIN and not place.run:
            return mode, place
    elif kind == TICK and (place.after_bracket or place.run):
        return mode, fence._replace(run=min(place.run + 1, place.opened), gloss=place.gloss)
    after_bracket = place.sign == TICK and kind in _CLOSING_BRACKETS
    return mode, fence._replace(
        after_bracket=after_bracket, escaped=place.escaped, gloss=place.gloss
    )


def step_closing(place: Place, kind: int) -> Step:
    if kind in LETTERS:
        # A language's name: this run opens a fence that is quoted within the first.
        after = place._replace(at=At.FENCE)
    else:
        after = place if kind == place.sign else after_prose(PROSE, kind)
    return code_if_letter(kind), after
