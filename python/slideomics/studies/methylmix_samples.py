"""What MethylMix needs of its samples: enough normals, each tumour's expression, and their batches."""

from collections import Counter
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from slideomics.cohort.ids import IdIndex, parse_id
from slideomics.cohort.joins import best_id_column
from slideomics.errors import InputError, count, some
from slideomics.files.matrices import Matrix
from slideomics.files.tables import Table

MIN_PAIRED = 4
MIN_NORMALS = 3
"""Against two normals, the rank-sum test of a large component cannot reach p < 0.01."""
_BATCH = ("batch", "batch_id", "batch_number", "plate", "plate_id", "sample_plate", "sentrix_id")


def check_normals(found: int, source: str) -> None:
    if found < MIN_NORMALS:
        raise InputError(
            f"{source} has {count(found, 'usable normal')} (barcodes with codes 10 to 19, or `tissue` in "
            f"--samples), and at least {MIN_NORMALS} are needed. Give betas of normal tissue from the same "
            "organ with --normal; normals from another study bring a batch shift into the DM values. "
            "Or run without normals: --no-normal"
        )


def expression_columns(
    tumours: Matrix, expression: Matrix, patient_of: Mapping[str, str]
) -> NDArray[np.intp]:
    """Return the column of `expression` that holds each tumour's patient, or -1."""
    index = IdIndex(patient_of[sample] for sample in expression.samples)
    found = (index.rows(patient_of[sample]) for sample in tumours.samples)
    columns = np.array([rows[0] if rows else -1 for rows in found], np.intp)
    if (paired := int((columns >= 0).sum())) < MIN_PAIRED:
        raise InputError(
            f"{tumours.source} ({some(tumours.samples, 2)}) and {expression.source} "
            f"({some(expression.samples, 2)}) share primary tumours of {count(paired, 'patient')}; at least "
            f"{MIN_PAIRED} are needed. If the ids differ, give --samples a table of `sample` and `patient`"
        )
    return columns


def batches_of(samples: list[str], table: Table, patient_of: Mapping[str, str]) -> dict[str, str]:
    """Return the batch of each sample that the table names, by itself or by its patient."""
    column = table.column(*_BATCH) or table.require("batch")
    patients = [patient_of[sample] for sample in samples]
    ids = best_id_column(table, [*samples, *patients], but=[column])
    if ids is None:
        return {}
    index = IdIndex(table.frame[ids])
    # A table of aliquots also serves a matrix whose barcodes stop at the sample or the patient.
    deeper: dict[str, list[int]] = {}
    for row, id in enumerate(parse_id(text or "") for text in table.frame[ids]):
        for depth in (12, 15, 16) if id.may_be_primary_tumour else (15, 16):
            deeper.setdefault((id.barcode or "")[:depth] or id.text, []).append(row)
    batches = {}
    for sample, patient in zip(samples, patients, strict=True):
        rows = index.rows(sample) or deeper.get(parse_id(sample).barcode or sample) or index.rows(patient)
        found = {batch.casefold() for row in rows if (batch := table.frame[row, column])}
        if len(found) > 1:
            raise InputError(f"{table.source} gives {sample} more than one batch: {some(sorted(found))}")
        if found:
            batches[sample] = found.pop()
    return batches


def in_batches_of_at_least(size: int, batches: dict[str, str]) -> dict[str, str]:
    sizes = Counter(batches.values())
    return {sample: batch for sample, batch in batches.items() if sizes[batch] >= size}
