"""All that the cross-validation loop knows of data and models."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from slideomics.cohort.ids import Sample

Rows = NDArray[np.intp]
Floats = NDArray[np.float64]
Labels = NDArray[np.int64]


class Inputs(Protocol):
    """A model's inputs, one row for each thing that gets a prediction. A numpy array will do."""

    def __getitem__(self, rows: Rows, /) -> Self: ...


In = TypeVar("In", bound=Inputs, contravariant=True)
Out = TypeVar("Out", covariant=True)


@dataclass(frozen=True)
class Outcomes:
    """The label of each row of the inputs, and whose row it is."""

    labels: Labels
    """For a model of several targets at once, a column for each, with -1 where there is no label."""
    patients: NDArray[np.str_]
    cohorts: NDArray[np.str_]
    sites: NDArray[np.str_]
    """Cohorts and sites are empty text where they are not known."""

    @classmethod
    def of(cls, samples: Sequence[Sample], labels: ArrayLike) -> "Outcomes":
        about = [(sample.patient, sample.cohort or "", sample.site or "") for sample in samples]
        return cls(np.array(labels, np.int64), *np.array(about, np.str_).reshape(-1, 3).T)

    def __getitem__(self, rows: Rows) -> "Outcomes":
        return Outcomes(self.labels[rows], self.patients[rows], self.cohorts[rows], self.sites[rows])

    def __len__(self) -> int:
        return len(self.labels)

    def patients_in_smaller_class(self) -> int:
        targets = self.labels.T if self.labels.ndim > 1 else [self.labels]
        return min(len(set(self.patients[labels == label])) for labels in targets for label in (0, 1))


class Fitted(Protocol[In]):
    def log_odds(self, inputs: In, /) -> Floats:
        """Return the log odds that each row is positive."""


class Estimator(Protocol, Generic[In, Out]):
    def fit(self, inputs: In, outcomes: Outcomes, seed: int, /) -> Out:
        """Learn everything from these rows. Any inner split keeps `outcomes.patients` together."""


Data = TypeVar("Data", bound=Inputs)
Learned = TypeVar("Learned")


class Shared(Generic[Data, Learned]):
    """A step that several models share. It is fitted once for the inputs that they are all handed."""

    def __init__(self, fit: Callable[[Data, Outcomes, int], Learned]) -> None:
        self._fit = fit
        self._last: tuple[Data, Outcomes, int, Learned] | None = None

    def fit(self, inputs: Data, outcomes: Outcomes, seed: int, /) -> Learned:
        last = self._last
        if last is None or last[0] is not inputs or last[1] is not outcomes or last[2] != seed:
            last = self._last = inputs, outcomes, seed, self._fit(inputs, outcomes, seed)
        return last[3]
