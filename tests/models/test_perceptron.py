"""The perceptron against scikit-learn's, from the same seed."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.neural_network import MLPClassifier

from slideomics.models.perceptron import train_perceptron


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("seed", range(8))
def test_it_learns_what_scikit_learn_does(seed):
    random = np.random.default_rng(seed)
    rows, inputs, width, batch = map(int, random.integers([40, 1, 1, 7], [90, 20, 40, 40]))
    x = random.normal(size=(rows, inputs)).astype(np.float32)
    y = (x[:, 0] + random.normal(size=rows) > 0).astype(int)
    penalty, patience = [(0, 60), (0.3, 1)][seed % 2]
    theirs = MLPClassifier(
        (width,),
        learning_rate_init=0.01,
        alpha=penalty,
        batch_size=batch,
        max_iter=60,
        n_iter_no_change=patience,
        random_state=seed,
    ).fit(x, y)
    ours = train_perceptron(
        x, y, seed, 0.01, width=width, epochs=60, batch=batch, patience=patience, penalty=penalty
    )
    assert expit(ours.scores(x)) == pytest.approx(theirs.predict_proba(x)[:, 1], abs=1e-3)
    assert ours.weights == pytest.approx(theirs.coefs_[0], abs=1e-2)


def test_a_rate_that_diverges_leaves_finite_scores():
    x = np.random.default_rng(0).normal(size=(50, 5))
    assert np.isfinite(train_perceptron(x, np.arange(50) % 2, 0, 10).scores(x)).all()
