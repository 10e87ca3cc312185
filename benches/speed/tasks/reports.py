"""Statistics, figures and pages, apart from the commands that make them."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benches.speed.inputs.features import feature_file, scores
from benches.speed.task import Staged, Task

Labels = NDArray[np.int64]
Scores = NDArray[np.float64]
Work = Callable[[], object]


def _validation(labels: Labels, log_odds: Scores) -> Any:
    from slideomics.cohort.cohort import Cohort
    from slideomics.evaluation.loop import Validation
    from slideomics.evaluation.protocol import Outcomes

    rows = np.arange(len(labels))
    outcomes = Outcomes.of(Cohort.of(f"P{row}" for row in rows).samples, labels)
    return Validation("y", "model", rows, outcomes, rows % 5, log_odds, [])


def our_bootstrap(labels: Labels, log_odds: Scores) -> Work:
    from slideomics.evaluation.metrics import bootstrap_aurocs

    result = _validation(labels, log_odds)
    return lambda: bootstrap_aurocs([result], 0)


def scipy_bootstrap(labels: Labels, log_odds: Scores) -> object:
    """All runs at once, through the rank sum. It knows nothing of folds or patients."""
    from scipy.stats import bootstrap, rankdata

    def auroc(labels: Labels, scores: Scores, axis: int) -> Scores:
        positives = labels.sum(axis)
        wins = (rankdata(scores, axis=axis) * labels).sum(axis) - positives * (positives + 1) / 2
        return wins / positives / (labels.shape[axis] - positives)

    return bootstrap((labels, log_odds), auroc, paired=True, n_resamples=1000, method="percentile")


def our_curves(labels: Labels, log_odds: Scores) -> Work:
    from slideomics.report.page import Page, Picture, Section
    from slideomics.report.validation_figures import curves

    result = _validation(labels, log_odds)
    return lambda: Page("Title", [], [Section("Curves", [Picture("curves", "", curves([result]))])]).write(
        Path.cwd()
    )


def scikit_curves(labels: Labels, log_odds: Scores) -> None:
    """The figure alone."""
    from matplotlib.figure import Figure
    from scipy.special import expit
    from sklearn.calibration import CalibrationDisplay
    from sklearn.metrics import PrecisionRecallDisplay, RocCurveDisplay

    figure = Figure((9, 3), 130, layout="constrained")
    displays = RocCurveDisplay, PrecisionRecallDisplay, CalibrationDisplay
    for display, axes in zip(displays, figure.subplots(1, 3), strict=True):
        display.from_predictions(labels, expit(log_odds), ax=axes)
    figure.savefig("curves.png")


def our_heatmap(slide: Any, _: Path) -> Work:
    from slideomics.report.heatmaps import Heatmap

    overview = _overview()

    def write() -> None:
        heatmap = Heatmap(slide, "y", slide.features[:, 0], 3)
        Path("heatmap.png").write_bytes(heatmap.picture("Title", overview, None))
        Path("heatmap.geojson").write_text(heatmap.geojson())

    return write


def matplotlib_heatmap(slide: Any, _: Path) -> Work:
    """The scores as one image over the overview, with no enlarged regions."""
    from matplotlib.figure import Figure

    overview, side = _overview(), slide.patch_side_px

    def write() -> None:
        columns, rows = (slide.coords // int(side)).T
        grid = np.full((rows.max() + 1, columns.max() + 1), np.nan)
        grid[rows, columns] = slide.features[:, 0]
        figure = Figure((9, 4.5), 130)
        for axes in figure.subplots(1, 2):
            axes.imshow(overview, extent=(0, 1, 1, 0))
            axes.set_axis_off()
        figure.colorbar(axes.imshow(grid, "RdBu_r", alpha=0.75, extent=(0, 1, 1, 0)))
        figure.savefig("heatmap.png")
        rings = slide.coords[:, None] + side * np.array([(0, 0), (1, 0), (1, 1), (0, 1), (0, 0)])
        tiles = [
            {
                "type": "Feature",
                "geometry": {"type": "Polygon", "coordinates": [ring]},
                "properties": {"y": score},
            }
            for ring, score in zip(rings.tolist(), slide.features[:, 0].tolist(), strict=True)
        ]
        Path("heatmap.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": tiles}))

    return write


def _overview() -> NDArray[np.uint8]:
    return np.random.default_rng(0).integers(150, 256, (1600, 1600, 3), np.uint8)


PATIENTS = (50, 500, 5_000)
TASKS = [
    Task(
        "1,000 bootstrap AUROCs",
        "{} patients",
        PATIENTS,
        scores,
        Staged(our_bootstrap),
        {"SciPy": scipy_bootstrap},
    ),
    Task(
        "Three curves, on a page",
        "{} patients",
        PATIENTS,
        scores,
        Staged(our_curves),
        {"scikit-learn": scikit_curves},
    ),
    Task(
        "A heatmap, PNG and GeoJSON",
        "{} patches",
        (80, 800, 8_000),
        feature_file,
        Staged(our_heatmap),
        {"matplotlib": Staged(matplotlib_heatmap)},
    ),
]
