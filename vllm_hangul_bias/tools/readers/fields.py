"""Find a field in a JSON value or a table's row."""

import re
import reprlib
from collections.abc import Collection
from functools import cache, lru_cache
from typing import Any

from vllm_hangul_bias.tools.readers.names import plain_name

_MOST_LISTED = 12
_INDEX = re.compile(r"-?[0-9]+")


def select(value: Any, field: str) -> list[Any]:
    """Return what `field` names: a key, or a path in which `*` is every item of a list.

    >>> select({"turns": [{"text": "가"}, {"text": "나"}]}, "turns.-1.text")
    ['나']
    """
    if (key := key_named(value, field)) is not None:
        return [value[key]]
    found = [value]
    for step in _steps(field):
        found = [child for parent in found for child in _children(parent, step)]
    return found


def key_named(row: Any, name: str) -> str | None:
    """Return the key of `row` that is `name`, in any letter case and spacing, if it has one."""
    if not isinstance(row, dict):
        return None
    return name if name in row else _similar_key(tuple(row), name)


def describe(value: Any) -> str:
    if isinstance(value, dict):
        return f"an object with the keys {listed(value)}" if value else "an empty object"
    return f"a list of {len(value)}" if isinstance(value, list) else reprlib.repr(value)


def listed(names: Collection[str]) -> str:
    shown = ", ".join(map(reprlib.repr, list(names)[:_MOST_LISTED]))
    return shown + (", …" if len(names) > _MOST_LISTED else "")


@lru_cache(maxsize=256)
def _similar_key(keys: tuple[str, ...], name: str) -> str | None:
    similar = [key for key in keys if plain_name(key) == plain_name(name)]
    if len(similar) > 1:
        raise ValueError(f"{listed(similar)} all fit {name!r}. Spell the name exactly.")
    return similar[0] if similar else None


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
