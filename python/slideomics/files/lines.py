"""The lines of a table or a list that hold data, and their cells."""

import csv
import re
import unicodedata
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice, takewhile
from pathlib import Path
from typing import IO, TypeVar

from slideomics.errors import InputError, count, some
from slideomics.files.limits import MAX_LINE_BYTES, Limit, in_binary_units
from slideomics.files.text import open_text
from slideomics.progress import log

SEPARATORS = "\t;|,"
_LINES_OF_A_CELL = 200
_LINES_OF_A_FOOTER = 20
_LINES_OF_A_SIGNATURE = 3
"""R's files, HDF5 and PNG have two line ends before their first zero byte."""
_R_SUFFIXES = (".rds", ".rdata", ".rda")
# GEO's description lines, Excel's hint, and comments. "#12-A" is an id, and "#id<tab>gene" a header.
_REMARK = re.compile(r'"?(!|sep=.\s*$|```|#(?![\w-]+"?[\t;,|]))', re.IGNORECASE)
_BLANK = re.compile(r'[\s;,|"]*+$')
_INVISIBLE = re.compile("[\u200b\u200e\u200f\u2060\ufeff]")
"""What comes along with text that is copied from a web page, or from the start of another file."""
_TOTAL = re.compile(r"(grand )?totals?( ?\(.*\))?:?", re.IGNORECASE)
_MARKED_NOTE = re.compile(r"[*†‡].* |[A-Za-z ]+: ")
_SENTENCE = re.compile(r"(\S+ ){3}")
_FILE_NAME = re.compile(r".*\.[A-Za-z]\w{1,6}")

Row = TypeVar("Row")

csv.field_size_limit(MAX_LINE_BYTES)


class UnclosedQuoteError(InputError):
    """The file is a table, whose rows cannot be told apart."""


@contextmanager
def open_lines(path: Path, limit: Limit) -> Iterator[Iterator[str]]:
    try:
        with open_text(path, limit) as text:
            yield _lines(text, path, limit)
    except csv.Error as error:
        raise InputError(f"{path} is not a table that can be read ({error})") from error


def _lines(text: IO[str], path: Path, limit: Limit) -> Iterator[str]:
    for number, line in enumerate(iter(partial(text.readline, MAX_LINE_BYTES), ""), 1):
        if number <= _LINES_OF_A_SIGNATURE and "\0" in line:
            remedy = (
                "load it in R and save it with write.csv"
                if path.suffix.lower() in _R_SUFFIXES
                else "give UTF-8 text, xlsx or Parquet, unzipped"
            )
            raise InputError(f"{path} is not a table or a list; {remedy}")
        if len(line) == MAX_LINE_BYTES:
            raise InputError(f"{path}: line {number:,} is over {in_binary_units(MAX_LINE_BYTES)}, the limit")
        if number > limit.rows or len(line) > limit.columns:
            limit.check(path, rows=number)
            limit.check(path, columns=max(map(line.count, SEPARATORS)))
        yield line if line.isascii() else unicodedata.normalize("NFC", _INVISIBLE.sub("", line))


def content(lines: Iterable[str], remarks: list[str] | None = None) -> Iterator[str]:
    """Leave out blank lines, and comments, which are added to `remarks`."""
    for line in lines:
        if _REMARK.match(line):
            if remarks is not None:
                remarks.append(line)
        elif not _BLANK.match(line):
            yield line


def whole_rows(lines: Iterator[str], separator: str, path: Path) -> Iterator[str]:
    """Join the lines of a row whose quoted cells have line breaks in them, with a space for each break."""
    border = re.escape(separator)
    open_cell = re.compile(rf'(^|{border}) *+"([^"]|"")*+$')
    end_of_cell = re.compile(rf'([^"]|"")*+("(?= *({border}|$))|$)')

    def whole(start: str) -> str:
        row = start
        for line in takewhile(end_of_cell.match, islice(lines, _LINES_OF_A_CELL)):
            row = f"{row.rstrip()} {line}"
            if not row.count('"') % 2:
                return row
        raise UnclosedQuoteError(
            f"{path}: a quote is never closed in the line {start.strip()[:60]!r}; close or delete it"
        )

    for line in lines:
        is_open = '"' in line and line.count('"') % 2 and open_cell.search(line) and not _REMARK.match(line)
        yield whole(line) if is_open else line


def split(line: str, separator: str) -> list[str]:
    """Return a line's cells, unquoted and trimmed."""
    if '"' not in line and separator != " ":
        return list(map(str.strip, line.split(separator)))
    cells = next(csv.reader([line.strip("\r\n ")], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def without_footer(rows: Iterable[Row], cells: Callable[[Row], list[str]], path: Path) -> Iterator[Row]:
    """Leave out the totals and footnotes below the last row, unless the first row looks like one too."""
    rows = iter(rows)
    last = deque(islice(rows, _LINES_OF_A_FOOTER))
    first_is_data = bool(last) and not _is_footer(cells(last[0]))
    for row in rows:
        last.append(row)
        yield last.popleft()
    footer: list[str] = []
    while first_is_data and last and _is_footer(found := cells(last[-1])):
        last.pop()
        footer.insert(0, repr(next(filter(None, found))[:40]))
    if footer:
        log.warning(
            "%s: taking the last %s for totals or notes: %s", path, count(len(footer), "line"), some(footer)
        )
    yield from last


def _is_footer(cells: list[str]) -> bool:
    first, *others = list(filter(None, cells)) or [""]
    if _MARKED_NOTE.match(first):
        # Commas cut a note into phrases, where a row would have a value.
        return all(" " in cell for cell in others) and not _FILE_NAME.fullmatch(first)
    # An id may be as long as a sentence, so any value beside one makes it a row.
    return bool(
        _TOTAL.fullmatch(first) or (_SENTENCE.match(first) and not others and not _FILE_NAME.fullmatch(first))
    )
