"""Classifiers on several modalities side by side. Genes are ranked, and the head trained, in each fold."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations

import numpy as np

from slideomics.cohort.columns import Column
from slideomics.evaluation.calibration import platt
from slideomics.evaluation.folds import Split, inner_folds, splits_of
from slideomics.evaluation.protocol import Floats, Labels, Outcomes, Shared
from slideomics.expression.forests import Criterion
from slideomics.expression.ranking import Ranking, by_forests
from slideomics.expression.training_scale import TrainingScale
from slideomics.files.saved_models import storable
from slideomics.models import grids
from slideomics.models.classical import Scaler
from slideomics.models.modalities import (
    CLINICAL,
    GENES,
    IMAGES,
    Modalities,
    View,
    view_of_columns,
    view_of_images,
)
from slideomics.models.perceptron import train_perceptron
from slideomics.models.predictors import Blend, Predictor
from slideomics.models.sources import SlideSource
from slideomics.models.trained import Question, TrainingSet

SVM_COST, PUBLISHED_COST = 0.01, 1
"""Genes that were chosen for parting the training patients part them too well, so the margin must be soft."""
INNER_FOLDS = 3
INNER_FORESTS = 30
"""Calibration needs only to know how well ranked genes do on unseen patients, not the very best ranking."""

Ranker = Callable[[Modalities, Outcomes, int], Ranking]


def linear_svm(x: Floats, labels: Labels, seed: int, cost: float = SVM_COST) -> Predictor:
    return grids.svm(x, labels, seed, ["linear"], [cost], class_weight="balanced")[0]()


def one_layer_mlp(x: Floats, labels: Labels, seed: int) -> Predictor:
    width = max(x.shape[1], 32)
    return train_perceptron(x, labels, seed, 1e-4, width=width, epochs=400, batch=32, patience=400, penalty=0)


CLASSIFIERS: dict[str, Callable[..., Predictor]] = {"svm": linear_svm, "mlp": one_layer_mlp}


def model_name(modalities: Sequence[str], classifier: str = "svm") -> str:
    return f"{'+'.join(modalities)} {classifier}"


@storable("fusion")
@dataclass(frozen=True, eq=False)
class Fusion:
    views: Sequence[View]
    predictor: Blend

    def columns(self, data: Modalities) -> Floats:
        return np.hstack([view(data) for view in self.views])

    def log_odds(self, data: Modalities) -> Floats:
        return self.predictor.scores(self.columns(data))


@storable("fuse")
@dataclass(frozen=True, eq=False)
class FusionModel:
    """What `fuse` saves and `predict` applies."""

    name: str
    question: Question
    fusion: Fusion
    training: TrainingSet
    genes: list[str]
    """The columns of the expression that it takes."""
    library_genes: int | None
    """If it takes counts and not TPM, how many genes their library sizes were summed over."""
    slides: SlideSource | None
    clinical: list[Column]
    scale: TrainingScale | None = None
    """That of the TPM, if it takes any."""


@dataclass(frozen=True, eq=False)
class _Prepared:
    views: Mapping[str, View]
    inner: Sequence[tuple[Split, Mapping[str, View]]]
    """Views that were learned without each part of the training patients."""


class FusionSteps:
    """What the models learn from a fold before their classifiers, each step once."""

    def __init__(self, forests: int, genes: int, criterion: Criterion, fixed: Ranking | None = None) -> None:
        """A `fixed` ranking stands in for each fold's own. It is the published protocol, and leaks."""
        self.forests, self.genes, self.criterion, self.fixed = forests, genes, criterion, fixed
        self.ranking: Shared[Modalities, Ranking] = Shared(self.rank)
        self.prepared = Shared(self._prepare)

    def rank(self, data: Modalities, outcomes: Outcomes, seed: int, forests: int | None = None) -> Ranking:
        assert data.genes is not None
        forests = min(self.forests, forests or self.forests)
        return self.fixed or by_forests(
            data.genes, outcomes.labels, data.cohorts, forests, self.criterion, seed
        )

    def learners(self, modalities: Sequence[str]) -> dict[str, "FusionLearner"]:
        """Return every combination with each classifier, starting with the primary one."""
        subsets = (
            subset for size in range(len(modalities), 0, -1) for subset in combinations(modalities, size)
        )
        return {
            model_name(s, name): FusionLearner(self, s, fit)
            for s in subsets
            for name, fit in CLASSIFIERS.items()
        }

    def _views(self, data: Modalities, outcomes: Outcomes, seed: int, rank: Ranker) -> dict[str, View]:
        views = {}
        if data.genes is not None:
            views[GENES] = view_of_columns(data, GENES, rank(data, outcomes, seed).genes[: self.genes])
        if data.images is not None:
            views[IMAGES] = view_of_images(data, outcomes, seed)
        if data.clinical is not None:
            views[CLINICAL] = view_of_columns(data, CLINICAL)
        return views

    def _prepare(self, data: Modalities, outcomes: Outcomes, seed: int) -> _Prepared:
        rank_roughly = partial(self.rank, forests=INNER_FORESTS)
        inner = [
            (split, self._views(data[split.train], outcomes[split.train], seed, rank_roughly))
            for split in splits_of(inner_folds(outcomes, INNER_FOLDS, seed))
        ]
        return _Prepared(self._views(data, outcomes, seed, self.ranking.fit), inner)


@dataclass(frozen=True)
class FusionLearner:
    steps: FusionSteps
    modalities: Sequence[str]
    classifier: Callable[[Floats, Labels, int], Predictor] = linear_svm

    def fit(self, data: Modalities, outcomes: Outcomes, seed: int) -> Fusion:
        """Calibrate on standardised scores: a soft margin's offset is arbitrary, and its scale varies."""
        prepared, labels = self.steps.prepared.fit(data, outcomes, seed), outcomes.labels
        held_out = np.empty(len(labels))
        for split, views in prepared.inner:
            x = np.hstack([views[name](data) for name in self.modalities])
            scores = self.classifier(x[split.train], labels[split.train], seed).scores(x)
            held_out[split.test] = Scaler.fit(scores[split.train])(scores[split.test])
        slope, intercept = platt(held_out, labels)
        own = [prepared.views[name] for name in self.modalities]
        x = np.hstack([view(data) for view in own])
        predictor = self.classifier(x, labels, seed)
        scaler = Scaler.fit(predictor.scores(x))
        weight = slope * scaler.scale
        return Fusion(own, Blend([predictor], np.array([weight]), float(intercept - weight * scaler.mean)))
