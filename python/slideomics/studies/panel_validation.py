"""Validate the panel's models, and count their calls."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from slideomics.cohort.cohort import Cohort
from slideomics.evaluation.evidence import Design, weigh
from slideomics.evaluation.folds import Split, three_way_split
from slideomics.evaluation.intervals import share_interval
from slideomics.evaluation.loop import Validation, cross_validate
from slideomics.evaluation.metrics import mean_auroc, predictions_table
from slideomics.evaluation.protocol import Floats, Outcomes
from slideomics.methylation.packed import Betas
from slideomics.models.panel import PRIMARY, Panel, PanelSteps, call_names
from slideomics.report.panel import PanelValidation
from slideomics.studies.covariates import baseline


def validate_panel(
    target: str,
    cohort: Cohort,
    betas: Betas,
    outcomes: Outcomes,
    steps: PanelSteps,
    covariates: Floats,
    design: Design,
    *,
    once: bool,
) -> PanelValidation:
    """Cross-validate, or split `once`. The figures are then the test set's."""
    seed, learners = design.seed, steps.learners()
    if once:
        train, validation, test = three_way_split(target, outcomes, seed)
        splits = [Split(train, np.union1d(validation, test))]
    else:
        splits = design.splits(target, outcomes)
    held_out = cross_validate(target, betas, outcomes, learners, splits, seed)
    held_out += baseline(target, covariates, outcomes, splits, seed)
    tested = [result.where(np.isin(result.rows, test)) for result in held_out] if once else held_out
    evidence = weigh(tested, outcomes, design, design.validator(target, betas, learners[PRIMARY]))
    metrics = evidence.metrics.hstack(
        pl.DataFrame([_rates(result, betas) for result in tested]).fill_nan(None)
    )
    predictions = pl.concat(_predictions(result, betas, cohort) for result in held_out)
    if once:
        aurocs = [mean_auroc(result.where(np.isin(result.rows, validation))) for result in held_out]
        metrics = metrics.with_columns(auroc_validation=pl.Series(aurocs, dtype=pl.Float64))
        parts = np.where(np.isin(held_out[0].rows, test), "test", "validation")
        predictions = predictions.with_columns(part=np.tile(parts, len(held_out)))
    selections = [fitted.selection for fitted in held_out[0].fitted if isinstance(fitted, Panel)]
    return PanelValidation(replace(evidence, metrics=metrics), predictions, selections)


def _called(result: Validation[Any], betas: Betas) -> NDArray[np.bool_]:
    called = np.ones(len(result.rows), bool)
    for fold, fitted in enumerate(result.fitted):
        if isinstance(fitted, Panel):
            called[result.folds == fold] = fitted.verdicts(betas[result.rows[result.folds == fold]]).called
    return called


def _rates(result: Validation[Any], betas: Betas) -> dict[str, float]:
    called, outcomes = _called(result, betas), result.outcomes
    rates: dict[str, float] = {}
    for name, label in (("sensitivity", 1), ("specificity", 0)):
        rows = called & (outcomes.labels == label)
        interval = share_interval((result.log_odds[rows] > 0) == label, outcomes.patients[rows])
        rates |= dict(zip((name, f"{name}_low", f"{name}_high"), interval, strict=True))
    return {**rates, "no_calls": int((~called).sum())}


def _predictions(result: Validation[Any], betas: Betas, cohort: Cohort) -> pl.DataFrame:
    table = predictions_table(result).insert_column(1, pl.Series("sample", cohort.ids).gather(result.rows))
    return table.with_columns(call=call_names(result.log_odds, _called(result, betas)))
