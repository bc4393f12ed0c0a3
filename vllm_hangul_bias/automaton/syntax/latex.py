"""LaTeX formulas, and the prices and shell variables that look like their start."""

from vllm_hangul_bias.automaton.syntax.place import (
    BACKSLASH,
    BLANKS,
    DIGITS,
    DOLLAR,
    LETTERS,
    LINE_ENDS,
    TICK,
    At,
    Place,
    Step,
    code_if_ascii,
    code_if_letter,
    code_if_sign,
)
from vllm_hangul_bias.automaton.syntax.prose import LINE_START, PROSE, after_prose
from vllm_hangul_bias_kernels import tables as t

_FORMULA = Place(At.MATH, sign=DOLLAR, opened=1)
_DISPLAY = 2  # `opened`, for the two forms that may span lines
_FIRST = LETTERS | frozenset(b"\\({[|-")
# After a number, these make it a formula. `$5/month`, `$5-10` and `**$5**` stay prices.
_OPERATORS = frozenset(b"\\^_=+{")
_NUMBER = DIGITS | frozenset(b".,")
_BETWEEN_NUMBERS = _NUMBER | BLANKS | frozenset(b"-*/")
_CLOSERS = {ord("("): ord(")"), ord("["): ord("]")}


def step_dollar(place: Place, kind: int) -> Step:
    """`run` is set once a blank has followed the `$`."""
    if kind == DOLLAR and not place.run:
        after = Place(At.MATH, sign=DOLLAR, opened=_DISPLAY, is_sure=place.at_line_start)
    elif kind in BLANKS:
        after = Place(At.DOLLAR, run=1)
    elif kind in DIGITS:
        after = Place(At.PRICE)
    else:
        after = _after_math(_FORMULA, kind) if kind in _FIRST else after_prose(PROSE, kind)
    return code_if_letter(kind), after


def step_price(place: Place, kind: int) -> Step:
    in_number = place.at is At.PRICE
    if kind == DOLLAR:
        after = PROSE
    elif kind in _OPERATORS or (in_number and kind in LETTERS):
        after = _after_math(_FORMULA, kind)
    elif in_number and kind in _NUMBER:
        after = place
    else:
        after = Place(At.AFTER_PRICE) if kind in _BETWEEN_NUMBERS else after_prose(PROSE, kind)
    return (code_if_letter(kind) if in_number else code_if_sign(kind)), after


def step_math(place: Place, kind: int) -> Step:
    return (t.CODE if place.is_sure else code_if_ascii(kind)), _after_math(place, kind)


def _after_math(place: Place, kind: int) -> Place:
    # Until a backslash shows LaTeX, this may be `$HOME 변수는`.
    if kind == TICK or (kind >= 128 and not place.is_sure):
        return after_prose(LINE_START if place.at_line_start else PROSE, kind)
    formula = Place(At.MATH, sign=place.sign, opened=place.opened, is_sure=place.is_sure)
    if kind in LINE_ENDS:
        if place.opened != _DISPLAY or (place.at_line_start and kind == ord("\n")):
            return LINE_START
        return formula._replace(at_line_start=place.at_line_start or kind == ord("\n"))
    if place.escaped:
        return PROSE if kind == _CLOSERS.get(place.sign) else formula
    if kind == BACKSLASH:
        return formula._replace(is_sure=True, escaped=True)
    if kind == place.sign == DOLLAR:
        return PROSE if place.run + 1 == place.opened else formula._replace(run=1)
    return formula._replace(at_line_start=place.at_line_start and kind in BLANKS)
