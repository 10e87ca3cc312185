"""The types of options that several commands share, and their checks."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, get_args

import polars as pl
from cyclopts import Parameter

from slideomics.errors import InputError
from slideomics.files.tables import Table, read_table

# Python callers may pass data that they hold. The command line parses by these types, and has only names.
if TYPE_CHECKING:
    from slideomics.files.matrices import Matrix

    TableSource = str | Path | pl.DataFrame
    MatrixSource = str | Path | pl.DataFrame | Matrix
    InputSource = MatrixSource
    FeatureSources = TableSource | Sequence[TableSource]
    Paths = str | Path | Sequence[str | Path]
    Names = str | Sequence[str]
    ListSource = str | Path | Sequence[str]
    Background = int | ListSource
else:
    ListSource = Annotated[str, Parameter(metavar="FILE")]
    Background = Annotated[int | str, Parameter(metavar="N_OR_FILE")]
    TableSource = Annotated[str, Parameter(metavar="TABLE")]
    MatrixSource = Annotated[str, Parameter(metavar="MATRIX")]
    InputSource = str
    Paths = Annotated[list[str], Parameter(metavar="PATH...", show_default=False)]
    FeatureSources = Annotated[list[str], Parameter(metavar="DIR_OR_TABLE...")]
    Names = Annotated[list[str], Parameter(metavar="NAME...", show_default=False)]


def listed(given: Any) -> list[Any]:
    """Let Python callers give one value where a command takes several."""
    several = isinstance(given, Iterable) and not isinstance(given, str | pl.DataFrame)
    return list(given) if several else [given]


def table_if_given(source: TableSource | None) -> Table | None:
    return None if source is None else read_table(source)


def check_seed(seed: int) -> None:
    if not 0 <= seed < 2**32:
        raise InputError(f"--seed must be from 0 to {2**32 - 1}, not {seed}")


def check_choice(option: str, value: object, choices: object) -> None:
    """Hold Python callers to a `Literal`, as the command line is."""
    if value not in get_args(choices):
        raise InputError(f"{option} must be one of {', '.join(get_args(choices))}, not {value!r}")
