"""Curves and box plots of held-out predictions."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image
from scipy.special import expit

from slideomics.evaluation.intervals import each_kind, share_interval
from slideomics.evaluation.loop import Validation
from slideomics.evaluation.metrics import precision_recall_curve, roc_curve
from slideomics.evaluation.protocol import Floats
from slideomics.report.charts import BELOW_PX, DASHES, chart, draw_boxes, name_rows
from slideomics.report.sheets import key, sheet
from slideomics.report.style import BLUE, COLOURS, PALE, SKY, WIDEST_PANEL_PX, colour

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_CURVES = len(COLOURS)
_LINES = (("-", "━━━"), ((0, (5, 1, 1, 1)), "━·━"), ((0, (1, 1)), "┅┅┅"))
"""With their symbols. For two models each, so that the two blues and oranges differ in more than shade."""
_ROWS_A_BIN = 20
_LIMITS: dict[str, Any] = {
    "xlim": (-0.02, 1.02),
    "ylim": (-0.02, 1.02),
    "xticks": [0, 0.5, 1],
    "yticks": [0, 0.5, 1],
}


def curves(results: Sequence[Validation[Any]]) -> bytes:
    results, labels = results[:MOST_CURVES], results[0].outcomes.labels
    panels: list[Image.Image] = []
    with chart(panels, title="ROC") as axes:
        for index, result in enumerate(results):
            axes.plot(*roc_curve(labels, result.log_odds), **_look(index))
        axes.plot([0, 1], [0, 1], **DASHES)
        axes.set(xlabel="False positive rate", ylabel="True positive rate", **_LIMITS)
    with chart(panels, title="Precision and recall") as axes:
        for index, result in enumerate(results):
            recalls, precisions = precision_recall_curve(labels, result.log_odds)
            axes.step(np.r_[0, recalls], np.r_[precisions[0], precisions], **_look(index))
        axes.axhline(labels.mean(), **DASHES)
        axes.set(xlabel="Recall", ylabel="Precision", **_LIMITS)
    with chart(panels, title="Calibration") as axes:
        _calibration(axes, results[0])
    keys = (key(_LINES[index // 2][1], colour(index), result.model) for index, result in enumerate(results))
    return sheet(keys, panels)


def _look(index: int) -> dict[str, Any]:
    return {
        "color": colour(index),
        "linestyle": _LINES[index // 2][0],
        "linewidth": 1.4 if index else 2.2,
        "zorder": 2 if index else 3,
    }


def _calibration(axes: "Axes", result: Validation[Any]) -> None:
    """Plot the share of positives against the mean probability, in bins of equal size."""
    probabilities, outcomes = expit(result.log_odds), result.outcomes
    bins = np.array_split(np.argsort(probabilities), min(10, max(2, len(outcomes) // _ROWS_A_BIN)))
    share, low, high = np.array(
        [share_interval(outcomes.labels[b] == 1, outcomes.patients[b]) for b in bins]
    ).T
    axes.plot([0, 1], [0, 1], **DASHES)
    means = [probabilities[rows].mean() for rows in bins]
    axes.errorbar(means, share, [share - low, high - share], fmt="o", color=BLUE, ecolor=SKY, markersize=5)
    axes.set(xlabel="Predicted probability", ylabel="Share positive", **_LIMITS)


def bootstrap_boxes(runs: Mapping[str, Floats]) -> bytes:
    values = [max(each_kind(kinds), key=np.std, default=np.empty(0)) for kinds in runs.values()]
    panels: list[Image.Image] = []
    with chart(panels, WIDEST_PANEL_PX, BELOW_PX + 20 + 36 * len(runs)) as axes:
        boxes = draw_boxes(
            axes, values, PALE, positions=range(len(runs)), widths=0.6, whis=(2.5, 97.5), showfliers=False
        )
        boxes["boxes"][0].set_facecolor(SKY)
        axes.axvline(0.5, **DASHES)
        name_rows(axes, list(runs), 330)
        axes.locator_params("x", nbins=5)
        axes.set(xlabel="AUROC")
    return sheet(panels)
