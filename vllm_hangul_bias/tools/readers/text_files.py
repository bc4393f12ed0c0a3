"""The one place where users' text files are unpacked and decoded."""

import contextlib
import io
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

from xopen import xopen

STANDARD_INPUT = "-"
COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz", ".zst")
# The default of a few kilobytes costs a system call for every few records of a log.
_BUFFER_BYTES = 1 << 18


def source_name(path: str | Path) -> str:
    """Return what a message calls `path`."""
    return "standard input" if str(path) == STANDARD_INPUT else str(path)


@contextlib.contextmanager
def open_text(path: str | Path, encoding: str | None = None) -> Iterator[TextIO]:
    r"""Stream a file, or standard input for `-`, with every line end read as `\n`.

    The file may be compressed. UTF-8, with or without a mark, and marked UTF-16 need no
    `encoding`. Bytes that do not unpack or decode raise ValueError out of the `with` block.
    """
    is_input = str(path) == STANDARD_INPUT
    target = sys.stdin.fileno() if is_input else path
    with open(target, "rb", _BUFFER_BYTES, closefd=not is_input) as stored:
        unpacked: Any = xopen(stored, "rb", threads=0)
        binary: Any = stored
        if unpacked is not stored:
            binary = io.BufferedReader(_Unpacking(unpacked, path), _BUFFER_BYTES)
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


@contextlib.contextmanager
def reporting_damage(path: str | Path, kind: str) -> Iterator[None]:
    """Turn a library's failure to read `path` into ValueError. Each has its own exceptions."""
    try:
        yield
    except (MemoryError, FileNotFoundError, PermissionError):
        raise
    except Exception as error:
        raise ValueError(
            f"{source_name(path)} is damaged, cut off or not {kind} ({error})."
        ) from error


class _Unpacking(io.RawIOBase):
    def __init__(self, unpacked: io.BufferedIOBase, path: str | Path) -> None:
        self._unpacked, self._path = unpacked, path

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with reporting_damage(self._path, "a compressed file"):
            return self._unpacked.readinto(buffer)
