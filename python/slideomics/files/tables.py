"""The one table reader and the one table writer."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

import polars as pl
import polars.selectors as cs

from slideomics.errors import InputError, some
from slideomics.files import PathLike, names
from slideomics.files.atomic import atomic
from slideomics.files.cells import cleaned, guarded, to_numbers, unguarded
from slideomics.files.geo import geo_samples
from slideomics.files.layout import Layout, open_table
from slideomics.files.limits import MATRIX, TABLE
from slideomics.files.lines import split
from slideomics.files.streams import require_file

_BETWEEN_CELLS = "\x1f"


@dataclass(frozen=True)
class Table:
    """A table as text: ids keep their leading zeros, and missing values are null."""

    frame: pl.DataFrame
    source: str
    """What to call the table in a message."""
    as_written: pl.DataFrame | None = field(default=None, compare=False, repr=False)
    """The same rows before they were cleaned."""

    def columns(self, *aliases: str) -> list[str]:
        """Return the columns with any of these names, in any letter case or punctuation."""
        return [name for alias in aliases for name in self._by_key.get(names.simplified(alias), ())]

    @cached_property
    def _by_key(self) -> dict[str, list[str]]:
        columns: dict[str, list[str]] = {}
        for name in self.frame.columns:
            columns.setdefault(names.simplified(name), []).append(name)
        return columns

    def column(self, *aliases: str) -> str | None:
        """Return the column of the first alias that the table has."""
        return next(iter(self.columns(*aliases)), None)

    def without(self, *aliases: str) -> "Table":
        return replace(self, frame=self.frame.drop(self.columns(*aliases)))

    def require(self, name: str) -> str:
        """Return the column of this name, or say which columns there are."""
        found = name if name in self.columns(name) else self.column(name)
        if found is None:
            raise InputError(f"{self.source} has no column {name!r}; it has {some(self.frame.columns, 12)}")
        return found

    def with_dashes(self, column: str) -> pl.Series:
        """Return a column in which a dash is a class, as beside "+", and no gap."""
        return (
            self.frame[column]
            if self.as_written is None
            else _with_dashes(self.frame[column], self.as_written[column])
        )

    def numbers(self, column: str) -> pl.Series:
        """Return a column as floats."""
        ids = self.frame.to_series()
        return to_numbers(self.frame[column], lambda row: f"{self.source}, {column!r} of {ids[row]}")


def read_table(source: PathLike | pl.DataFrame) -> Table:
    """Read CSV, TSV, a workbook or Parquet. A GEO series matrix gives the table of its samples."""
    if isinstance(source, pl.DataFrame):
        return _tidy(source, "the table")
    path = require_file(source)
    with polars_errors(path):
        if is_parquet(path):
            scan = pl.scan_parquet(path, glob=False)
            TABLE.check(path, rows=scan.select(pl.len()).collect().item(), columns=len(scan.collect_schema()))
            return _tidy(scan.collect(), str(path))
        with open_table(path) as layout:
            frame = geo_samples(layout.remarks)
            if frame is None:
                frame = _parse(layout, path)
    table = _tidy(frame, str(path))
    if table.frame.is_empty():
        raise InputError(f"{path} has a header and no rows")
    return table


def read_geo_samples(path: Path) -> Table | None:
    """Return the table of samples that a GEO series matrix starts with, or None for any other matrix."""
    if is_parquet(path):
        return None
    with open_table(path, MATRIX) as layout:
        frame = geo_samples(layout.remarks)
    return None if frame is None else _tidy(frame, str(path))


def write_table(frame: pl.DataFrame | pl.LazyFrame, path: PathLike) -> None:
    """Write Parquet, CSV or TSV, as the name says. Text cannot run as a spreadsheet formula."""
    path = Path(path)
    with atomic(path) as partial:
        if is_parquet(path):
            frame.lazy().sink_parquet(partial)
            return
        frame = frame.lazy().collect()
        header = pl.select(guarded(pl.lit(pl.Series(frame.columns, dtype=pl.String)))).to_series()
        safe = frame.with_columns(guarded(cs.string())).rename(dict(zip(frame.columns, header, strict=True)))
        separator = "," if ".csv" in path.name.lower()[-7:] else "\t"
        compression: Literal["gzip", "uncompressed"] = (
            "gzip" if path.suffix.lower() == ".gz" else "uncompressed"
        )
        safe.write_csv(partial, separator=separator, compression=compression, check_extension=False)


def is_parquet(path: Path) -> bool:
    return path.suffix.lower() in (".parquet", ".pq")


@contextmanager
def polars_errors(path: Path) -> Iterator[None]:
    """Name the file in an error that polars raises while reading it."""
    try:
        yield
    except pl.exceptions.PolarsError as error:
        raise InputError(f"{path} cannot be read: {str(error).splitlines()[0][:200]}") from error


def _parse(layout: Layout, path: Path) -> pl.DataFrame:
    values = [name for name in layout.header[layout.first_column + 1 :] if name]
    if values and all(map(names.is_number, values)):
        raise InputError(f"{path} has no header: add a first row that names the columns")
    TABLE.check(path, size=path.stat().st_size)
    separator, width = layout.separator, len(layout.header)
    # The header goes first, so that its width counts and not the first row's.
    lines = [_BETWEEN_CELLS * width]
    for line in layout.body:
        if '"' in line or separator == " ":
            lines.append(_BETWEEN_CELLS.join(split(line, separator)))
        else:
            lines.append(line.rstrip("\n").replace(separator, _BETWEEN_CELLS))
    TABLE.check(path, rows=len(lines) - 1, columns=width)
    columns = _unique([*layout.header, "cell beyond the header"])
    frame = pl.read_csv(
        "\n".join(lines).encode(),
        has_header=False,
        new_columns=columns,
        infer_schema=False,
        separator=_BETWEEN_CELLS,
        quote_char=None,
        truncate_ragged_lines=True,
    )[1:]
    overfull = frame.filter(pl.col(columns[-1]).str.strip_chars() != "")
    if not overfull.is_empty():
        raise InputError(
            f"{path}: the row of {overfull[0, layout.first_column]!r} has more cells than the header; "
            f"put quotes around cells that hold {separator!r}"
        )
    unnamed = [column for column, name in zip(columns, [*layout.header, ""], strict=True) if not name]
    return frame.drop(column for column in unnamed if frame[column].fill_null("").eq("").all())


def _unique(header: list[str]) -> list[str]:
    seen: Counter[str] = Counter()
    unique = []
    for position, name in enumerate(header, 1):
        name = re.sub(r"^'(?=[=+\-@])", "", name) or f"column {position}"
        seen[name] += 1
        unique.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return unique


def _tidy(frame: pl.DataFrame, source: str) -> Table:
    """Clean all cells as one column, which takes as long for a wide table as for a tall one."""
    columns = [column.cast(pl.String) for column in frame if not column.dtype.is_nested()]
    if not columns:
        return Table(pl.DataFrame(), source)
    cells, height = pl.concat(columns, rechunk=True), len(frame)
    clean = cells.to_frame("cell").lazy().select(cleaned(pl.col("cell"))).collect().to_series()
    tidy = [clean.slice(j * height, height).alias(column.name) for j, column in enumerate(columns)]
    for j in {cell // height for cell in clean.is_in(["+", "++", "+++"]).arg_true()}:
        tidy[j] = _with_dashes(tidy[j], columns[j])
    text = pl.DataFrame(tidy)
    filled = text.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
    text, written = (each if filled.all() else each.filter(filled) for each in (text, pl.DataFrame(columns)))
    return Table(text.drop(text.columns[0]) if _starts_with_row_numbers(text) else text, source, written)


def _with_dashes(clean: pl.Series, written: pl.Series) -> pl.Series:
    is_dash = unguarded(pl.lit(written)).is_in(names.DASHES)
    return pl.select(pl.when(is_dash).then(pl.lit("-")).otherwise(clean).alias(clean.name)).to_series()


def _starts_with_row_numbers(frame: pl.DataFrame) -> bool:
    """pandas and R number their rows, and those numbers would pass for ids."""
    first, *others = map(names.simplified, frame.columns)
    unnamed = first in ("column1", "unnamed0", "index", "x", "1", "no", "row", "")
    numbers = frame.to_series().cast(pl.Int64, strict=False)
    counting = not numbers.has_nulls() and (numbers <= len(frame)).any()
    return unnamed and counting and not names.IDS.isdisjoint(others)
