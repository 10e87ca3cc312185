"""MethylMix's page: the drivers, and what fell at each step on the way to them."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from slideomics.errors import count
from slideomics.files.matrices import Matrix
from slideomics.report.page import Page, Section

FEW_NORMALS = 10
FEW_PAIRED = 100


def methylmix_page(
    steps: pl.DataFrame,
    leading: Section,
    has_expression: NDArray[np.bool_],
    normals: Matrix | None,
    notes: Sequence[str],
    caveats: Sequence[str],
) -> Page:
    """`steps` ends with the drivers, and `has_expression` has a value for each tumour."""
    paired = int(has_expression.sum())
    controls = len(normals.samples) if normals else 0
    against = f"and {count(controls, 'normal')}" if controls else "without normals"
    headline = (
        f"{count(steps['rows'][-1], 'driver')} in {count(steps['genes'][-1], 'gene')}, from "
        f"{count(len(has_expression), 'tumour')} ({paired:,} with expression) "
        f"{against}. A driver's expression falls as its methylation rises"
        + (", and in some tumours that methylation differs from normal." if normals else ".")
    )
    table = steps.select(
        pl.col("step").alias("Step"),
        pl.col("rows").alias("Rows left"),
        pl.col("rows_change").alias("Change in rows"),
        pl.col("genes").alias("Genes left"),
        pl.col("genes_change").alias("Change in genes"),
    )
    sections = [
        leading,
        Section(
            "What fell at each step", ["A row is a probe, a cluster of a gene's probes, or a gene.", table]
        ),
        Section("Samples and preparation", notes),
    ]
    return Page("Methylation drivers", [headline], sections, [*_limits(paired, controls), *caveats])


def _limits(paired: int, normals: int) -> list[str]:
    limits = []
    if not normals:
        limits.append("With no normals, a DM value is a component's mean beta and no difference from normal.")
    elif normals < FEW_NORMALS:
        limits.append(
            f"With only {normals} normals, a small component can hardly differ from them at p < 0.01."
        )
    if paired < FEW_PAIRED:
        limits.append(
            f"With expression for only {paired} tumours, just the strongest correlations reach p < 0.001."
        )
    return limits
