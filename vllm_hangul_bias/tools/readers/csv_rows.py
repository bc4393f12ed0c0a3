"""A table as a spreadsheet saves it in text: any separator, with titles and empty rows."""

import csv
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from vllm_hangul_bias.tools.readers import tables
from vllm_hangul_bias.tools.readers.limits import MOST_CHARACTERS, TOO_LONG
from vllm_hangul_bias.tools.readers.tables import Cells, Line, Wanted

_SEPARATORS = ",;\t|"
# One column has no separator, so a comma in it is text whether it is quoted or not.
_NO_SEPARATOR = "\x1f"


def csv_rows(lines: Iterator[str], name: str, wanted: Wanted) -> Iterator[tuple[int, Cells]]:
    """Yield each row's first line number, and its cells under their columns' names."""
    csv.field_size_limit(MOST_CHARACTERS)
    head = []
    for line in islice(lines, tables.HEADER_WITHIN_LINES):
        head.append(line)
        if len(line) > MOST_CHARACTERS:
            raise ValueError(f"{name}, line {len(head)}: {TOO_LONG}")
    if not "".join(head).strip():
        return
    readings = {mark: list(_split(head, name, mark, strict=False)) for mark in _SEPARATORS}
    headers = {mark: tables.find_header(reading, wanted) for mark, reading in readings.items()}
    found = [(header, mark) for mark, header in headers.items() if header]
    if not found:
        raise tables.no_header(list(chain(*readings.values())), name, wanted)
    header, separator = max(
        found, key=lambda one: (len(one[0].names) > 1, -one[0].number, len(one[0].cells))
    )
    mark = separator if len(header.cells) > 1 else _NO_SEPARATOR
    # Strict, because an unclosed quote would otherwise swallow the rows after it.
    rows = _split(chain(head[header.number - 1 :], lines), name, mark, header.number, strict=True)
    next(rows)
    yield from tables.named_rows(header, rows, name, wanted, separator=separator)


def is_tabbed_header(line: str, wanted: Wanted) -> bool:
    """Return whether tabs divide `line` into names, one of them wanted. Commas occur in prose."""
    header = Line(1, line.split("\t"))
    return len(header.names) > 1 and bool(wanted.names_in(header))


def _split(
    lines: Iterable[str], name: str, separator: str, first: int = 1, *, strict: bool
) -> Iterator[Line]:
    number, length = first, 0

    def measured() -> Iterator[str]:
        nonlocal length
        for line in lines:
            length += len(line)
            if length > MOST_CHARACTERS:
                raise ValueError(f"{name}, line {number}: {TOO_LONG} Is a quote not closed?")
            yield line

    reader = csv.reader(measured(), delimiter=separator, skipinitialspace=True, strict=strict)
    try:
        for cells in reader:
            yield Line(number, cells)
            number, length = first + reader.line_num, 0
    except csv.Error as error:
        raise ValueError(
            f'{name}, line {number}: a quote is not closed, or not doubled as "" ({error}).'
        ) from None
