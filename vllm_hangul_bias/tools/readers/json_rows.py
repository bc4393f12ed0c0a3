"""JSON Lines as a stream, and indented JSON or an array as a whole."""

import json
import re
from collections.abc import Iterator
from typing import Any

_DECODER = json.JSONDecoder()
_BETWEEN_VALUES = re.compile(r"[\s,]*")


def json_rows(lines: Iterator[str], name: str) -> Iterator[tuple[int, Any]]:
    """Yield each value with its line number. An array at the top yields its items."""
    is_first = True
    for number, line in enumerate(lines, start=1):
        # `cat` leaves each file's byte-order mark at the start of a line.
        text = line.strip(" \t\n\ufeff")
        if not text:
            continue
        if is_first and _opens_document(text):
            yield from _document_rows("\n" * (number - 1) + line + "".join(lines), name)
            return
        is_first = False
        try:
            value, end = _DECODER.raw_decode(text)
            if end < len(text):
                raise json.JSONDecodeError("Extra data", text, end)
        except (ValueError, RecursionError) as error:
            raise _not_json(name, number, error) from None
        yield number, value


def _opens_document(line: str) -> bool:
    return line.startswith("[") or (line.startswith("{") and line.endswith(("{", "[", ",")))


def _document_rows(text: str, name: str) -> Iterator[tuple[int, Any]]:
    number, counted, position, in_array = 1, 0, 0, False
    while (position := _next_value(text, position)) < len(text):
        number, counted = number + text.count("\n", counted, position), position
        if text[position] == ("]" if in_array else "["):
            position, in_array = position + 1, not in_array
            continue
        try:
            value, position = _DECODER.raw_decode(text, position)
        except (ValueError, RecursionError) as error:
            raise _not_json(name, getattr(error, "lineno", number), error) from None
        yield number, value
    if in_array:
        raise ValueError(f"{name} ends inside a JSON array. Was it cut off?")


def _next_value(text: str, position: int) -> int:
    gap = _BETWEEN_VALUES.match(text, position)
    return gap.end() if gap else position


def _not_json(name: str, number: int, error: Exception) -> ValueError:
    cause = str(error)
    if isinstance(error, json.JSONDecodeError):
        cause = f"{error.msg.removesuffix(' at')} at column {error.colno}"
    hint = " For plain text, add --format text or --format lines." if number == 1 else ""
    return ValueError(f"{name}, line {number}: not JSON ({cause}).{hint}")
