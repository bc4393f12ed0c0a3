"""The sheets of an Excel workbook, through openpyxl of the extra `excel`."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import closing
from itertools import chain, islice
from typing import Any

import openpyxl
from openpyxl.utils.escape import unescape

from vllm_hangul_bias.tools.readers import tables
from vllm_hangul_bias.tools.readers.fields import listed
from vllm_hangul_bias.tools.readers.tables import Cells, Line, Wanted
from vllm_hangul_bias.tools.readers.text_files import reporting_damage

_KIND = "an Excel workbook"
_MOST_NOTE_ROWS = 10
_log = logging.getLogger(__name__)


def excel_rows(
    path: str, wanted: Wanted, only_sheet: str | None
) -> Iterator[tuple[str, int, Cells]]:
    """Yield each row of every sheet, after what a message calls its sheet, and its number."""
    # Its warnings are about styles and other features that hold no text.
    warnings.filterwarnings("ignore", module="openpyxl")
    with open(path, "rb") as file:
        with reporting_damage(path, _KIND):
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        with closing(book):
            sheets = [sheet for sheet in book.worksheets if only_sheet in (None, sheet.title)]
            if not sheets:
                raise ValueError(f"{path} has no sheet {only_sheet!r}: {listed(book.sheetnames)}.")
            for sheet in sheets:
                name = f"{path}[{sheet.title}]" if len(book.worksheets) > 1 else path
                for number, row in _sheet_rows(_lines(sheet, path), name, wanted, len(sheets)):
                    yield name, number, {"sheet": sheet.title, **row}


def _sheet_rows(
    lines: Iterator[Line], name: str, wanted: Wanted, sheets: int
) -> Iterator[tuple[int, Cells]]:
    head = list(islice((line for line in lines if line.names), tables.HEADER_WITHIN_LINES))
    if not head:
        return
    width = max(len(line.cells) for line in head)
    head = [Line(number, cells + [""] * (width - len(cells))) for number, cells in head]
    header = tables.find_header(head, wanted)
    if header is None:
        is_note = len(head) <= _MOST_NOTE_ROWS and all(len(line.names) == 1 for line in head)
        if sheets > 1 and is_note:
            _log.warning("Skipped %r, which holds a few lines of notes and no table.", name)
            return
        advice = " To read one sheet only, add --sheet." if sheets > 1 else ""
        raise ValueError(f"{tables.no_header(head, name, wanted)}{advice}")
    yield from tables.named_rows(header, chain(head[head.index(header) + 1 :], lines), name, wanted)


def _lines(sheet: Any, path: str) -> Iterator[Line]:
    with reporting_damage(path, _KIND):
        # Some programs state a sheet's size wrongly, and the rows past it would be lost.
        sheet.reset_dimensions()
        for number, cells in enumerate(sheet.iter_rows(values_only=True), start=1):
            yield Line(number, ["" if cell is None else unescape(str(cell)) for cell in cells])
