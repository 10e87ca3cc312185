"""AdaBoost on stumps, as in scikit-learn, but sorting each column once and not once a round."""

import numpy as np

from slideomics.evaluation.protocol import Floats, Labels
from slideomics.models.predictors import Trees


def boost(x: Floats, labels: Labels, rate: float, rounds: int) -> Trees:
    """Return a stump for each round, whose leaves hold plus or minus its say. Stumps split by Gini."""
    x = x.astype(np.float32)
    order = np.argsort(x, axis=0, kind="stable")
    ordered = np.take_along_axis(x, order, 0)
    barred = np.where(ordered[1:] > ordered[:-1], 0, -np.inf)
    signs, weights = 2.0 * labels - 1, np.full(len(x), 1 / len(x))
    stumps = []
    for _ in range(rounds):
        # The weight and the signed weight on the left of each cut, summed at once.
        sums = np.cumsum((weights + 1j * weights * signs)[order[:-1]], axis=0)
        left, lead, total = sums.real, sums.imag, weights @ signs
        purity = lead**2 / left.clip(1e-300) + (total - lead) ** 2 / (1 - left).clip(1e-12) + barred
        cut, feature = np.unravel_index(purity.argmax(), purity.shape)
        threshold = (float(ordered[cut, feature]) + float(ordered[cut + 1, feature])) / 2
        votes = np.where([lead[cut, feature] > 0, total > lead[cut, feature]], 1.0, -1.0)
        wrong = votes[(x[:, feature] > np.float64(threshold)).view(np.uint8)] != signs
        error = weights @ wrong
        say = rate * np.log((1 - error) / error) if 0 < error < 0.5 else float(error == 0)
        stumps.append((feature, threshold, *(say * votes)))
        if not 0 < error < 0.5:
            break
        weights = weights * np.exp(say * wrong)
        weights /= weights.sum()
    features, thresholds, *leaves = np.array(stumps).T
    roots = 3 * np.arange(len(stumps), dtype=np.int32)
    children = roots[:, None, None] + np.array([[1, 2], [1, 1], [2, 2]], np.int32)
    values = np.c_[np.zeros(len(stumps)), *leaves].ravel()
    return Trees(
        roots, features.astype(np.int32).repeat(3), thresholds.repeat(3), children.reshape(-1, 2), values
    )
