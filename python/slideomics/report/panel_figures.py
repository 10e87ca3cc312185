"""The CpG-panel paper's figures. `classes` names the negative class and then the positive."""

import numpy as np
import polars as pl
from numpy.typing import NDArray
from PIL import Image
from scipy.cluster.hierarchy import ward

from slideomics.evaluation.protocol import Labels
from slideomics.methylation.components import Components
from slideomics.methylation.packed import Packed
from slideomics.report.charts import BELOW_PX, DASHES, chart, draw_boxes, name_rows
from slideomics.report.cluster_maps import Side, cluster_map
from slideomics.report.page import Picture
from slideomics.report.sheets import colour_scale, key, sheet
from slideomics.report.style import GREEN, HALF_PX, ORANGE

MOST_SITES_DRAWN = 20
MOST_SAMPLES_CLUSTERED = 2000
HISTOGRAM_VALUES = 4_000_000
_COLOURS = (GREEN, ORANGE)

Classes = tuple[str, str]


def overview_figures(
    packed: Packed, labels: Labels, components: Components, classes: Classes
) -> list[Picture]:
    sites = np.flatnonzero(~np.isnan(packed.means))
    shown = sites[:: -(-len(sites) * len(labels) // HISTOGRAM_VALUES)]
    which = "all" if len(shown) == len(sites) else "an even sample of"
    return [
        Picture(
            "histograms",
            f"The measured betas of {which} {len(shown):,} CpG sites, by class. Dashes mark the threshold.",
            _histograms(packed.betas.at(np.sort(shown)), labels, classes, packed.threshold),
        ),
        Picture(
            "pca",
            "The samples on the first principal components of all CpG sites.",
            _pca(components, labels, classes),
        ),
    ]


def site_figures(packed: Packed, labels: Labels, sites: pl.DataFrame, classes: Classes) -> list[Picture]:
    sites = sites.head(MOST_SITES_DRAWN)
    values, probes = packed.filled(sites["site"].to_numpy()), sites["probe"].to_list()
    return [
        Picture(
            "box_plots",
            "Each CpG site's betas by class: the median, the quartiles, and whiskers of up to 1.5 times "
            "their distance. The dashes mark the threshold.",
            _box_plots(values, labels, probes, classes, packed.threshold),
        ),
        Picture(
            "cluster_map",
            "Samples and CpG sites, clustered by Ward's method. Red is above the threshold and blue below.",
            _cluster_map(values, labels, probes, classes, packed.threshold),
        ),
    ]


def _legend(classes: Classes, symbols: str = "■■") -> list[Image.Image]:
    return [key(*entry) for entry in zip(symbols, _COLOURS, classes, strict=True)]


def _histograms(values: NDArray[np.float64], labels: Labels, classes: Classes, threshold: float) -> bytes:
    measured = [values[(labels == label)[:, None] & ~np.isnan(values)] for label in (0, 1)]
    histograms = [np.histogram(betas, 50, (0, 1), density=True) for betas in measured]
    top = 1.05 * np.nanmax([heights for heights, _ in histograms])
    panels: list[Image.Image] = []
    for label, betas in enumerate(measured):
        with chart(panels, HALF_PX, title=f"{classes[label]} ({(labels == label).sum():,})") as axes:
            axes.stairs(*histograms[label], fill=True, color=_COLOURS[label])
            axes.axvline(threshold, **DASHES)
            backing = {"facecolor": "white", "edgecolor": "none", "alpha": 0.8}
            axes.text(0.38, 0.96, _moments(betas), transform=axes.transAxes, va="top", bbox=backing)
            axes.locator_params("y", nbins=4)
            axes.set(xlabel="Beta", ylabel="Density", xlim=(0, 1), ylim=(0, top))
    return sheet(panels)


def _moments(betas: NDArray[np.float64]) -> str:
    mean, variance = betas.mean(), betas.var()
    standard = (betas - mean) / (np.sqrt(variance) or 1)
    cubes = standard * standard * standard
    return (
        f"mean {mean:.3f}\nvariance {variance:.3f}\n"
        f"skewness {cubes.mean():.2f}\nkurtosis {(cubes * standard).mean():.2f}"
    )


def _pca(components: Components, labels: Labels, classes: Classes) -> bytes:
    panels: list[Image.Image] = []
    for second in (1, 2):
        with chart(panels, HALF_PX, 460) as axes:
            # The smaller class goes on top.
            for label in np.argsort(-np.bincount(labels)):
                x, y = components.training_scores[labels == label][:, [0, second]].T
                axes.plot(x, y, "o^"[label], color=_COLOURS[label], markersize=4, alpha=0.75)
            axes.locator_params(nbins=5)
            axes.set(xlabel="Component 1", ylabel=f"Component {second + 1}")
    return sheet(_legend(classes, "●▲"), panels)


def _box_plots(
    values: NDArray[np.float64], labels: Labels, probes: list[str], classes: Classes, threshold: float
) -> bytes:
    panels: list[Image.Image] = []
    for sites in np.array_split(np.arange(len(probes)), 1 if len(probes) <= 4 else 2):
        with chart(panels, HALF_PX, BELOW_PX + 20 + 54 * len(sites)) as axes:
            for label, colour in enumerate(_COLOURS):
                places = np.arange(len(sites)) + 0.36 * (label - 0.5)
                draw_boxes(axes, values[labels == label][:, sites], colour, positions=places, widths=0.3)
            axes.axvline(threshold, **DASHES)
            name_rows(axes, [probes[site] for site in sites], 200)
            axes.set(xlabel="Beta", xlim=(-0.02, 1.02), xticks=[0, 0.5, 1])
    return sheet(_legend(classes), panels)


def _cluster_map(
    values: NDArray[np.float64], labels: Labels, probes: list[str], classes: Classes, threshold: float
) -> bytes:
    step = -(-len(values) // MOST_SAMPLES_CLUSTERED)
    values, labels, scale = values[::step], labels[::step], (0, threshold, 1)
    rows = Side(ward(values.T) if len(probes) > 1 else np.empty((0, 4)))
    columns = Side(ward(values), [_COLOURS[label] for label in labels])
    panel = cluster_map(values.T, scale, rows, columns, probes, "Samples", 60 + 26 * len(probes))
    return sheet(_legend(classes), [panel], [colour_scale("Beta", *scale)])
