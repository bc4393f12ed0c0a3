"""A table as a spreadsheet saves it: any separator, with titles and empty rows."""

import csv
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from vllm_hangul_bias.tools.readers.fields import listed

_SEPARATORS = ",;\t|"
# One column has no separator, so a comma in it is text whether it is quoted or not.
_NO_SEPARATOR = "\x1f"
_HEADER_WITHIN_LINES = 30
_LONGEST_CELL = 2**31 - 1


class _Header(NamedTuple):
    line: int
    separator: str
    cells: list[str]

    @property
    def names(self) -> list[str]:
        return [cell.strip() for cell in self.cells if cell.strip()]

    def columns(self, wanted: Collection[str]) -> list[tuple[str, int]]:
        """Return each wanted name that the header holds, with its column."""
        by_key = {_key(name): name for name in wanted}
        keys = enumerate(map(_key, self.cells))
        return [(by_key[key], column) for column, key in keys if key in by_key]


def csv_rows(
    lines: Iterator[str], name: str, one_of: Collection[str], all_of: Sequence[str]
) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield each row's first line number, and its wanted cells under their wanted names."""
    csv.field_size_limit(_LONGEST_CELL)
    head = list(islice(lines, _HEADER_WITHIN_LINES))
    if not "".join(head).strip():
        return
    header = _find_header(head, name, one_of)
    columns = dict(_only_column(header, name, names) for names in (one_of, *zip(all_of)))
    width, last_needed = len(header.cells), max(columns.values())
    reader = csv.reader(
        chain(head[header.line :], lines),
        delimiter=header.separator if width > 1 else _NO_SEPARATOR,
        skipinitialspace=True,
        strict=True,  # or an unclosed quote would swallow the rows after it
    )
    number = header.line + 1
    try:
        for row in reader:
            if any(map(str.strip, row)):
                if len(row) <= last_needed or any(map(str.strip, row[width:])):
                    raise ValueError(
                        f"{name}, line {number}: the header has {width} cells and this row has "
                        f"{len(row)}. A text with {header.separator!r} or a new line needs quotes."
                    )
                yield number, {field: row[column] for field, column in columns.items()}
            number = header.line + reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f'{name}, line {number}: a quote is not closed, or not doubled as "" ({error}).'
        ) from None


def is_tabbed_header(line: str, wanted: Collection[str]) -> bool:
    """Return whether tabs divide `line` into names, one of them wanted. Commas occur in prose."""
    header = _Header(1, "\t", line.split("\t"))
    return len(header.names) > 1 and bool(header.columns(wanted))


def _find_header(head: list[str], name: str, wanted: Collection[str]) -> _Header:
    readings = [
        _Header(number, separator, cells)
        for number, line in enumerate(head, start=1)
        for separator in _SEPARATORS
        for cells in csv.reader([line], delimiter=separator, skipinitialspace=True)
    ]
    matching = [reading for reading in readings if reading.columns(wanted)]
    if not matching:
        widest = max(readings, key=lambda reading: len(reading.names))
        lacks = f"no column {listed(wanted)}" if len(wanted) == 1 else "no column of a usual name"
        raise ValueError(
            f"{name} has {lacks}. Line {widest.line} has {listed(widest.names)}: name one with "
            "--field. For one text a line and no header, use --format lines."
        )
    # A title can be the column's name too, but it stands alone in its row.
    return next((reading for reading in matching if len(reading.names) > 1), matching[0])


def _only_column(header: _Header, name: str, wanted: Collection[str]) -> tuple[str, int]:
    found = header.columns(wanted)
    where = f"{name}, line {header.line}"
    if not found:
        raise ValueError(f"{where}: no column {listed(wanted)} among {listed(header.names)}.")
    if len(found) > 1:
        rivals = listed([header.cells[column] for _, column in found])
        raise ValueError(f"{where}: the columns {rivals} all fit. Give --field one unique name.")
    return found[0]


def _key(name: str) -> str:
    # macOS stores Hangul as jamo, and a web page's spaces do not break.
    return unicodedata.normalize("NFKC", name).strip().casefold()
