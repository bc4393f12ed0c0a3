"""Find a table's header under its titles, and name the cells of the rows below it."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

from vllm_hangul_bias.tools.readers.fields import listed
from vllm_hangul_bias.tools.readers.names import Meaning, meaning_of, plain_name

HEADER_WITHIN_LINES = 30
_MOST_TITLES = 4
_KEY = re.compile(r"[A-Za-z]\w*", re.ASCII)
_NUMBER = re.compile(r"[-+]?\d[\d.,:/ -]*")

Cells = dict[str, str | None]


class Line(NamedTuple):
    """A table's row, and the line of the file on which it starts."""

    number: int
    cells: list[str]

    @property
    def names(self) -> list[str]:
        return [cell.strip() for cell in self.cells if cell.strip()]

    @property
    def reach(self) -> int:
        """The number of columns up to the last filled one."""
        return max((at for at, cell in enumerate(self.cells, start=1) if cell.strip()), default=0)

    @property
    def is_all_names(self) -> bool:
        """Whether it has several cells, and each is a usual name or is spelled as a key is."""
        names = self.names
        return len(names) > 1 and all(_KEY.fullmatch(name) or _meaning(name) for name in names)

    @property
    def likeness(self) -> int:
        """How much the row looks like a header: its usual names, or -1 if it holds a number."""
        if any(map(_NUMBER.fullmatch, self.names)):
            return -1
        # `text` is a common value too, as in a column `type`.
        return sum(_meaning(name) not in (None, Meaning.TEXT) for name in self.names)


class Wanted(NamedTuple):
    """A header holds `field`, or else a name with one of `meanings`. It holds all of `others`."""

    field: str | None
    meanings: Collection[Meaning]
    others: Sequence[str] = ()

    def names_in(self, line: Line) -> list[str]:
        if self.field:
            return _spellings(self.field, line)
        return [name for name in line.names if _meaning(name) in self.meanings]


def find_header(head: Sequence[Line], wanted: Wanted) -> Line | None:
    """Return the header among a table's first rows, or None if no row clearly is.

    A wanted name can also stand in a title above the header, or in a cell below it.
    """
    rows = [line for line in head if line.names]
    fitting = [
        row
        for at, row in enumerate(rows)
        if wanted.names_in(row)
        and not _is_data(row, rows[:at], rows[at + 1 :], wanted)
        and not _is_title(row, rows[at + 1 :], wanted)
    ]
    # A name alone in its row heads a table of one column, unless a wider header follows it.
    return next((row for row in fitting if len(row.names) > 1), fitting[0] if fitting else None)


def no_header(head: Sequence[Line], name: str, wanted: Wanted) -> ValueError:
    widest = max(head, key=lambda line: (len(line.names), line.likeness >= 0))
    lacks = f"no column {wanted.field!r}" if wanted.field else "no clear column of a usual name"
    return ValueError(
        f"{name} has {lacks}. Line {widest.number} has {listed(widest.names)}: name one with "
        "--field. For one text a line and no header, use --format lines."
    )


def named_rows(
    header: Line, lines: Iterable[Line], name: str, wanted: Wanted, *, separator: str = ""
) -> Iterator[tuple[int, Cells]]:
    """Yield each row that is not empty. With a `separator`, a row must fit the header."""
    keys, last_needed = _columns(header, name, wanted)
    header_cells = set(header.cells)
    for line in lines:
        number, cells = line
        if not any(map(str.strip, cells)):
            continue
        # Joined files repeat the header, and may order its columns anew.
        if cells[0] in header_cells and len(keys) > 1 and set(cells) == header_cells:
            keys, last_needed = _columns(line, name, wanted)
            continue
        if separator and (len(cells) <= last_needed or any(map(str.strip, cells[len(keys) :]))):
            raise ValueError(
                f"{name}, line {number}: the header has {len(keys)} cells and this row has "
                f"{len(cells)}. A text with {separator!r} or a new line needs quotes."
            )
        # An empty cell is a missing value, as `null` is, and not an empty answer.
        yield number, {key: cell or None for key, cell in zip_longest(keys, cells[: len(keys)])}


def _is_data(row: Line, above: Sequence[Line], below: Sequence[Line], wanted: Wanted) -> bool:
    """A row is data if one above it is as wide and looks no less like a header."""
    likeness = row.likeness
    if wanted.field and likeness >= 0:
        likeness += 1
    if likeness < 2 and any(_shares_a_cell(row, other, wanted) for other in below):
        # Only a value recurs down its column.
        likeness = -1
    return any(
        len(other.names) >= max(len(row.names), 2)
        and (other.likeness >= max(likeness, 0) or (likeness < 2 and other.is_all_names))
        and not (row.is_all_names and _is_title(other, [row], wanted))
        for other in above
    )


def _is_title(row: Line, below: Sequence[Line], wanted: Wanted) -> bool:
    """A row is a title if the table is wider, or a row just below looks more like the header."""
    if len(row.cells) == 1:
        return False
    if wanted.field:
        # The user has named the column, so only another row with that name can compete.
        below = [other for other in below if wanted.names_in(other) and other.likeness >= 0]
    if row.likeness < 2 and any(row.reach < other.reach <= len(row.cells) for other in below):
        return True
    return any(
        other.likeness > max(row.likeness, 1)
        or (row.likeness < 2 and other.is_all_names and not wanted.field)
        for other in below[:_MOST_TITLES]
        if set(other.cells) != set(row.cells)
    )


def _shares_a_cell(row: Line, other: Line, wanted: Wanted) -> bool:
    names = wanted.names_in(row)
    pairs = zip(row.cells, other.cells, strict=False)
    return row.cells != other.cells and any(a == b and a.strip() in names for a, b in pairs)


def _columns(header: Line, name: str, wanted: Wanted) -> tuple[list[str], int]:
    """Return each column's key, and the last column that every row must have."""
    where = f"{name}, line {header.number}"
    keys = [cell.strip() or f"column {at}" for at, cell in enumerate(header.cells, start=1)]
    needed = wanted.names_in(header)
    for other in wanted.others:
        if not _spellings(other, header):
            raise ValueError(f"{where}: no column {other!r} among {listed(header.names)}.")
        needed += _spellings(other, header)
    for key in needed:
        if keys.count(key) > 1:
            raise ValueError(f"{where}: several columns are named {key!r}. Rename all but one.")
    return keys, max(map(keys.index, needed))


def _spellings(field: str, line: Line) -> list[str]:
    return [name for name in line.names if plain_name(name) == plain_name(field)]


def _meaning(cell: str) -> Meaning | None:
    # Meanings are cached, and a cell of data can be very long.
    return meaning_of(cell) if len(cell) < 100 else None
