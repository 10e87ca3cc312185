"""Which columns of a matrix are tumours and which are normals, with one of each a patient."""

from collections.abc import Collection, Sequence

from slideomics.cohort.aliquots import one_per_patient
from slideomics.cohort.cohort import Cohort
from slideomics.cohort.joins import best_id_column, rows_of_samples
from slideomics.cohort.labels import tissue_of
from slideomics.errors import InputError, some
from slideomics.files.matrices import Matrix
from slideomics.files.tables import Table
from slideomics.methylation.missing import sample_gaps

MAX_SAMPLE_GAPS = 0.2
_TISSUE = ("tissue", "tissue_type", "sample_type", "type", "class", "group", "condition")


def marked_normal(samples: list[str], who: Table | None) -> set[str]:
    """Return the samples that are normals by their barcodes, or by a column `tissue` of `who`."""
    cohort, column = Cohort.of(samples, None, who), who and who.column(*_TISSUE)
    plain = [sample for sample in cohort.samples if not sample.id.barcode]
    listed = tissue_of(who, column, rows_of_samples(who, plain)) if who and column else {}
    return {s.id.text for s in cohort.samples if s.id.is_normal or listed.get(s.id.text) == 0}


def listing_of(samples: list[str], *tables: Table | None) -> Table | None:
    """Return the table that lists these samples, best with their tissue; failing that, the first."""
    given = [table for table in tables if table]
    listing = [table for table in given if best_id_column(table, samples)]
    return next(iter([table for table in listing if table.column(*_TISSUE)] or listing or given), None)


def tumours_of(
    matrix: Matrix, normals: Collection[str], who: Table | None, placed_by: Sequence[Table | None] = ()
) -> Cohort:
    """Keep one primary tumour a patient. `who` may list the samples of another matrix only.

    The tables `placed_by` name the patients, where `who` is not alone in that.
    """
    cohort = Cohort.of(
        [sample for sample in matrix.samples if sample not in normals], None, *placed_by or [who]
    )
    cohort = cohort.primary_tumours("sample")
    for patient, samples in cohort.by_patient().items():
        plain = [sample for sample in samples if not sample.id.barcode]
        if who and len(plain) > 1:
            column = who.column(*_TISSUE)
            if not column or len(tissue_of(who, column, rows_of_samples(who, plain))) < len(plain):
                raise InputError(
                    f"{matrix.source} has several samples of {patient} ({some(s.id.text for s in plain)}), "
                    f"and nothing tells which is the tumour; give {who.source} a column `tissue` of tumour "
                    "or normal"
                )
    return _one_each(cohort, matrix)


def normals_of(matrix: Matrix, samples: Collection[str], who: Table | None) -> Cohort:
    """Keep one normal a patient."""
    return _one_each(Cohort.of(sorted(samples), None, who).normals(), matrix)


def _one_each(cohort: Cohort, matrix: Matrix) -> Cohort:
    """A failed array gives way to another of the same patient."""
    several = [samples for samples in cohort.by_patient().values() if len(samples) > 1]
    gaps = dict(zip(matrix.samples, sample_gaps(matrix.values), strict=True)) if several else {}
    failed = [
        sample
        for samples in several
        for sample in samples
        if gaps[sample.id.text] > MAX_SAMPLE_GAPS >= min(gaps[other.id.text] for other in samples)
    ]
    return one_per_patient(cohort.without(failed, "sample", f"over {MAX_SAMPLE_GAPS:.0%} missing"))
