"""Check where results will go before the work starts, and print tables and progress."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TypeVar

from rich.console import Console

from vllm_hangul_bias.cli.terminal import printable

_UNWRAPPED = 10_000

Item = TypeVar("Item")


def check_outputs(outputs: Iterable[str | None], inputs: Iterable[str | Path | None] = ()) -> None:
    """Raise OSError now for an output that would fail, or would replace an input or another."""
    taken = {_identity(Path(name)) for name in inputs if name}
    for name in filter(None, outputs):
        path = Path(name).resolve()
        if path.is_dir():
            raise OSError(f"Cannot write {name}: it is a folder.")
        if path.exists() and not path.is_file():
            continue  # It is a device, such as /dev/null.
        if not path.parent.is_dir():
            raise OSError(f"Cannot write {name}: its folder does not exist.")
        if not os.access(path.parent, os.W_OK):
            raise OSError(f"Cannot write {name}: its folder is read-only.")
        if _identity(path) in taken:
            raise OSError(f"Cannot write {name}: this command already reads or writes that file.")
        taken.add(_identity(path))


def _identity(path: Path) -> Path | tuple[int, int]:
    """Return what two names of one file share, also on a file system that ignores case."""
    return (path.stat().st_dev, path.stat().st_ino) if path.exists() else path.resolve()


def plain_console() -> Console:
    """Return a console on standard output that reads no markup, and wraps no line in a pipe."""
    width = None if sys.stdout.isatty() else _UNWRAPPED
    return Console(markup=False, emoji=False, highlight=False, width=width)


def show_progress(items: Iterable[Item], total: int, *, label: str, long: int) -> Iterable[Item]:
    """Pass `items` on, with a bar on standard error if it is a terminal or `total` is `long`."""
    if total < long and not sys.stderr.isatty():
        return items
    from rich.markup import escape
    from rich.progress import track

    console = Console(stderr=True, emoji=False)
    return track(
        items, escape(printable(label)), total, console=console, transient=console.is_terminal
    )
