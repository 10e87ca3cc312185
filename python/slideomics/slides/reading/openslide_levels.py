"""Levels read through OpenSlide, which knows every format."""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import openslide
from numpy.typing import NDArray
from PIL import Image

from slideomics import _core
from slideomics.errors import InputError
from slideomics.slides.reading.flat import FLAT_SUFFIXES, TIFF_SUFFIXES, open_flat
from slideomics.slides.reading.levels import Colour, Size

BILINEAR = Image.Resampling.BILINEAR


class DamagedRegionError(Exception):
    """OpenSlide could not read a region."""


class Handle:
    """An OpenSlide handle that outlives a damaged tile."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.slide = self._open()

    def _open(self) -> openslide.AbstractSlide:
        if not self.path.is_file():
            raise InputError(f"{self.path}: there is no such file.")
        if not self.path.stat().st_size:
            raise InputError(f"{self.path}: the file has 0 bytes. Copy or download it again.")
        try:
            return openslide.OpenSlide(self.path)
        except openslide.OpenSlideUnsupportedFormatError:
            if self.path.suffix.lower() in FLAT_SUFFIXES + TIFF_SUFFIXES:
                return open_flat(self.path)
            raise InputError(
                f"{self.path}: OpenSlide cannot read this file. Check that it is a complete, readable "
                "slide and was not cut short, or convert it to a tiled TIFF."
            ) from None
        except openslide.OpenSlideError as error:
            # OpenSlide lacks some codecs, such as WebP.
            if "compression" in str(error) and self.path.suffix.lower() in TIFF_SUFFIXES:
                return open_flat(self.path)
            raise InputError(
                f"{self.path}: OpenSlide cannot open this slide ({error}). "
                "Copy it again, or convert it to a tiled TIFF with JPEG tiles."
            ) from None

    def read(self, level: int, left: int, top: int, size: Size) -> Image.Image:
        """Read RGBA pixels from a corner given in the level's own pixels."""
        slide = self.slide
        try:
            return self._read(slide, level, left, top, size)
        except openslide.OpenSlideError:
            # One error spoils a handle for every thread, so only a private one shows whose fault it was.
            self.slide = self._open()
        try:
            with self._open() as private:
                return self._read(private, level, left, top, size)
        except openslide.OpenSlideError as error:
            raise DamagedRegionError(
                f"level {level} is damaged near its pixel ({left}, {top}): {error}"
            ) from None

    @staticmethod
    def _read(slide: openslide.AbstractSlide, level: int, left: int, top: int, size: Size) -> Image.Image:
        # OpenSlide divides the corner by its own downsample, and blurs by any fraction that remains.
        downsample = slide.level_downsamples[level]
        return slide.read_region((round(left * downsample), round(top * downsample)), level, size)


@dataclass
class OpenSlideLevel:
    """A level of any format."""

    handle: Handle
    index: int
    downsample: float
    background: Colour
    reduction: int = 1

    def read(self, boxes: NDArray[np.float64], out: NDArray[np.uint8]) -> dict[int, str]:
        with ThreadPoolExecutor(_core.threads()) as pool:
            causes = pool.map(self._fill, out, boxes.tolist())
            return {row: cause for row, cause in enumerate(causes) if cause}

    def _fill(self, image: NDArray[np.uint8], box: list[float]) -> str | None:
        left, top = math.floor(box[0]), math.floor(box[1])
        size = math.ceil(box[2]) - left, math.ceil(box[3]) - top
        inner = box[0] - left, box[1] - top, box[2] - left, box[3] - top
        try:
            region = self.handle.read(self.index, left, top, size)
        except DamagedRegionError as error:
            image[:] = 0
            return str(error)
        height, width, channels = image.shape
        opaque = Image.new("RGB", size, self.background)
        opaque.paste(region, mask=region)
        image[..., :3] = np.asarray(opaque.resize((width, height), BILINEAR, inner))
        if channels == 4:
            image[..., 3] = np.asarray(region.getchannel("A").resize((width, height), BILINEAR, inner))
        return None
