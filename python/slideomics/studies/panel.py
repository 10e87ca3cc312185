"""Betas in; a validated panel of about ten CpG sites out."""

import itertools
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
import polars as pl

from slideomics.cohort.cohort import Cohort
from slideomics.errors import InputError, count
from slideomics.evaluation.evidence import Design
from slideomics.evaluation.protocol import Outcomes
from slideomics.expression.enrichment import Enrichment, GeneSets
from slideomics.files import PathLike
from slideomics.files.lists import read_gene_sets
from slideomics.files.results import ResultFolder
from slideomics.files.tables import read_geo_samples
from slideomics.methylation.packed import MAX_MISSING, Betas, Packed, missing_shares
from slideomics.methylation.site_trees import PANEL_SITES, Entropy, Selection
from slideomics.models.panel import LAYERS, PanelLearner, PanelModel, PanelSteps
from slideomics.models.trained import Question, TrainingSet
from slideomics.progress import log
from slideomics.studies.beta_matrices import read_betas
from slideomics.studies.covariates import Covariates
from slideomics.studies.enrich import terms_table
from slideomics.studies.options import (
    MatrixSource,
    Names,
    TableSource,
    check_choice,
    check_seed,
    listed,
    table_if_given,
)
from slideomics.studies.panel_inputs import SiteRules, labelled_samples
from slideomics.studies.study_files import STUDY_FILES, Study, study_tables, write_results

MAX_PANEL_SITES = 200
MOSTLY_MISSING = 0.5
Splitting = Literal["folds", "70/20/10"]


@dataclass(frozen=True, eq=False)
class PanelStudy(Study):
    panel: pl.DataFrame
    """The saved model's sites. Empty if no site separates the classes."""
    stability: pl.DataFrame
    """Every site that any fold chose, and in how many folds."""


def panel(
    beta_matrix: MatrixSource,
    /,
    *,
    out: PathLike,
    labels: TableSource | None = None,
    target: str | None = None,
    positive: Names = (),
    samples: TableSource | None = None,
    annotation: TableSource | None = None,
    exclude_probes: PathLike | None = None,
    sites: PathLike | None = None,
    gene_sets: PathLike | None = None,
    size: int = PANEL_SITES,
    entropy: Entropy = "weighted",
    split: Splitting = "folds",
    covariates: Names = (),
    folds: int = 5,
    by_site: bool = False,
    permutations: int = 0,
    seed: int = 0,
    overwrite: bool = False,
) -> PanelStudy:
    """Choose about ten CpG sites that tell tumour from normal, and validate them by patient.

    Parameters
    ----------
    beta_matrix
        Betas: a row a probe, a column a sample.
    out
        The folder for panel.tsv, metrics.tsv, predictions.tsv, model/ and report.html.
    labels
        A table of samples and their two classes. By default, barcodes tell tumour from normal, and a GEO
        series matrix is its own table.
    target
        The column of classes, if the table has several.
    positive
        The names of the positive class, where they are not such as 1, yes or tumour.
    samples
        A table of sample and patient, and optionally cohort. TCGA barcodes need none.
    annotation
        Each probe's position and gene. Sites with no location or on a sex chromosome are then dropped.
    exclude_probes
        Probes to leave out, such as those on SNPs: a list, or a manifest with a mask column.
    sites
        Use only these probes, such as those on the array that the test will run on.
    gene_sets
        A GMT file. The panel's genes are tested against its sets, into enrichment.tsv.
    size
        The fewest sites that the panel should have.
    entropy
        How trees judge a split: weighted by the size of each side, or unweighted as in the authors' code.
    split
        Cross-validation, or the paper's single split into training, validation and test patients.
    covariates
        Columns of --labels or --samples, such as age, for a baseline that uses only them.
    folds
        The number of cross-validation folds.
    by_site
        Keep each tissue source site in one fold, so that a model is tested on sites that it has not seen.
    permutations
        Repeat the primary model's validation this many times with shuffled labels, for a p-value.
    seed
        Seeds the folds and the networks.
    overwrite
        Replace earlier results in the folder.
    """
    settings = dict(locals())
    check_seed(seed)
    check_choice("--split", split, Splitting)
    check_choice("--entropy", entropy, Entropy)
    if not 1 <= size <= MAX_PANEL_SITES:
        raise InputError(f"--size must be from 1 to {MAX_PANEL_SITES}, not {size}")
    design = Design(folds, by_site, permutations, seed)
    design.check_split(split)
    files = [*STUDY_FILES, "panel.tsv", "stability.tsv", "enrichment.tsv"]
    folder = ResultFolder.claim(out, files, overwrite=overwrite)
    rules = SiteRules.read(annotation, exclude_probes, sites)
    sets = None if gene_sets is None else read_gene_sets(gene_sets)
    if sets and (rules.annotation is None or not rules.annotation["gene"].count()):
        raise InputError("--gene-sets needs each site's gene; give an --annotation that has them")
    label_table, sample_table = table_if_given(labels), table_if_given(samples)
    series = read_geo_samples(Path(beta_matrix)) if isinstance(beta_matrix, PathLike) else None
    baseline = Covariates.find(listed(covariates), [label_table, sample_table, series])
    label_table = label_table and label_table.without(*listed(covariates))
    # The authors' rule gives ties to the file's first row. Otherwise that order must reach no sum and no tie.
    matrix = read_betas(beta_matrix, in_order=entropy == "weighted")
    cohort, classes = labelled_samples(
        matrix.samples, label_table, sample_table, series, target, listed(positive)
    )
    described, site_notes = rules.apply(matrix.features)
    column_of = {sample: column for column, sample in enumerate(matrix.samples)}
    columns, usable = np.array([column_of[id] for id in cohort.ids]), described["usable"].to_numpy()
    cohort, betas = _measured(cohort, replace(Betas.of(matrix.values), columns=columns, usable=usable))
    for note in (*cohort.notes, *site_notes):
        log.info("%s", note)
    outcomes = Outcomes.of(cohort.samples, [classes.labels[id] for id in cohort.ids])

    from slideomics.report.panel import PanelFindings, panel_page
    from slideomics.studies.panel_validation import validate_panel

    steps = PanelSteps(size, entropy)
    clinical = baseline.values(cohort.samples, classes.name, outcomes.labels, per_sample=True)
    checked = validate_panel(
        classes.name, cohort, betas, outcomes, steps, clinical, design, once=split != "folds"
    )
    final = PanelLearner(steps, LAYERS[0]).fit(betas, outcomes, seed)
    packed = steps.packed.fit(betas, outcomes, seed)
    chosen, stability = _site_tables(described, packed, outcomes, final.selection, checked.selections)
    enriched = _enrichment(chosen, described.filter(~np.isnan(packed.means)), sets) if sets else None
    model = final.net and PanelModel(
        Question.of(classes, checked.evidence),
        described["probe"].gather(final.selection.sites).to_list(),
        packed.threshold,
        final.net,
        TrainingSet.of(cohort, betas.at(final.selection.sites), outcomes.patients.tolist()),
    )
    notes = [*cohort.notes, *site_notes, _pruning_note(betas, packed)]
    components = steps.components.fit(betas, outcomes, seed)
    findings = PanelFindings(
        classes, packed, outcomes.labels[packed.kept], components, chosen, size, enriched
    )
    page = panel_page(checked, findings, cohort, notes, has_locations=rules.has_locations)
    page = replace(page, caveats=[*baseline.caveats, *page.caveats])
    evidence = checked.evidence
    result = PanelStudy(
        evidence.metrics, checked.predictions, evidence.comparison, page, chosen.drop("site"), stability
    )
    tables = study_tables(result) | {"panel.tsv": result.panel, "stability.tsv": stability}
    if enriched:
        tables["enrichment.tsv"] = terms_table(enriched)
    write_results(folder, "panel", settings, tables, page, model)
    return result


