"""Parse a matrix from text, in blocks, so that a large one is held once."""

import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from itertools import compress, islice
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from slideomics import _core
from slideomics.errors import InputError
from slideomics.files import names
from slideomics.files.cells import may_be_thousands, to_numbers, unguarded
from slideomics.files.layout import Layout, open_table
from slideomics.files.limits import MATRIX
from slideomics.files.lines import split
from slideomics.files.matrix_shape import Wanted, id_and_samples, narrowed, precision, require_ids
from slideomics.pools import map_ahead
from slideomics.progress import log

_BLOCK_CELLS = 1 << 19
_LETTERS = re.compile(r"[^\W\deE]|^[eE]|^[-+]$")

Block = tuple[list[str], NDArray[np.float64]]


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
        rows = _Rows(layout, id_column, columns, path, only)
        for ids, parsed in rows.blocks() if samples else ():
            features += ids
            blocks.append(parsed.astype(precision(len(features), len(samples), path), copy=False))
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
    require_ids(header[start + ids], heads[ids], path)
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


@dataclass(frozen=True)
class _Rows:
    layout: Layout
    id_column: int
    columns: list[int]
    path: Path
    only: Wanted

    def blocks(self) -> Iterator[Block]:
        """Yield the ids and values of the wanted rows. The next lines are read while a block is parsed."""
        with ThreadPoolExecutor(1) as parser:
            yield from map_ahead(parser, self._parse, self._lines(), 1)

    def _lines(self) -> Iterator[list[str]]:
        lines, separator, only = self.layout.body, self.layout.separator, self.only
        if only and self.id_column == 0 and separator != " ":
            lines = (
                line
                for line in lines
                if (first := line.partition(separator)[0]).count('"') % 2 or only(first.strip('" '))
            )
        size = 1 + _BLOCK_CELLS // len(self.layout.header)
        return iter(lambda: list(islice(lines, size)), [])

    @cached_property
    def _is_value(self) -> list[bool]:
        return np.isin(np.arange(len(self.layout.header)), self.columns).tolist()

    def _parse(self, lines: list[str]) -> Block:
        plain = _core.parse_rows(
            lines, ord(self.layout.separator), self.id_column, self._is_value, names.MISSING
        )
        if plain is None:
            return self._parse_any(lines)
        ids, values = plain[0], plain[1].reshape(len(lines), -1)
        if self.only:
            wanted = [self.only(id.strip()) for id in ids]
            return list(compress(ids, wanted)), values[wanted]
        return ids, values

    def _parse_any(self, lines: list[str]) -> Block:
        """Take quoted separators, decimal commas and grouped digits too, or name the faulty cell."""
        rows = [row for row in map(self._cells, lines) if not self.only or self.only(row[self.id_column])]
        ids, width = [row[self.id_column] for row in rows], len(self.columns)

        def place(cell: int) -> str:
            row, column = divmod(cell, width)
            return f"{self.path}, row {ids[row]!r}, column {self.layout.header[self.columns[column]]!r}"

        # As one column, which takes as long for a wide matrix as for a tall one.
        cells = pl.Series([row[j] for row in rows for j in self.columns], dtype=pl.String)
        return ids, to_numbers(cells, place).to_numpy().reshape(len(ids), width)

    def _cells(self, line: str) -> list[str]:
        header, separator = self.layout.header, self.layout.separator
        cells = split(line, separator)
        short = len(cells) <= max(self.id_column, self.columns[-1])
        if short or any(cells[len(header) :]):
            cause = "the file may be cut off" if short else f"a cell may hold {separator!r}"
            raise InputError(
                f"{self.path}: row {cells[self.layout.first_column]!r} has {len(cells)} cells, "
                f"and the header {len(header)}; {cause}"
            )
        return cells
