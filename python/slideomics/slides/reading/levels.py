"""The resolutions at which a scan can be read, and the choice among them."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

Size = tuple[int, int]
Colour = tuple[int, int, int]

# Scales this close count as equal, as 0.2527 µm/px is taken for 0.25.
TOLERANCE = 1.02

# Down to this scale, a microscope's own blur hides how a level was filtered.
BLURRED_MPP = 0.55

# Tiles are decoded whole, so their size bounds the memory.
MAX_TILE_PIXELS = 8192**2


class Level(Protocol):
    """One resolution of a scan."""

    # Which of the file's levels this is.
    index: int
    downsample: float
    # How many times smaller than it is stored the level is decoded.
    reduction: int

    def read(self, boxes: NDArray[np.float64], out: NDArray[np.uint8]) -> dict[int, str]:
        """Resize each box (left, top, right, bottom, in this level's pixels) into an image of `out`.

        Unscanned pixels take the background colour, and zero in a fourth channel if `out` has one.
        A box that touches a damaged tile is zeroed, and its row is returned with the cause.
        """
        ...


def true_downsample(full: Size, level: Size, reported: float) -> float:
    """Undo the rounding of a level's size: 4003 px shrunk to 1000 px is a factor of 4, not 4.003."""
    whole = max(round(reported), 1)
    fits = all(abs(side / whole - shrunk) <= 1 for side, shrunk in zip(full, level, strict=True))
    return float(whole) if fits else reported


def coarsest(levels: Sequence[Level], downsample: float) -> Level:
    """Return the coarsest level that is at least as fine as `downsample`, or else the finest.

    `levels` run from fine to coarse.
    """
    fine_enough = [level for level in levels if level.downsample <= downsample * TOLERANCE]
    return fine_enough[-1] if fine_enough else levels[0]


def level_for_patches(levels: Sequence[Level], downsample: float, scan_mpp: float) -> Level:
    """Return the coarsest level that is twice as fine as `downsample`, or as fine and blurred by the optics.

    With less to spare, a patch would show how its level was filtered, and differ from one cut from level 0.
    """
    return coarsest(levels, max(downsample / 2, min(downsample, BLURRED_MPP / scan_mpp)))
