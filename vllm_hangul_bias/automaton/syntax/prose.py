"""Prose, and the characters in it that open something else."""

from vllm_hangul_bias.automaton.syntax.gloss import gloss_after, is_open
from vllm_hangul_bias.automaton.syntax.place import (
    BACKSLASH,
    BLANKS,
    DIGITS,
    DOLLAR,
    LINE_ENDS,
    TICK,
    TILDE,
    At,
    Place,
    Step,
    code_if_sign,
)
from vllm_hangul_bias_kernels import tables as t

LINE_START, PROSE = Place(At.LINE_START), Place(At.PROSE)
# What may stand before a fence on its line.
MARGIN = BLANKS | {ord(">")}


def step_prose(place: Place, kind: int) -> Step:
    if place.escaped:
        return code_if_sign(kind), after_prose(place, kind)
    return (t.GLOSS if is_open(place.gloss) else t.ANSWER), after_prose(place, kind)


def after_prose(place: Place, kind: int) -> Place:
    """Return the place after a character of prose."""
    at_line_start = place.at is At.LINE_START
    if kind in LINE_ENDS or (at_line_start and kind in MARGIN):
        return LINE_START
    if place.escaped:
        if kind in (ord("("), ord("[")):
            # `\(` also opens a face, as in `\(^o^)/`.
            return Place(
                At.MATH, sign=kind, opened=1 + (kind == ord("[")), is_sure=kind == ord("[")
            )
    elif kind == TICK or (kind == TILDE and at_line_start):
        return Place(At.OPENING, sign=kind, opened=1, at_line_start=at_line_start)
    elif kind == DOLLAR and not place.after_digit:
        return Place(At.DOLLAR, at_line_start=at_line_start)
    elif kind == BACKSLASH:
        return Place(At.PROSE, escaped=True)
    return Place(At.PROSE, after_digit=kind in DIGITS, gloss=gloss_after(place.gloss, kind))
