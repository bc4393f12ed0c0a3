"""The most that one record may hold. A file may hold any number of records."""

from typing import Any

MOST_CHARACTERS = 32_000_000
MOST_LEVELS = 200
# Each turn is judged with all those before it, so the work grows with the square of this.
MOST_TURNS = 2_000

_NESTING = (dict, list)

TOO_LONG = f"a record is over the limit of {MOST_CHARACTERS:,} characters."
TOO_DEEP = f"a record is over the limit of {MOST_LEVELS} levels of nesting."


def is_too_deep(value: Any, length: int) -> bool:
    """Return whether `value`, decoded from a text of `length`, nests more than MOST_LEVELS deep."""
    # Each level takes two brackets, so a short record needs no walk.
    if length <= 2 * MOST_LEVELS:
        return False
    level = [value] if type(value) in _NESTING else []
    for _ in range(MOST_LEVELS):
        inner = []
        for parent in level:
            for child in parent.values() if type(parent) is dict else parent:
                if type(child) in _NESTING:
                    inner.append(child)
        if not inner:
            return False
        level = inner
    return True
