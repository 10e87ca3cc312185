"""Take MethylMix's matrices from their files to clean rows, and keep count of what falls on the way."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import compress

import numpy as np
import polars as pl

from slideomics.cohort.cohort import Cohort
from slideomics.errors import InputError, count, some
from slideomics.expression.scale import Survey
from slideomics.expression.symbols import average_repeats, by_symbol
from slideomics.files.in_place import keep_rows, keep_samples, split_samples
from slideomics.files.matrices import Matrix, read_matrix
from slideomics.files.tables import Table
from slideomics.methylation.annotation import WHERE_TO_GET
from slideomics.methylation.combat import combat
from slideomics.methylation.drivers import symbol_of
from slideomics.methylation.imputation import impute
from slideomics.methylation.missing import row_gaps, sample_gaps
from slideomics.progress import log
from slideomics.studies.beta_matrices import read_betas
from slideomics.studies.matrix_samples import MAX_SAMPLE_GAPS, marked_normal, normals_of, tumours_of
from slideomics.studies.methylmix_samples import (
    batches_of,
    check_normals,
    expression_columns,
    in_batches_of_at_least,
)
from slideomics.studies.options import MatrixSource

MAX_PROBE_GAPS = 0.2
MAX_GENE_GAPS = 0.3
MAX_EXPRESSION_SAMPLE_GAPS = 0.1
TUMOURS, NORMALS, EXPRESSION = "Tumours", "Normals", "Expression"
_MIN_BATCH = {TUMOURS: 5, NORMALS: 2, EXPRESSION: 5}
_PROBE_ID = re.compile(r"cg\d{8}|ch\.|rs\d", re.IGNORECASE)


@dataclass
class Preparation:
    who: Table | None
    """The table of samples and their patients."""
    batches: Table | None
    patient_of: dict[str, str] = field(default_factory=dict)
    """The patient of each sample that was chosen."""
    notes: list[str] = field(default_factory=list)
    caveats: list[str] = field(default_factory=list)
    steps: list[tuple[str, int, int]] = field(default_factory=list)
    """Each step, with the rows and the genes that are left after it."""

    def note(self, text: str) -> None:
        log.info("%s", text)
        self.notes.append(text)

    def step(self, name: str, rows: int, genes: int) -> None:
        left = f"{count(rows, 'row')} of {count(genes, 'gene')}"
        if self.steps:
            _, rows_before, genes_before = self.steps[-1]
            changes = {"row": rows - rows_before, "gene": genes - genes_before}
            for noun, change in changes.items():
                left += f"; {count(abs(change), noun)} {'fewer' if change < 0 else 'more'}" if change else ""
        log.info("%s: %s", name, left)
        self.steps.append((name, rows, genes))

    def expression(self, source: MatrixSource) -> Matrix:
        """Return logged expression with a row a symbol, a column a patient's tumour, and no gaps."""
        matrix = by_symbol(_own(source))
        matrix = self._only_tumours(EXPRESSION, matrix)
        matrix, scale = Survey.of(matrix).on_log_scale()
        self.note(scale)
        named = np.array(matrix.features) != ""
        complete = row_gaps(matrix.values) <= MAX_GENE_GAPS
        if not (named & complete).any():
            raise InputError(f"{matrix.source}: every gene is over {MAX_GENE_GAPS:.0%} missing")
        matrix = keep_rows(matrix, np.flatnonzero(named & complete))
        matrix = self._complete_samples(EXPRESSION, matrix, MAX_EXPRESSION_SAMPLE_GAPS)
        genes = average_repeats(self._filled_and_corrected(EXPRESSION, matrix))
        fallen = {
            "with no symbol": int((~named).sum()),
            f"over {MAX_GENE_GAPS:.0%} missing": int((named & ~complete).sum()),
            "averaged with a namesake": len(matrix.features) - len(genes.features),
        }
        reasons = "".join(f"; {count(rows, 'row')} {reason}" for reason, rows in fallen.items() if rows)
        self.note(f"Expression: {count(len(genes.features), 'gene')}{reasons}.")
        return genes

    def betas(
        self, tumour: MatrixSource, normal: MatrixSource | None, *, no_normal: bool
    ) -> dict[str, Matrix]:
        """Return the tumours and, unless told not to, the normals: one of each a patient."""
        matrix = _own(tumour, read_betas)
        if no_normal:
            return {TUMOURS: self._only_tumours(TUMOURS, matrix)}
        marked = marked_normal(matrix.samples, self.who)
        outside = matrix if normal is None else _own(normal, read_betas)
        if normal is not None:
            marked |= _in_both(matrix, outside)
        tumours = self._tumours(TUMOURS, matrix, marked)
        normals = self._chosen(
            NORMALS, normals_of(outside, marked if normal is None else outside.samples, self.who)
        )
        check_normals(len(normals), outside.source)
        if normal is None:
            return dict(zip((TUMOURS, NORMALS), split_samples(matrix, tumours, normals), strict=True))
        self.caveats.append(
            "The normals came in a matrix of their own. If they are from another study or pipeline, "
            "the batch shift between the two is part of every DM value."
        )
        return {TUMOURS: keep_samples(matrix, tumours), NORMALS: keep_samples(outside, normals)}

    def check(self, tumours: Matrix, expression: Matrix) -> None:
        """Refuse ids that do not join before the long steps."""
        expression_columns(tumours, expression, self.patient_of)
        if self.batches and not batches_of(tumours.samples, self.batches, self.patient_of):
            raise InputError(
                f"{self.batches.source} gives a batch to none of the tumours ({some(tumours.samples, 2)}); "
                "it needs a column `sample` or `patient` with their ids"
            )

    def select_rows(
        self, betas: dict[str, Matrix], annotation: pl.DataFrame | None, excluded: list[str]
    ) -> tuple[dict[str, Matrix], pl.DataFrame]:
        """Apply the masks and the missing-value limits. Return the betas, and their rows' annotation."""
        tumours = betas[TUMOURS]
        rows = _genes_of_rows(tumours, annotation)
        self._count("In the matrix", rows, total=len(tumours.features))
        if annotation is not None:
            rows = self._count("With a gene in the annotation", rows)
        if rows["masked"].any():
            rows = self._count("Not masked in the annotation", rows.filter(~pl.col("masked")))
        if excluded:
            rows = self._count("Not excluded", rows.filter(~pl.col("probe").is_in(excluded)))
        if NORMALS in betas and betas[NORMALS].features != tumours.features:
            shared = pl.col("probe").is_in(betas[NORMALS].features)
            rows = self._count("Also in the normals", rows.filter(shared))
        probes = rows["probe"].sort().to_list()
        betas = {
            kind: self._complete_samples(kind, _keep_named(matrix, probes), MAX_SAMPLE_GAPS)
            for kind, matrix in betas.items()
        }
        for kind, matrix in betas.items():
            complete = pl.Series(probes).filter(row_gaps(matrix.values) <= MAX_PROBE_GAPS)
            step = f"At most {MAX_PROBE_GAPS:.0%} missing in {kind.lower()}"
            rows = self._count(step, rows.filter(pl.col("probe").is_in(complete.implode())))
        probes = rows["probe"].sort().to_list()
        return {kind: _keep_named(matrix, probes) for kind, matrix in betas.items()}, rows

    def clean(self, betas: dict[str, Matrix]) -> dict[str, Matrix]:
        """Impute and correct tumours and normals, each by themselves."""
        betas = {kind: self._filled_and_corrected(kind, matrix) for kind, matrix in betas.items()}
        for matrix in betas.values():
            matrix.values.clip(0, 1, out=matrix.values)
        return betas

    def _count(self, step: str, rows: pl.DataFrame, total: int | None = None) -> pl.DataFrame:
        if rows.is_empty():
            raise InputError(f"no row of the betas is left after the step {step!r}")
        self.step(step, total or len(rows), rows["gene"].str.split(";").explode().n_unique())
        return rows

    def _chosen(self, kind: str, cohort: Cohort) -> list[str]:
        for note in cohort.notes:
            self.note(f"{kind}: {note}")
        chosen = {sample.id.text: patient for patient, (sample,) in cohort.by_patient().items()}
        self.patient_of |= chosen
        return list(chosen)

    def _tumours(self, kind: str, matrix: Matrix, normals: set[str]) -> list[str]:
        if tumours := self._chosen(kind, tumours_of(matrix, normals, self.who)):
            return tumours
        raise InputError(f"{matrix.source} has no primary tumours, by its barcodes")

    def _only_tumours(self, kind: str, matrix: Matrix) -> Matrix:
        if normals := marked_normal(matrix.samples, self.who):
            self.note(f"{kind}: Left out {count(len(normals), 'normal')}: {some(sorted(normals))}.")
        return keep_samples(matrix, self._tumours(kind, matrix, normals))

    def _keep(self, kind: str, matrix: Matrix, kept: list[str], reason: str) -> Matrix:
        if not kept:
            raise InputError(f"{matrix.source}: no {kind.lower()} are left without those {reason}")
        if gone := sorted(set(matrix.samples).difference(kept)):
            self.note(f"{kind}: Left out {count(len(gone), 'sample')} {reason}: {some(gone)}.")
        if kind == NORMALS:
            check_normals(len(kept), matrix.source)
        return keep_samples(matrix, kept)

    def _complete_samples(self, kind: str, matrix: Matrix, limit: float) -> Matrix:
        kept = list(compress(matrix.samples, sample_gaps(matrix.values) <= limit))
        return self._keep(kind, matrix, kept, f"over {limit:.0%} missing")

    def _filled_and_corrected(self, kind: str, matrix: Matrix) -> Matrix:
        if filled := impute(matrix):
            self.note(f"{kind}: Imputed {count(filled, 'value')} ({filled / matrix.values.size:.2%}).")
        if self.batches is None:
            return matrix
        size = _MIN_BATCH[kind]
        batches = in_batches_of_at_least(size, batches_of(matrix.samples, self.batches, self.patient_of))
        number = len(set(batches.values()))
        # Correction is not worth half of the samples.
        if number < 2 or len(batches) < len(matrix.samples) / 2:
            self.caveats.append(
                f"{kind}: Not corrected, since {self.batches.source} puts {len(batches):,} of "
                f"{count(len(matrix.samples), 'sample')} in batches of {size} or more, "
                f"of which there are {number}."
            )
            return matrix
        matrix = self._keep(kind, matrix, list(batches), f"with no batch of {size} or more")
        combat(matrix.values, list(batches.values()))
        self.note(f"{kind}: Corrected for {number} batches by ComBat.")
        return matrix


