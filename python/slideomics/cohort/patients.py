"""Learn each sample's patient, cohort and site from tables and barcodes."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from slideomics.cohort.ids import IdIndex, Sample, loose_key, parse_id
from slideomics.cohort.joins import best_id_column, patient_column, rows_of_patients
from slideomics.errors import InputError, count, some
from slideomics.files import names
from slideomics.files.tables import Table
from slideomics.progress import log

ORIGINS = {"cohort": names.COHORT, "site": names.SITE}
"""The fields of a sample that say where it is from, with the names of their columns."""
_FEWEST_PATIENTS = 10
_MEASURE = re.compile(r"(?<![a-z])(age|days?|months?|years?|date|size|score)(?![a-z])", re.IGNORECASE)


def identified(ids: Iterable[str], samples_table: Table | None, *others: Table | None) -> list[Sample]:
    """An earlier table outranks a later one, and any table a barcode."""
    samples = [Sample(id, id.patient, id.barcode is not None) for id in map(parse_id, ids)]
    tables = [table for table in (samples_table, *others) if table is not None]
    patients: dict[str, str] = {}
    for table in reversed(tables):
        patients |= _patients_in(table, samples)
    samples = _with_patients(samples, patients)
    samples = _with_barcode_sites(samples)
    for table in reversed(tables):
        for field in ORIGINS:
            samples = with_origin(samples, table, field)
    if samples_table and samples and not _places(samples_table, samples, patients):
        raise InputError(
            f"{samples_table.source} places none of {some((s.id.text for s in samples), 2)}: "
            "it needs a column of these ids and a column `patient`, "
            f"and has {some(samples_table.frame.columns, 8)}"
        )
    if not all(sample.patient_is_known for sample in samples):
        for table in tables:
            _ask_about_repeats(table, samples)
    return samples


def _ask_about_repeats(table: Table, samples: list[Sample]) -> None:
    """Name the columns that repeat as patients do, where none is known by its name to hold them."""
    if table.column(*names.PATIENT):
        return
    alike = [
        cells.name
        for cells in table.frame
        if max(_FEWEST_PATIENTS, len(cells) / 10) <= cells.n_unique() < len(cells)
        and not cells.has_nulls()
        and not _MEASURE.search(cells.name)
        and not cells.str.contains(r"^-?\d+[.,]\d+$").any()
    ]
    if alike:
        log.warning(
            "%s has no column `patient`, so each of the %s counts as a patient of its own. If %s names the "
            "patients, rename it `patient`, or a patient's samples will be on both sides of a split",
            *(table.source, count(len(samples), "sample"), some(map(repr, alike), 3)),
        )


def _one_value(table: Table, column: str, rows: list[int], owner: str) -> str | None:
    values = {table.frame[row, column] for row in rows} - {None}
    if len(set(map(loose_key, values))) > 1:
        raise InputError(f"{table.source} gives {owner} more than one {column!r}: {some(sorted(values))}")
    return min(values, default=None)


def _patients_in(table: Table, samples: list[Sample]) -> dict[str, str]:
    patients, ids = patient_column(table), [sample.id.text for sample in samples]
    column = patients and best_id_column(table, ids, but=[patients])
    if not patients or not column:
        return {}
    log.info("%s: taking each sample's patient from the columns %r and %r", table.source, column, patients)
    index = IdIndex(table.frame[column])
    listed = {id: _one_value(table, patients, rows, id) for id in ids if (rows := index.rows(id))}
    if blank := [id for id, name in listed.items() if not name and not parse_id(id).barcode]:
        raise InputError(
            f"{table.source} names no patient for {some(blank)}; fill in {patients!r} on each row"
        )
    return {id: parse_id(name).patient for id, name in listed.items() if name}


def _with_patients(samples: list[Sample], patients: dict[str, str]) -> list[Sample]:
    """Give each patient one name. With two, such as "007" and "7", a patient could straddle a split."""
    spelling = {loose_key(name): name for name in sorted(patients.values(), reverse=True)}
    of_barcode: dict[str, str] = {}
    for id in (sample.id for sample in samples if sample.id.barcode and sample.id.text in patients):
        name = spelling[loose_key(patients[id.text])]
        if of_barcode.setdefault(id.patient, name) != name:
            raise InputError(
                f"the samples of {id.patient} are given to two patients, {of_barcode[id.patient]} and {name}"
            )

    def placed(sample: Sample) -> Sample:
        name = patients.get(sample.id.text) or of_barcode.get(sample.patient)
        known = sample.patient_is_known or name is not None
        return Sample(sample.id, spelling.get(loose_key(name or sample.patient), sample.patient), known)

    return [placed(sample) for sample in samples]


def _places(table: Table, samples: list[Sample], patients: dict[str, str]) -> bool:
    """Whether a table says anything of these samples: their patient, or more of one that is known."""
    if any(sample.id.text in patients for sample in samples):
        return True
    knows_more = table.column(*names.COHORT, *names.SITE) or all(sample.id.barcode for sample in samples)
    return bool(knows_more and rows_of_patients(table, samples, primary_only=False))


def _with_barcode_sites(samples: list[Sample]) -> list[Sample]:
    barcodes = {s.patient: code for s in samples if (code := s.id.barcode or parse_id(s.patient).barcode)}
    return [replace(s, site=barcodes[s.patient][5:7]) if s.patient in barcodes else s for s in samples]


def with_origin(samples: list[Sample], table: Table, field: str) -> list[Sample]:
    """Give each sample its patient's cohort or site, where the table has it."""
    column = table.column(*ORIGINS[field])
    if column is None:
        return samples
    rows = rows_of_patients(table, samples, primary_only=False)
    given = {patient: {table.frame[row, column] for row in found} - {None} for patient, found in rows.items()}
    if field == "site" and any(len(set(map(loose_key, values))) > 1 for values in given.values()):
        log.info(
            "%s: a patient has several values of %r, so it is no tissue source site", table.source, column
        )
        return samples
    values = {patient: _one_value(table, column, found, patient) for patient, found in rows.items()}
    changes: dict[str, dict[str, Any]] = {patient: {field: v.upper()} for patient, v in values.items() if v}
    return [replace(sample, **changes.get(sample.patient, {})) for sample in samples]
