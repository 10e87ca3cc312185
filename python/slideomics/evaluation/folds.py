"""Stratified splits that keep each patient, or each tissue source site, on one side."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from slideomics.errors import InputError, count, some
from slideomics.evaluation.protocol import Outcomes, Rows

FEWEST_PATIENTS = 4
"""In each class. Training needs some to hold out, besides those that are tested."""


@dataclass(frozen=True, eq=False)
class Split:
    train: Rows
    test: Rows


def splits_of(fold_of_row: Rows) -> list[Split]:
    return [
        Split(np.flatnonzero(fold_of_row != k), np.flatnonzero(fold_of_row == k))
        for k in np.unique(fold_of_row)
    ]


def k_folds(target: str, outcomes: Outcomes, folds: int, seed: int, *, by_site: bool = False) -> list[Split]:
    """Test each patient once."""
    check_size(target, outcomes, folds)
    splits = splits_of(site_folds(outcomes, folds, seed) if by_site else patient_folds(outcomes, folds, seed))
    check_splits(target, outcomes, splits)
    return splits


def check_size(target: str, outcomes: Outcomes, folds: int) -> None:
    """Refuse a target that cannot put both classes into every fold."""
    if folds < 2:
        raise InputError(f"--folds must be at least 2, not {folds}")
    fewest = _smaller_class(target, outcomes)
    if fewest < FEWEST_PATIENTS:
        remedy = f"at least {FEWEST_PATIENTS} are needed"
    elif fewest < folds:
        remedy = f"too few for {folds} folds; add patients, or use --folds {fewest}"
    else:
        return
    raise InputError(f"{target!r} has {count(fewest, 'patient')} in its smaller class, {remedy}")


def check_splits(target: str, outcomes: Outcomes, splits: list[Split]) -> None:
    if any(outcomes[split.train].patients_in_smaller_class() < 2 for split in splits):
        raise InputError(
            f"nearly all of one class of {target!r} comes from the sites of one fold, so the other folds "
            "have nothing to learn from; these data cannot tell the label from the site"
        )


def three_way_split(target: str, outcomes: Outcomes, seed: int) -> tuple[Rows, Rows, Rows]:
    """Return 70% of the patients for training, 20% for validation and 10% for testing."""
    if (fewest := _smaller_class(target, outcomes)) < 10:
        raise InputError(
            f"{target!r} has {count(fewest, 'patient')} in its smaller class, and a test set of 10% needs "
            "10; use the default folds"
        )
    tenth = patient_folds(outcomes, 10, seed)
    validation, test = np.isin(tenth, (3, 7)), tenth == 0
    return np.flatnonzero(~validation & ~test), np.flatnonzero(validation), np.flatnonzero(test)


def repeated_splits(target: str, outcomes: Outcomes, repeats: int, seed: int) -> list[Split]:
    """Draw 80% of the patients for training and 20% for testing, afresh each time."""
    check_size(target, outcomes, 5)
    seeds = np.random.SeedSequence(seed).generate_state(repeats).tolist()
    return [splits_of(patient_folds(outcomes, 5, each))[0] for each in seeds]


def _smaller_class(target: str, outcomes: Outcomes) -> int:
    positive = outcomes.labels == 1
    in_both = set(outcomes.cohorts[positive]) & set(outcomes.cohorts[~positive])
    if len(set(outcomes.labels)) == 2 and not in_both:
        raise InputError(
            f"no cohort holds both classes of {target!r}, so a model could learn only the cohort; "
            "drop the cohort column if that is the aim"
        )
    return outcomes.patients_in_smaller_class()


def patient_folds(outcomes: Outcomes, folds: int, seed: int) -> Rows:
    """Return each row's fold. The result depends on the ids and the seed, not on the order of rows.

    Patients are shuffled within each combination of labels and cohort, and dealt out in turn, so
    that the folds differ by at most one patient in size, in each class and in each combination.
    """
    if outcomes.labels.size > len(outcomes):
        return _balanced(outcomes, outcomes.patients, folds, seed)
    patients, first_row, patient_of_row = np.unique(outcomes.patients, return_index=True, return_inverse=True)
    share_positive = np.bincount(patient_of_row, outcomes.labels.ravel()) / np.bincount(patient_of_row)
    # A patient with rows of both classes sorts between the classes, so each class stays one run.
    kinds = np.sign(share_positive) + (share_positive == 1)
    strata = defaultdict(list)
    for patient, stratum in enumerate(zip(kinds, outcomes.cohorts[first_row], strict=True)):
        strata[stratum].append(patient)
    random = np.random.default_rng(seed)
    dealt = np.concatenate([random.permutation(strata[stratum]) for stratum in sorted(strata)])
    fold_of_patient = np.empty(len(patients), np.intp)
    fold_of_patient[dealt] = np.arange(len(patients)) % folds
    return fold_of_patient[patient_of_row]


def inner_folds(outcomes: Outcomes, most: int, seed: int) -> Rows:
    """Split a training fold again, into fewer parts where a class has too few patients for all."""
    return patient_folds(outcomes, min(most, outcomes.patients_in_smaller_class()), seed)


def site_folds(outcomes: Outcomes, folds: int, seed: int) -> Rows:
    """Return each row's fold, with each site in one. There are no more folds than sites."""
    if unknown := sorted(set(outcomes.patients[outcomes.sites == ""])):
        raise InputError(
            f"--by-site needs each patient's site, and {some(unknown)} have none; give a column `site` in "
            "--samples"
        )
    if (sites := len(set(outcomes.sites))) < 2:
        raise InputError(f"--by-site needs several sites, and all patients are from {outcomes.sites[0]}")
    return _balanced(outcomes, outcomes.sites, min(folds, sites), seed)


def _balanced(outcomes: Outcomes, groups: NDArray[np.str_], folds: int, seed: int) -> Rows:
    """Give each group, the weightiest first, to the fold that has least of its classes and cohorts."""
    names, group_of_row = np.unique(groups, return_inverse=True)
    labels = outcomes.labels.reshape(len(outcomes), -1)
    cohorts = outcomes.cohorts[:, None] == np.unique(outcomes.cohorts)
    shares = np.zeros((len(names), 2 * labels.shape[1] + cohorts.shape[1]))
    np.add.at(shares, group_of_row, np.hstack([labels == 0, labels == 1, cohorts]))
    shares /= shares.sum(0).clip(1)
    shuffled = np.random.default_rng(seed).permutation(len(names))
    held, fold_of_group = np.zeros((folds, shares.shape[1])), np.empty(len(names), np.intp)
    for group in shuffled[np.argsort(-shares[shuffled].max(1), kind="stable")]:
        fold_of_group[group] = fold = np.lexsort((held.sum(1), held @ shares[group]))[0]
        held[fold] += shares[group]
    return fold_of_group[group_of_row]
