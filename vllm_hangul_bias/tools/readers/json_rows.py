"""JSON Lines, arrays and indented JSON, each read one record at a time."""

import json
import re
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import Any, BinaryIO, TextIO

import msgspec

from vllm_hangul_bias.tools.readers.limits import MOST_CHARACTERS, TOO_DEEP, TOO_LONG, is_too_deep
from vllm_hangul_bias.tools.readers.messages import is_message, role_of

_decode = json.JSONDecoder().raw_decode
_decode_bytes = msgspec.json.Decoder().decode
# `cat` leaves each file's byte-order mark between the values.
_BLANKS = " \t\r\n\ufeff"
_NEXT_VALUE = re.compile(r"[^\s,\ufeff]")
_OBJECT_LINE = re.compile(rb'\{"[^\r\n]*\}\r?\n')
_LEAST_READ = 1 << 16


def json_rows(lines: Iterator[str], name: str) -> Iterator[tuple[int, Any]]:
    """Yield each value with its line number. An array yields its items, unless they are turns."""
    is_first = True
    for number, line in enumerate(lines, start=1):
        if is_first and (text := line.strip(_BLANKS)):
            if _opens_document(text):
                yield from _Document(chain([line], lines), name, number).rows()
                return
            is_first = False
        yield from _line_rows(line, name, number)


def is_utf8_json_lines(file: TextIO) -> bool:
    """Return whether `file`, which is still unread, opens with one whole object on a line."""
    buffer: Any = file.buffer
    return file.encoding == "utf-8" and bool(_OBJECT_LINE.match(buffer.peek()))


def utf8_json_rows(file: BinaryIO, name: str) -> Iterator[tuple[int, Any]]:
    """Yield what `json_rows` would. msgspec reads the bytes in half the time that it takes."""
    most_bytes = 4 * MOST_CHARACTERS
    for number, line in enumerate(iter(partial(file.readline, most_bytes + 1), b""), start=1):
        if len(line) <= MOST_CHARACTERS:
            try:
                value = _decode_bytes(line)
            except (ValueError, RecursionError):
                # Python also writes NaN and lone surrogates, which msgspec refuses.
                value = None
            is_flat = line.rfind(b"{") == 0 and line.find(b"[") < 0
            if type(value) is dict and (is_flat or not is_too_deep(value, len(line))):
                yield number, value
                continue
        elif len(line) > most_bytes:
            raise ValueError(f"{name}, line {number}: {TOO_LONG}")
        yield from _line_rows(line.decode(), name, number)


def _line_rows(line: str, name: str, number: int) -> Iterator[tuple[int, Any]]:
    if text := line.strip(_BLANKS):
        value = decode_line(text, name, number, len(line))
        is_rows = isinstance(value, list) and not any(map(is_message, value))
        yield from ((number, row) for row in (value if is_rows else [value]))


def decode_line(text: str, name: str, number: int, line_length: int) -> Any:
    """Return the one JSON value in `text`, which is all or part of a line of `line_length`."""
    if line_length > MOST_CHARACTERS:
        raise ValueError(f"{name}, line {number}: {TOO_LONG}")
    try:
        value, end = _decode(text)
        if end < len(text):
            raise json.JSONDecodeError("Extra data", text, end)
        if is_too_deep(value, len(text)):
            raise RecursionError
    except (ValueError, RecursionError) as error:
        raise _refusal(name, number, error) from None
    return value


def _opens_document(line: str) -> bool:
    return line.startswith("[") or (line.startswith("{") and line.endswith(("{", "[", ",")))


class _Document:
    """A window on JSON whose records span lines or share one. It holds about one record."""

    def __init__(self, pieces: Iterator[str], name: str, line: int) -> None:
        self._pieces, self._name = pieces, name
        self._text, self._position, self._line = "", 0, line

    def rows(self) -> Iterator[tuple[int, Any]]:
        in_array = False
        while character := self._skip_to_value():
            if in_array:
                is_bracket = character == "]"
            else:
                is_bracket = character == "[" and not self._opens_conversation()
            if is_bracket:
                in_array = not in_array
                self._advance(1)
                continue
            value, length = self._value_at(0)
            yield self._line, value
            self._advance(length)
        if in_array:
            raise ValueError(f"{self._name} ends inside a JSON array. Was it cut off?")

    def _opens_conversation(self) -> bool:
        """An array that opens with the assistant's message is a list of separate responses."""
        while not (found := _NEXT_VALUE.search(self._text, self._position + 1)):
            if not self._read_more():
                return False
        if found[0] != "{":
            return False
        first, _ = self._value_at(found.start() - self._position)
        return is_message(first) and role_of(first) != "assistant"

    def _skip_to_value(self) -> str:
        """Return the next value's first character, or nothing at the end of the file."""
        while not (found := _NEXT_VALUE.search(self._text, self._position)):
            self._advance(len(self._text) - self._position)
            if not self._read_more():
                return ""
        self._advance(found.start() - self._position)
        return found[0]

    def _value_at(self, offset: int) -> tuple[Any, int]:
        """Return the value that starts `offset` characters ahead, and its length."""
        while True:
            start = self._position + offset
            try:
                value, end = _decode(self._text, start)
                break
            except json.JSONDecodeError as error:
                # The window may end inside the value. An error before its last line is real.
                may_be_cut = self._text.find("\n", error.pos, -1) < 0
                if not (may_be_cut and self._read_more()):
                    line = self._line + self._text.count("\n", self._position, error.pos)
                    raise _refusal(self._name, line, error) from None
            except (ValueError, RecursionError) as error:
                raise _refusal(self._name, self._line, error) from None
        if end - start > MOST_CHARACTERS:
            raise self._too_long()
        if is_too_deep(value, end - start):
            raise _refusal(self._name, self._line, RecursionError())
        return value, end - start

    def _advance(self, length: int) -> None:
        self._line += self._text.count("\n", self._position, self._position + length)
        self._position += length

    def _read_more(self) -> bool:
        """Double the window, so that a long record is decoded only a few times."""
        rest = self._text[self._position :]
        if len(rest) > MOST_CHARACTERS:
            raise self._too_long()
        pieces, wanted = [], max(len(rest), _LEAST_READ)
        while wanted > 0 and (piece := next(self._pieces, "")):
            pieces.append(piece)
            wanted -= len(piece)
        if pieces:
            self._text, self._position = "".join([rest, *pieces]), 0
        return bool(pieces)

    def _too_long(self) -> ValueError:
        return ValueError(f"{self._name}, line {self._line}: {TOO_LONG}")


def _refusal(name: str, number: int, error: Exception) -> ValueError:
    if isinstance(error, RecursionError):
        return ValueError(f"{name}, line {number}: {TOO_DEEP}")
    cause = str(error)
    if isinstance(error, json.JSONDecodeError):
        cause = f"{error.msg.removesuffix(' at')} at column {error.colno}"
    hint = " For plain text, add --format text or --format lines." if number == 1 else ""
    return ValueError(f"{name}, line {number}: not JSON ({cause}).{hint}")
