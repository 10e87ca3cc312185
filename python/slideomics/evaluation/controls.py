"""What a score would be with no real signal: from the site or the cohort alone, or with shuffled labels."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from slideomics.evaluation.folds import inner_folds, splits_of
from slideomics.evaluation.loop import Validation, cross_validate
from slideomics.evaluation.metrics import mean_auroc
from slideomics.evaluation.protocol import Floats, Outcomes
from slideomics.progress import log

Groups = NDArray[np.str_]
Validator = Callable[[Outcomes], Validation[Any]]

_PRIOR_PATIENTS = 2


@dataclass(frozen=True)
class _Prevalence:
    """Scores each row by the share of positives in its group, shrunk towards that of all."""

    of_group: dict[str, float]
    overall: float

    @classmethod
    def fit(cls, groups: Groups, outcomes: Outcomes, seed: int) -> "_Prevalence":
        names, group_of_row = np.unique(groups, return_inverse=True)
        overall = float(outcomes.labels.mean())
        positives = np.bincount(group_of_row, outcomes.labels) + _PRIOR_PATIENTS * overall
        return cls(
            dict(zip(names, positives / (np.bincount(group_of_row) + _PRIOR_PATIENTS), strict=True)), overall
        )

    def log_odds(self, groups: Groups) -> Floats:
        return np.asarray(logit([self.of_group.get(group, self.overall) for group in groups]))


def auroc_alone(groups: Groups, outcomes: Outcomes, seed: int, *, within_cohorts: bool) -> float | None:
    """Cross-validate the groups as a predictor, on folds of patients. None unless there are several."""
    if len(set(groups) - {""}) < 2 or outcomes.patients_in_smaller_class() < 2:
        return None
    splits = splits_of(inner_folds(outcomes, 5, seed))
    (result,) = cross_validate("a control", groups, outcomes, {"groups": _Prevalence}, splits, seed)
    return mean_auroc(result, within_cohorts=within_cohorts)


def shuffled(outcomes: Outcomes, random: np.random.Generator, *, by_site: bool = False) -> Outcomes:
    """Exchange labels between like patients of one cohort or site, and among each patient's rows."""
    rows_of = defaultdict(list)
    for row in np.argsort(outcomes.patients, kind="stable"):
        rows_of[outcomes.patients[row]].append(row)
    alike = defaultdict(list)
    for rows in rows_of.values():
        alike[outcomes.cohorts[rows[0]], by_site and outcomes.sites[rows[0]], len(rows)].append(rows)
    labels = outcomes.labels.copy()
    for block in (np.array(patients) for patients in alike.values()):
        labels[block] = outcomes.labels[random.permuted(random.permutation(block), axis=1)]
    return replace(outcomes, labels=labels)


def permutation_p(
    target: str,
    auroc: float,
    outcomes: Outcomes,
    validate: Validator,
    runs: int,
    seed: int,
    *,
    by_site: bool,
) -> float:
    """Repeat the whole validation with shuffled labels, and count the runs that do as well."""
    random, as_good = np.random.default_rng(seed), 0
    for run in range(1, runs + 1):
        found = mean_auroc(validate(shuffled(outcomes, random, by_site=by_site)))
        as_good += found is None or found >= auroc
        if run % max(1, runs // 10) == 0:
            log.info("%s, shuffled labels: %d of %d runs so far did as well", target, as_good, run)
    return (1 + as_good) / (1 + runs)
