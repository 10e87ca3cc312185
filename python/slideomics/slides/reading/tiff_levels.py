"""Levels whose JPEG or JPEG 2000 tiles the Rust core decodes itself, at full or reduced scale."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import inf, prod
from pathlib import Path

import numpy as np
import tifffile
from numpy.typing import NDArray

from slideomics import _core
from slideomics.errors import InputError
from slideomics.progress import log
from slideomics.slides.reading.holes import Holes
from slideomics.slides.reading.levels import Colour, Size

# Other vendors' TIFF files have overlapping, padded or displaced tiles, which only OpenSlide can place.
PLAIN_VENDORS = ("aperio", "generic-tiff")
REDUCTIONS = (1, 2, 4, 8)
APERIO_YCBCR, APERIO_RGB = tifffile.COMPRESSION.APERIO_JP2000_YCBC, tifffile.COMPRESSION.APERIO_JP2000_RGB


@dataclass(frozen=True)
class Tiles:
    """Where the tiles of one level lie in the file, and how they are coded."""

    path: Path
    index: int
    cache: _core.TileCache
    size: Size
    tile_size: Size
    offsets: NDArray[np.uint64]
    lengths: NDArray[np.uint64]
    jpeg2000: bool
    tables: bytes
    ycbcr: bool
    background: Colour

    @cached_property
    def complete(self) -> bool:
        """Whether every tile was scanned."""
        return bool(self.lengths.all())

    @property
    def reductions(self) -> list[int]:
        """The factors by which these tiles can be shrunk as they are decoded."""
        return [factor for factor in REDUCTIONS if not any(side % factor for side in self.tile_size)]


@dataclass
class TiffLevel:
    """The file's level `index`, decoded `reduction` times smaller than it is stored."""

    tiles: Tiles
    index: int
    reduction: int
    downsample: float

    def read(self, boxes: NDArray[np.float64], out: NDArray[np.uint8]) -> dict[int, str]:
        count, height, width, channels = out.shape
        rgb = out if channels == 3 else np.empty((count, height, width, 3), np.uint8)
        # A wavelet centres a reduced pixel on the first of those it stands for, not on their middle.
        shift = (1 - 1 / self.reduction) / 2 if self.tiles.jpeg2000 else 0
        try:
            damage = _core.read_tiles(self.tiles, self.reduction, self._shifted(boxes, shift), rgb)
        except InputError as error:
            raise InputError(
                f"{self.tiles.path}, level {self.index}: {error}. Copy or scan the slide again."
            ) from None
        if channels == 4:
            out[..., :3] = rgb
            out[..., 3] = 255 if self.tiles.complete else self._alpha(boxes, (width, height))
        return {row: f"in level {self.index}, {cause}" for row, cause in sorted(damage)}

    def _shifted(self, boxes: NDArray[np.float64], shift: float) -> NDArray[np.float64]:
        """Move the boxes right and down, but push no edge off the level and into the background."""
        ends = np.tile(self.tiles.size, 2) // self.reduction
        return np.ascontiguousarray(np.where(boxes < ends - shift, boxes + shift, np.maximum(boxes, ends)))

    def _alpha(self, boxes: NDArray[np.float64], out: Size) -> NDArray[np.uint8]:
        """Return 255 where a pixel's centre lies in a scanned tile, and 0 elsewhere."""

        def tiles_along(axis: int) -> tuple[NDArray[np.intp], int]:
            start, end, side = boxes[:, [axis]], boxes[:, [axis + 2]], self.tiles.tile_size[axis]
            centres = (start + (end - start) * (np.arange(out[axis]) + 0.5) / out[axis]) * self.reduction
            count = -(-self.tiles.size[axis] // side)
            return (centres // side).astype(np.intp).clip(0, count - 1), count

        (columns, per_row), (rows, _) = tiles_along(0), tiles_along(1)
        return (self.tiles.lengths[rows[:, :, None] * per_row + columns[:, None, :]] > 0) * np.uint8(255)


def read_directories(
    path: Path, sizes: Sequence[Size], downsamples: Sequence[float], background: Colour
) -> tuple[dict[int, Tiles], dict[int, Holes]]:
    """Return, by index, the tiles of the levels that can be read without OpenSlide, and any level's holes."""
    cache = _core.TileCache()
    try:
        with tifffile.TiffFile(path) as tiff:
            pages = [page.aspage() for page in tiff.pages]
            levels, holes = {}, {}
            for index, size in enumerate(sizes):
                same = [page for page in pages if page.is_tiled and _size(page) == size]
                for page in same:
                    _check_count(path, page)
                if same and (found := Holes.of(same[0], index, downsamples[index])):
                    holes[index] = found
                if len(same) == 1 and _is_plain(same[0]):
                    levels[index] = _tiles(path, index, cache, same[0], background)
    except InputError:
        raise
    except Exception as error:
        # A malformed tag makes tifffile raise almost anything, in a file that OpenSlide has accepted.
        log.debug("%s is left to OpenSlide: %r", path, error)
        return {}, {}
    # Aperio's coarse tiles are corrupt above a missing one; OpenSlide redraws them from finer levels.
    with_gaps = [index for index, tiles in levels.items() if not tiles.complete]
    direct = {
        index: tiles for index, tiles in levels.items() if index == 0 or index < min(with_gaps, default=inf)
    }
    return direct, holes


def _size(page: tifffile.TiffPage) -> Size:
    return page.imagewidth, page.imagelength


def _check_count(path: Path, page: tifffile.TiffPage) -> None:
    """With a wrong size, OpenSlide would shear the picture or pad it with millions of empty tiles."""
    if not prod(page.chunked) == len(page.dataoffsets) == len(page.databytecounts):
        raise InputError(
            f"{path}: a level claims {page.imagewidth:,} × {page.imagelength:,} px, which its tiles do not "
            "fit. It is probably damaged; copy it again."
        )


def _is_plain(page: tifffile.TiffPage) -> bool:
    return (
        page.compression in (tifffile.COMPRESSION.JPEG, APERIO_YCBCR, APERIO_RGB)
        and page.photometric in (tifffile.PHOTOMETRIC.RGB, tifffile.PHOTOMETRIC.YCBCR)
        and page.planarconfig == tifffile.PLANARCONFIG.CONTIG
        and (page.samplesperpixel, page.bitspersample, page.imagedepth) == (3, 8, 1)
    )


def _tiles(
    path: Path, index: int, cache: _core.TileCache, page: tifffile.TiffPage, background: Colour
) -> Tiles:
    jpeg2000 = page.compression != tifffile.COMPRESSION.JPEG
    ycbcr = page.compression == APERIO_YCBCR if jpeg2000 else page.photometric == tifffile.PHOTOMETRIC.YCBCR
    return Tiles(
        path=path.absolute(),
        index=index,
        cache=cache,
        size=_size(page),
        tile_size=(int(page.tilewidth), int(page.tilelength)),
        offsets=np.array(page.dataoffsets, np.uint64),
        lengths=np.array(page.databytecounts, np.uint64),
        jpeg2000=jpeg2000,
        tables=bytes(memoryview(page.jpegtables or b"")),
        ycbcr=ycbcr,
        background=background,
    )
