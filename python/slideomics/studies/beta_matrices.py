"""Read a matrix of betas for a study: on the right scale, and with one row a site."""

from collections import Counter
from collections.abc import Collection

import numpy as np
import polars as pl

from slideomics.errors import InputError, some
from slideomics.files.in_place import keep_rows
from slideomics.files.matrices import Matrix, read_matrix
from slideomics.gdc.probes import SUFFIX, collapse_replicates
from slideomics.methylation.betas import check_betas
from slideomics.studies.options import MatrixSource


def read_betas(source: MatrixSource, *, in_order: bool = False) -> Matrix:
    """Read all sites, if wanted `in_order` of name. A caller's own matrix is never changed."""
    matrix = read_matrix(source)
    check_betas(matrix.values, matrix.source)
    matrix = distinct_rows(collapse_replicates(matrix, in_place=matrix is not source))
    if not in_order or (names := pl.Series(matrix.features)).is_sorted():
        return matrix
    rows = names.arg_sort().to_list()
    return matrix.take(rows, range(len(matrix.samples))) if matrix is source else keep_rows(matrix, rows)


def read_sites(source: MatrixSource, probes: Collection[str]) -> Matrix:
    """Read those of the `probes` that the matrix has, under any EPIC v2 suffix."""
    wanted = set(probes)
    matrix = read_matrix(source, only=lambda id: id in wanted or ("_" in id and SUFFIX.sub("", id) in wanted))
    return check_scale(distinct_rows(collapse_replicates(matrix)))


def check_scale(matrix: Matrix) -> Matrix:
    """Refuse values that are no betas. A few sites may well have no value at all."""
    if not np.isnan(matrix.values).all():
        check_betas(matrix.values, matrix.source)
    return matrix


def distinct_rows(matrix: Matrix) -> Matrix:
    """Refuse a matrix that names a row twice."""
    if len(set(matrix.features)) < len(matrix.features):
        repeated = [name for name, times in Counter(matrix.features).items() if times > 1]
        raise InputError(f"{matrix.source} has more than one row for {some(repeated)}; keep one of each")
    return matrix
