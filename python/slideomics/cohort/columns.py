"""A table's columns as numbers for a model: a value for a number, and a flag for each level of a category."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from slideomics.cohort.stages import stage_letter, stage_number
from slideomics.errors import InputError, some
from slideomics.files import names
from slideomics.files.saved_models import storable
from slideomics.files.tables import Table
from slideomics.progress import log

MOST_LEVELS = 30
_MEANT_AS_NUMBER = r"^[-+−(]?[.,]?\d[\d.,\s'’]*([eE][-+]?\d+)?[-)]?$"  # noqa: RUF001


@storable("column")
@dataclass(frozen=True)
class Column:
    name: str
    levels: list[str] | None
    """None for a column of numbers."""

    @classmethod
    def of(cls, table: Table, name: str) -> "Column":
        cells, staged = (each.frame[name].drop_nulls() for each in (table, _staged(table, name)))
        if stage_letter(name) and all(map(names.is_number, staged)):
            return cls(name, None)
        if cells.str.contains(_MEANT_AS_NUMBER).sum() >= 0.8 * len(cells):
            return cls(name, None)
        times = Counter(map(_level, cells))
        levels = sorted(times)
        if len(levels) > MOST_LEVELS:
            raise InputError(
                f"{table.source}: column {name!r} holds text of {len(levels):,} kinds ({some(cells, 2)}); a "
                f"model takes numbers, or up to {MOST_LEVELS} categories"
            )
        if rare := [level for level in levels if times[level] == 1]:
            log.info(
                "%s: taking column %r for categories, of which these stand only once: %s",
                *(table.source, name, some(map(repr, rare))),
            )
        return cls(name, levels)

    def read(self, table: Table) -> NDArray[np.float64]:
        """Return a row for each of the table's. A level that is new counts as missing, unless all are new."""
        name = table.require(self.name)
        if self.levels is None:
            values = _staged(table, name).numbers(name).to_numpy()[:, None]
            return np.where(np.isfinite(values), values, np.nan)
        cells = table.with_dashes(name) if "-" in self.levels else table.frame[name]
        flags = np.array([_level(cell or "") for cell in cells])[:, None] == np.array(self.levels)
        known = flags.any(1)
        if new := sorted(set(cells.filter(~known).drop_nulls())):
            fault = (
                f"{table.source}: column {name!r} holds {some(new)}, and the model knows {some(self.levels)}"
            )
            if not known.any():
                raise InputError(f"{fault}; write the values as in training")
            log.warning("%s; taking those as missing", fault)
        return np.where(known[:, None], flags, np.nan)


def _staged(table: Table, name: str) -> Table:
    """In a column of T, N or M, write each stage as its number, so that T2b and 2 read alike."""
    if not stage_letter(name):
        return table
    numbers: dict[str, str | None] = {}
    for cell in table.frame[name].drop_nulls().unique():
        if not names.is_number(cell):
            with suppress(ValueError):
                numbers[cell] = None if (number := stage_number(cell)) is None else str(number)
    cells = pl.Series(name, [numbers.get(cell, cell) for cell in table.frame[name]], pl.String)
    return Table(table.frame.with_columns(cells), table.source)


def _level(cell: str) -> str:
    return " ".join(cell.casefold().split())


def values_of(table: Table, columns: Sequence[Column], rows: Sequence[Sequence[int]]) -> NDArray[np.float64]:
    """Return a row for each list of the table's `rows`: their mean, or NaN where they have no value."""
    values = np.hstack([column.read(table) for column in columns])
    known = ~np.isnan(values)
    values = np.where(known, values, 0)
    sums, counts = (np.array([part[list(found)].sum(0) for found in rows]) for part in (values, known))
    return np.divide(sums, counts, out=np.full(sums.shape, np.nan), where=counts > 0)


def by_column(columns: Sequence[Column], values: NDArray[np.float64]) -> list[NDArray[np.float64]]:
    """Split what `values_of` gave into each column's own part."""
    return np.split(
        values,
        np.cumsum([1 if column.levels is None else len(column.levels) for column in columns])[:-1],
        axis=1,
    )


def value_columns(table: Table) -> list[str]:
    """Return the columns that do not say who is who."""
    first = table.frame.columns[0]
    ids = table.columns(*names.PATIENT, *names.SAMPLE, "id")
    described = {*(ids or [first]), *table.columns(*names.COHORT, *names.SITE)}
    if (
        table.frame[first].n_unique() > MOST_LEVELS
        and table.frame[first].cast(pl.Float64, strict=False).is_null().all()
    ):
        described.add(first)
    return [name for name in table.frame.columns if name not in described and table.frame[name].count()]
