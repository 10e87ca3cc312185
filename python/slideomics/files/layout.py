"""Find the separator and the header of a table, below whatever stands above it."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from slideomics.errors import InputError, count
from slideomics.files import names
from slideomics.files.limits import TABLE, Limit
from slideomics.files.lines import SEPARATORS, content, open_lines, split, whole_rows, without_footer
from slideomics.progress import log

_ROWS_EXAMINED = 40
_QUOTED = re.compile(r'"[^"]*"')


@dataclass(frozen=True)
class Layout:
    separator: str
    header: list[str]
    """One name for each cell of a row, empty where the file gives none."""
    first_column: int
    """How many empty columns stand left of the table."""
    first_rows: list[list[str]]
    """The cells of the body's first rows."""
    remarks: list[str]
    """The comment lines above the table."""
    body: Iterator[str]
    """The lines below the header, without blank lines, comments, totals and footnotes."""


@contextmanager
def open_table(path: Path, limit: Limit = TABLE) -> Iterator[Layout]:
    """Read as far as needed to tell how the table is laid out. The body is read as it is used."""
    with open_lines(path, limit) as lines:
        layout = _layout(lines, path)
        limit.check(path, columns=len(layout.header))
        yield layout


def _layout(text: Iterator[str], path: Path) -> Layout:
    text, preview = itertools.tee(text)
    remarks: list[str] = []
    separator = _separator(list(itertools.islice(content(preview), _ROWS_EXAMINED)))
    rest = content(whole_rows(text, separator, path), remarks)
    head = list(itertools.islice(rest, _ROWS_EXAMINED))
    if not head:
        raise InputError(f"{path} is empty")
    rows = [split(line, separator) for line in head]
    if commented := _commented_header(remarks, rows, separator):
        head, rows = [remarks[-1], *head], [commented, *rows]
    at = _header_row(rows)
    if at:
        log.info("%s: taking %s above the header for a title", path, count(at, "line"))
    header, below = rows[at], rows[at + 1 :]
    if _lacks_corner(header, below):
        header = ["", *header]
    first_column = min(next((i for i, cell in enumerate(row) if cell), len(row)) for row in [header, *below])
    # Files that were joined end to end repeat their header.
    lines = (line for line in itertools.chain(head[at + 1 :], rest) if line != head[at])
    body = without_footer(lines, lambda line: split(line, separator), path)
    first_lines = list(itertools.islice(body, _ROWS_EXAMINED))
    first_rows = [split(line, separator) for line in first_lines]
    return Layout(separator, header, first_column, first_rows, remarks, itertools.chain(first_lines, body))


def _usual_width(rows: list[list[str]]) -> int:
    # Later rows first, so that a tie goes to the body and not to a title.
    return Counter(len(row) for row in reversed(rows)).most_common(1)[0][0]


def _separator(head: list[str]) -> str:
    """Choose the separator that cuts most rows into the same number of cells."""

    def agreement(separator: str) -> float:
        rows = [row for line in head if separator in line and len(row := split(line, separator)) > 1]
        width = _usual_width(rows) if rows else 0
        return sum(1 if len(row) == width else 0.75 for row in rows)

    best = max(SEPARATORS, key=agreement)
    is_plain = agreement(best) >= len(head) / 3
    if is_plain and not (best == "," and _commas_are_decimal(head)):
        return best
    if agreement(" ") >= len(head) - 0.25:
        return " "
    return best if is_plain else "\t"


def _commas_are_decimal(head: list[str]) -> bool:
    """Whether, quoted text aside, the header has no comma and every other is in a number between spaces."""
    bare = (_QUOTED.sub("text", line) for line in head)
    return "," not in next(bare, ",") and all(
        names.is_number(word) for line in bare for word in line.split() if "," in word
    )


def _commented_header(remarks: list[str], rows: list[list[str]], separator: str) -> list[str] | None:
    """Return the cells of a header such as "# patient,label", if the table has no other."""
    if not remarks or not remarks[-1].startswith("#") or any(map(names.has_id, rows[:6])):
        return None
    cells = split(remarks[-1].lstrip("# "), separator)
    return cells if len(cells) == _usual_width(rows) > 1 and names.has_id(cells) else None


def _header_row(rows: list[list[str]]) -> int:
    """Return the first row that is about as full as the body: titles fill only a cell or two."""
    filled = [sum(map(bool, row)) for row in rows]
    full = max(filled)
    # A header may leave its first cell empty, or out.
    wide = [i for i in range(len(rows)) if filled[i] > full / 2 or _is_cornerless_pair(rows, i)]
    if names.has_id(rows[wide[0]]):
        return wide[0]
    # In a narrow table a line such as "Exported,2024-05-01" is as full as the header. That names an id
    # in a column where, unlike in a column of classes such as "patient" and "control", most cells differ.
    for i in wide[1:6]:
        for column, cell in enumerate(rows[i]):
            below = [row[column] for row in rows[i + 1 :] if len(row) > column]
            if names.has_id([cell]) and len(set(below)) > max(1, len(below) / 2) and cell not in below:
                return i
    return wide[0]


def _is_cornerless_pair(rows: list[list[str]], i: int) -> bool:
    """Tell the header of a single column with row names (pandas' and R's) from a title."""
    if i + 1 == len(rows) or len(rows[i + 1]) != 2 or not rows[i + 1][0]:
        return False
    return rows[i][:-1] == [""] or (len(rows[i]) == 1 and names.is_number(rows[i + 1][1]))


def _lacks_corner(header: list[str], below: list[list[str]]) -> bool:
    """R writes no cell above the row names. A separator at the end of each row is another matter."""
    longer = [row for row in below if len(row) == len(header) + 1]
    return len(longer) > len(below) / 2 and any(row[-1] for row in longer)
