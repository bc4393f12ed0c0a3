"""A file of any format as a stream of numbered values."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from vllm_hangul_bias.tools.readers.csv_rows import csv_rows, is_tabbed_header
from vllm_hangul_bias.tools.readers.json_rows import json_rows
from vllm_hangul_bias.tools.readers.text_files import open_text, source_name

FORMATS = ("text", "lines", "json", "jsonl", "csv")
_BY_SUFFIX = {".json": "json", ".jsonl": "json", ".ndjson": "json", ".csv": "csv", ".tsv": "csv"}
_NOT_TEXT = {
    **dict.fromkeys((".xlsx", ".xls", ".ods", ".cell", ".parquet"), "Save it as CSV"),
    **dict.fromkeys((".gz", ".bz2", ".xz", ".zst", ".zip"), "Unpack it, or pipe it in with -"),
}


class Document(str):
    """A whole plain file, whose lines are the file's own."""


@dataclass(frozen=True)
class Source:
    """A file, and what the user said about it."""

    path: str
    field: str | None = None
    format: str | None = None
    encoding: str | None = None

    @property
    def name(self) -> str:
        return source_name(self.path)


def read_rows(
    source: Source, usual_fields: Collection[str], *, plain: str, more_fields: Sequence[str] = ()
) -> Iterator[tuple[int, Any]]:
    """Yield each row's first line number and its value. A CSV row is a dict.

    A CSV header holds the source's field, or else one of `usual_fields`, and all `more_fields`.
    `plain` is the format of a file that is neither JSON nor CSV.
    """
    suffix = Path(source.path).suffix.lower()
    if suffix in _NOT_TEXT and not source.format:
        raise ValueError(f"{source.name} is not a text file. {_NOT_TEXT[suffix]}.")
    with open_text(source.path, source.encoding) as file:
        head = _through_first_text(file)
        lines = chain(head, file)
        has_fields = bool(source.field or more_fields)
        # Excel's "Unicode Text" is a table in a .txt file.
        is_table = has_fields or is_tabbed_header("".join(head[-1:]), usual_fields)
        otherwise = "json" if _starts_as_json("".join(head)) else "csv" if is_table else plain
        chosen = source.format or _BY_SUFFIX.get(suffix, otherwise)
        if chosen in ("json", "jsonl"):
            yield from json_rows(lines, source.name)
        elif chosen == "csv":
            wanted = [source.field] if source.field else usual_fields
            yield from csv_rows(lines, source.name, wanted, more_fields)
        elif has_fields:
            raise ValueError(f"{source.name} is read as plain text, which has no fields.")
        elif chosen == "lines":
            numbered = enumerate(lines, start=1)
            yield from ((number, line.rstrip("\n")) for number, line in numbered if line.strip())
        else:
            yield 1, Document("".join(lines))


def _through_first_text(file: Iterable[str]) -> list[str]:
    head = []
    for line in file:
        head.append(line)
        if line.strip():
            break
    return head


def _starts_as_json(head: str) -> bool:
    start = "".join(head.lstrip()[:40].split())
    return start in ("{", "[") or start.startswith(('{"', "[{", '["'))
