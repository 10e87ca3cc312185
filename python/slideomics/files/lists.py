"""Lists of genes or probes, and GMT files of gene sets."""

import itertools
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from slideomics.errors import InputError, count, some
from slideomics.files import PathLike, names
from slideomics.files.limits import LIST
from slideomics.files.lines import content, open_lines, split, without_footer
from slideomics.files.tables import Table, is_parquet, read_table
from slideomics.progress import log

_MONTH = r"(jan|feb|mar|mär|mrz|apr|may|mai|jun|jul|aug|sep|sept|oct|okt|nov|dec|dez)\.?"
_DATE = re.compile(
    rf"\d\d?[-./ ]+{_MONTH}([-./ ]\d+)?|{_MONTH}[-./ ]\d\d|\d{{1,4}}[-./]\d\d?[-./]\d{{1,4}}([ T]00:00.*)?",
    re.IGNORECASE,
)
_BETWEEN_IDS = re.compile(r'[\t,;"]|^c\((?=")|(?<=")\)$')
_R_VECTOR = "x"
"""The header that R gives a plain vector."""
_PADDING = frozenset(("", "NA", "#N/A", "NaN", "nan"))
_DAY_NUMBER = re.compile(r"(3[6-9]|4\d)\d{3}")

TableCheck = Callable[[Table], None] | None


def warn_of_dates(ids: Sequence[str], source: object) -> None:
    """Name the gene symbols that a spreadsheet turned into dates. 1-Mar may have been MARCH1 or MARC1."""
    # Entrez ids look like a spreadsheet's day numbers, but then all ids are numbers.
    among_symbols = sum(id.isdigit() for id in ids[:1000]) < len(ids[:1000]) / 2
    suspects = (id for id in ids if not id.startswith(("cg", "ENS")))
    if dates := [
        id for id in suspects if _DATE.fullmatch(id) or (among_symbols and _DAY_NUMBER.fullmatch(id))
    ]:
        log.warning(
            "%s has %s that a spreadsheet seems to have turned into dates (%s). They match no gene; "
            "restore the symbols from the original file.",
            *(source, count(len(dates), "gene symbol"), some(dates)),
        )


def read_list(
    source: PathLike | Iterable[str], columns: Sequence[str], check: TableCheck = None
) -> list[str]:
    """Read distinct ids: one a line, all on one line, or a table's column with one of these names.

    If the file is a table, `check` is shown all of it.
    """
    if not isinstance(source, str | Path):
        return list(dict.fromkeys(source))
    path = Path(source)
    ids = _column(path, columns, check) if is_parquet(path) else _lines(path, columns, check)
    if not ids:
        raise InputError(f"{path} lists nothing")
    warn_of_dates(ids, path)
    return list(dict.fromkeys(ids))


def _column(path: Path, columns: Sequence[str], check: TableCheck) -> list[str]:
    table = read_table(path)
    if check:
        check(table)
    column = table.column(*columns, _R_VECTOR) or table.frame.columns[0]
    if table.frame[column].is_null().all():
        raise InputError(f"{path} lists nothing in its column {column!r}")
    return table.frame[column].drop_nulls().to_list()


def _lines(path: Path, columns: Sequence[str], check: TableCheck) -> list[str]:
    with open_lines(path, LIST) as lines:
        rows = [row for line in content(lines) if (row := _cells(line))]
    headers = {*map(names.simplified, columns), _R_VECTOR, "id"}

    def is_header(cell: str) -> bool:
        return names.simplified(cell) in headers

    has_header = any(is_header(cell) for row in rows[:10] for cell in row)
    if len(rows) > 1 and sum(len(row) > 1 for row in rows) > len(rows) / 2 and has_header:
        return _column(path, columns, check)
    # Above the list may stand a header, and titles, which have spaces in them.
    above = list(itertools.takewhile(lambda row: " " in row[0] or is_header(row[0]), rows))
    if len(above) == len(rows):
        rows = [" ".join(row).split() for row in rows if not is_header(row[0]) or len(row) > 1]
    else:
        if titles := [row[0] for row in above if not is_header(row[0])]:
            log.info("%s: taking %r for a title", path, titles[0])
        rows = list(without_footer(rows[len(above) :], list, path))
    cells = rows[0] if len(rows) == 1 else _first_column(rows, path)
    return [cell for cell in cells if cell.casefold() not in names.MISSING and not is_header(cell)]


def _cells(line: str) -> list[str]:
    """Cut a line at any separator, and take off the quotes and brackets of a list that a program printed."""
    return [cell for part in _BETWEEN_IDS.split(line) if (cell := part.strip().strip("[']"))]


def _first_column(rows: list[list[str]], path: Path) -> list[str]:
    """Take the ids of rows that have no known header, unless the other cells may be ids too."""

    def is_value(cell: str) -> bool:
        return names.is_number(cell) or cell.casefold() in names.MISSING

    if (
        len(rows) > 1
        and len(rows[0]) > 1
        and not any(map(is_value, rows[0]))
        and any(map(is_value, rows[1][1:]))
    ):
        log.info("%s: taking %s for a header", path, some(rows[0]))
        rows = rows[1:]
    others = [cell for row in rows for cell in row[1:]]
    if len({cell for cell in others if " " not in cell and not is_value(cell)}) > len(others) / 2:
        raise InputError(
            f"{path} has lines with several names ({some(next(row for row in rows if len(row) > 1))}); "
            "put one id on each line, or add a header that names the column of ids 'gene' or 'probe'"
        )
    return [row[0] for row in rows]


def read_gene_sets(source: PathLike) -> dict[str, list[str]]:
    """Read a GMT file: on each line a set's name, a description that may be empty, and its genes."""
    path = Path(source)
    with open_lines(path, LIST) as text:
        lines = list(content(text))
        separator = next((s for s in "\t;," if any(line.count(s) > 1 for line in lines)), "\t")
        rows = [split(line, separator) for line in lines]
    if rows and len(rows[0]) > 2 and names.simplified(rows[0][2]) in map(names.simplified, names.GENE):
        rows = rows[1:]
    sets: dict[str, list[str]] = {}
    for name, *cells in rows:
        genes = _members(cells[1:])
        if genes and sets.setdefault(name, genes) != genes:
            raise InputError(f"{path} has two different gene sets named {name!r}; rename one")
    if not sets:
        raise InputError(
            f"{path} is no GMT file: each line needs a name, a description and genes, between tabs"
        )
    members = set[str]().union(*sets.values())
    descriptions = [row[1] for row in rows if len(row) > 1]
    if len(suspects := [cell for cell in descriptions if cell in members]) > len(descriptions) / 4:
        log.warning(
            "%s seems to have genes (%s) in its second column, which is taken for a description; "
            "to count them, insert an empty column after the names",
            *(path, some(suspects)),
        )
    warn_of_dates(sorted(members), path)
    return sets


def _members(cells: list[str]) -> list[str]:
    """After a comma stands a gene's weight (in Enrichr's libraries) or another gene. R pads with NA."""
    if "," in "".join(cells):
        parts = ([part.strip() for part in cell.split(",")] for cell in cells)
        cells = [
            each
            for first, *others in parts
            for each in (first, *(o for o in others if not _is_weight(o, first)))
        ]
    return list(itertools.filterfalse(_PADDING.__contains__, cells))


def _is_weight(cell: str, gene: str) -> bool:
    """Beside an Entrez id, a whole number over 1 is another."""
    return names.is_number(cell) and not (gene.isdigit() and cell.isdigit() and int(cell) > 1)