def _own(source: MatrixSource, read: Callable[[MatrixSource], Matrix] = read_matrix) -> Matrix:
    """Return a matrix that may be changed in place: never the caller's."""
    matrix = read(source)
    if isinstance(source, Matrix) and matrix.values is source.values:
        return replace(matrix, values=matrix.values.astype(np.result_type(matrix.values, np.float32)))
    return matrix


def _in_both(tumours: Matrix, normals: Matrix) -> set[str]:
    """Return the normals that stand among the tumours too. A shared name alone may be a patient's."""
    if tumours.features != normals.features:
        return set()
    columns = dict(zip(tumours.samples, tumours.values.T, strict=True))
    return {
        sample
        for sample, values in zip(normals.samples, normals.values.T, strict=True)
        if sample in columns and np.allclose(columns[sample], values, atol=1e-3, equal_nan=True)
    }


def _keep_named(matrix: Matrix, features: list[str]) -> Matrix:
    row_of = {name: row for row, name in enumerate(matrix.features)}
    return keep_rows(matrix, [row_of[name] for name in features])


def _genes_of_rows(betas: Matrix, annotation: pl.DataFrame | None) -> pl.DataFrame:
    """Return `probe`, `gene` and `masked` for the rows that have a gene."""
    names = betas.features
    if annotation is None:
        if sum(bool(_PROBE_ID.match(name)) for name in names) > len(names) / 2:
            raise InputError(
                f"the rows of {betas.source} are probes, and it names no genes; "
                f"give an --annotation, {WHERE_TO_GET}"
            )
        return pl.DataFrame({"probe": names, "gene": map(symbol_of, names)}).with_columns(masked=False)
    rows = annotation.drop_nulls("gene").filter(pl.col("probe").is_in(names))
    if rows.is_empty():
        raise InputError(
            f"the annotation ({some(annotation['probe'], 2)}) gives no gene for any row of {betas.source} "
            f"({some(names, 2)}). Rows that are genes need no --annotation; probes need one {WHERE_TO_GET}"
        )
    return rows
