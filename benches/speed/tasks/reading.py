"""Reading patches. A peer reads the coarsest level that is faithful enough, and resizes with Pillow."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from benches.speed.inputs.slides import MEGAPIXELS, MPP, slide
from benches.speed.task import Task

BATCH = 32
SHARE_READ = 0.1
"""Of a slide's tissue: the patches nearest to its middle, which share tiles."""

Patches = NDArray[np.uint8]
Read = Callable[[int, int], ArrayLike]


@dataclass(frozen=True, eq=False)
class Reading:
    path: Path
    coords: NDArray[np.int64]
    patch_px: int
    out_px: int
    side_px: float
    """At level 0."""
    level: int = 0
    downsample: int = 1

    @property
    def size(self) -> tuple[int, int]:
        return (round(self.side_px / self.downsample),) * 2

    def sample(self) -> "Reading":
        return replace(self, coords=self.coords[:: math.ceil(len(self.coords) / 12)])


def with_openslide(job: Reading) -> Read:
    import openslide

    opened = openslide.OpenSlide(job.path)
    return lambda x, y: opened.read_region((x, y), job.level, job.size).convert("RGB")


def with_tiffslide(job: Reading) -> Read:
    import tiffslide

    opened = tiffslide.TiffSlide(job.path)
    return lambda x, y: opened.read_region((x, y), job.level, job.size)


def with_fastslide(job: Reading) -> Read:
    import fastslide

    opened, down = fastslide.FastSlide.from_file_path(job.path, cache=128 << 20), job.downsample
    return lambda x, y: opened.read_region((x // down, y // down), job.level, job.size).numpy()


def with_cucim(job: Reading) -> Read:
    from cucim.clara import CuImage

    opened = CuImage(str(job.path))
    return lambda x, y: opened.read_region((x, y), job.size, job.level)


def read_peer(opener: Callable[[Reading], Read], job: Reading) -> Patches:
    from PIL import Image

    read, batch = opener(job), np.empty((BATCH, job.out_px, job.out_px, 3), np.uint8)
    for row, (x, y) in enumerate(job.coords.tolist()):
        region = read(x, y)
        if job.size[0] != job.out_px:
            image = region if isinstance(region, Image.Image) else Image.fromarray(np.asarray(region))
            region = image.resize((job.out_px, job.out_px), Image.Resampling.BILINEAR)
        batch[row % BATCH] = np.asarray(region)
    return batch[: len(job.coords)]


def read_ours(job: Reading) -> Patches:
    from slideomics.slides import Slide

    with Slide(job.path) as opened:
        for start in range(0, len(job.coords), BATCH):
            batch = opened.read_patches(job.coords[start : start + BATCH], job.patch_px, MPP, job.out_px)
    return batch


def psnr(patches: Patches, job: Reading) -> float:
    """Compare with OpenSlide's level 0, resized in the peers' way."""
    reference = read_peer(with_openslide, replace(job, level=0, downsample=1))
    error = np.mean((patches.astype(np.float32) - reference) ** 2)
    return 10 * math.log10(255**2 / error) if error else math.inf


def plan(path: Path, patch_px: int, out_px: int, least_psnr: float) -> tuple[Reading]:
    import openslide

    from slideomics.slides import Slide

    with Slide(path) as opened, openslide.OpenSlide(path) as plain:
        coords, side_px = opened.patch_grid(patch_px, MPP), opened.patch_side_px(patch_px, MPP)
        downsamples = [round(each) for each in plain.level_downsamples]
    distances = np.abs(coords - np.median(coords, 0)).max(axis=1)
    block = np.sort(np.argsort(distances, kind="stable")[: math.ceil(SHARE_READ * len(coords))])
    job = Reading(path, coords[block], patch_px, out_px, side_px)
    # A peer need be no more faithful than we are.
    least_psnr = min(least_psnr, psnr(read_ours(job.sample()), job.sample()) - 0.5)
    for level, downsample in enumerate(downsamples[1:], 1):
        coarser = replace(job, level=level, downsample=downsample)
        if psnr(read_peer(with_openslide, coarser.sample()), coarser.sample()) < least_psnr:
            break
        job = coarser
    return (job,)


def patches_1024(folder: Path, size: int | Path) -> tuple[Reading]:
    return plan(*slide(folder, size), 1024, 224, least_psnr=44)


def patches_512(folder: Path, size: int | Path) -> tuple[Reading]:
    return plan(*slide(folder, size), 512, 512, least_psnr=35)


def patches_256(folder: Path, size: int | Path) -> tuple[Reading]:
    return plan(*slide(folder, size), 256, 256, least_psnr=35)


CELLS = {"1024 → 224 px": patches_1024, "512 px": patches_512, "256 px": patches_256}
PEERS = {
    "fastslide": with_fastslide,
    "cuCIM": with_cucim,
    "tiffslide": with_tiffslide,
    "OpenSlide": with_openslide,
}
TASKS = [
    Task(
        f"`read_patches`, {name}",
        "{} Mpx",
        MEGAPIXELS,
        inputs,
        read_ours,
        {peer: partial(read_peer, opener) for peer, opener in PEERS.items()},
        one_core=True,
        takes_slides=True,
    )
    for name, inputs in CELLS.items()
]
