"""Does an answer end in a loop?"""

import re

LEAST_REPEATS = 3
LEAST_CHARACTERS = 30
# A looping list still counts its items up.
_ITEM_NUMBER = re.compile(r"^[ \t]*\d+[.)]", re.MULTILINE)


def ends_in_loop(text: str) -> bool:
    """Return whether one stretch, said three times or more, fills the last 30 characters.

    >>> ends_in_loop("좋습니다. " + "그리고 또 " * 6), ends_in_loop("정말 정말 정말 좋습니다.")
    (True, False)
    """
    backwards = _ITEM_NUMBER.sub("", text)[::-1]
    if len(backwards) < LEAST_CHARACTERS:
        return False
    # A cut-off list may end in the digits of its next number.
    return any(_starts_repeating(backwards[skipped:]) for skipped in (0, 1, 2))


def _starts_repeating(text: str) -> bool:
    return any(
        text.startswith(text[period : max(LEAST_REPEATS * period, LEAST_CHARACTERS)])
        for period in range(1, len(text) // LEAST_REPEATS + 1)
        if text[period] == text[0]
    )
