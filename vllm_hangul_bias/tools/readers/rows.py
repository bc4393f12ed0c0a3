"""A file of any format as a stream of numbered values."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, TextIO

from vllm_hangul_bias.tools.readers.csv_rows import csv_rows, is_tabbed_header
from vllm_hangul_bias.tools.readers.frames import frame_rows
from vllm_hangul_bias.tools.readers.json_rows import is_utf8_json_lines, json_rows, utf8_json_rows
from vllm_hangul_bias.tools.readers.limits import MOST_CHARACTERS, TOO_LONG
from vllm_hangul_bias.tools.readers.streams import STREAM_START, event_rows, joined
from vllm_hangul_bias.tools.readers.tables import Wanted
from vllm_hangul_bias.tools.readers.text_files import COMPRESSED_SUFFIXES, open_text, source_name

FORMATS = ("text", "lines", "json", "jsonl", "csv", "xlsx", "parquet")
_BY_SUFFIX = {
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), "json"),
    **dict.fromkeys((".csv", ".tsv"), "csv"),
    **dict.fromkeys((".xlsx", ".xlsm"), "xlsx"),
    ".parquet": "parquet",
}
_NOT_READ = {
    **dict.fromkeys((".xls", ".xlsb", ".ods", ".cell"), "Save it as .xlsx or CSV"),
    **dict.fromkeys((".zip", ".tar", ".tgz", ".7z"), "Unpack it, or pipe it in with -"),
}

# What a message calls the file or sheet, the line on which the row starts, and its value.
Row = tuple[str, int, Any]


class Document(str):
    """A whole plain file, whose lines are the file's own."""


@dataclass(frozen=True)
class Source:
    """A file, and what the user said about it."""

    path: str
    field: str | None = None
    format: str | None = None
    encoding: str | None = None
    sheet: str | None = None

    @property
    def name(self) -> str:
        return source_name(self.path)


def read_rows(source: Source, wanted: Wanted, *, plain: str) -> Iterator[Row]:
    """Yield a file's rows. A table's row is a dict, and its header holds what is `wanted`.

    `plain` is the format of a file that has no other: `text` or `lines`.
    """
    path = Path(source.path.lower())
    suffix = (path.with_suffix("") if path.suffix in COMPRESSED_SUFFIXES else path).suffix
    if suffix in _NOT_READ and not source.format:
        raise ValueError(f"{source.name} is not in a format that is read. {_NOT_READ[suffix]}.")
    chosen = source.format or _BY_SUFFIX.get(suffix)
    if source.sheet and chosen != "xlsx":
        raise ValueError(f"{source.name} is not an Excel workbook, so --sheet cannot apply.")
    if chosen == "xlsx":
        from vllm_hangul_bias.tools.readers.excel_rows import excel_rows

        return excel_rows(source.path, wanted, source.sheet)
    if chosen == "parquet":
        from vllm_hangul_bias.tools.readers.parquet_rows import parquet_rows

        return ((source.name, *row) for row in enumerate(parquet_rows(source.path), start=1))
    return _text_rows(source, wanted, chosen, plain)


def _text_rows(source: Source, wanted: Wanted, chosen: str | None, plain: str) -> Iterator[Row]:
    name = source.name
    with open_text(source.path, source.encoding) as file:
        for number, value in _values(file, name, wanted, chosen, plain):
            yield name, number, value


def _values(
    file: TextIO, name: str, wanted: Wanted, chosen: str | None, plain: str
) -> Iterable[tuple[int, Any]]:
    if chosen in (None, "json", "jsonl") and is_utf8_json_lines(file):
        return _regrouped(utf8_json_rows(file.buffer, name), name, wanted.field)
    # A longer line comes in pieces, and its first piece is already over the limit.
    pieces = iter(partial(file.readline, MOST_CHARACTERS + 1), "")
    blank_lines, first = _first_text(pieces)
    lines = chain("\n" * blank_lines, [first], pieces)
    has_fields = bool(wanted.field or wanted.others)
    chosen = chosen or _format_of(first, wanted) or ("csv" if has_fields else plain)
    if chosen in ("json", "jsonl"):
        if STREAM_START.match(first):
            return joined(event_rows(lines, name), name, are_events=True)
        return _regrouped(json_rows(lines, name), name, wanted.field)
    if chosen == "csv":
        return csv_rows(lines, name, wanted)
    if has_fields:
        raise ValueError(f"{name} is read as plain text, which has no fields.")
    return _plain_lines(lines, name) if chosen == "lines" else [(1, _whole(lines, name))]


def _first_text(lines: Iterable[str]) -> tuple[int, str]:
    """Return the number of blank lines, and the line after them."""
    return next(((count, line) for count, line in enumerate(lines) if line.strip()), (0, ""))


def _format_of(first_line: str, wanted: Wanted) -> str | None:
    start = "".join(first_line.lstrip()[:40].split())
    is_json = start in ("{", "[") or start.startswith(('{"', "[{", '["', "[[{"))
    if is_json or STREAM_START.match(first_line):
        return "json"
    # Excel's "Unicode Text" is a table in a .txt file.
    return "csv" if is_tabbed_header(first_line, wanted) else None


def _regrouped(
    rows: Iterator[tuple[int, Any]], name: str, field: str | None
) -> Iterator[tuple[int, Any]]:
    """Split a data frame into its rows, and join a stream's chunks into one."""
    if (first := next(rows, None)) is None:
        return rows
    rows = chain([first], rows)
    # A path such as `data.*.answer` speaks of the JSON as it stands.
    if field and ("." in field or "[" in field):
        return rows
    if frame_rows(first[1]) is not None:
        return ((line, row) for line, value in rows for row in frame_rows(value) or [value])
    return joined(rows, name)


def _plain_lines(lines: Iterable[str], name: str) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(lines, start=1):
        if len(line) > MOST_CHARACTERS:
            raise ValueError(f"{name}, line {number}: {TOO_LONG}")
        if line.strip():
            yield number, line.rstrip("\n")


def _whole(lines: Iterable[str], name: str) -> Document:
    kept, length = [], 0
    for line in lines:
        length += len(line)
        if length > MOST_CHARACTERS:
            raise ValueError(
                f"{name} is read as one text, and {TOO_LONG} If each line is a text, add "
                "--format lines."
            )
        kept.append(line)
    return Document("".join(kept))
