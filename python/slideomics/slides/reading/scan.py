"""A slide file's pixels, whatever their physical scale."""

import math
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from slideomics.errors import InputError
from slideomics.slides.reading.holes import Holes
from slideomics.slides.reading.levels import MAX_TILE_PIXELS, TOLERANCE, Level, Size, true_downsample
from slideomics.slides.reading.openslide_levels import Handle, OpenSlideLevel
from slideomics.slides.reading.tiff_levels import PLAIN_VENDORS, TiffLevel, read_directories

# A whole 75 mm glass slide at 0.1 µm/px is 750,000 px long.
MAX_SIDE_PX = 1_000_000


class Scan:
    """An open slide file: its metadata, its bounds, its levels from fine to coarse, and their holes."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._handle = Handle(path)
        slide = self._handle.slide
        # A vendor's own properties may have names that cannot be looked up.
        self.properties = {
            name: slide.properties[name] for name in slide.properties if name.startswith("openslide.")
        }
        self.size_px = slide.dimensions
        _check_sizes(path, slide.level_dimensions, self.properties)
        self.bounds_px = _bounds(self.properties, self.size_px)
        if min(self.bounds_px[2:]) < 1:
            raise InputError(f"{path}: the file holds no scanned tile. Copy or scan the slide again.")
        self.levels, self.holes = _levels(self._handle, self.properties)

    def close(self) -> None:
        levels, self.levels = self.levels, []
        if levels:
            self._handle.slide.close()


def _check_sizes(path: Path, sizes: Sequence[Size], properties: dict[str, str]) -> None:
    """Refuse absurd sizes, as OpenSlide ends the process when it cannot allocate a tile."""
    for index, (width, height) in enumerate(sizes):
        across, down = (
            int(properties.get(f"openslide.level[{index}].tile-{n}", 1)) for n in ("width", "height")
        )
        if not (0 < width <= MAX_SIDE_PX and 0 < height <= MAX_SIDE_PX):
            claim = f"{width:,} × {height:,} px, and a side may have 1 to {MAX_SIDE_PX:,}"
        elif across * down > MAX_TILE_PIXELS:
            claim = f"tiles of {across:,} × {down:,} px, and the limit is {MAX_TILE_PIXELS:,} px in all"
        else:
            continue
        raise InputError(f"{path}: the file claims {claim}. It is probably damaged; copy it again.")


def _bounds(properties: dict[str, str], size: Size) -> tuple[int, int, int, int]:
    """Return the x, y, width and height of the scanned part of the canvas."""
    x, y, width, height = (
        int(properties.get(f"openslide.bounds-{name}", whole))
        for name, whole in {"x": 0, "y": 0, "width": size[0], "height": size[1]}.items()
    )
    left, top = max(x, 0), max(y, 0)
    return left, top, min(x + width, size[0]) - left, min(y + height, size[1]) - top


def _levels(handle: Handle, properties: dict[str, str]) -> tuple[list[Level], dict[int, Holes]]:
    """Return the file's levels, with those that reduced decoding adds between them, and their holes."""
    red, green, blue = bytes.fromhex(properties.get("openslide.background-color", "FFFFFF"))
    background = red, green, blue
    sizes, reported = handle.slide.level_dimensions, handle.slide.level_downsamples
    downsamples = [true_downsample(sizes[0], *level) for level in zip(sizes, reported, strict=True)]
    plain = properties.get("openslide.vendor") in PLAIN_VENDORS
    direct, holes = read_directories(handle.path, sizes, downsamples, background) if plain else ({}, {})
    if properties.get("openslide.vendor") == "aperio":
        # OpenSlide redraws Aperio's missing coarse tiles from level 0, so every level shows that one's holes.
        holes = dict.fromkeys(range(len(sizes)), holes[0]) if 0 in holes else {}

    # JPEG 2000 decodes at half scale nearly as fast as the next level does, and without its further loss.
    kept = {0: downsamples[0]}
    for index, downsample in enumerate(downsamples[1:], 1):
        tiles = direct.get(max(kept))
        if not (tiles and tiles.jpeg2000 and 2 in tiles.reductions and downsample == 2 * kept[max(kept)]):
            kept[index] = downsample

    levels: list[Level] = []
    for index, (downsample, following) in zip(kept, pairwise([*kept.values(), math.inf]), strict=True):
        if tiles := direct.get(index):
            levels += [
                TiffLevel(tiles, index, reduction, downsample * reduction)
                for reduction in tiles.reductions
                if reduction == 1 or downsample * reduction * TOLERANCE < following
            ]
        else:
            levels.append(OpenSlideLevel(handle, index, downsample, background))
    return levels, holes
