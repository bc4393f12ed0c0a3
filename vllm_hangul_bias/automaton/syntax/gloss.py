"""Follow a gloss such as `계약(契約)`, in prose or in JSON."""

from vllm_hangul_bias.automaton.syntax.place import HANGUL, LINE_ENDS
from vllm_hangul_bias_kernels import tables as t

MAX_HANJA = 8  # in a row; more is a Chinese sentence
# From `_OPEN` up, the state counts the Hanja in a row.
NO_GLOSS, _AFTER_HANGUL, _AFTER_SPACE, _OPEN = range(4)
# Emphasis and quotation marks. `”` and `」` have no column of their own, so any such sign will do.
_CLOSING_MARKS = frozenset(b"*_\"'") | {t.OTHER}


def is_open(gloss: int) -> bool:
    return gloss >= _OPEN


def gloss_after(gloss: int, kind: int) -> int:
    """Return the state after a character."""
    if is_open(gloss):
        if kind == ord(")") or kind in LINE_ENDS:
            return NO_GLOSS
        if kind != t.OTHER_LETTER:
            return _OPEN
        return gloss + 1 if gloss + 1 < _OPEN + MAX_HANJA else NO_GLOSS
    if kind in HANGUL:
        return _AFTER_HANGUL
    if gloss != NO_GLOSS and kind == ord("("):
        return _OPEN
    if gloss == _AFTER_HANGUL and kind == ord(" "):
        return _AFTER_SPACE
    return gloss if gloss == _AFTER_HANGUL and kind in _CLOSING_MARKS else NO_GLOSS
