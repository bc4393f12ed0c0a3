"""The most that one record may hold. A file may hold any number of records."""

from typing import Any

MOST_CHARACTERS = 32_000_000
MOST_LEVELS = 200
MOST_TURNS = 10_000

TOO_LONG = f"a record is over the limit of {MOST_CHARACTERS:,} characters."
TOO_DEEP = f"a record is over the limit of {MOST_LEVELS} levels of nesting."


def is_too_deep(value: Any, source_text: str) -> bool:
    """Return whether `value`, decoded from `source_text`, nests more than MOST_LEVELS deep."""
    # Each level takes two brackets, so most records need no walk.
    if len(source_text) <= 2 * MOST_LEVELS:
        return False
    if source_text.count("{") + source_text.count("[") <= MOST_LEVELS:
        return False
    level = [value]
    for _ in range(MOST_LEVELS):
        level = [
            child
            for parent in level
            if isinstance(parent, dict | list)
            for child in (parent.values() if isinstance(parent, dict) else parent)
        ]
    return any(isinstance(child, dict | list) for child in level)
