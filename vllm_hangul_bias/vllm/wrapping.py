"""Wrap methods of vLLM's, or say why they no longer fit."""

import inspect
import pkgutil
from collections.abc import Callable
from functools import partial, wraps
from typing import Any, NamedTuple


class Hook(NamedTuple):
    """Calls of a method go to `around(original, ...)`."""

    # `module:Class.method`, or only the method's name where its owner is known only at run time.
    target: str
    around: str  # `module:function`, in this package
    stands_in_for: str | None = None  # it is installed only on a vLLM that lacks this target
    is_optional: bool = False  # for an endpoint that some releases lack


class Unfit(Exception):
    """This vLLM lacks something that a hook needs."""


def wrap_all(hooks: list[Hook], owner: object = None, *context: object) -> None:
    """Install every hook that this vLLM needs, or raise `Unfit` and install none.

    Each `around` gets `context` ahead of its other arguments.
    """
    absent = {h.stands_in_for for h in hooks if h.stands_in_for and not _exists(h.stands_in_for)}
    absent |= {h.target for h in hooks if h.is_optional and not _exists(h.target)}
    needed = [h for h in hooks if h.target not in absent and h.stands_in_for in {None, *absent}]
    found = [(*_find(hook.target, owner), _around(hook.around)) for hook in needed]
    for place, name, around in found:
        setattr(place, name, _wrapped(getattr(place, name), partial(around, *context)))


def _find(target: str, owner: object) -> tuple[object, str]:
    path, _, name = target.rpartition(".")
    try:
        owner = pkgutil.resolve_name(path) if path else owner
        getattr(owner, name)
    except (ImportError, AttributeError) as error:
        raise Unfit(f"it has no {target} ({error})") from error
    return owner, name


def _exists(target: str) -> bool:
    try:
        return bool(_find(target, None))
    except Unfit:
        return False


def _around(path: str) -> Callable[..., Any]:
    try:
        return pkgutil.resolve_name(f"{__package__}.{path}")
    except ImportError as error:
        raise Unfit(str(error)) from error


def _wrapped(original: Callable[..., Any], around: Callable[..., Any]) -> Callable[..., Any]:
    def plain(*args: Any, **options: Any) -> Any:
        return around(original, *args, **options)

    async def awaited(*args: Any, **options: Any) -> Any:
        return await around(original, *args, **options)

    return wraps(original)(awaited if inspect.iscoroutinefunction(original) else plain)
