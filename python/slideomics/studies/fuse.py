"""Expression, slides and clinical data in; a validated model of them together out."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import polars as pl

from slideomics.cohort.cohort import Cohort
from slideomics.cohort.joins import rows_of_patients
from slideomics.cohort.labels import Target, read_targets
from slideomics.errors import InputError, some
from slideomics.evaluation.evidence import Design
from slideomics.evaluation.folds import repeated_splits
from slideomics.evaluation.protocol import Outcomes
from slideomics.expression.enrichment import holds_any
from slideomics.expression.forests import Criterion
from slideomics.expression.ranking import LISTED_GENES
from slideomics.files import PathLike
from slideomics.files.lists import read_gene_sets
from slideomics.files.results import ResultFolder
from slideomics.files.tables import Table, read_table
from slideomics.progress import log
from slideomics.slides.feature_search import find_feature_files
from slideomics.slides.stated_scales import stated_scales
from slideomics.studies.covariates import Covariates
from slideomics.studies.fuse_data import Sources
from slideomics.studies.fuse_inputs import choose_clinical
from slideomics.studies.options import (
    MatrixSource,
    Names,
    Paths,
    TableSource,
    check_choice,
    check_seed,
    listed,
    table_if_given,
)
from slideomics.studies.study_files import STUDY_FILES, Study, study_tables, write_results

MAX_FORESTS = 100_000
Splitting = Literal["folds", "80/20"]
FILES = ("genes.tsv", "sweep.tsv", "overlaps.tsv", "cohort_genes.tsv", "cohort_metrics.tsv", "enrichment.tsv")


@dataclass(frozen=True, eq=False)
class FusionStudy(Study):
    genes: pl.DataFrame | None
    """Each selector's leading genes, ranked on all patients."""
    sweep: pl.DataFrame | None


