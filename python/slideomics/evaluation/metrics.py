"""AUROC, average precision and their spread, from out-of-fold results."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
from scipy.special import expit

from slideomics.evaluation.intervals import auroc_interval, bootstrap_weights, each_kind, few_sites_stretch
from slideomics.evaluation.loop import Validation
from slideomics.evaluation.protocol import Floats, Labels, Rows

BEATS_CHANCE = (pl.col("auroc_low") > 0.5).fill_null(False).alias("beats_chance")


def _by_score(labels: Labels, scores: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Return the weight of positives and of negatives at each distinct score, lowest first."""
    order = np.argsort(scores)
    starts = np.flatnonzero(np.diff(scores[order], prepend=-np.inf))
    weights, positive = weights[..., order], labels[order] == 1
    return np.add.reduceat(weights * positive, starts, -1), np.add.reduceat(weights * ~positive, starts, -1)


def roc_curve(labels: Labels, scores: Floats) -> tuple[Floats, Floats]:
    """Return the false and true positive rates, from the strictest threshold on."""
    positives, negatives = (
        np.cumsum(np.r_[0, w[::-1]]) for w in _by_score(labels, scores, np.ones(len(labels)))
    )
    return negatives / negatives[-1], positives / positives[-1]


def precision_recall_curve(labels: Labels, scores: Floats) -> tuple[Floats, Floats]:
    """Return recall and precision at each threshold, from the strictest on."""
    positives, negatives = (np.cumsum(w[::-1]) for w in _by_score(labels, scores, np.ones(len(labels))))
    return positives / positives[-1], positives / (positives + negatives)


def auroc(labels: Labels, scores: Floats) -> float:
    false, true = roc_curve(labels, scores)
    return float(np.trapezoid(true, false))


def average_precision(labels: Labels, scores: Floats) -> float:
    recall, precision = precision_recall_curve(labels, scores)
    return float(np.diff(recall, prepend=0) @ precision)


def fold_rows(result: Validation[Any]) -> Iterator[Rows]:
    for fold in np.unique(result.folds):
        yield np.flatnonzero(result.folds == fold)


def fold_aurocs(result: Validation[Any], weights: Floats, *, within_cohorts: bool = True) -> Floats:
    """Return the AUROC of each fold (rows) under each weighting of the samples (columns).

    Only pairs from the same cohort are compared, because cancer type alone can predict a label.
    A fold with no such pair gives NaN.
    """
    outcomes = result.outcomes
    cohorts = outcomes.cohorts if within_cohorts else np.zeros(len(outcomes))
    aurocs = []
    for rows in fold_rows(result):
        ranked_right, pairs = np.zeros((2, len(weights)))
        for cohort in np.unique(cohorts[rows]):
            cell = rows[cohorts[rows] == cohort]
            positives, negatives = _by_score(outcomes.labels[cell], result.log_odds[cell], weights[:, cell])
            ranked_right += (positives * (negatives.cumsum(1) - negatives / 2)).sum(1)
            pairs += positives.sum(1) * negatives.sum(1)
        aurocs.append(ranked_right / np.where(pairs > 0, pairs, np.nan))
    return np.array(aurocs)


def mean_over_folds(aurocs: Floats) -> Floats:
    """Average each column over the folds that have a value."""
    folds = np.isfinite(aurocs).sum(0)
    return np.nansum(aurocs, 0) / np.where(folds > 0, folds, np.nan)


def _spread(values: Floats) -> float | None:
    values = values[np.isfinite(values)]
    return float(values.std(ddof=1)) if len(values) > 1 else None


def mean_auroc(result: Validation[Any], *, within_cohorts: bool = True) -> float | None:
    once = np.ones((1, len(result.outcomes)))
    (mean,) = mean_over_folds(fold_aurocs(result, once, within_cohorts=within_cohorts))
    return float(mean) if np.isfinite(mean) else None


def bootstrap_aurocs(
    results: Sequence[Validation[Any]], seed: int, *, by_site: bool = False
) -> dict[str, Floats]:
    """Return each model's AUROC under the same resamplings: a row of patients and, `by_site`, one of sites.

    A site's AUROC already holds its patients' noise, so drawing both at once would count that twice.
    """
    outcomes = results[0].outcomes
    patients = bootstrap_weights(outcomes.patients, seed)
    runs = {result.model: [mean_over_folds(fold_aurocs(result, patients))] for result in results}
    if by_site:
        sites = bootstrap_weights(outcomes.sites, seed + 1)
        stretch = few_sites_stretch(len(set(outcomes.sites)))
        for result in results:
            centre, drawn = mean_auroc(result) or 0, mean_over_folds(fold_aurocs(result, sites))
            runs[result.model].append((centre + stretch * (drawn - centre)).clip(0, 1))
    return {model: np.array(kinds) for model, kinds in runs.items()}


def _summary(result: Validation[Any], runs: Floats) -> dict[str, Any]:
    labels, mean = result.outcomes.labels, mean_auroc(result)
    aurocs = fold_aurocs(result, np.ones((1, len(labels))))
    low, high = (
        auroc_interval(mean, runs, result.outcomes) if mean is not None and each_kind(runs) else (None, None)
    )
    mixed = [rows for rows in fold_rows(result) if np.ptp(labels[rows])]
    precisions = np.array([average_precision(labels[rows], result.log_odds[rows]) for rows in mixed])
    called = result.log_odds > 0
    return {
        "target": result.target,
        "model": result.model,
        "n": len(set(result.rows)),
        "n_positive": len(set(result.rows[labels == 1])),
        "auroc": mean,
        "auroc_sd": _spread(aurocs),
        "ap": precisions.mean() if mixed else None,
        "ap_sd": _spread(precisions),
        "auroc_low": low,
        "auroc_high": high,
        "accuracy": np.mean(called == labels),
        "f1": 2 * np.sum(called & (labels == 1)) / (called.sum() + labels.sum()),
    }


def metrics_table(results: Sequence[Validation[Any]], runs: Mapping[str, Floats]) -> pl.DataFrame:
    """Return a row for each model of one target. The first is the one that was declared before the run."""
    rows = [
        _summary(result, runs[result.model])
        | {"primary": result is results[0], "auroc_across_cohorts": mean_auroc(result, within_cohorts=False)}
        for result in results
    ]
    return pl.DataFrame(rows, infer_schema_length=None).cast({pl.Null: pl.Float64})


def predictions_table(result: Validation[Any]) -> pl.DataFrame:
    """Return each row's out-of-fold probability."""
    return pl.DataFrame(
        {
            "patient": result.outcomes.patients,
            "target": result.target,
            "model": result.model,
            "fold": result.folds,
            "label": result.outcomes.labels,
            "probability": expit(result.log_odds),
        }
    )
