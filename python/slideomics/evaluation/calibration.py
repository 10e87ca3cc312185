"""Platt scaling: from a ranking score to log odds."""

import numpy as np
from scipy.special import expit

from slideomics.evaluation.protocol import Floats, Labels

MIN_SLOPE = 0.01
"""Log odds for one standard deviation of the score, at the least."""


def platt(scores: Floats, labels: Labels) -> tuple[float, float]:
    """Return the slope and intercept that turn held-out `scores` into log odds.

    The slope stays positive: scores that tell nothing give the prevalence, not an upside-down heatmap.
    """
    from scipy.optimize import minimize

    positives, negatives = labels.sum(), (1 - labels).sum()
    # Platt's softened targets keep the fit finite when the scores separate the classes.
    targets = np.where(labels == 1, (positives + 1) / (positives + 2), 1 / (negatives + 2))
    centre, spread = scores.mean(), scores.std() or 1.0
    design = np.stack([(scores - centre) / spread, np.ones(len(scores))], 1)

    def loss(line: Floats) -> tuple[float, Floats]:
        log_odds = design @ line
        return np.sum(np.logaddexp(0, log_odds) - targets * log_odds), (expit(log_odds) - targets) @ design

    slope, intercept = minimize(
        loss, np.array([1.0, 0.0]), jac=True, bounds=[(MIN_SLOPE, None), (None, None)]
    ).x
    return float(slope / spread), float(intercept - slope * centre / spread)
