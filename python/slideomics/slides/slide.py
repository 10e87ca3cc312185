"""A whole-slide image at a known physical scale: its tissue, and patches cut from it."""

import math
from contextlib import closing
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from slideomics.errors import InputError
from slideomics.files import PathLike
from slideomics.slides.grid import tissue_grid
from slideomics.slides.reading.flat import FLAT_SUFFIXES
from slideomics.slides.reading.levels import level_for_patches
from slideomics.slides.reading.overview import Overview, shrink
from slideomics.slides.reading.scan import Scan
from slideomics.slides.scale import positive, scale_of
from slideomics.slides.tissue import Tissue, find_tissue

# Longer suffixes come before the shorter ones that they end with.
SLIDE_SUFFIXES = (
    *(".ome.tif", ".ome.tiff", ".tif", ".tiff", ".svs", ".ndpi", ".mrxs", ".scn"),
    *(".bif", ".czi", ".dcm", ".vms", ".vmu", ".svslide", ".avs"),
    *FLAT_SUFFIXES,
)

OVERVIEW_MPP = 16
OVERVIEW_SIDE_PX = (768, 4096)
MAX_ENLARGEMENT = 4.1
MAX_PATCH_PX = 8192


def slide_id(path: PathLike) -> str:
    """Return the file's name without its slide extension. Other dots stay."""
    name = Path(path).name
    return next((name[: -len(end)] for end in SLIDE_SUFFIXES if name.lower().endswith(end)), name)


def overview_of(path: PathLike) -> NDArray[np.uint8]:
    """Return a small RGB or RGBA picture of a slide, even one whose scale is unknown."""
    with closing(Scan(Path(path))) as scan:
        return _overview(scan, math.inf).pixels


def _overview(scan: Scan, downsample: float) -> Overview:
    longest = max(scan.bounds_px[2:])
    fewest, most = OVERVIEW_SIDE_PX
    downsample = max(min(downsample, longest / fewest), longest / most, 1)
    # Pyramids and reduced JPEG decoding come in powers of two.
    return shrink(scan, 2 ** round(math.log2(downsample)))