def _measured(cohort: Cohort, betas: Betas) -> tuple[Cohort, Betas]:
    """Leave out failed arrays and those of a smaller platform, which would cost a fold most of its sites."""
    lacking = missing_shares(betas) > MOSTLY_MISSING
    dropped = list(itertools.compress(cohort.samples, lacking))
    reason = "with under half of the sites (to use samples of a smaller array, give its probes as --sites)"
    return cohort.without(dropped, "sample", reason), betas[np.flatnonzero(~lacking)]


def _site_tables(
    described: pl.DataFrame, packed: Packed, outcomes: Outcomes, final: Selection, folds: list[Selection]
) -> tuple[pl.DataFrame, pl.DataFrame]:
    times = Counter(site for selection in folds for site in selection.sites.tolist())

    def rows(sites: list[int]) -> pl.DataFrame:
        frame = described[sites].select("probe", "chromosome", "position", "gene")
        return frame.with_columns(folds_chosen=pl.Series([times[site] for site in sites], dtype=pl.Int64))

    values, labels = packed.filled(final.sites), outcomes.labels[packed.kept]
    chosen = rows(final.sites.tolist()).with_columns(
        separation=final.separation,
        median_positive=np.median(values[labels == 1], axis=0),
        median_negative=np.median(values[labels == 0], axis=0),
        site=final.sites,
    )
    stability = rows(list(times)).with_columns(in_panel=pl.col("probe").is_in(chosen["probe"].implode()))
    return (
        chosen.sort("separation", "probe", descending=[True, False]),
        stability.sort("folds_chosen", "probe", descending=[True, False]),
    )


def _enrichment(chosen: pl.DataFrame, candidates: pl.DataFrame, sets: dict[str, list[str]]) -> Enrichment:
    """The background is the genes of all sites that could have been chosen."""

    def genes(sites: pl.DataFrame) -> list[str]:
        return [gene for listed in sites["gene"].drop_nulls().unique() for gene in listed.split(";")]

    return GeneSets(sets, genes(candidates)).test(genes(chosen))


def _pruning_note(betas: Betas, packed: Packed) -> str:
    left, samples = int((~np.isnan(packed.means)).sum()), len(packed.kept)
    pruned = {"CpG site": int(betas.usable.sum()) - left, "sample": len(betas.columns) - samples}
    without = " and ".join(count(number, noun) for noun, number in pruned.items() if number)
    return f"The saved panel was chosen from {count(left, 'CpG site')} in {count(samples, 'sample')}" + (
        f", without {without} over {MAX_MISSING:.0%} missing. Each fold pruned its own." if without else "."
    )
