"""Classifiers on gene lists alone: the sweep of list lengths, and each cancer from several lists.

Their scores are not calibrated. Zero parts the classes.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from slideomics.evaluation.protocol import Floats, Labels, Outcomes, Rows, Shared
from slideomics.expression.ranking import Ranking, Values, by_deseq
from slideomics.models import grids
from slideomics.models.classical import Scaler
from slideomics.models.fusion import FusionSteps, linear_svm
from slideomics.models.modalities import GENES, Modalities, view_of_columns
from slideomics.models.predictors import squared_distances

LENGTHS = (30, 25, 20, 15, 10, 5, 3, 2, 1)
NEIGHBOURS, TREES = 19, 70

Scorer = Callable[[Floats], Floats]
ListKind = Literal["own", "pooled", "united"]


def _svm(x: Floats, labels: Labels, seed: int) -> Scorer:
    return linear_svm(x, labels, seed).scores


def _neighbours(x: Floats, labels: Labels, seed: int) -> Scorer:
    nearest = min(NEIGHBOURS, len(x) // 2)
    return lambda new: labels[squared_distances(new, x).argsort(1, kind="stable")[:, :nearest]].mean(1) - 0.5


def _forest(x: Floats, labels: Labels, seed: int) -> Scorer:
    trees = grids.forest(x, labels, seed, (TREES,))[0]()
    return lambda new: trees.scores(new) - 0.5


SWEPT = {"svm": _svm, "knn": _neighbours, "forest": _forest}


def normalised_counts(counts: Values, genes: Rows | slice = slice(None)) -> Values:
    """Return the log of these genes' counts per million."""
    millions = (counts.sum(1, keepdims=True, dtype=np.float64).clip(1) / 1e6).astype(np.float32)
    return np.log2(counts[:, genes] / millions + 1)


def rank_by_deseq(data: Modalities, outcomes: Outcomes, seed: int) -> Ranking:
    assert data.counts is not None
    return by_deseq(data.counts, normalised_counts(data.counts), outcomes.labels)


@dataclass(frozen=True, eq=False)
class Scored:
    log_odds: Callable[[Modalities], Floats]
    ranking: Ranking | None = None


@dataclass(frozen=True)
class ListLearner:
    ranking: Shared[Modalities, Ranking]
    from_counts: bool
    length: int
    classifier: str

    def fit(self, data: Modalities, outcomes: Outcomes, seed: int) -> Scored:
        ranking = self.ranking.fit(data, outcomes, seed)
        genes = ranking.genes[: self.length]

        def logged(rows: Modalities) -> Floats:
            if self.from_counts and rows.counts is not None:
                return normalised_counts(rows.counts, genes).astype(float)
            assert rows.genes is not None
            return rows.genes[:, genes].astype(float)

        scaler = Scaler.fit(logged(data))
        score = SWEPT[self.classifier](scaler(logged(data)), outcomes.labels, seed)
        return Scored(lambda new: score(scaler(logged(new))), ranking)


def rank_each_cohort(
    steps: FusionSteps, data: Modalities, outcomes: Outcomes, seed: int
) -> dict[str, Ranking]:
    """Rank the genes within each cohort that has two patients or more of both classes."""
    rows = {str(name): np.flatnonzero(data.cohorts == name) for name in np.unique(data.cohorts) if name}
    return {
        name: steps.rank(data[own], outcomes[own], seed)
        for name, own in rows.items()
        if outcomes[own].patients_in_smaller_class() > 1
    }


@dataclass(frozen=True)
class CohortLearner:
    """Fits a linear SVM to each cohort, on its own genes, the pooled ones, or all the cohorts' together."""

    steps: FusionSteps
    rankings: Shared[Modalities, dict[str, Ranking]]
    kind: ListKind

    def fit(self, data: Modalities, outcomes: Outcomes, seed: int) -> Scored:
        length = self.steps.genes
        lists = {
            name: ranking.genes[:length] for name, ranking in self.rankings.fit(data, outcomes, seed).items()
        }
        if lists and self.kind != "own":
            united = np.unique(np.concatenate(list(lists.values())))
            pooled = self.steps.ranking.fit(data, outcomes, seed).genes[:length]
            lists = dict.fromkeys(lists, united if self.kind == "united" else pooled)
        models = {}
        for name, genes in lists.items():
            own = np.flatnonzero(data.cohorts == name)
            view = view_of_columns(part := data[own], GENES, genes)
            models[name] = view, _svm(view(part), outcomes.labels[own], seed)

        def log_odds(new: Modalities) -> Floats:
            scores = np.zeros(len(new.cohorts))
            for name, (view, score) in models.items():
                scores = np.where(new.cohorts == name, score(view(new)), scores)
            return scores

        return Scored(log_odds)
