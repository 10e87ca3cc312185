"""Which of a matrix's columns hold ids and which samples, and how precisely its values are held."""

import re
from collections.abc import Callable

import numpy as np

from slideomics.errors import InputError, some
from slideomics.files import names
from slideomics.files.limits import MATRIX
from slideomics.progress import log

MAX_DOUBLE_CELLS = 1 << 24
"""A matrix with more cells than this is held in single precision."""
_QUALITY = re.compile(r"detectionp|pval(ue)?\d*$|signal[ab]$|methylatedsignal|intensity$|nbeads[ab]?$")
"""GenomeStudio writes such columns beside each sample's."""
_DESCRIBING = frozenset({*names.IDS, *map(names.simplified, names.ANNOTATION)})
_ONE_SAMPLE = re.compile(r"TCGA[-._]\w\w[-._]\w{4}|GSM\d", re.IGNORECASE)

Wanted = Callable[[str], bool] | None


def precision(rows: int, columns: int, source: object) -> type[np.floating]:
    """Choose how to hold a matrix of this size, or refuse it."""
    MATRIX.check(source, rows=rows, columns=columns)
    return np.float64 if rows * columns <= MAX_DOUBLE_CELLS else np.float32


def id_and_samples(header: list[str], is_text: list[bool], source: object) -> tuple[int, list[int]]:
    """Tell the column of ids, and the columns of samples from those that describe the features."""
    keys = [names.simplified(name) for name in header]
    described = [key in _DESCRIBING or bool(_QUALITY.search(key)) for key in keys]
    named = [keys.index(key) for key in map(names.simplified, (*names.PROBE, *names.GENE)) if key in keys]
    text = [j for j, flag in enumerate(is_text) if flag]
    # Row names come before a column of symbols; row numbers do not.
    ids = 0 if is_text[0] and not header[0] else next(iter([*named, *text]), 0)
    samples = [
        j for j, name in enumerate(header) if j != ids and name and not is_text[j] and not described[j]
    ]
    if ignored := [header[j] for j in sorted({*range(len(header))} - {ids, *samples}) if header[j]]:
        log.warning("%s: not taking these columns for samples: %s", source, some(ignored))
    return ids, samples


def require_ids(name: str, first_cells: list[str], source: object) -> None:
    """Refuse a sample's values in the place of ids. Numbers that are ids, as Entrez's are, are whole."""
    cells = [cell for cell in first_cells if cell.casefold() not in names.MISSING]
    if not name or names.simplified(name) in _DESCRIBING or not cells or not all(map(names.is_number, cells)):
        return
    numbers = [float(cell.replace(",", ".")) for cell in cells]
    if _ONE_SAMPLE.match(name) or numbers.count(0) > 1 or not all(map(float.is_integer, numbers)):
        raise InputError(
            f"{source} has no column of ids: its first, {name!r}, holds values ({some(cells, 2)}). Save it "
            "with its row names (in R, without row.names=FALSE), or name that column 'id' if these are ids"
        )


def narrowed(header: list[str], columns: list[int], only: Wanted) -> tuple[list[int], Wanted]:
    """Apply `only` to the columns if it accepts any of them, and otherwise leave it for the rows."""
    chosen = [j for j in columns if only(header[j])] if only else []
    return (chosen, None) if chosen else (columns, only)
