"""The sections on accuracy that every study has."""

from collections.abc import Sequence

import polars as pl

from slideomics.evaluation.evidence import Evidence
from slideomics.report.page import Block, Picture, Section
from slideomics.report.validation_figures import MOST_CURVES, bootstrap_boxes, curves


def interval(low: str, high: str) -> pl.Expr:
    """Write two columns as "0.48 to 1.00"."""
    # Python rounds, as it does in the headlines; polars takes 0.495 the other way.
    ends = (pl.col(name).map_elements("{:z.2f}".format, pl.String) for name in (low, high))
    return pl.format("{} to {}", *ends)


def without_lone_target(table: pl.DataFrame) -> pl.DataFrame:
    """Save the room of a column that only repeats the headline."""
    return table.drop("Target") if table["Target"].n_unique() == 1 else table


def gains(comparison: pl.DataFrame, first_column: pl.Expr) -> pl.DataFrame:
    """Make a table of some rows of `Evidence.comparison`."""
    return comparison.select(
        first_column,
        pl.col("difference").alias("Gain in AUROC"),
        interval("low", "high").alias("95% interval"),
        "p",
    )


def accuracy_section(evidence: Sequence[Evidence], design: str | None = None, *more: Block) -> Section:
    """`design` says how the patients were split, if not into folds. `more` goes below the table."""
    metrics = pl.concat((each.metrics for each in evidence), how="diagonal_relaxed")
    design = design or (
        f"{'Tissue source sites' if evidence[0].design.by_site else 'Patients'} were split into "
        f"{len(evidence[0].results[0].fitted)} folds, and each fold was scored by a model that had seen none "
        "of its patients. AUROC and average precision are means over the folds."
    )
    table = metrics.select(
        pl.col("target").alias("Target"),
        pl.format("{}{}", "model", pl.when("primary").then(pl.lit(" (saved)")).otherwise(pl.lit(""))).alias(
            "Model"
        ),
        pl.col("auroc").alias("AUROC"),
        interval("auroc_low", "auroc_high").alias("95% interval"),
        pl.col("ap").alias("Average precision"),
        pl.col("accuracy").alias("Accuracy"),
        pl.col("f1").alias("F1"),
    )
    blocks: list[Block] = [
        f"{design} AUROC is the chance that a positive outranks a negative: 0.5 is guessing and 1 is "
        "perfect. The saved model was named before the run, not picked by its score.",
        without_lone_target(table),
        *more,
    ]
    if (metrics["auroc"] != metrics["auroc_across_cohorts"]).any():
        blocks.append(
            "Several cohorts are pooled. AUROC compares patients of the same cohort only, because the cohort "
            "alone can predict a label; the other figures and the curves do not."
        )
    for number, each in enumerate(evidence):
        which = f" of the first {MOST_CURVES} models" if len(each.results) > MOST_CURVES else ""
        pooling = (
            " The curves pool all folds and the table averages them, so the areas can differ."
            if len(each.results[0].fitted) > 1
            else ""
        )
        caption = (
            f"{each.target}: ROC and precision-recall curves{which}, where grey dashes mark guessing."
            f"{pooling} Calibration is the saved model's, with 95% intervals: its probabilities "
            "are true where they meet the dashes."
        )
        blocks.append(Picture(f"curves_{number}", caption, curves(each.results)))
    return Section("Accuracy on held-out patients", blocks)


def comparison_section(evidence: Sequence[Evidence]) -> Section:
    blocks: list[Block] = []
    for number, each in enumerate(evidence):
        rows = each.comparison.filter(model=each.results[0].model)
        if not rows.is_empty():
            table = gains(rows, pl.col("other").alias(f"{each.target}: {each.results[0].model} against"))
            caption = f"{each.target}: each model's AUROC in 1,000 resamplings. Whiskers span 95% of them."
            blocks += [table, Picture(f"bootstrap_{number}", caption, bootstrap_boxes(each.runs))]
    about = (
        "All models were scored on the same resamplings, so the difference between two is surer than "
        "either's AUROC. The p-values are not adjusted for the number of comparisons. comparison.tsv holds "
        "every pair."
    )
    return Section("Comparison of the models", [about, *blocks] if blocks else [])
