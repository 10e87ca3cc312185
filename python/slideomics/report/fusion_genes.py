"""What the page of `fuse` says about genes."""

from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl
from PIL import Image

from slideomics.expression.enrichment import SIGNIFICANT, Enrichment
from slideomics.report.charts import BELOW_PX, DASHES, chart, name_rows
from slideomics.report.enrichment import enrichment_section
from slideomics.report.page import Block, Picture, Section
from slideomics.report.sheets import key, sheet
from slideomics.report.style import BLUE, HALF_PX, ORANGE
from slideomics.report.validation import interval

_SELECTORS = {"forest": ("Forests", BLUE, "o"), "deseq2": ("DESeq2", ORANGE, "s")}
_SYMBOLS = {"o": "●", "s": "■"}
_CLASSIFIERS = {"svm": "Linear SVM", "knn": "Nearest neighbours", "forest": "Random forest"}
_MOST_GENES_DRAWN = 20


@dataclass(frozen=True, eq=False)
class GeneFindings:
    genes: pl.DataFrame
    sweep: pl.DataFrame
    overlaps: pl.DataFrame
    cohort_genes: pl.DataFrame | None
    cohort_metrics: pl.DataFrame | None
    classes: Mapping[str, Enrichment]
    taken: int
    """How many genes the models take."""
    folds: int


def gene_sections(found: GeneFindings) -> list[Section]:
    blocks: list[Block] = [
        Picture(
            "gene_sweep",
            "Held-out AUROC against the number of genes, with 95% intervals. Dashes mark guessing. The best "
            "of so many points flatters, so the saved model was not picked from them.",
            _sweep(found.sweep),
        ),
        Picture(
            "gene_stability",
            f"The leading genes on all patients, and in how many of the {found.folds} splits each was among "
            f"the first {found.taken}. A gene that few splits choose is no finding.",
            _stability(found),
        ),
    ]
    if "adjusted_p" in found.genes.columns:
        significant = (found.genes["adjusted_p"] < SIGNIFICANT).sum()
        blocks.append(
            "DESeq2 contrasts the positive class with the negative one. Of the genes that it lists, "
            f"{significant} have an adjusted p under {SIGNIFICANT}; the sweep takes the leading ones whether "
            "or not they do."
        )
    if len(found.overlaps):
        shared = found.overlaps.with_columns(pl.col("genes").str.replace_all(";", ", ")).rename(
            str.capitalize
        )
        blocks += ["The genes that each two lists share, of up to 50 in each:", shared]
    return [Section("Genes", blocks), _each_cancer(found.cohort_metrics), enrichment_section(found.classes)]


def _each_cancer(metrics: pl.DataFrame | None) -> Section:
    if metrics is None:
        return Section("", [])
    table = metrics.select(
        Cohort="cohort",
        Genes="list",
        Patients="n",
        AUROC="auroc",
        **{"95% interval": interval("auroc_low", "auroc_high")},
    )
    about = (
        "A linear SVM for each cohort, on its own leading genes, on those of the pooled cohorts, or on all "
        "the cohorts' own lists united. Each list was made afresh in each split."
    )
    return Section("Each cohort by itself", [about, table])


def _sweep(sweep: pl.DataFrame) -> bytes:
    selectors = {name: _SELECTORS[name] for name in sweep["selector"].unique(maintain_order=True)}
    panels: list[Image.Image] = []
    for classifier, title in _CLASSIFIERS.items():
        with chart(panels, title=title) as axes:
            for selector, (_, colour, marker) in selectors.items():
                rows = sweep.filter(classifier=classifier, selector=selector)
                genes, auroc, low, high = (
                    rows.select("genes", "auroc", "auroc_low", "auroc_high").to_numpy().T
                )
                axes.plot(genes, auroc, marker=marker, markersize=4, color=colour)
                axes.fill_between(genes, low, high, color=colour, alpha=0.12, linewidth=0)
            axes.axhline(0.5, **DASHES)
            axes.locator_params("x", nbins=4, integer=True)
            axes.set(xlabel="Genes", ylabel="AUROC", ylim=(0.2, 1.02), yticks=[0.25, 0.5, 0.75, 1])
    return sheet(
        (key(_SYMBOLS[marker], colour, label) for label, colour, marker in selectors.values()), panels
    )


def _stability(found: GeneFindings) -> bytes:
    panels: list[Image.Image] = []
    for rows in found.genes.filter(pl.col("rank") <= _MOST_GENES_DRAWN).partition_by("selector"):
        label, colour, _ = _SELECTORS[rows["selector"][0]]
        with chart(panels, HALF_PX, BELOW_PX + 50 + 26 * len(rows), label) as axes:
            axes.barh(range(len(rows)), rows["folds_chosen"], 0.6, color=colour)
            name_rows(axes, rows["gene"].to_list(), 240)
            axes.locator_params("x", nbins=5, integer=True)
            axes.set(xlabel="Splits that chose it", xlim=(0, found.folds))
    return sheet(panels)
