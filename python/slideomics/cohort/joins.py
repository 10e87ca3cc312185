"""Find the rows of a table that speak of a sample or a patient."""

from collections.abc import Sequence

from slideomics.cohort.ids import IdIndex, Sample, loose_key, parse_id
from slideomics.files import names
from slideomics.files.tables import Table


def best_id_column(table: Table, ids: Sequence[str], *, but: Sequence[str] = ()) -> str | None:
    """Return the column named as ids in which most of `ids` are found; failing that, the first column."""

    def found(column: str) -> int:
        index = IdIndex(table.frame[column])
        return 0 if column in but else sum(bool(index.rows(id)) for id in ids)

    named, first = table.columns(*names.SAMPLE, *names.PATIENT, "id"), table.frame.columns[0]
    return next((column for column in (max(named, key=found, default=first), first) if found(column)), None)


def patient_column(table: Table) -> str | None:
    """Return the column that names patients. The GDC's `case_id` is a UUID, with the barcode beside it."""
    # A column `case` of yes and no is a label.
    columns = [
        c for c in table.columns(*names.PATIENT) if table.frame[c].n_unique() > 2 or table.column("case") != c
    ]
    barcodes = (name for name in columns if parse_id(table.frame[0, name] or "").barcode)
    return next(barcodes, columns[0] if columns else None)


def rows_of_samples(table: Table, samples: Sequence[Sample]) -> dict[str, list[int]]:
    """Find each sample's rows, at any depth of barcode. A row for a patient speaks of the primary tumour."""
    ids = [sample.id.text for sample in samples]
    found: list[dict[str, list[int]]] = []
    for column in dict.fromkeys(
        [*table.columns(*names.SAMPLE, *names.PATIENT, "id"), table.frame.columns[0]]
    ):
        listed = [parse_id(text or "") for text in table.frame[column]]
        exact = IdIndex(id.text if id.code is not None or not id.barcode else None for id in listed)
        coarse = IdIndex(id.barcode[:15] if id.barcode and id.code is not None else None for id in listed)
        found.append({id: rows for id in ids if (rows := exact.rows(id) or coarse.rows(id))})
    if any(found):
        return max(found, key=len)
    of_patients = rows_of_patients(table, samples)
    tumours = (s for s in samples if s.id.may_be_primary_tumour and s.patient in of_patients)
    return {sample.id.text: of_patients[sample.patient] for sample in tumours}


def rows_of_patients(
    table: Table, samples: Sequence[Sample], *, primary_only: bool = True
) -> dict[str, list[int]]:
    """Find each patient's rows, whether the table lists patients, these samples or others of theirs.

    With `primary_only`, a row with the barcode of a normal, recurrent or metastatic sample is nobody's.
    """
    of_patients, of_samples = table.columns(*names.PATIENT), table.columns(*names.SAMPLE)
    named = [*of_patients, *of_samples, *table.columns("id")]
    columns = dict.fromkeys([*named, table.frame.columns[0]])
    ids = {column: [parse_id(text or "") for text in table.frame[column]] for column in columns}
    others = {
        row
        for column in ids.values()
        for row, id in enumerate(column)
        if primary_only and not id.may_be_primary_tumour
    }

    def reading(column: str, *, as_patients: bool) -> tuple[bool, dict[str, set[int]]]:
        index = IdIndex(loose_key(id.patient) if as_patients else id.text for id in ids[column])
        rows: dict[str, set[int]] = {}
        for sample in samples:
            keys = (
                (loose_key(sample.patient), sample.id.barcode and sample.id.patient)
                if as_patients
                else (sample.id.text,)
            )
            if found := {row for key in keys if key for row in index.rows(key)} - others:
                rows.setdefault(sample.patient, set()).update(found)
        # Slide 3 need not be patient 3's, so a reading that the column's name supports goes first.
        barcodes = any(id.barcode for id in ids[column])
        supported = barcodes or (
            column in named and column not in (of_samples if as_patients else of_patients)
        )
        return bool(rows) and supported, rows

    readings = [reading(column, as_patients=flag) for column in columns for flag in (True, False)]
    _, rows = max(readings, key=lambda read: (read[0], len(read[1])))
    return {patient: sorted(found) for patient, found in rows.items()}
