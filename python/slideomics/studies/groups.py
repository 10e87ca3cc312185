"""DM values in; gene groups and each patient's labels out."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from slideomics.cohort.aliquots import one_per_patient
from slideomics.cohort.cohort import Cohort
from slideomics.errors import InputError, count
from slideomics.expression.enrichment import ENRICHR_BACKGROUND
from slideomics.files import PathLike
from slideomics.files.matrices import Matrix, read_matrix
from slideomics.files.results import ResultFolder
from slideomics.progress import log
from slideomics.report.page import Page
from slideomics.studies.beta_matrices import distinct_rows
from slideomics.studies.enrich import load_gene_sets, terms_of_lists
from slideomics.studies.options import Background, MatrixSource, check_seed
from slideomics.studies.study_files import write_results

MIN_PATIENTS = 4
MOST_COMPONENTS = 3


@dataclass(frozen=True, eq=False)
class Groups:
    genes: pl.DataFrame
    labels: pl.DataFrame
    means: pl.DataFrame
    """Each patient's mean DM value in each group."""
    page: Page


def groups(
    dm_matrix: MatrixSource,
    /,
    *,
    out: PathLike,
    groups: int | None = None,
    gene_sets: PathLike | None = None,
    background: Background = ENRICHR_BACKGROUND,
    converged: bool = False,
    seed: int = 0,
    overwrite: bool = False,
) -> Groups:
    """Cluster genes by their DM values, and label each patient for each group.

    Parameters
    ----------
    dm_matrix
        MethylMix's differential methylation values: a row a gene, a column a patient.
    out
        The folder for genes.tsv, labels.tsv, means.tsv and report.html.
    groups
        The number of groups. By default, the one from 2 to 10 with the best silhouette.
    gene_sets
        A GMT file. Each group's genes are tested against its sets, into enrichment.tsv.
    background
        How many genes the drivers were drawn from or, better, methylmix's tested_genes.txt.
    converged
        Fit each group's two Gaussians to convergence. The published fit stops early.
    seed
        Seeds the start of that fit.
    overwrite
        Replace earlier results in the folder.
    """
    settings = dict(locals())
    check_seed(seed)
    folder = ResultFolder.claim(
        out, ["genes.tsv", "labels.tsv", "means.tsv", "enrichment.tsv"], overwrite=overwrite
    )
    sets = load_gene_sets(gene_sets, background) if gene_sets else None
    dm_values, notes = _by_patient(read_matrix(dm_matrix))

    from slideomics.methylation.gene_groups import group_genes
    from slideomics.report.gene_groups import groups_page

    grouping = group_genes(dm_values, groups, converged=converged, seed=seed)
    enriched = {cut.name: sets.test(grouping.members(g)) for g, cut in enumerate(grouping.cuts) if sets}
    result = Groups(
        pl.DataFrame({"gene": dm_values.features, "group": grouping.genes.group_of_gene}),
        pl.DataFrame({"patient": dm_values.samples, **{cut.name: cut.labels for cut in grouping.cuts}}),
        pl.DataFrame({"patient": dm_values.samples, **{cut.name: cut.means for cut in grouping.cuts}}),
        groups_page(grouping, enriched, notes),
    )
    for note in notes:
        log.info("%s", note)
    tables = {"genes.tsv": result.genes, "labels.tsv": result.labels, "means.tsv": result.means}
    if enriched:
        tables["enrichment.tsv"] = terms_of_lists(enriched, "group")
    write_results(folder, "groups", settings, tables, result.page)
    return result


def _by_patient(matrix: Matrix) -> tuple[Matrix, list[str]]:
    """Keep a column a patient, and sort both ways so that the file's order changes nothing."""
    cohort = one_per_patient(Cohort.of(matrix.samples).primary_tumours("sample"))
    patients = cohort.by_patient()
    if len(patients) < MIN_PATIENTS:
        raise InputError(
            f"{matrix.source} has primary tumours of {count(len(patients), 'patient')}; "
            f"at least {MIN_PATIENTS} are needed"
        )
    distinct_rows(matrix)
    column_of = {sample: column for column, sample in enumerate(matrix.samples)}
    rows = sorted(range(len(matrix.features)), key=matrix.features.__getitem__)
    matrix = matrix.take(rows, [column_of[sample.id.text] for (sample,) in patients.values()])
    wrong = np.argwhere(~(np.abs(matrix.values) <= 1))
    if len(wrong):
        row, column = wrong[0]
        value = matrix.values[row, column]
        raise InputError(
            f"{matrix.source}: {matrix.features[row]} of {matrix.samples[column]} is "
            f"{'missing' if np.isnan(value) else f'{value:g}'}, and a DM value is a number from -1 to 1; "
            "give MethylMix's DM values"
        )
    # Without normals, DM values are above zero too, but a gene has one for each of its few components.
    if matrix.values.min() > 0 and any(len(np.unique(row)) > MOST_COMPONENTS for row in matrix.values):
        log.warning(
            "%s has no value of zero or below, so it seems to hold betas and not DM values", matrix.source
        )
    return replace(matrix, samples=list(patients)), list(cohort.notes)
