"""What every saved model holds beside its predictors, and the model that `train` saves."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from slideomics.cohort.cohort import Cohort
from slideomics.cohort.ids import Sample, loose_key
from slideomics.cohort.labels import Target
from slideomics.evaluation.evidence import Evidence, TrackRecord
from slideomics.evaluation.novelty import Familiar
from slideomics.evaluation.protocol import Floats
from slideomics.files.saved_models import storable


@storable("training set")
@dataclass(frozen=True, eq=False)
class TrainingSet:
    patients: list[str]
    samples: list[str]
    familiar: Familiar

    @classmethod
    def of(cls, cohort: Cohort, rows: Floats, owners: Sequence[str]) -> "TrainingSet":
        """`rows` are the inputs by which a new one is judged familiar, and `owners` their patients."""
        return cls(sorted(cohort.by_patient()), sorted(cohort.ids), Familiar.fit(rows, np.array(owners)))

    @cached_property
    def _keys(self) -> tuple[set[str], set[str]]:
        return set(map(loose_key, self.patients)), set(map(loose_key, self.samples))

    def includes(self, sample: Sample) -> bool:
        patients, samples = self._keys
        return loose_key(sample.id.text) in samples or not patients.isdisjoint(
            map(loose_key, [sample.patient, *([sample.id.patient] if sample.id.barcode else [])])
        )


@storable("question")
@dataclass(frozen=True, eq=False)
class Question:
    """A target, its two classes, and how well it was answered in validation."""

    name: str
    positive: str
    negative: str
    record: TrackRecord

    @classmethod
    def of(cls, target: Target, evidence: Evidence) -> "Question":
        return cls(target.name, target.positive, target.negative, evidence.track_record)


@storable("answerer")
@dataclass(frozen=True, eq=False)
class Answerer:
    """The mean of the models that the folds fitted for one target."""

    question: Question
    fits: Sequence[Any]
    colour_limit: float | None
    """The patch log odds at either end of a heatmap's scale. None for a model that scores no patches."""

    def log_odds(self, inputs: Any) -> Floats:
        return np.asarray(np.mean([fit.log_odds(inputs) for fit in self.fits], 0))

    def patch_log_odds(self, inputs: Any) -> list[Floats]:
        each = [fit.patch_log_odds(inputs) for fit in self.fits]
        return [np.mean(scores, 0) for scores in zip(*each, strict=True)]


@storable("train")
@dataclass(frozen=True, eq=False)
class TrainedModel:
    name: str
    source: Any
    """A `SlideSource` or a `TableSource`."""
    answerers: Sequence[Answerer]
    training: TrainingSet
