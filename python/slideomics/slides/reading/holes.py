"""Tiles of length zero that scanned tiles enclose, unlike the unscanned margin of a sparse slide."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import tifffile
from numpy.typing import NDArray


@dataclass(frozen=True)
class Holes:
    """The holes of the file's level `index`, as a mask of its tiles."""

    index: int
    mask: NDArray[np.bool_]
    # A tile's width and height in level-0 pixels.
    tile_px: NDArray[np.float64]

    @classmethod
    def of(cls, page: tifffile.TiffPage, index: int, downsample: float) -> Self | None:
        """Return the holes of a tiled page, if it has any."""
        if all(page.databytecounts):
            return None
        # Few slides need SciPy, which is slow to import.
        from scipy.ndimage import binary_fill_holes

        rows, columns = -(-page.imagelength // page.tilelength), -(-page.imagewidth // page.tilewidth)
        scanned = np.reshape(page.databytecounts, (-1, rows, columns)).all(axis=0)
        # A gap that meets the margin at a corner belongs to the margin.
        mask = binary_fill_holes(scanned, np.ones((3, 3))) & ~scanned
        tile_px = np.array([page.tilewidth, page.tilelength], float) * downsample
        return cls(index, mask, tile_px) if mask.any() else None

    def under(self, boxes_px: NDArray[np.float64]) -> dict[int, str]:
        """Return, by row, a hole under each box (left, top, right, bottom) that has one."""
        # Rounding keeps a box that ends on a tile's edge out of that tile.
        tiles = (boxes_px / np.tile(self.tile_px, 2)).round(6).clip(0)
        spans = np.hstack([np.floor(tiles[:, :2]), np.ceil(tiles[:, 2:])]).astype(int)
        causes = {}
        for row, (left, top, right, bottom) in enumerate(spans.tolist()):
            for down, across in np.argwhere(self.mask[top:bottom, left:right])[:1]:
                place = f"column {left + across}, row {top + down}"
                causes[row] = f"in level {self.index}, the tile in {place} was not scanned"
        return causes
