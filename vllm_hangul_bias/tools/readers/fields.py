"""Find a field in a JSON value or a CSV row."""

import re
import reprlib
from collections.abc import Collection
from functools import cache
from typing import Any

_MOST_LISTED = 12
_INDEX = re.compile(r"-?[0-9]+")


def select(value: Any, field: str) -> list[Any]:
    """Return what `field` names: a key, or a path in which `*` is every item of a list.

    >>> select({"turns": [{"text": "가"}, {"text": "나"}]}, "turns.-1.text")
    ['나']
    """
    if isinstance(value, dict) and field in value:
        return [value[field]]
    found = [value]
    for step in _steps(field):
        found = [child for parent in found for child in _children(parent, step)]
    return found


def usual_keys(row: Any, names: frozenset[str]) -> list[str]:
    return [key for key in row if key.lower() in names] if isinstance(row, dict) else []


def usual_field(row: Any, names: frozenset[str]) -> Any:
    """Return the value of the one key of `row` that is among `names`."""
    present = usual_keys(row, names)
    if len(present) > 1:
        raise ValueError(f"the keys {listed(present)} all fit. Choose one with --field.")
    if not present:
        raise ValueError(f"no usual key in {describe(row)}. Name the text's key with --field.")
    return row[present[0]]


def describe(value: Any) -> str:
    if isinstance(value, dict):
        return f"an object with the keys {listed(value)}" if value else "an empty object"
    return f"a list of {len(value)}" if isinstance(value, list) else reprlib.repr(value)


def listed(names: Collection[str]) -> str:
    shown = ", ".join(map(reprlib.repr, list(names)[:_MOST_LISTED]))
    return shown + (", …" if len(names) > _MOST_LISTED else "")


@cache
def _steps(field: str) -> list[str]:
    return re.findall(r"[^.\[\]]+", field) or [field]


def _children(parent: Any, step: str) -> list[Any]:
    if parent is None:
        return [None]
    if isinstance(parent, dict) and step in parent:
        return [parent[step]]
    if isinstance(parent, list):
        if step == "*":
            return parent
        if _INDEX.fullmatch(step) and -len(parent) <= int(step) < len(parent):
            return [parent[int(step)]]
    raise ValueError(f"no {step!r} in {describe(parent)}.")
