"""Images that have no tiles for OpenSlide to read, and so are held whole."""

import warnings
from pathlib import Path

import numpy as np
import openslide
import tifffile
from numpy.typing import NDArray
from PIL import Image
from tifffile import COMPRESSION, PHOTOMETRIC, RESUNIT

from slideomics import _core
from slideomics.errors import InputError
from slideomics.slides.reading.levels import MAX_TILE_PIXELS

FLAT_SUFFIXES = (".png", ".jpg", ".jpeg")
TIFF_SUFFIXES = (".tif", ".tiff")

# About 12,000 px a side, which takes 0.6 GB to hold and twice that to load.
MAX_FLAT_PIXELS = 150_000_000


class FlatSlide(openslide.ImageSlide):
    """An image in memory, with the properties that OpenSlide would give its scale."""

    def __init__(self, image: Image.Image, properties: dict[str, str]) -> None:
        super().__init__(image)
        self._properties = properties

    @property
    def properties(self) -> dict[str, str]:
        return self._properties


def open_flat(path: Path) -> FlatSlide:
    """Load a TIFF, PNG or JPEG image as a slide of one level."""
    try:
        if path.suffix.lower() in FLAT_SUFFIXES:
            return FlatSlide(_picture(path), {})
        with tifffile.TiffFile(path) as tiff:
            return FlatSlide(_tiff(tiff.pages.first), _scale(tiff.pages.first))
    except (InputError, Image.DecompressionBombError) as error:
        cause = error if isinstance(error, InputError) else _too_large()
        raise InputError(f"{path}: {cause}. Convert it to an RGB tiled TIFF with JPEG tiles.") from None
    except Exception as error:
        # On a malformed file, tifffile, Pillow and their codecs raise almost anything.
        raise InputError(f"{path}: the image is damaged or incomplete ({error}). Copy it again.") from None


def _too_large() -> InputError:
    return InputError(f"an image that is read whole may have {MAX_FLAT_PIXELS:,} pixels, and this has more")


def _check_jpeg(stream: bytes, tables: bytes = b"") -> None:
    """Pillow and tifffile would paper over bad entropy data."""
    if cause := _core.jpeg_damage(tables, stream):
        raise ValueError(cause)


def _picture(path: Path) -> Image.Image:
    with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
        with Image.open(path, formats=("PNG", "JPEG")) as image:
            if image.width * image.height > MAX_FLAT_PIXELS:
                raise _too_large()
            if image.format == "PNG":
                image.verify()
            else:
                _check_jpeg(path.read_bytes())
        # An image cannot be loaded once it has been verified.
        with Image.open(path) as image:
            if image.mode == "I;16":
                return Image.fromarray(_bytes_of(np.asarray(image), 16))
            return image.convert("RGBA" if image.has_transparency_data else "RGB")


def _tiff(page: tifffile.TiffPage) -> Image.Image:
    if page.imagewidth * page.imagelength * page.imagedepth > MAX_FLAT_PIXELS:
        raise _too_large()
    jpeg = page.compression == COMPRESSION.JPEG
    colour = page.photometric == PHOTOMETRIC.RGB or (jpeg and page.photometric == PHOTOMETRIC.YCBCR)
    grey = page.photometric in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.PALETTE) and page.samplesperpixel == 1
    if not (grey or (colour and page.samplesperpixel in (3, 4))) or page.dtype not in ("u1", "u2"):
        raise InputError("the image is not RGB or grey with 8 or 16 bits a sample")
    _check_segments(page)
    if jpeg:
        for start, length in zip(page.dataoffsets, page.databytecounts, strict=True):
            page.parent.filehandle.seek(start)
            _check_jpeg(page.parent.filehandle.read(length), page.jpegtables or b"")
    pixels = page.asarray(squeeze=False)[:, 0].transpose(1, 2, 0, 3)
    pixels = pixels.reshape(page.imagelength, page.imagewidth, -1)
    if page.photometric == PHOTOMETRIC.PALETTE:
        return Image.fromarray(_bytes_of(np.asarray(page.colormap).T, 16)[pixels[..., 0]])
    return Image.fromarray(_bytes_of(pixels[..., 0] if grey else pixels, page.bitspersample))


def _scale(page: tifffile.TiffPage) -> dict[str, str]:
    if page.resolutionunit == RESUNIT.NONE or "XResolution" not in page.tags:
        return {}
    densities = zip("xy", page.get_resolution(RESUNIT.MICROMETER), strict=True)
    return {f"openslide.mpp-{axis}": str(1 / density) for axis, density in densities if density}


def _check_segments(page: tifffile.TiffPage) -> None:
    """tifffile would paint a missing strip or tile black, and allocate whatever one claims."""
    if page.tilewidth * page.tilelength * page.tiledepth > MAX_TILE_PIXELS:
        raise ValueError(f"its tiles claim {page.tilewidth:,} × {page.tilelength:,} px")
    segments = zip(page.dataoffsets, page.databytecounts, strict=True)
    present = sum(0 < start < start + length <= page.parent.filehandle.size for start, length in segments)
    if present != np.prod(page.chunked):
        raise ValueError("strips or tiles are missing")


def _bytes_of(samples: NDArray[np.integer], bits: int) -> NDArray[np.uint8]:
    scaled = samples >> (bits - 8) if bits > 8 else samples * (255 // (2**bits - 1))
    return scaled.astype(np.uint8, copy=False)
