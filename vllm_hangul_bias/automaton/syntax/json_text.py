"""Answers that are JSON, and the opening brackets that may turn out to be prose or a tool call."""

from vllm_hangul_bias.automaton.syntax.gloss import NO_GLOSS, gloss_after, is_open
from vllm_hangul_bias.automaton.syntax.place import (
    BACKSLASH,
    DIGITS,
    LETTERS,
    NAME,
    QUOTE,
    WHITE_SPACE,
    At,
    Place,
    Step,
    code_if_letter,
    code_if_sign,
)
from vllm_hangul_bias.automaton.syntax.prose import LINE_START, PROSE, after_prose, step_prose
from vllm_hangul_bias_kernels import tables as t

_OPENING = {ord("["): Place(At.BRACKET), ord("{"): Place(At.BRACE)}
_STRING, _BETWEEN_STRINGS = Place(At.JSON_STRING, is_json=True), Place(At.JSON, is_json=True)
_UNMARKED_CALL = Place(At.UNMARKED_CALL)
_STARTS_WORD = LETTERS | DIGITS | {ord("-")}
# What may follow a closing bracket in JSON, in JSON Lines or in JSON with comments.
_GOES_ON = WHITE_SPACE | frozenset(b',;/"{}[]')


def step_start(place: Place, kind: int) -> Step:
    if place.grammar:
        mode, after = step_json_text(Place(At.GRAMMAR, place.grammar, is_json=True), kind)
        return mode, place if kind in WHITE_SPACE else after
    if kind in WHITE_SPACE:
        return t.ANSWER, place
    return t.ANSWER, _OPENING.get(kind) or after_prose(LINE_START, kind)


def step_bracket(place: Place, kind: int) -> Step:
    is_brace = place.at is At.BRACE
    if kind in WHITE_SPACE:
        after = place
    elif kind == QUOTE:
        after = _STRING
    elif kind == ord("'") and is_brace:
        after = _UNMARKED_CALL  # a Python dict
    elif is_brace:
        after = after_prose(PROSE, kind)
    else:
        after = _OPENING.get(kind) or (
            Place(At.CALL_NAME) if kind in _STARTS_WORD else after_prose(PROSE, kind)
        )
    return (code_if_sign(kind) if is_brace else code_if_letter(kind)), after


def step_call_name(place: Place, kind: int) -> Step:
    """`[open(file=` is a call, and `[AI(인공지능)` is not. `run` is set within `file`."""
    if place.at is At.CALL_NAME:
        if kind == ord("("):
            after = Place(At.ARGUMENT_NAME)
        elif kind == ord(","):
            after = Place(At.BRACKET)  # as in `[1, "` and `[true, "`
        else:
            after = place if kind in NAME else after_prose(PROSE, kind)
    elif kind in NAME:
        after = place._replace(run=1)
    elif kind in (b"=" if place.run else b")\"'"):
        after = _UNMARKED_CALL
    else:
        after = place if kind in WHITE_SPACE and not place.run else after_prose(PROSE, kind)
    return code_if_letter(kind), after


def step_json(place: Place, kind: int) -> Step:
    if place.at is At.JSON_STRING:
        mode, after = step_json_text(place, kind)
        return mode, _BETWEEN_STRINGS if kind == QUOTE and not place.escaped else after
    if place.at is At.JSON_CLOSED:
        if kind not in _GOES_ON:
            return step_prose(LINE_START, kind)
        if kind in WHITE_SPACE:
            return t.JSON, place
    if kind in (ord("}"), ord("]")):
        return t.JSON, Place(At.JSON_CLOSED)
    return t.JSON, _STRING if kind == QUOTE else _BETWEEN_STRINGS


def step_json_text(place: Place, kind: int) -> Step:
    """Follow escapes and glosses. `\\u5951` arrives as a backslash and then `契`."""
    mode = t.JSON_GLOSS if is_open(place.gloss) else t.JSON
    if kind == BACKSLASH:
        return mode, place._replace(escaped=not place.escaped)
    ends_gloss = kind in b"nr" if place.escaped else kind == QUOTE
    gloss = NO_GLOSS if ends_gloss else gloss_after(place.gloss, kind)
    return mode, place._replace(escaped=False, gloss=gloss)
