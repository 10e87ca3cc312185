"""Read the expression and the clinical table that `fuse` and its saved model take."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from slideomics.cohort.cohort import Cohort
from slideomics.cohort.columns import Column, values_of
from slideomics.cohort.ids import Sample, loose_key
from slideomics.cohort.joins import rows_of_patients
from slideomics.cohort.labels import Target
from slideomics.errors import InputError, count, some
from slideomics.evaluation.protocol import Floats
from slideomics.expression.ranking import Values
from slideomics.expression.scale import Scale, Survey
from slideomics.expression.symbols import average_repeats
from slideomics.expression.training_scale import TrainingScale
from slideomics.files.matrices import Matrix, read_matrix
from slideomics.files.tables import Table
from slideomics.progress import log
from slideomics.studies.leaks import decides, fault_of_name, left_out
from slideomics.studies.matrix_samples import listing_of, marked_normal, tumours_of
from slideomics.studies.options import MatrixSource

USUAL_CLINICAL = {
    "age": ("age_at_index", "age_at_diagnosis", "age_at_initial_pathologic_diagnosis"),
    "t_stage": ("ajcc_pathologic_t", "pathologic_t", "pt", "t"),
    "n_stage": ("ajcc_pathologic_n", "pathologic_n", "pn", "n"),
    "positive_nodes": ("lymph_nodes_positive", "number_of_lymphnodes_positive_by_he"),
}
"""The paper's four variables, and their other names."""
_NO_GENE = re.compile(r"__|N_(unmapped|multimapping|noFeature|ambiguous)$|.*_PAR_Y$|$")


@dataclass(frozen=True, eq=False)
class Expression:
    cohort: Cohort
    """One primary tumour for each patient."""
    matrix: Matrix
    """A row for each gene, in order of name."""
    scale: Scale | None
    """What the values were given as. None for counts."""

    @classmethod
    def read(
        cls,
        source: MatrixSource,
        samples: Table | None,
        labels: Table | None,
        *,
        counts: bool,
        trained: TrainingScale | None = None,
    ) -> "Expression":
        """Missing values become zero. Anything but counts is put on a log scale, or on the `trained` one."""
        matrix = read_matrix(source)
        who = listing_of(matrix.samples, samples, labels)
        cohort = tumours_of(matrix, marked_normal(matrix.samples, who), who, [samples, labels])
        if not cohort.samples:
            raise InputError(f"{matrix.source} has no primary tumours, by its barcodes")
        rows = [row for row, name in enumerate(matrix.features) if not _NO_GENE.match(name)]
        matrix = matrix.take(rows, [matrix.samples.index(id) for id in cohort.ids])
        names = [re.sub(r"^(ENS[A-Z]*G\d+)\.\d+$", r"\1", name) for name in matrix.features]
        matrix, scale = replace(matrix, features=names), None
        if counts:
            _check_counts(matrix)
        else:
            survey = Survey.of(matrix)
            matrix, note = trained.apply(survey) if trained else survey.on_log_scale()
            scale = survey.scale
            log.info("%s", note)
        if gaps := int(np.isnan(matrix.values).sum()):
            note = f"Took {count(gaps, 'missing value')} ({gaps / matrix.values.size:.2%}) as 0."
            cohort = replace(cohort, notes=(*cohort.notes, note))
        matrix = average_repeats(replace(matrix, values=np.nan_to_num(matrix.values.astype(np.float32))))
        return cls(cohort, replace(matrix, values=matrix.values.round() if counts else matrix.values), scale)

    def of(self, patients: Sequence[str]) -> Values:
        """Return a row for each of these patients."""
        column_of = {sample: column for column, sample in enumerate(self.matrix.samples)}
        columns = {loose_key(sample.patient): column_of[sample.id.text] for sample in self.cohort.samples}
        return np.ascontiguousarray(
            self.matrix.values.T[[columns[loose_key(p)] for p in patients]], np.float32
        )


def _check_counts(matrix: Matrix) -> None:
    values = np.nan_to_num(matrix.values, posinf=-1)
    # Estimated counts, as RSEM's and salmon's, are whole for most genes.
    if (values < 0).any() or (values != values.round()).sum() > 0.5 * np.count_nonzero(values):
        raise InputError(f"{matrix.source} holds no raw counts, which are whole numbers; give TPM as --tpm")


def shared_patients(cohorts: dict[str, Cohort], clinical: Table | None) -> Cohort:
    """Return a sample of each patient who is in every input, and note who is not."""
    cohort, *others = cohorts.values()
    notes = [f"{name}: {note}" for name, each in cohorts.items() for note in each.notes]
    firsts = [samples[0] for samples in cohort.by_patient().values()]
    shared = {loose_key(sample.patient) for sample in firsts}
    everyone = {loose_key(s.patient): s.patient for each in cohorts.values() for s in each.samples}
    for other in others:
        shared &= {loose_key(sample.patient) for sample in other.samples}
    if clinical:
        shared &= set(map(loose_key, rows_of_patients(clinical, firsts)))
    if not shared:
        examples = "; ".join(f"{name}: {some(each.by_patient(), 2)}" for name, each in cohorts.items())
        raise InputError(
            f"no patient is in every input ({examples}); if the ids differ, give --samples a table of them"
        )
    if partial := sorted(name for key, name in everyone.items() if key not in shared):
        notes.append(f"Left out {count(len(partial), 'patient')} not in every input: {some(partial)}.")
    return Cohort(tuple(sample for sample in firsts if loose_key(sample.patient) in shared), tuple(notes))


def clinical_values(table: Table, columns: Sequence[Column], samples: Sequence[Sample]) -> Floats:
    rows = rows_of_patients(table, samples)
    return values_of(table, columns, [rows.get(sample.patient, []) for sample in samples])


def choose_clinical(
    table: Table, wanted: Sequence[str], target: Target, samples: Sequence[Sample]
) -> tuple[list[Column], list[str]]:
    """Return the columns named, or else the paper's four, and a warning for each of those that is unfit."""
    usual = (table.column(name, *aliases) for name, aliases in USUAL_CLINICAL.items())
    labels = np.array([target.labels[sample.patient] for sample in samples])
    columns, warnings = [], []
    for name in map(table.require, wanted) if wanted else filter(None, usual):
        column = Column.of(table, name)
        values = clinical_values(table, [column], samples)
        if name in table.columns(target.name):
            fault = "is the target"
        elif named := fault_of_name(name, target.name):
            fault = named
        elif decides(values, labels):
            fault = f"parts the classes of {target.name!r} without a mistake, as only its source could"
        else:
            fault = "has no value for these patients" if np.isnan(values).all() else ""
        if fault and wanted:
            raise InputError(f"{table.source}: column {name!r} {fault}; take it out of --clinical-columns")
        if fault:
            warnings.append(f"{table.source}: {left_out(name, fault)}")
        else:
            columns.append(column)
    if not columns:
        for warning in warnings:
            log.warning("%s", warning)
        raise InputError(
            f"{table.source} has none of {', '.join(USUAL_CLINICAL)} to use; name others with "
            "--clinical-columns. If it is a file from the GDC, give the table that `slideomics clinical` "
            "makes of it"
        )
    log.info("Clinical columns: %s", ", ".join(column.name for column in columns))
    return columns, warnings
