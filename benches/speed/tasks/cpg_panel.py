"""Choosing a CpG panel. Each side gets the matrix in the memory order that suits it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benches.speed.inputs.methylation import SAMPLES, BetaCohort, beta_cohort
from benches.speed.task import Command, Staged, Task
from benches.speed.tasks.methylation import BETA_SIZES

BLOCK_SITES = 256

Values = NDArray[np.float32]
Labels = NDArray[np.int64]
Work = Callable[[], object]


def _labels(samples: list[str]) -> Labels:
    return np.array([sample.endswith("01A") for sample in samples], np.int64)


def _read_ours(cohort: BetaCohort) -> tuple[Values, Labels]:
    from slideomics.files.matrices import read_matrix

    matrix = read_matrix(cohort.betas)
    return matrix.values.astype(np.float32, copy=False), _labels(matrix.samples)


def _read_rows(cohort: BetaCohort) -> tuple[Values, Labels]:
    import polars as pl

    frame = pl.read_parquet(cohort.betas).drop("probe")
    return frame.to_numpy(order="c"), _labels(frame.columns)


def numpy_in_blocks(values: Values) -> NDArray[np.bool_]:
    """Prune, fill and binarise a row-major matrix in one pass, a cache's worth at a time."""
    states, kept = np.empty(values.shape, bool), 0
    sample_gaps = np.zeros(values.shape[1], int)
    for start in range(0, len(values), BLOCK_SITES):
        block = values[start : start + BLOCK_SITES]
        gaps = np.isnan(block)
        missing = gaps.sum(1, dtype=np.uint16)
        keep = missing <= 0.15 * values.shape[1]
        high = np.fmax(block, 0).sum(1) > 0.3 * (values.shape[1] - missing)
        sample_gaps += gaps[keep].sum(0, dtype=np.uint16)
        done = ((block > np.float32(0.3)) | (gaps & high[:, None]))[keep]
        states[kept : kept + len(done)] = done
        kept += len(done)
    assert (sample_gaps <= 0.15 * kept).all()
    return states[:kept]


def scikit_tree(columns: Values, labels: Labels) -> list[int]:
    from sklearn.tree import DecisionTreeClassifier

    tree = DecisionTreeClassifier(criterion="entropy", max_depth=2, class_weight="balanced", random_state=0)
    return [site for site in tree.fit(columns, labels, check_input=False).tree_.feature if site >= 0]


def scikit_selection(values: Values, labels: Labels) -> list[int]:
    columns, chosen = numpy_in_blocks(values).astype(np.float32).T, set()
    while len(chosen) < 10:
        for site in scikit_tree(columns, labels):
            if len({columns[labels == label, site].mean() >= 0.5 for label in (0, 1)}) == 2:
                chosen.add(site)
            columns[:, site] = 0
    return sorted(chosen)


def our_packing(cohort: BetaCohort) -> Callable[[], Any]:
    from slideomics.methylation.packed import Betas, pack

    values, _ = _read_ours(cohort)
    return lambda: pack(Betas.of(values))


def numpy_packing(cohort: BetaCohort) -> Work:
    return partial(numpy_in_blocks, _read_rows(cohort)[0])


def our_tree(cohort: BetaCohort) -> Work:
    from slideomics.methylation.packed import Betas, pack
    from slideomics.methylation.site_trees import SiteTrees

    values, labels = _read_ours(cohort)
    trees = SiteTrees(pack(Betas.of(values)), labels)
    return lambda: list(trees.grow(1))


def scikit_one_tree(cohort: BetaCohort) -> Work:
    values, labels = _read_rows(cohort)
    return partial(scikit_tree, numpy_in_blocks(values).astype(np.float32).T, labels)


def our_selector(cohort: BetaCohort) -> Work:
    from slideomics.methylation import CpGSelector

    values, labels = _read_ours(cohort)
    return partial(CpGSelector().fit, values.T, labels)


def scikit_selector(cohort: BetaCohort) -> Work:
    return partial(scikit_selection, *_read_rows(cohort))


def scikit_panels(cohort: BetaCohort) -> None:
    """Only the selection, in five folds and on all samples: no model, metrics or report."""
    values, labels = _read_rows(cohort)
    for fold in range(6):
        training = np.arange(len(labels)) % 5 != fold
        scikit_selection(values.compress(training, 1), labels[training])


_task = partial(Task, unit=BETA_SIZES, sizes=SAMPLES, inputs=beta_cohort)
TASKS = [
    _task(
        "Prune, fill and binarise",
        ours=Staged(our_packing),
        peers={"numpy in blocks": Staged(numpy_packing)},
        one_core=True,
    ),
    _task(
        "One tree on the bits",
        ours=Staged(our_tree),
        peers={"scikit-learn": Staged(scikit_one_tree)},
        one_core=True,
    ),
    _task(
        "`CpGSelector`",
        ours=Staged(our_selector),
        peers={"numpy and scikit-learn": Staged(scikit_selector)},
        one_core=True,
    ),
    _task(
        "`slideomics panel`",
        ours=Command(lambda cohort: ["panel", cohort.betas, "--out", "out"]),
        peers={"numpy and scikit-learn": scikit_panels},
    ),
]
