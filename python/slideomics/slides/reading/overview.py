"""Shrink a scan to an overview, block by block and around any damage."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from slideomics.errors import InputError
from slideomics.slides.reading.levels import Level, coarsest
from slideomics.slides.reading.scan import Scan

# Blocks bound the memory, and share the work among threads.
BLOCK_PX = 512
FEWEST_BLOCKS_A_SIDE = 4
BLOCKS_AT_ONCE = 64

# Damage is traced to within this many level-0 pixels, which takes about 50 reads for a tile.
FINEST_DAMAGE_PX = 64
MAX_FAILED_READS = 5000
# A level may stand in for a damaged one unless it is this many times coarser than the overview.
COARSEST_STAND_IN = 4


@dataclass(frozen=True)
class Overview:
    """A small picture of a scan's bounds."""

    pixels: NDArray[np.uint8]
    """RGB, or RGBA if part of the bounds was not scanned or is lost."""
    lost: NDArray[np.bool_]
    """Where every level is damaged."""


def shrink(scan: Scan, downsample: float) -> Overview:
    """Return the bounds at about `downsample`."""
    level = coarsest(scan.levels, downsample)
    corner, extent = np.reshape(scan.bounds_px, (2, 2)) / level.downsample
    extent = extent.clip(1).astype(int)
    size = np.ceil(extent * level.downsample / downsample).astype(int)
    block = np.ceil(size / np.ceil(extent / BLOCK_PX).clip(FEWEST_BLOCKS_A_SIDE)).astype(int)
    columns, rows = np.ceil(size / block).astype(int)
    scale = level.downsample
    canvas = _Canvas(scan.path, block * (columns, rows), corner * scale, extent / size * scale)
    corners = block * np.indices((columns, rows)).T.reshape(-1, 2)

    # Its own level comes first: a part of a damaged block may well be intact.
    stored = [other for other in scan.levels if other.reduction == 1 and other.index != level.index]
    finer = [other for other in reversed(stored) if other.index < level.index]
    coarser = [
        other for other in stored if level.downsample < other.downsample <= COARSEST_STAND_IN * downsample
    ]
    for batch in np.array_split(corners, math.ceil(len(corners) / BLOCKS_AT_ONCE)):
        for row in canvas.draw(level, batch, block):
            canvas.mend([level, *finer], coarser, batch[row], block)

    pixels = canvas.pixels[: size[1], : size[0]]
    pixels = pixels[..., :3] if pixels[..., 3].all() else pixels
    return Overview(np.ascontiguousarray(pixels), canvas.lost[: size[1], : size[0]])


class _Canvas:
    """An RGBA overview in the making. Its corner and the step of a pixel count level-0 pixels."""

    def __init__(
        self,
        path: Path,
        size: NDArray[np.int64],
        corner_px: NDArray[np.float64],
        step_px: NDArray[np.float64],
    ) -> None:
        self.path, self.corner_px, self.step_px = path, corner_px, step_px
        self.pixels = np.empty((size[1], size[0], 4), np.uint8)
        self.lost = np.zeros((size[1], size[0]), bool)
        self.failed_reads = 0

    def draw(self, level: Level, corners: NDArray[np.int64], size: NDArray[np.int64]) -> list[int]:
        """Draw blocks of one size from a level, and return the rows of those that are damaged."""
        boxes = np.hstack([self.corner_px + self.step_px * at for at in (corners, corners + size)])
        width, height = size.tolist()
        blocks = np.empty((len(corners), height, width, 4), np.uint8)
        damage = level.read(boxes / level.downsample, blocks)
        self.failed_reads += len(damage)
        if self.failed_reads > MAX_FAILED_READS:
            raise InputError(
                f"{self.path}: too much is damaged to find the tissue; for one, {damage[min(damage)]}. "
                "Copy or scan the slide again."
            )
        for (x, y), block in zip(corners.tolist(), blocks, strict=True):
            self.pixels[y : y + height, x : x + width] = block
        return list(damage)

    def mend(
        self, fine: list[Level], coarse: list[Level], corner: NDArray[np.int64], size: NDArray[np.int64]
    ) -> None:
        """Draw a block from the first fine level that is intact there, or else its quarters."""
        side_px = (size * self.step_px).max()
        last = side_px <= FINEST_DAMAGE_PX or size.max() == 1
        for level in fine + coarse if last else fine:
            affordable = last or side_px / level.downsample <= 4 * BLOCK_PX
            if affordable and not self.draw(level, corner[None], size):
                return
        if last:
            (x, y), (width, height) = corner, size
            self.lost[y : y + height, x : x + width] = True
            self.pixels[y : y + height, x : x + width] = 255, 255, 255, 0
            return
        half = size // 2
        for second in np.ndindex(2, 2):
            quarter = np.where(second, size - half, half)
            if quarter.all():
                self.mend(fine, coarse, corner + half * second, quarter)
