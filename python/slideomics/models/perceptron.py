"""Train a perceptron as scikit-learn's `MLPClassifier` does, whose small steps are mostly overhead."""

import numpy as np

from slideomics import _core
from slideomics.evaluation.protocol import Floats, Labels
from slideomics.models.predictors import Linear, Perceptron

LEAST_GAIN = 1e-4


def train_perceptron(
    x: Floats,
    y: Labels,
    seed: int,
    rate: float,
    *,
    width: int = 100,
    epochs: int = 1000,
    batch: int = 200,
    patience: int = 10,
    penalty: float = 1e-4,
) -> Perceptron:
    """Stop early once the loss has not fallen by `LEAST_GAIN` for more than `patience` epochs."""
    # The draws are scikit-learn's too, so that a seed gives the same network in both.
    random, (rows, inputs) = np.random.RandomState(seed), x.shape
    bounds = np.sqrt([6 / (inputs + width), 6 / (width + 1)]).repeat([(inputs + 1) * width, width + 1])
    start = random.uniform(-bounds, bounds).astype(np.float32)
    network = _core.Perceptron(x.astype(np.float32), y.tolist(), start, rate, penalty)
    order, best, waited = np.arange(rows, dtype=np.uintp), np.inf, 0
    for _ in range(epochs):
        order = order[random.permutation(rows)]
        loss = network.epoch(order, batch)
        best, waited = min(best, loss), waited + 1 if loss > best - LEAST_GAIN else 0
        if waited > patience:
            break
    parameters = network.parameters().astype(float)
    layers = parameters[:-1].reshape(inputs + 2, width)
    return Perceptron(layers[:inputs], layers[inputs], Linear(layers[-1], float(parameters[-1])))
