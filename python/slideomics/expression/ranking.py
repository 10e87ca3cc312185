"""The metastasis paper's gene filters, and its two ways of ranking what is left."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from slideomics.errors import InputError
from slideomics.expression.differential import differential_expression
from slideomics.expression.forests import Criterion, Votes, forest_votes

MOST_ZEROS = 0.8
MOST_GENES = 10_000
LISTED_GENES = 50
FEWEST_DRAWS = 5

Values = NDArray[np.floating]
"""A row a patient, and a column a gene."""


@dataclass(frozen=True, eq=False)
class Ranking:
    genes: NDArray[np.intp]
    """The columns that passed the filters, best first."""
    support: dict[str, NDArray[np.number]]
    """What each was ranked by."""


def candidates(logged: Values) -> NDArray[np.intp]:
    """Drop genes that are zero in over 80% of patients, and keep the 10,000 that vary most."""
    variances = np.where((logged == 0).mean(0) > MOST_ZEROS, 0, logged.var(0, dtype=np.float64))
    kept = np.argsort(-variances, kind="stable")[: min(MOST_GENES, np.count_nonzero(variances))]
    if not len(kept):
        raise InputError(f"every gene is constant, or zero in over {MOST_ZEROS:.0%} of the training patients")
    return np.sort(kept)


def by_forests(
    logged: Values,
    labels: NDArray[np.int64],
    cohorts: NDArray[np.str_],
    forests: int,
    criterion: Criterion,
    seed: int,
) -> Ranking:
    """Genes that tell tissues apart must not win on the prevalence of pooled cohorts.

    Centring hides a cohort's mean but not its spread, so the forests also see one class ratio in all.
    """
    if len(set(cohorts)) > 1:
        centred = _centred(logged, cohorts)
        centred[:, (logged == 0).mean(0) > MOST_ZEROS] = 0
        kept, random = candidates(centred), np.random.default_rng(seed)
        draws = even_draws(labels, cohorts, forests, random)
        parts = [
            forest_votes(
                _centred(logged[np.ix_(rows, kept)], cohorts[rows]),
                labels[rows],
                n_forests=len(range(at, forests, len(draws))),
                criterion=criterion,
                seed=int(random.integers(2**63)),
            )
            for at, rows in enumerate(draws)
        ]
        found = Votes(np.sum([p.votes for p in parts], 0), np.sum([p.importance for p in parts], 0))
    else:
        kept = candidates(logged)
        found = forest_votes(logged[:, kept], labels, n_forests=forests, criterion=criterion, seed=seed)
    return Ranking(kept[found.ranking], {"votes": found.votes[found.ranking]})


def _centred(logged: Values, cohorts: NDArray[np.str_]) -> Values:
    centred = logged.copy()
    for name in set(cohorts):
        centred[cohorts == name] -= centred[cohorts == name].mean(0)
    return centred


def even_draws(
    labels: NDArray[np.int64], cohorts: NDArray[np.str_], most: int, random: np.random.Generator
) -> list[NDArray[np.intp]]:
    """Return up to `most` sets of rows in which each cohort has the pooled class ratio.

    The patients take turns, so that all are drawn. A cohort of one class says nothing about genes and is left
    out, unless all are such.
    """
    pairs = (
        [np.flatnonzero((cohorts == name) & (labels == c)) for c in (0, 1)] for name in np.unique(cohorts)
    )
    groups = [random.permutation(rows) for pair in pairs if all(map(len, pair)) for rows in pair]
    if not groups:
        return [np.arange(len(labels))]
    sizes = np.array([len(rows) for rows in groups]).reshape(-1, 2)
    pooled = sizes.sum(0)
    taken = ((sizes / pooled).min(1, keepdims=True) * pooled).round().clip(1).astype(int)
    draws = min(most, max(FEWEST_DRAWS, int(np.ceil(sizes / taken).max())))
    turns = list(zip(groups, taken.ravel().tolist(), strict=True))
    return [
        np.sort(np.concatenate([np.roll(rows, -draw * size)[:size] for rows, size in turns]))
        for draw in range(draws)
    ]


def by_deseq(counts: Values, logged: Values, labels: NDArray[np.int64]) -> Ranking:
    kept = candidates(logged)
    table = differential_expression(counts[:, kept], labels).with_row_index("column")
    table = table.fill_nan(None).sort("adjusted_p", "p", "column", nulls_last=True)
    support = {name: table[name].to_numpy() for name in ("log2_fold_change", "adjusted_p")}
    return Ranking(kept[table["column"].to_numpy()], support)
