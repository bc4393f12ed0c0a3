"""Read the value of the option `allow`: characters, code points and ranges."""

import re

import numpy as np

from vllm_hangul_bias.categories import characters
from vllm_hangul_bias.policy.policy import RANGE_SIGNS, spell_characters

MAX_SPELLING = 16_384
MAX_CHARACTERS = 65_536

# One blank on either side only sets a code point apart from its neighbours.
_CODED = re.compile(r" ?U\+([0-9A-F]{4,6})(?:-U\+([0-9A-F]{4,6}))?(?![0-9A-F]) ?", re.I)
_FALSE_RANGE = re.compile(rf"([^ ]) *+(?:[{RANGE_SIGNS}]|\.\.++) *+([^ ])")
_FALSE_CODE = re.compile(r"U\+|\\(?:u[0-9A-F]{4}|x[0-9A-F]{2}|[pux]\{)|0x[0-9A-F]{4}", re.I)
_UNASSIGNED = characters.BASE_CATEGORIES.index("unassigned")


def parse_allowed(value: str) -> str:
    """Return the sorted, distinct characters that `value` spells, or raise ValueError.

    >>> parse_allowed("契 U+3041-U+3043")
    'ぁあぃ契'
    """
    _check_length(value)
    value = value.strip(" ")
    _refuse_look_alikes(_CODED.sub("\0", value))
    is_assigned = characters.base_categories() != _UNASSIGNED
    literals = characters.code_points(_CODED.sub("", value))
    if not is_assigned[literals].all():
        point = literals[is_assigned[literals].argmin()]
        raise ValueError(f"'allow' holds U+{point:04X}, which is not a character.")
    is_allowed = np.zeros_like(is_assigned)
    is_allowed[literals] = True
    for coded in _CODED.finditer(value):
        span = slice(int(coded[1], 16), int(coded[2] or coded[1], 16) + 1)
        if span.stop > characters.CODE_POINTS:
            raise ValueError(f"'allow' holds {coded[0].strip()}, but Unicode ends at U+10FFFF.")
        if span.stop <= span.start:
            raise ValueError(f"The range {coded[0].strip()} in 'allow' runs backwards.")
        if not is_assigned[span].any():
            raise ValueError(f"'allow' holds {coded[0].strip()}, which has no character.")
        is_allowed[span] = True
    # A range may be a whole block, and most blocks have gaps.
    points = np.flatnonzero(is_allowed & is_assigned)
    if len(points) > MAX_CHARACTERS:
        raise ValueError(
            f"'allow' covers {len(points):,} characters; the limit is {MAX_CHARACTERS:,}. "
            "Allow a whole script by name, as in han=0."
        )
    allowed = characters.text_of(points)
    # The policy's own spelling must parse too, and gaps can make it longer than the user's.
    _check_length(spell_characters(allowed))
    return allowed


def _check_length(spelling: str) -> None:
    if len(spelling) > MAX_SPELLING:
        raise ValueError(
            f"'allow' takes {len(spelling):,} characters to write; the limit is {MAX_SPELLING:,}."
        )


def _refuse_look_alikes(text: str) -> None:
    """`text` is the value with NUL in place of each code point and range."""
    if found := _FALSE_CODE.search(text):
        raise ValueError(
            f"{found[0]!r} in 'allow' is no code point. Write U+4E00, or U+4E00-U+9FFF for a range."
        )
    if found := _FALSE_RANGE.search(text):
        first, last = map(ord, found.groups())
        example = f"U+{first:04X}-U+{last:04X}" if 0x7F < first < last else "U+4E00-U+9FFF"
        raise ValueError(
            f"'allow' holds what only looks like a range. Write a range as {example}. "
            "To allow a hyphen or a tilde itself, put it first."
        )
