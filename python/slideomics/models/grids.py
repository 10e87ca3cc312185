"""The classical models. Each grid lists its settings, as functions that fit one when called."""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache, partial
from itertools import product
from typing import Any

import numpy as np

from slideomics.evaluation.protocol import Floats, Labels
from slideomics.models.boosting import boost
from slideomics.models.perceptron import train_perceptron
from slideomics.models.predictors import Kernel, Linear, Predictor, Trees, squared_distances

Settings = list[Callable[[], Predictor]]
Grid = Callable[[Floats, Labels, int], Settings]
"""Given training rows, their labels and a seed, returns a function that fits each setting."""

COSTS = (0.001, 0.01, 0.1, 1, 10, 100)


def _fitted(estimator: Any, x: Floats, y: Labels) -> Any:
    # A grid holds settings that do not converge, and the search passes them over.
    with warnings.catch_warnings(action="ignore"):
        return estimator.fit(x, y)


def _linear(model: Any) -> Linear:
    return Linear(model.coef_[0], float(model.intercept_[0]))


def _each(fit: Callable[..., Predictor], *options: Iterable[Any]) -> Settings:
    return [partial(fit, *setting) for setting in product(*options)]


def lasso(x: Floats, y: Labels, seed: int) -> Settings:
    from sklearn.linear_model import LogisticRegression

    def fit(cost: float) -> Linear:
        model = LogisticRegression(C=cost, l1_ratio=1, solver="liblinear", tol=1e-3, random_state=seed)
        return _linear(_fitted(model, x, y))

    return _each(fit, COSTS)


def ridge(x: Floats, y: Labels, seed: int, costs: Iterable[float] = (0.0001, *COSTS[:4])) -> Settings:
    from sklearn.linear_model import LogisticRegression

    return _each(lambda cost: _linear(_fitted(LogisticRegression(C=cost, max_iter=300), x, y)), costs)


def _gram(x: Floats, kernel: str, gamma: float) -> Floats:
    return x @ x.T if kernel == "linear" else np.exp(-gamma * squared_distances(x, x))


def _machine(kernel: str, centres: Floats, gamma: float, weights: Floats, bias: float) -> Predictor:
    return Linear(weights @ centres, bias) if kernel == "linear" else Kernel(centres, gamma, weights, bias)


def svm(
    x: Floats,
    y: Labels,
    seed: int,
    kernels: Iterable[str] = ("linear", "rbf"),
    costs: Iterable[float] = COSTS,
    **options: Any,
) -> Settings:
    from sklearn.svm import SVC

    gamma = 1 / (x.shape[1] * (x.var() or 1))
    gram = cache(lambda kernel: _gram(x, kernel, gamma))

    def fit(kernel: str, cost: float) -> Predictor:
        model = _fitted(SVC(C=cost, kernel="precomputed", max_iter=200 * len(x), **options), gram(kernel), y)
        return _machine(kernel, x[model.support_], gamma, model.dual_coef_[0], float(model.intercept_[0]))

    return _each(fit, kernels, costs)


def least_squares_svm(x: Floats, y: Labels, seed: int, kernel: str, penalty: float) -> Settings:
    """Kernel ridge regression on the labels. The kernel's scale and width come from the rows' spread."""

    def fit() -> Predictor:
        spread = x.var(0).sum() or 1
        gram = _gram(x, kernel, gamma := 1 / (2 * spread))
        gram[np.diag_indices(len(x))] += penalty * (spread if kernel == "linear" else 1)
        return _machine(kernel, x, gamma, np.linalg.solve(gram, y - y.mean()), 0)

    return [fit]


def naive_bayes(x: Floats, y: Labels, seed: int) -> Settings:
    from sklearn.naive_bayes import BernoulliNB

    def fit() -> Linear:
        model = BernoulliNB().fit(x, y)
        above, below = model.feature_log_prob_, np.log1p(-np.exp(model.feature_log_prob_))
        weights, bias = np.diff(above - below, axis=0)[0], np.diff(below.sum(1) + model.class_log_prior_)[0]
        return Linear(weights, float(bias), binarised=True)

    return [fit]


def mlp(x: Floats, y: Labels, seed: int) -> Settings:
    return _each(partial(train_perceptron, x, y, seed), (0.001, 0.01, 0.1, 1, 10))


def forest(
    x: Floats, y: Labels, seed: int, sizes: tuple[int, ...] = (10, 50, 100, 150), **options: Any
) -> Settings:
    from sklearn.ensemble import RandomForestClassifier

    @cache
    def largest() -> Trees:
        return trees_of(RandomForestClassifier(max(sizes), random_state=seed, **options).fit(x, y))

    return _each(lambda size: _first(largest(), size), sizes)


def adaboost(x: Floats, y: Labels, seed: int) -> Settings:
    longest = cache(lambda rate: boost(x, y, rate, 200))
    return _each(lambda rate, rounds: _first(longest(rate), rounds), (0.01, 0.1, 1), (50, 100, 200))


def _first(trees: Trees, number: int) -> Trees:
    return replace(trees, roots=trees.roots[:number])


def trees_of(model: Any) -> Trees:
    """Copy a scikit-learn forest."""
    trees = [estimator.tree_ for estimator in model.estimators_]
    roots = np.cumsum([0, *(tree.node_count for tree in trees)])[:-1]
    children = np.vstack([np.c_[tree.children_left, tree.children_right] for tree in trees])
    starts = roots.repeat([tree.node_count for tree in trees])[:, None]
    return Trees(
        roots.astype(np.int32),
        np.concatenate([tree.feature for tree in trees]).clip(0).astype(np.int32),
        np.concatenate([tree.threshold for tree in trees]),
        np.where(children < 0, np.arange(len(children))[:, None], children + starts).astype(np.int32),
        np.concatenate([tree.value[:, 0, 1] for tree in trees]),
    )
