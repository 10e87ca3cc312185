"""A workbook's first table, as text."""

import re
import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path

from slideomics.errors import InputError
from slideomics.files.limits import WORKBOOK
from slideomics.progress import log

_USED_RANGE = re.compile(rb'<dimension ref="\w+:([A-Z]+)(\d+)"')
_FILLED_CELL = re.compile(rb'<c r="([A-Z]+)(\d+)"[^<>/]*>')


def sheet_as_text(path: Path) -> str:
    """Return the first sheet that has a table, with tabs between its cells."""
    import fastexcel

    try:
        _check_size(path)
        book = fastexcel.read_excel(path)
        sheets = [book.load_sheet(name, header_row=None, dtypes="string") for name in book.sheet_names]
    except (fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} is not a workbook that can be read; save it as CSV") from error
    shown = [sheet for sheet in sheets if sheet.visible == "visible" and sheet.height]
    if not shown:
        return ""
    # Cover sheets and notes have a single column.
    chosen = next((sheet for sheet in shown if sheet.width > 1), shown[0])
    if len(shown) > 1:
        log.warning(
            "%s has %d sheets; reading %r. To read another, save it alone", path, len(shown), chosen.name
        )
    return chosen.to_polars().write_csv(separator="\t", include_header=False)


def _check_size(path: Path) -> None:
    """A sheet is held as one rectangle, so a stray cell in a far corner would end the process."""
    WORKBOOK.check(path, size=path.stat().st_size)
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        WORKBOOK.check(path, size=sum(part.file_size for part in archive.infolist()))
        for name in archive.namelist():
            with archive.open(name) as part:
                head = part.read(1 << 12)
                rows, columns = _extent(_USED_RANGE.finditer(head))
                # The used range also takes in cells that are only formatted.
                if rows * columns > WORKBOOK.cells:
                    rows, columns = _extent(_FILLED_CELL.finditer(head + part.read()))
                    place = f"{path}, with cells as far as row {rows:,} and column {columns:,},"
                    WORKBOOK.check(place, rows=rows, columns=columns)


def _extent(cells: Iterable[re.Match[bytes]]) -> tuple[int, int]:
    rows = columns = 0
    for cell in cells:
        column = sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(cell[1][::-1]))
        rows, columns = max(rows, int(cell[2])), max(columns, column)
    return rows, columns
