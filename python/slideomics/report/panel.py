"""The page of `panel`."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from slideomics.cohort.cohort import Cohort
from slideomics.cohort.labels import Target
from slideomics.errors import count
from slideomics.evaluation.evidence import Evidence
from slideomics.expression.enrichment import Enrichment
from slideomics.methylation.components import Components
from slideomics.methylation.packed import Packed
from slideomics.methylation.site_trees import Selection
from slideomics.report.enrichment import enrichment_section
from slideomics.report.page import Block, Page, Section
from slideomics.report.panel_figures import overview_figures, site_figures
from slideomics.report.validation import accuracy_section, comparison_section, interval
from slideomics.report.verdicts import control_lines, headlines, validation_caveats, which_is_positive

_SINGLE_SPLIT = (
    "Patients were split once: 70% for training, 20% for validation and 10% for testing. These figures are "
    "the test set's; metrics.tsv has the validation set's AUROC too."
)
_MODELS = (
    "A panel model is a network on the chosen CpG sites, each read as methylated or not; a pca model is one "
    "on 10 principal components of all CpG sites. The numbers are the widths of the hidden layers."
)


@dataclass(frozen=True, eq=False)
class PanelValidation:
    evidence: Evidence
    predictions: pl.DataFrame
    selections: list[Selection]
    """The sites that each fold chose."""


@dataclass(frozen=True, eq=False)
class PanelFindings:
    """What was learned from all samples."""

    target: Target
    packed: Packed
    labels: NDArray[np.int64]
    components: Components
    sites: pl.DataFrame
    sites_wanted: int
    enrichment: Enrichment | None

    @property
    def classes(self) -> tuple[str, str]:
        return self.target.negative, self.target.positive


def panel_page(
    checked: PanelValidation,
    found: PanelFindings,
    cohort: Cohort,
    notes: Sequence[str],
    *,
    has_locations: bool,
) -> Page:
    target, sites = found.target, found.sites
    evidence, metrics = [checked.evidence], checked.evidence.metrics
    design = _SINGLE_SPLIT if len(checked.selections) == 1 else None
    sections = [
        accuracy_section(evidence, design, _MODELS, *_rates(metrics)),
        Section("The panel", _panel_blocks(found, len(checked.selections)) if len(sites) else []),
        Section(
            "All CpG sites", overview_figures(found.packed, found.labels, found.components, found.classes)
        ),
        enrichment_section({"The panel's genes": found.enrichment} if found.enrichment else {}),
        comparison_section(evidence),
        Section("Data", [which_is_positive(target.positive, target.negative), *notes]),
    ]
    caveats = validation_caveats(evidence)
    if 0 < len(sites) < found.sites_wanted:
        caveats.append(
            f"The trees found only {len(sites)} of the {found.sites_wanted} CpG sites that were asked for."
        )
    if not has_locations:
        caveats.append(
            "With no --annotation that gives chromosomes, CpG sites on X and Y were not left out; they can "
            "tell the classes apart by their mix of sexes."
        )
    if len(sites):
        verdict = [
            *headlines(evidence, "samples"),
            _rates_headline(metrics, len(sites)),
            *control_lines(evidence),
        ]
    else:
        verdict = [
            f"No CpG site separates the classes: the trees found none where the medians of "
            f"“{target.positive}” and “{target.negative}” lie on opposite sides of {found.packed.threshold}. "
            "No panel was saved."
        ]
    return Page("A CpG panel", [*verdict, *filter(None, [cohort.caveat])], sections, caveats)


def _rates_headline(metrics: pl.DataFrame, sites: int) -> str:
    row = metrics.filter("primary").row(0, named=True)
    rates = " and ".join(
        f"{name} was {row[name]:.0%} ({row[f'{name}_low']:.0%} to {row[f'{name}_high']:.0%})"
        if row[name] is not None
        else f"{name} is unknown"
        for name in ("sensitivity", "specificity")
    )
    uncalled = f", with no call for {count(row['no_calls'], 'sample')}" if row["no_calls"] else ""
    return f"The saved panel has {count(sites, 'CpG site')}. On held-out samples, {rates}{uncalled}."


def _rates(metrics: pl.DataFrame) -> list[Block]:
    table = metrics.select(
        pl.col("model").alias("Model"),
        pl.col("sensitivity").alias("Sensitivity"),
        interval("sensitivity_low", "sensitivity_high").alias("Sensitivity's 95% interval"),
        pl.col("specificity").alias("Specificity"),
        interval("specificity_low", "specificity_high").alias("Specificity's 95% interval"),
        pl.col("no_calls").alias("No call"),
    )
    meaning = (
        "Sensitivity is the share of positive samples that were called positive, and specificity that of "
        "negative ones called negative. A sample whose missing CpG sites could turn its call gets none, and "
        "is not counted in either."
    )
    return [meaning, table]


def _panel_blocks(found: PanelFindings, folds: int) -> list[Block]:
    table = found.sites.select(
        pl.col("probe").alias("CpG site"),
        Position=pl.format("{}:{}", "chromosome", "position"),
        Gene=pl.col("gene").str.replace_all(";", ", "),
        Separation="separation",
        **{"Chosen in": pl.format(f"{{}} of {count(folds, 'fold')}", "folds_chosen")},
    )
    about = (
        "These CpG sites were chosen from all samples, so the pictures below flatter them. The figures above "
        "are those of the procedure, which chose again in each fold. Where many separate the classes about "
        "equally well, few recur. The separation score multiplies the two classes' distances from the "
        "threshold, in standard deviations."
    )
    known = table.select(column for column in table if column.count())
    return [about, known, *site_figures(found.packed, found.labels, found.sites, found.classes)]
