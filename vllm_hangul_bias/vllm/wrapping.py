"""Wrap a method of vLLM's, or say why it no longer fits."""

import inspect
import pkgutil
from collections.abc import Callable
from functools import wraps
from typing import Any

# A class as `module:Class`, one of its methods, and what `wrap` puts around that.
Hook = tuple[str, str, Callable[..., Any]]


class Unfit(Exception):
    """This vLLM lacks something that a hook needs."""


def find(owner_path: str, name: str) -> tuple[type, Callable[..., Any]]:
    """Return a class, named as `module:Class`, and its method."""
    try:
        owner = pkgutil.resolve_name(owner_path)
        return owner, getattr(owner, name)
    except (ImportError, AttributeError) as error:
        raise Unfit(f"it has no {owner_path}.{name} ({error})") from error


def install(hooks: list[Hook]) -> None:
    """Install every hook, or raise `Unfit` and install none."""
    for owner, name, _ in hooks:
        find(owner, name)
    for hook in hooks:
        wrap(*hook)


def wrap(owner_path: str, name: str, around: Callable[..., Any]) -> None:
    """Make calls of a method go to `around(original, self, ...)`."""
    owner, original = find(owner_path, name)

    def plain(*args: Any, **options: Any) -> Any:
        return around(original, *args, **options)

    async def awaited(*args: Any, **options: Any) -> Any:
        return await around(original, *args, **options)

    wrapper = awaited if inspect.iscoroutinefunction(original) else plain
    setattr(owner, name, wraps(original)(wrapper))
