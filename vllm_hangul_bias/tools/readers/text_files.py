"""The one place where users' text files are decoded."""

import contextlib
import io
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

STANDARD_INPUT = "-"


def source_name(path: str | Path) -> str:
    """Return what a message calls `path`."""
    return "standard input" if str(path) == STANDARD_INPUT else str(path)


@contextlib.contextmanager
def open_text(path: str | Path, encoding: str | None = None) -> Iterator[TextIO]:
    r"""Stream a file, or standard input for `-`, with every line end read as `\n`.

    UTF-8, with or without a mark, and marked UTF-16 need no `encoding`. Bytes that do not
    decode raise ValueError out of the `with` block.
    """
    is_input = str(path) == STANDARD_INPUT
    with open(sys.stdin.fileno() if is_input else path, "rb", closefd=not is_input) as binary:
        encoding = encoding or json.detect_encoding(binary.peek(4)[:4])
        try:
            text = io.TextIOWrapper(binary, encoding)
        except LookupError:
            raise ValueError(f"Unknown --encoding {encoding!r}. Try utf-8 or cp949.") from None
        try:
            with text:
                yield text
        except UnicodeDecodeError as error:
            raise ValueError(
                f"{source_name(path)} is not {encoding} text. Name its encoding with --encoding: "
                "Korean Excel and Notepad's ANSI save as cp949."
            ) from error
