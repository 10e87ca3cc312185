"""Parse a matrix from text, in blocks, so that a large one is held once."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from slideomics.errors import InputError
from slideomics.files import names
from slideomics.files.cells import may_be_thousands, to_numbers, unguarded
from slideomics.files.layout import Layout, open_table
from slideomics.files.limits import MATRIX
from slideomics.files.lines import split
from slideomics.files.matrix_shape import Wanted, id_and_samples, narrowed, precision
from slideomics.progress import log

_BLOCK_CELLS = 1 << 21
_LETTERS = re.compile(r"[^\W\deE]|^[eE]|^[-+]$")


def read_text_matrix(path: Path, only: Wanted) -> tuple[str, list[str], list[str], NDArray[np.floating]]:
    """Return the name of the column of ids, the ids, the names of the other columns, and their values."""
    features: list[str] = []
    blocks: list[NDArray[np.floating]] = []
    with open_table(path, MATRIX) as layout:
        id_column, columns = _columns(layout, path)
        columns, only = narrowed(layout.header, columns, only)
        samples = [layout.header[j] for j in columns]
        if samples and all(map(names.is_number, samples)) and not all(map(str.isdigit, samples)):
            raise InputError(f"{path} has no header: add a first row that names the samples")
        _warn_of_thousands(layout, columns, path)
        for ids, rows in _row_blocks(layout, id_column, columns, path, only) if samples else ():
            features += ids
            kind = precision(len(features), len(samples), path)
            blocks.append(_parse_block(ids, rows, samples, path).astype(kind, copy=False))
    values = np.empty((len(features), len(samples)), blocks[-1].dtype if blocks else float)
    # Each block is freed as it is copied.
    end = len(features)
    while blocks:
        block = blocks.pop()
        values[end - len(block) : end] = block
        end -= len(block)
    return layout.header[id_column], _unguarded(features), _unguarded(samples), values


def _columns(layout: Layout, path: Path) -> tuple[int, list[int]]:
    """Return the position of the ids, and those of the samples."""
    start, header = layout.first_column, layout.header
    heads = [[row[j] for row in layout.first_rows if len(row) > j] for j in range(start, len(header))]
    ids, samples = id_and_samples(header[start:], list(map(_is_text, heads)), path)
    if unnamed := [j for j, cells in enumerate(heads) if j > ids and any(cells) and not header[start + j]]:
        raise InputError(f"{path}: column {start + unnamed[0] + 1} has no name; name it or delete it")
    return start + ids, [start + j for j in samples]


def _is_text(cells: list[str]) -> bool:
    given = [cell for cell in cells if cell.casefold() not in names.MISSING]
    return sum(bool(_LETTERS.search(cell)) for cell in given) > len(given) * 0.75


def _warn_of_thousands(layout: Layout, columns: list[int], path: Path) -> None:
    """Counts from a continental spreadsheet stand as "341" and "8.295"."""
    cells = pl.Series(
        [row[j] for row in layout.first_rows for j in columns[:100] if j < len(row)], dtype=pl.String
    )
    if (cell := may_be_thousands(cells)) and cells.str.contains(r"^\d{2,3}$").any():
        log.warning(
            "%s: taking the point in %r for a decimal point; if it marks thousands, save the file without",
            *(path, cell),
        )


def _unguarded(ids: list[str]) -> list[str]:
    return pl.select(unguarded(pl.lit(pl.Series(ids, dtype=pl.String)))).to_series().to_list()


def _row_blocks(
    layout: Layout, id_column: int, columns: list[int], path: Path, only: Wanted
) -> Iterator[tuple[list[str], list[str]]]:
    """Yield ids, and for each the row's cells in `columns`, as one string with a cell a line."""
    separator, width = layout.separator, len(columns)
    plain = separator != " " and id_column == 0 and len(layout.header) == width + 1
    ids: list[str] = []
    rows: list[str] = []
    for line in layout.body:
        name, _, rest = line.rstrip("\n").partition(separator)
        if plain and only and not only(name.strip('" ')):
            continue
        if plain and '"' not in rest and rest and rest.count(separator) == width - 1:
            name, row = name.strip('"'), rest.replace(separator, "\n")
        else:
            cells = split(line, separator)
            short = len(cells) <= max(id_column, columns[-1])
            if short or any(cells[len(layout.header) :]):
                cause = "the file may be cut off" if short else f"a cell may hold {separator!r}"
                raise InputError(
                    f"{path}: row {cells[layout.first_column]!r} has {len(cells)} cells, "
                    f"and the header {len(layout.header)}; {cause}"
                )
            name, row = cells[id_column], "\n".join([cells[j] for j in columns])
        if only and not only(name.strip()):
            continue
        ids.append(name)
        rows.append(row)
        if len(rows) * width >= _BLOCK_CELLS:
            yield ids, rows
            ids, rows = [], []
    if rows:
        yield ids, rows


def _parse_block(ids: list[str], rows: list[str], samples: list[str], path: Path) -> NDArray[np.float64]:
    """Parse all cells as one column, which takes as long for a wide matrix as for a tall one."""
    column = "\n".join(["value", *rows, ""]).encode()

    def parse(kind: type[pl.DataType]) -> pl.Series:
        return pl.read_csv(
            column, schema={"value": kind}, separator="\x1f", quote_char=None, null_values=["NA", "null"]
        ).to_series()

    def place(cell: int) -> str:
        return f"{path}, row {ids[cell // len(samples)]!r}, column {samples[cell % len(samples)]!r}"

    try:
        numbers = parse(pl.Float64)
    except pl.exceptions.ComputeError:
        numbers = to_numbers(parse(pl.String), place)
    return numbers.to_numpy().reshape(len(ids), len(samples))