class Slide:
    """A whole-slide image. Several threads may read from it at once.

    Coordinates are level-0 pixels from the corner of the whole canvas, as in OpenSlide.

    Parameters
    ----------
    path
        Any slide that OpenSlide reads, or a flat TIFF, PNG or JPEG image.
    mpp
        The scan's scale in µm/px, where the file lacks it or is wrong.

    Attributes
    ----------
    id
        The file's name without its extension.
    mpp, mpp_source
        The scale of level 0, and whether the "file" or the "user" gave it.
    size_px
        The width and height of level 0.
    bounds_px
        The x, y, width and height of the scanned part of the canvas.
    objective
        The objective's power, if the file states it.
    """

    def __init__(self, path: PathLike, mpp: float | None = None) -> None:
        self.path = Path(path)
        self.id = slide_id(path)
        self._scan = Scan(self.path)
        self.size_px = self._scan.size_px
        self.bounds_px = self._scan.bounds_px
        self.objective = positive(self._scan.properties, "openslide.objective-power")
        try:
            self.mpp, self.mpp_source = scale_of(self.path, self._scan.properties, self.objective, mpp)
        except InputError:
            self.close()
            raise
        self._overview: Overview | None = None
        self._tissue: dict[bool, Tissue] = {}

    def __repr__(self) -> str:
        return f"Slide({str(self.path)!r}, mpp={self.mpp:g})"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Release the file. Closing again does nothing."""
        self._scan.close()

    def overview(self) -> NDArray[np.uint8]:
        """Return a read-only picture of the bounds: RGB, or RGBA if part of them is unscanned or lost."""
        return self._shrunk().pixels

    def tissue(self, sensitive: bool = False) -> Tissue:
        """Return the tissue and the ink on the overview. `sensitive` keeps fainter tissue."""
        if sensitive not in self._tissue:
            overview = self.overview()
            mpp = self.mpp * self.bounds_px[2] / overview.shape[1]
            self._tissue[sensitive] = find_tissue(overview, mpp=mpp, sensitive=sensitive)
        return self._tissue[sensitive]

    def patch_side_px(self, patch_px: int, mpp: float) -> float:
        """Return the side, in level-0 pixels, of a patch of `patch_px` pixels at `mpp` µm/px."""
        _check_pixels("patch_px", patch_px)
        if not 0 < mpp < math.inf:
            raise InputError(f"mpp must be a positive number of µm/px, not {mpp}.")
        if self.mpp > mpp * MAX_ENLARGEMENT:
            raise InputError(
                f"{self.path}: a scan at {self.mpp:.4g} µm/px is too coarse for patches at {mpp:g} µm/px. "
                "Raise --mpp, or correct the scan's scale with --slide-mpp."
            )
        return patch_px * (mpp / self.mpp)

    def patch_grid(
        self, patch_px: int = 1024, mpp: float = 0.5, min_tissue: float = 0.4, sensitive: bool = False
    ) -> NDArray[np.int64]:
        """Return the top left corners (N, 2) of the whole patches with over `min_tissue` tissue."""
        step_px = self.patch_side_px(patch_px, mpp)
        x, y, width, height = self.bounds_px
        # What is lost may have been tissue. Its patches stay, so that reading them reports the damage.
        mask = self.tissue(sensitive).mask | self._shrunk().lost
        corners = tissue_grid(mask, size_px=(width, height), step_px=step_px, min_tissue=min_tissue)
        return corners + np.array([x, y])

    def read_patches(
        self, coords: ArrayLike, patch_px: int = 1024, mpp: float = 0.5, out_px: int = 224
    ) -> NDArray[np.uint8]:
        """Read the patches whose top left corners are `coords` (N, 2), as RGB (N, out_px, out_px, 3).

        Whatever was not scanned, or lies beyond the slide's edge, takes the slide's background colour.
        A damaged tile raises an `InputError`.
        """
        patches, damage, _ = self._read(coords, patch_px, mpp, out_px, None)
        if damage:
            raise InputError(f"{self.path}: {damage[min(damage)]}. Copy or scan the slide again.")
        return patches

    def read_intact_patches(
        self,
        coords: ArrayLike,
        patch_px: int = 1024,
        mpp: float = 0.5,
        out_px: int = 224,
        out: NDArray[np.uint8] | None = None,
    ) -> tuple[NDArray[np.uint8], dict[int, str]]:
        """Read as `read_patches` does, but zero each patch that touches a damaged tile or a hole.

        A hole is a tile of length zero that scanned tiles enclose.
        Returns the patches, in `out` if it is given, and the cause of the damage by row.
        """
        patches, damage, holes = self._read(coords, patch_px, mpp, out_px, out)
        patches[list(holes)] = 0
        return patches, dict(sorted((holes | damage).items()))

    def _read(
        self, coords: ArrayLike, patch_px: int, mpp: float, out_px: int, out: NDArray[np.uint8] | None
    ) -> tuple[NDArray[np.uint8], dict[int, str], dict[int, str]]:
        """Return the patches, then by row the damaged tiles and the holes that they touch."""
        side_px = self.patch_side_px(patch_px, mpp)
        _check_pixels("out_px", out_px)
        corners = np.asarray(coords, np.float64)
        shape = (len(corners) if corners.size else 0, out_px, out_px, 3)
        if out is None:
            out = np.empty(shape, np.uint8)
        elif (
            out.shape != shape
            or out.dtype != np.uint8
            or not (out.flags.c_contiguous and out.flags.writeable)
        ):
            raise InputError(f"out must be a writeable, C-contiguous uint8 array of shape {shape}.")
        if not corners.size:
            return out, {}, {}
        if corners.shape[1:] != (2,):
            raise InputError(f"coords must hold a row of x and y for each patch, not shape {corners.shape}.")
        on_slide = ((corners > -side_px) & (corners < self.size_px)).all(axis=1)
        if not on_slide.all():
            x, y = corners[~on_slide][0]
            raise InputError(
                f"{self.path}: the patch at ({x:.0f}, {y:.0f}) is outside the slide's {self.size_px[0]} × "
                f"{self.size_px[1]} px. Coordinates are x and y in level-0 pixels."
            )
        level = level_for_patches(self._open_scan().levels, side_px / out_px, self.mpp)
        if side_px / level.downsample > MAX_PATCH_PX:
            raise InputError(
                f"{self.path}: a patch of {side_px:,.0f} level-0 px is too large to read from this slide's "
                "levels. Lower --patch-px or --mpp."
            )
        boxes, holes = np.hstack([corners, corners + side_px]), self._scan.holes.get(level.index)
        return out, level.read(boxes / level.downsample, out), holes.under(boxes) if holes else {}

    def _shrunk(self) -> Overview:
        if self._overview is None:
            self._overview = _overview(self._open_scan(), OVERVIEW_MPP / self.mpp)
            self._overview.pixels.flags.writeable = False
        return self._overview

    def _open_scan(self) -> Scan:
        if not self._scan.levels:
            raise InputError(f"{self.path}: the slide has been closed.")
        return self._scan


def _check_pixels(name: str, pixels: int) -> None:
    if not isinstance(pixels, int | np.integer) or not 1 <= pixels <= MAX_PATCH_PX:
        raise InputError(f"{name} must be a whole number from 1 to {MAX_PATCH_PX:,}, not {pixels}.")
