"""Matrices of features by samples, from text, Parquet or a frame."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from slideomics.errors import InputError, count, some
from slideomics.files import PathLike, names
from slideomics.files.limits import MATRIX
from slideomics.files.lists import warn_of_dates
from slideomics.files.matrix_shape import Wanted, id_and_samples, narrowed, precision, require_ids
from slideomics.files.matrix_text import read_text_matrix
from slideomics.files.streams import require_file
from slideomics.files.tables import is_parquet, polars_errors
from slideomics.progress import log

_BLOCK_CELLS = 1 << 23
_SAMPLE_ID = re.compile(r"TCGA[-._]|GSM\d", re.IGNORECASE)
_FEATURE_ID = re.compile(r"cg\d{8}|ENSG\d", re.IGNORECASE)
_UNCOUNTED = re.compile(names.UNCOUNTED)


@dataclass(frozen=True)
class Matrix:
    features: list[str]
    samples: list[str]
    values: NDArray[np.floating]
    """Features in rows, in either memory order, with NaN for a missing value."""
    source: str = "the matrix"
    """What to call the matrix in a message."""

    def transposed(self) -> "Matrix":
        return Matrix(self.samples, self.features, self.values.T, self.source)

    def take(self, rows: Sequence[int], columns: Sequence[int]) -> "Matrix":
        """Copy out these rows and columns."""
        features, samples = [self.features[i] for i in rows], [self.samples[j] for j in columns]
        values = self.values[np.ix_(np.asarray(rows, np.intp), np.asarray(columns, np.intp))]
        return Matrix(features, samples, values, self.source)

    def to_frame(self, id_column: str) -> pl.DataFrame:
        columns = (pl.Series(s, self.values[:, j], nan_to_null=True) for j, s in enumerate(self.samples))
        return pl.DataFrame([pl.Series(id_column, self.features, dtype=pl.String), *columns])


def read_matrix(source: PathLike | pl.DataFrame | Matrix, only: Wanted = None) -> Matrix:
    """Read a matrix, and turn it if its ids show that it was saved with samples in rows.

    With `only`, just the features that it accepts are parsed and held. There may be none.
    """
    if isinstance(source, Matrix):
        if only is None:
            return source
        return source.take(
            [i for i, id in enumerate(source.features) if only(id)], range(len(source.samples))
        )
    if isinstance(source, pl.DataFrame):
        corner, matrix = _from_columns(source.lazy(), "the matrix", only)
    else:
        path = require_file(source)
        with polars_errors(path):
            if is_parquet(path):
                corner, matrix = _from_columns(pl.scan_parquet(path, glob=False), str(path), only)
            else:
                corner, features, samples, values = read_text_matrix(path, only)
                matrix = Matrix(features, samples, values, str(path))
    if any(map(only, matrix.samples)) if only else _has_samples_in_rows(corner, matrix):
        log.info("%s has samples in rows; reading it the other way round", matrix.source)
        matrix = matrix.transposed()
    matrix = _without_summaries(matrix)
    if not matrix.samples or not (matrix.features or only):
        raise InputError(f"{matrix.source} holds no values: a matrix has ids, then a column a sample")
    matrix = replace(
        matrix, samples=[re.sub(r"(?i)(?<=.)[._ ]avg[._ ]?beta$", "", s) for s in matrix.samples]
    )
    warn_of_dates(matrix.features, matrix.source)
    if repeated := [sample for sample, times in Counter(matrix.samples).items() if times > 1]:
        raise InputError(f"{matrix.source} names a sample more than once: {some(repeated)}")
    return matrix


def _without_summaries(matrix: Matrix) -> Matrix:
    """Leave out the rows that are no feature's, and the columns that are no sample's."""
    rows = {id for id in matrix.features if not id or (id[0] in "N_" and _UNCOUNTED.match(id))}
    columns = {id for id in matrix.samples if names.simplified(id) in names.SUMMARIES}
    if not (rows or columns):
        return matrix
    kept = [row for row, id in enumerate(matrix.features) if id not in rows]
    if rows:
        number, found = (
            count(len(matrix.features) - len(kept), "row"),
            some(id or "no id" for id in sorted(rows)),
        )
        log.warning("%s: leaving out %s with %s", matrix.source, number, found)
    if columns:
        log.warning("%s: not taking these for samples: %s", matrix.source, some(sorted(columns)))
    return matrix.take(kept, [column for column, id in enumerate(matrix.samples) if id not in columns])


def _has_samples_in_rows(corner: str, matrix: Matrix) -> bool:
    def mostly(pattern: re.Pattern[str], ids: Sequence[str]) -> bool:
        return sum(bool(pattern.match(name)) for name in ids[:100]) > len(ids[:100]) / 2

    if mostly(_SAMPLE_ID, matrix.samples) or mostly(_FEATURE_ID, matrix.features):
        return False
    if mostly(_SAMPLE_ID, matrix.features) or mostly(_FEATURE_ID, matrix.samples):
        return True
    if names.simplified(corner) == "sample":  # which Xena writes above its genes
        return len(matrix.samples) > len(matrix.features)
    return names.simplified(corner) in map(names.simplified, (*names.PATIENT, *names.SAMPLE))


def _from_columns(frame: pl.LazyFrame, source: str, only: Wanted) -> tuple[str, Matrix]:
    schema = frame.collect_schema()
    if not schema:
        raise InputError(f"{source} has no columns")
    MATRIX.check(source, rows=frame.select(pl.len()).collect().item())
    header, is_text = schema.names(), [not kind.is_numeric() and kind != pl.Null for kind in schema.dtypes()]
    ids, columns = id_and_samples(header, is_text, source)
    columns, only = narrowed(header, columns, only)
    corner, samples = header[ids], [header[j] for j in columns]
    id_text = pl.nth(ids).cast(pl.String).fill_null("")
    features = frame.select(id_text).collect().to_series().to_list()
    if not is_text[ids]:
        require_ids(corner, features[:100], source)
    if only:
        features = list(filter(only, features))
        frame = frame.filter(id_text.is_in(features))
    shape = len(features), len(samples)
    values = np.empty(shape, precision(*shape, source), order="F")
    kind = pl.Float32 if values.dtype == np.float32 else pl.Float64
    step = max(1, _BLOCK_CELLS // max(1, len(features)))
    for start in range(0, len(samples), step):
        block = pl.selectors.by_name(samples[start : start + step]).cast(kind).fill_null(np.nan)
        for j, column in enumerate(frame.select(block).collect(), start):
            values[:, j] = column.to_numpy()
    return corner, Matrix(features, samples, values, source)
