"""From a slide to its mask, grid and graph."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from benches.speed.inputs.slides import MEGAPIXELS, MPP, grid_points, random_points, slide, thumbnail
from benches.speed.task import Task

PATCH_PX, MIN_TISSUE, MAX_LENGTH = 1024, 0.4, 4000


def our_grid(path: Path) -> object:
    from slideomics.slides import Slide

    with Slide(path) as opened:
        return opened.patch_grid(PATCH_PX, MPP, MIN_TISSUE)


def tiatoolbox_grid(path: Path) -> object:
    from tiatoolbox.tools.patchextraction import SlidingWindowPatchExtractor

    return SlidingWindowPatchExtractor(
        path,
        patch_size=PATCH_PX,
        input_mask="otsu",
        resolution=MPP,
        units="mpp",
        within_bound=True,
        min_mask_ratio=MIN_TISSUE,
    ).coordinate_list


def our_mask(rgb: NDArray[np.uint8]) -> object:
    from slideomics.slides import tissue_mask

    return tissue_mask(rgb, mpp=16)


def tiatoolbox_mask(rgb: NDArray[np.uint8]) -> object:
    from tiatoolbox.tools.tissuemask import MorphologicalMasker

    return MorphologicalMasker(mpp=16).fit_transform([rgb])


def our_edges(points: NDArray[np.number]) -> object:
    from slideomics.slides import delaunay_edges

    return delaunay_edges(points, MAX_LENGTH)


def scipy_edges(points: NDArray[np.number]) -> object:
    from scipy.spatial import Delaunay

    starts, targets = Delaunay(points).vertex_neighbor_vertices
    sources = np.repeat(np.arange(len(points)), np.diff(starts))
    short = np.hypot(*(points[sources] - points[targets]).T) <= MAX_LENGTH
    return np.stack([sources[short], targets[short]])


_SLIDES = {"unit": "{} Mpx", "sizes": MEGAPIXELS, "takes_slides": True}
TASKS = [
    Task(
        "`Slide` and `patch_grid`",
        inputs=slide,
        ours=our_grid,
        peers={"tiatoolbox": tiatoolbox_grid},
        **_SLIDES,
    ),
    Task(
        "`tissue_mask` at 16 µm/px",
        inputs=thumbnail,
        ours=our_mask,
        peers={"tiatoolbox": tiatoolbox_mask},
        **_SLIDES,
    ),
    *(
        Task(
            f"`delaunay_edges`, {layout}",
            "{} points",
            (1_000, 10_000, 100_000),
            points,
            our_edges,
            {"SciPy": scipy_edges},
            one_core=True,
        )
        for layout, points in {"grid": grid_points, "random": random_points}.items()
    ),
]
