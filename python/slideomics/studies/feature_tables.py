"""Tables of features for each patient, as inputs of `train` and `predict`."""

import itertools
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import polars as pl

from slideomics.cohort.cohort import Cohort
from slideomics.cohort.columns import Column, by_column, value_columns, values_of
from slideomics.cohort.ids import parse_id
from slideomics.cohort.joins import patient_column, rows_of_patients
from slideomics.cohort.labels import Target
from slideomics.errors import InputError, count, some
from slideomics.files import PathLike, names
from slideomics.files.tables import Table, read_table
from slideomics.files.text import WORKBOOK_SUFFIXES
from slideomics.models.patients import Patient
from slideomics.progress import log
from slideomics.studies.leaks import fault_of_name, judge
from slideomics.studies.options import TableSource

_ENDINGS = (".csv", ".tsv", ".txt", ".gz", ".parquet", ".pq", *WORKBOOK_SUFFIXES)
_MOST_WARNINGS = 8


def is_table(given: object) -> bool:
    return not isinstance(given, PathLike) or str(given).lower().endswith(_ENDINGS)


def read_feature_table(source: TableSource) -> Table:
    """Read a table, and turn it if it has TCGA barcodes for column names."""
    table = read_table(source)
    samples = [name for name in table.frame.columns if parse_id(name).barcode]
    if len(samples) <= table.frame.width / 2:
        return table
    log.info("%s has patients in columns; reading it the other way round", table.source)
    features = (
        table.frame.drop(samples)
        .select(pl.concat_str(pl.all(), separator=" ", ignore_nulls=True))
        .to_series()
    )
    if features.is_duplicated().any():
        raise InputError(
            f"{table.source} has more than one row for {some(features.filter(features.is_duplicated()))}"
        )
    turned = table.frame.select(samples).transpose(
        include_header=True, header_name="sample", column_names=features
    )
    return Table(turned, table.source)


def cohort_of(tables: Sequence[Table], samples: Table | None, *others: Table | None) -> Cohort:
    """Return the primary tumours of the first table whose patients are in every other."""
    first = tables[0]
    column = first.column(*names.SAMPLE, "id") or patient_column(first) or first.frame.columns[0]
    if first.frame[column].has_nulls():
        raise InputError(f"{first.source} has rows with no {column!r}; fill them in, or delete them")
    cohort = Cohort.of(sorted(set(first.frame[column])), samples, first, *others).primary_tumours("row")
    if column == patient_column(first):
        cohort = cohort.as_patients()
    for table in tables[1:]:
        rows = rows_of_patients(table, cohort.samples)
        cohort = cohort.without(
            [s for s in cohort.samples if s.patient not in rows], "row", f"not in {table.source}"
        )
    return cohort


def features_of(
    tables: Sequence[Table], targets: Sequence[Target], cohort: Cohort
) -> tuple[list[Column], dict[str, Patient], list[str]]:
    """Return the columns that give no target away, each patient's row of them, and warnings."""
    columns, warnings = _columns_of(tables, [target.name for target in targets])
    patients = patients_of(tables, columns, cohort) if columns else {}
    kept = dict.fromkeys(range(len(columns)), True)
    for target in targets if columns else ():
        labelled = [name for name in patients if name in target.labels]
        labels = np.array([target.labels[name] for name in labelled])
        parts = by_column(columns, np.array([patients[name].values for name in labelled]))
        for at, (column, values) in enumerate(zip(columns, parts, strict=True)):
            if kept[at]:
                kept[at], warning = judge(column.name, values, target.name, labels, len(columns))
                warnings += filter(None, [warning])
    if not any(kept.values()):
        raise InputError(
            " ".join([f"{tables[0].source} has no column of features beside its ids.", *warnings])
        )
    if not all(kept.values()):
        columns = list(itertools.compress(columns, kept.values()))
        patients = patients_of(tables, columns, cohort)
    if (more := len(warnings) - _MOST_WARNINGS) > 0:
        warnings.sort(key=lambda warning: not warning.startswith("Left out"))
        warnings[_MOST_WARNINGS:] = [
            f"The classes are also parted without a mistake by {count(more, 'more column')}."
        ]
    return columns, patients, warnings


def _columns_of(tables: Sequence[Table], targets: Sequence[str]) -> tuple[list[Column], list[str]]:
    """Describe every column that holds values, less those whose names bar them, and say which those are."""
    barred = set(map(names.simplified, targets))
    columns: dict[str, Column] = {}
    faults = defaultdict(list)
    for table in tables:
        present = set(table.frame.columns)
        for name in value_columns(table):
            named = (fault_of_name(name, target, clinical=False) for target in targets)
            if names.simplified(name) in barred:
                log.info("%s: %r is a target, so it is no feature", table.source, name)
            elif name.endswith("_source") and name.removesuffix("_source") in present:
                faults["says where another column came from"].append(name)
            elif fault := next(filter(None, named), None):
                faults[fault].append(name)
            elif name in columns:
                raise InputError(f"more than one table of features has a column {name!r}; rename or drop one")
            else:
                columns[name] = Column.of(table, name)
    return list(columns.values()), [
        f"Left out each column that {fault}: {some(found, 12)}." for fault, found in faults.items()
    ]


def patients_of(tables: Sequence[Table], columns: Sequence[Column], cohort: Cohort) -> dict[str, Patient]:
    """Give each patient a row of these columns: the mean, if they have several."""
    patients = list(cohort.by_patient())
    found = (rows_of_patients(table, cohort.samples) for table in tables)
    rows = [[own.get(patient, []) for patient in patients] for own in found]
    exact = {name: at for at, table in enumerate(tables) for name in table.frame.columns}
    loose = {names.simplified(name): at for name, at in exact.items()}
    homes = [exact.get(column.name, loose.get(names.simplified(column.name))) for column in columns]
    if absent := [column.name for column, home in zip(columns, homes, strict=True) if home is None]:
        raise InputError(f"the model needs columns that no table has: {some(absent)}")
    runs = itertools.groupby(zip(columns, homes, strict=True), lambda pair: pair[1] or 0)
    values = np.hstack([values_of(tables[at], [column for column, _ in run], rows[at]) for at, run in runs])
    return {name: Patient(name, row) for name, row in zip(patients, values, strict=True)}
