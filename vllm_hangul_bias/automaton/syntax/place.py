"""Where in an answer a character stands, and the characters that the rules tell apart."""

from enum import IntEnum, auto
from string import ascii_letters, digits
from typing import NamedTuple

from vllm_hangul_bias_kernels import tables as t

TICK, TILDE, DOLLAR, BACKSLASH, QUOTE = b'`~$\\"'
LINE_ENDS = frozenset(b"\n\r")
BLANKS = frozenset(b" \t")
WHITE_SPACE = BLANKS | LINE_ENDS
LETTERS = frozenset(ascii_letters.encode())
DIGITS = frozenset(digits.encode())
NAME = LETTERS | DIGITS | frozenset(b"_.-+#")  # of a function, or of a fence's language
HANGUL = frozenset((t.SYLLABLE, t.JAMO, t.OTHER_HANGUL))
CONTROLS = frozenset(range(t.CONTROL, t.BEGIN))
_OPENING_SIGNS = frozenset(b"\\^_=+{([\"'")
# Every character that a step names on its own. The others act like the rest of their sets.
NAMED = frozenset(b"`~$\\\"'(){}[]<>*_^=+-/|.,; \njsonrJSON") | {t.BEGIN, t.OTHER_LETTER}
SETS = (LINE_ENDS, BLANKS, LETTERS, DIGITS, NAME, HANGUL, CONTROLS, frozenset(range(128)))


class Grammar(IntEnum):
    """When a request's grammar holds."""

    NONE = 0
    AFTER_THINKING = 1
    ALWAYS = 2


class At(IntEnum):
    START = auto()  # nothing but white space so far
    LINE_START = auto()
    PROSE = auto()

    OPENING = auto()  # in a run of backticks or tildes
    LANGUAGE = auto()  # after three or more
    AFTER_LANGUAGE = auto()
    INLINE = auto()
    FENCE_LINE_START = auto()
    FENCE = auto()
    CLOSING = auto()  # a fence's line opens with a run that is long enough to close it

    DOLLAR = auto()
    PRICE = auto()  # `$5`
    AFTER_PRICE = auto()  # `$5 `
    MATH = auto()

    BRACKET = auto()  # the answer opens with `[`
    BRACE = auto()  # with `{` or `[{`
    CALL_NAME = auto()  # with `[name`
    ARGUMENT_NAME = auto()  # with `[name(`
    UNMARKED_CALL = auto()
    JSON = auto()  # outside strings
    JSON_STRING = auto()
    JSON_CLOSED = auto()  # after a closing bracket, which may have been the last
    GRAMMAR = auto()

    FUNCTION_NAME = auto()
    CALL_START = auto()  # it is not yet known whether the arguments are JSON
    CALL = auto()
    HEADER = auto()
    THOUGHT_HEADER = auto()
    CALL_HEADER = auto()
    THINKING = auto()
    AFTER_THINKING = auto()  # in the prompt only


class Place(NamedTuple):
    """A field that means nothing `at` a place keeps its default, so that places stay few."""

    at: At
    grammar: Grammar = Grammar.NONE
    in_prompt: bool = False
    sign: int = 0  # the character that opened the code or the formula
    opened: int = 0  # how many of it
    run: int = 0  # how many of it were just seen
    at_line_start: bool = False  # the opening stands there; in a formula, the line is blank so far
    language: int = 0  # letters of `json` that a fence's language has matched, or -1
    is_json: bool = False
    is_sure: bool = False  # the formula cannot be prose
    is_function: bool = False  # the call is a bare `<function=`
    after_bracket: bool = False  # in a fence, which a run at the end of the line then closes
    after_digit: bool = False  # in prose, where `5$` is a price
    escaped: bool = False  # after a backslash
    gloss: int = 0  # a state of `gloss.py`


Step = tuple[int, Place]


def code_if_letter(kind: int) -> int:
    """Return the mode where a letter may belong to syntax, and anything else is prose."""
    return t.CODE if kind in LETTERS else t.ANSWER


def code_if_sign(kind: int) -> int:
    """Return the mode where a sign may open syntax.

    Weighing the sign as code gives such a place a group of its own. If it shared the group of
    plain prose, tokens such as `_name` and `(self` would have to be walked in all prose.
    """
    return t.CODE if kind in _OPENING_SIGNS else t.ANSWER


def code_if_ascii(kind: int) -> int:
    return t.CODE if kind < 128 else t.ANSWER
