"""The CpG-panel paper's small networks of logistic units."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from slideomics import _core
from slideomics.evaluation.protocol import Floats, Labels
from slideomics.files.saved_models import storable

MAX_EPOCHS = 20
ENOUGH_ERROR = 0.01


@storable("sigmoid net")
@dataclass(frozen=True, eq=False)
class SigmoidNet:
    hidden: list[int]
    parameters: list[float]
    """For each unit of each layer, its weights and then its bias."""

    @classmethod
    def train(cls, hidden: list[int], inputs: Floats, labels: Labels, seed: int) -> "SigmoidNet":
        """Repeat the smaller class to the size of the larger, shuffle once, and train."""
        random = np.random.default_rng(seed)
        classes = [np.flatnonzero(labels == label) for label in (0, 1)]
        order = random.permutation(np.concatenate([np.resize(c, max(map(len, classes))) for c in classes]))
        size = sum((before + 1) * after for before, after in pairwise([inputs.shape[1], *hidden, 1]))
        start, samples = random.uniform(-1, 1, size).tolist(), np.ascontiguousarray(inputs[order], np.float64)
        trained, _ = _core.train_sigmoid_net(
            hidden, start, samples, labels[order].tolist(), MAX_EPOCHS, ENOUGH_ERROR
        )
        return cls(hidden, trained)

    def log_odds(self, inputs: Floats) -> Floats:
        """Return log odds as if both classes were equally common."""
        return _core.sigmoid_net_log_odds(
            self.hidden, self.parameters, np.ascontiguousarray(inputs, np.float64)
        )