def fuse(
    *,
    labels: TableSource,
    target: str | None = None,
    positive: Names = (),
    tpm: MatrixSource | None = None,
    counts: MatrixSource | None = None,
    features: Paths = (),
    clinical: TableSource | None = None,
    clinical_columns: Names = (),
    samples: TableSource | None = None,
    out: PathLike,
    forests: int = 1000,
    genes: int = 15,
    criterion: Criterion = "gini",
    no_deseq: bool = False,
    gene_sets: PathLike | None = None,
    equal_controls: bool = False,
    as_published: bool = False,
    covariates: Names = (),
    split: Splitting = "folds",
    folds: int = 5,
    by_site: bool = False,
    permutations: int = 0,
    slide_mpp: float | PathLike | None = None,
    frozen: bool = False,
    seed: int = 0,
    overwrite: bool = False,
) -> FusionStudy:
    """Predict an outcome from expression, slides and clinical data together, ranking genes in each fold.

    Parameters
    ----------
    labels
        A table with a row for each patient, such as the one that `clinical` writes.
    target
        Its column to predict, if it has several of two classes.
    positive
        The names of the positive class, where they are not such as 1 or yes.
    tpm
        Expression: a row a gene, a column a sample.
    counts
        Raw counts, for the DESeq2 comparator. Without --tpm they are the expression too.
    features
        Folders that `extract` filled, best with --preset cellular.
    clinical
        A table with a row for each patient.
    clinical_columns
        Its columns to use. By default age, t_stage, n_stage and positive_nodes.
    samples
        A table of sample or slide and patient, and optionally cohort and site. TCGA barcodes need none.
    out
        The folder for metrics.tsv, predictions.tsv, genes.tsv, model/ and report.html.
    forests
        How many random forests vote on the genes, in each fold.
    genes
        How many of the leading genes the models take.
    criterion
        How the forests' trees judge a split.
    no_deseq
        Skip the DESeq2 comparator, which takes most of the time.
    gene_sets
        A GMT file of functional classes. Each gene list is tested against them, into enrichment.tsv.
    equal_controls
        Draw as many negative patients as each cohort has positive ones, as the paper does.
    as_published
        Also rank the genes on all patients before splitting. That leaks, and is marked so.
    covariates
        Columns of --labels, --clinical or --samples, for a baseline that uses only them.
    split
        Cross-validation, or the paper's five random splits into training and test patients.
    folds
        The number of cross-validation folds.
    by_site
        Keep each tissue source site in one fold, so that a model is tested on sites that it has not seen.
    permutations
        Repeat the primary model's validation this many times with shuffled labels, for a p-value.
    slide_mpp
        The scans' own scale in µm/px, for other tools' feature files: a number or a table.
    frozen
        Keep frozen sections beside diagnostic slides.
    seed
        Seeds the folds, the forests and the networks.
    overwrite
        Replace earlier results in the folder.
    """
    settings = dict(locals())
    _check(seed, forests, genes, criterion, split)
    if (as_published or gene_sets) and tpm is None and counts is None:
        raise InputError("--as-published and --gene-sets are about genes; give --tpm or --counts")
    design = Design(folds, by_site, permutations, seed)
    design.check_split(split)
    folder = ResultFolder.claim(out, [*STUDY_FILES, *FILES], overwrite=overwrite)
    table, who, patients = read_table(labels), table_if_given(samples), table_if_given(clinical)
    baseline = Covariates.find(listed(covariates), [table, patients, who])
    sets = None if gene_sets is None else read_gene_sets(gene_sets)
    files = {path.stem: path for path in find_feature_files(listed(features))}
    scales, described = stated_scales(slide_mpp, files), table.without(*filter(None, [target]))
    sources = Sources.read(tpm, counts, files, scales, patients, who, described, frozen=frozen)
    if sets is not None and not holds_any(sets, sources.genes):
        raise InputError(
            f"no set of {gene_sets} holds a gene of the expression ({some(sources.genes, 2)}); "
            "name the genes alike in both"
        )
    candidates = table if target else table.without(*listed(covariates))
    cohort, classes = _labelled(sources.cohort, candidates, target, listed(positive))
    cohort = _equal_controls(cohort, classes, seed) if equal_controls else cohort
    outcomes = Outcomes.of(cohort.samples, [classes.labels[sample.patient] for sample in cohort.samples])
    splits = (
        design.splits(classes.name, outcomes)
        if split == "folds"
        else repeated_splits(classes.name, outcomes, 5, seed)
    )
    wanted = listed(clinical_columns)
    columns, barred = choose_clinical(patients, wanted, classes, cohort.samples) if patients else ([], [])
    for note in cohort.notes:
        log.info("%s", note)

    from slideomics.models.fusion import FusionSteps
    from slideomics.report.fusion import fusion_page
    from slideomics.studies.fuse_genes import gene_tables
    from slideomics.studies.fuse_validation import FusionTrial

    trial = FusionTrial(
        sources.only(cohort), columns, classes, outcomes, FusionSteps(forests, genes, criterion), design
    )
    evidence, found = trial.validate(splits, baseline, sets, deseq=not no_deseq)
    model = trial.final_model(evidence)
    leaky = trial.as_published(splits) if as_published else None
    shown = [evidence, *filter(None, [leaky])]
    page = fusion_page(evidence, leaky, found, model, cohort, repeated=split != "folds")
    result = FusionStudy(
        pl.concat((each.metrics for each in shown), how="vertical_relaxed"),
        pl.concat(each.predictions for each in shown),
        evidence.comparison,
        replace(page, caveats=[*barred, *baseline.caveats, *page.caveats]),
        found.genes if found else None,
        found.sweep if found else None,
    )
    tables = study_tables(result) | (gene_tables(found) if found else {})
    write_results(folder, "fuse", settings, tables, result.page, model)
    return result


def _check(seed: int, forests: int, genes: int, criterion: str, split: str) -> None:
    check_seed(seed)
    check_choice("--criterion", criterion, Criterion)
    check_choice("--split", split, Splitting)
    for option, value, most in (("--forests", forests, MAX_FORESTS), ("--genes", genes, LISTED_GENES)):
        if not 1 <= value <= most:
            raise InputError(f"{option} must be from 1 to {most:,}, not {value}")


def _labelled(cohort: Cohort, table: Table, target: str | None, positive: list[str]) -> tuple[Cohort, Target]:
    rows = rows_of_patients(table, cohort.samples)
    if not rows:
        raise InputError(
            f"no id in {table.source} ({some(table.frame.to_series(), 2)}) matches a patient "
            f"({some(cohort.by_patient(), 2)}); give --samples a table of the samples' ids and `patient`"
        )
    first, *others = read_targets(table, rows, [target] if target else [], positive)
    if others:
        raise InputError(
            f"{table.source} has several two-class columns ({some(t.name for t in (first, *others))}); name "
            "one with --target"
        )
    unlabelled = [sample for sample in cohort.samples if sample.patient not in first.labels]
    return cohort.without(unlabelled, "patient", f"with no label in {table.source}"), first


def _equal_controls(cohort: Cohort, target: Target, seed: int) -> Cohort:
    groups = defaultdict(list)
    for sample in cohort.samples:
        groups[sample.cohort or "", target.labels[sample.patient]].append(sample)
    random = np.random.default_rng(seed)
    surplus = [
        groups[name, 0][index]
        for name in sorted({name for name, _ in groups})
        for index in random.permutation(len(groups[name, 0]))[len(groups[name, 1]) :]
    ]
    return cohort.without(surplus, "control", "beyond the number of positives")
