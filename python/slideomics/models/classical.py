"""Models of one row a patient: filled, scaled, searched and calibrated on the training patients alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from slideomics.evaluation.calibration import platt
from slideomics.evaluation.folds import inner_folds, splits_of
from slideomics.evaluation.metrics import auroc
from slideomics.evaluation.protocol import Floats, Labels, Outcomes
from slideomics.files.saved_models import storable
from slideomics.models import grids
from slideomics.models.predictors import Blend, Predictor

INNER_FOLDS = 5

GRIDS: dict[str, Sequence[grids.Grid]] = {
    "ensemble": (
        partial(grids.least_squares_svm, kernel="linear", penalty=1),
        partial(grids.least_squares_svm, kernel="rbf", penalty=1),
        partial(grids.least_squares_svm, kernel="rbf", penalty=0.3),
    ),
    "linear": [grids.ridge],
    "adaboost": [grids.adaboost],
    "logistic": [grids.lasso],
    "naive-bayes": [grids.naive_bayes],
    "mlp": [grids.mlp],
    "forest": [grids.forest],
    "svm": [grids.svm],
}


@storable("scaler")
@dataclass(frozen=True, eq=False)
class Scaler:
    """Standardises each column. A gap becomes the mean."""

    mean: Floats
    scale: Floats

    @classmethod
    def fit(cls, values: Floats) -> "Scaler":
        known = (~np.isnan(values)).sum(0).clip(1)
        mean = np.nansum(values, 0) / known
        deviation = np.sqrt(np.nansum((values - mean) ** 2, 0) / known)
        varies = deviation > 1e-9 * np.abs(mean)
        return cls(mean, varies / np.where(varies, deviation, 1))

    def __call__(self, values: Floats) -> Floats:
        return np.nan_to_num((values - self.mean) * self.scale)


@storable("classifier")
@dataclass(frozen=True, eq=False)
class Classifier:
    scaler: Scaler
    predictor: Blend

    def log_odds(self, values: Floats) -> Floats:
        return self.predictor.scores(self.scaler(values))


@dataclass(frozen=True)
class Search:
    """Takes each grid's best setting by AUROC in an inner cross-validation, and averages the winners."""

    grids: Sequence[grids.Grid]

    def fit(self, values: Floats, outcomes: Outcomes, seed: int) -> Classifier:
        scaler = Scaler.fit(values)
        x, labels = scaler(values), outcomes.labels
        splits = splits_of(inner_folds(outcomes, INNER_FOLDS, seed))
        members: list[Predictor] = []
        held_out = []
        for grid in self.grids:
            settings = grid(x, labels, seed)
            scores = np.empty((len(settings), len(x)))
            for split in splits:
                for row, fit in zip(scores, grid(x[split.train], labels[split.train], seed), strict=True):
                    # A strongly shrunk model's offset differs more between fits than its scores do.
                    own = np.nan_to_num(fit().scores(x))
                    row[split.test] = own[split.test] - own[split.train].mean()
            merits = [np.mean([auroc(labels[s.test], row[s.test]) for s in splits]) for row in scores]
            best = int(np.argmax(merits))
            members.append(settings[best]())
            held_out.append(scores[best])
        return Classifier(scaler, _calibrated(members, np.array(held_out), x, labels))


def _calibrated(members: list[Predictor], held_out: Floats, x: Floats, labels: Labels) -> Blend:
    """Give each member the same say, in standard deviations of its held-out scores."""
    spread = held_out.std(1)
    weights = (spread > 1e-12) / spread.clip(1e-12)
    slope, intercept = platt(weights @ held_out, labels)
    offsets = [member.scores(x).mean() for member in members]
    return Blend(members, slope * weights, intercept - float(slope * weights @ offsets))
