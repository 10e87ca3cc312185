"""A workbook's first table, as text."""

import re
import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path

import polars as pl

from slideomics.errors import InputError
from slideomics.files import names
from slideomics.files.limits import WORKBOOK
from slideomics.progress import log

_USED_RANGE = re.compile(rb'<dimension ref="\w+:([A-Z]+)(\d+)"')
_FILLED_CELL = re.compile(rb'<c r="([A-Z]+)(\d+)"[^<>/]*>')
_NOTES_NAME = re.compile(r"readme|notes?|legend|cover|about|contents|(data)?dictionary")
_ROWS_OF_NOTES = 30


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
    chosen, *later = [sheet for sheet in shown if sheet.width > 1] or shown[:1]
    if later and _is_notes(chosen.name, chosen.to_polars()):
        tables = (
            sheet
            for sheet in later
            if not _is_notes(sheet.name, cells := sheet.to_polars())
            and (sheet.height >= 5 * chosen.height or any(map(names.has_id, cells.head(10).rows())))
        )
        chosen = next(tables, chosen)
    if len(shown) > 1:
        log.warning(
            "%s has %d sheets; reading %r. To read another, save it alone", path, len(shown), chosen.name
        )
    return chosen.to_polars().write_csv(separator="\t", include_header=False)


def _is_notes(name: str, cells: pl.DataFrame) -> bool:
    """Tell a short sheet with no column of ids that is named as notes, or that pairs terms with phrases."""
    if len(cells) > _ROWS_OF_NOTES:
        return False
    rows = [row for row in cells.rows() if sum(map(bool, row)) > 1]
    if _NOTES_NAME.fullmatch(names.simplified(name)):
        return not any(map(names.has_id, rows[:1]))
    if cells.width > 2 or any(map(names.has_id, rows)):
        return False
    # A table's second column holds numbers, or classes that repeat.
    values = [row[1] for row in rows]
    return len(set(values)) == len(values) and sum(" " in value for value in values) > len(values) / 2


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
