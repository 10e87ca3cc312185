"""Find the nuclei in H&E patches."""

import hashlib
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import product
from numbers import Real
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFilter

from slideomics.errors import InputError
from slideomics.slides.pixels import rgb_batch

WEIGHTS = Path(__file__).with_name("nuclei.safetensors")

NETWORK_MPP = 0.5
# The network is trained on a range of scales, so resampling by a few percent would only blur.
SCALE_TOLERANCE = 0.1
MPP_RANGE = (0.05, 2.1)
# A second view, smaller and upside down, seldom mistakes the same fine texture for chromatin.
COARSE_ZOOM = 2 / 3

# Tiles bound the network's memory. Both are multiples of its stride, and the margin is wider than
# what a pixel's score depends on, so there are no seams.
TILE_PX = 1024
MARGIN_PX = 56

# The network can take a gap in collagen for a pale nucleus, and black padding for a dark one. Averaged over
# 2.5 µm, a nucleus absorbs some green and passes some blue.
MOST_GREEN, LEAST_BLUE = 215, 8
BLUR = ImageFilter.BoxBlur(2)


def nuclei_mask(rgb: NDArray[np.uint8] | Image.Image, mpp: float = 0.25) -> NDArray[np.bool_]:
    """Return a mask, (H, W) or (N, H, W), that is true on nuclei. Nuclei that touch may merge.

    Parameters
    ----------
    rgb
        H&E pixels as RGB bytes: an image (H, W, 3) or a batch (N, H, W, 3), of any size.
    mpp
        Their scale in µm/px.
    """
    pixels = rgb_batch(rgb)
    if not (isinstance(mpp, Real) and MPP_RANGE[0] <= mpp <= MPP_RANGE[1]):
        raise InputError(
            f"nuclei can be found at {MPP_RANGE[0]:g} to {MPP_RANGE[1]:g} µm/px, not at {mpp!r}; "
            "give the pixels' scale as mpp (about 0.25 at 40x, 0.5 at 20x)"
        )
    from slideomics.slides.nuclei_net import load  # Imports torch.

    mask = np.zeros(pixels.shape[:-1], bool)
    if mask.size:
        for index in np.ndindex(pixels.shape[:-3]):
            mask[index] = _rescaled_logits(load(WEIGHTS).logits, pixels[index], mpp / NETWORK_MPP) > 0
    return mask


@cache
def nuclei_weights_sha256() -> str:
    """Return the digest of the weights, to record beside whatever is measured with them."""
    return hashlib.sha256(WEIGHTS.read_bytes()).hexdigest()


Scorer = Callable[[NDArray[np.uint8]], NDArray[np.float32]]


def _rescaled_logits(score: Scorer, rgb: NDArray[np.uint8], zoom: float) -> NDArray[np.float32]:
    if abs(zoom - 1) < SCALE_TOLERANCE:
        return _combined_logits(score, rgb)
    return _zoomed(partial(_combined_logits, score), rgb, zoom)


def _combined_logits(score: Scorer, rgb: NDArray[np.uint8]) -> NDArray[np.float32]:
    """Average two views of pixels at the network's scale, and rule out what is nearly white or black."""
    coarse = _zoomed(partial(_tiled_logits, score), rgb[::-1, ::-1], COARSE_ZOOM)[::-1, ::-1]
    mean = np.asarray(Image.fromarray(rgb).filter(BLUR))
    stained = (mean[..., 1] <= MOST_GREEN) & (mean[..., 2] >= LEAST_BLUE)
    return np.where(stained, (_tiled_logits(score, rgb) + coarse) / 2, -1)


def _zoomed(score: Scorer, rgb: NDArray[np.uint8], zoom: float) -> NDArray[np.float32]:
    """Score a resized copy of the pixels, and return the scores at their own size."""
    image = Image.fromarray(rgb)
    size = max(1, round(image.width * zoom)), max(1, round(image.height * zoom))
    logits = score(np.asarray(image.resize(size, Image.Resampling.BICUBIC)))
    return np.asarray(Image.fromarray(logits).resize(image.size, Image.Resampling.BILINEAR))


def _tiled_logits(score: Scorer, rgb: NDArray[np.uint8]) -> NDArray[np.float32]:
    logits = np.empty(rgb.shape[:2], np.float32)
    for rows, columns in product(_spans(rgb.shape[0]), _spans(rgb.shape[1])):
        tile, with_margin, inner = zip(rows, columns, strict=True)
        logits[tile] = score(rgb[with_margin])[inner]
    return logits


def _spans(length: int) -> Iterator[tuple[slice, slice, slice]]:
    """Along one axis, yield each tile, the tile with its margins, and the first's place in the second."""
    for start in range(0, length, TILE_PX):
        stop, first = start + TILE_PX, max(0, start - MARGIN_PX)
        yield slice(start, stop), slice(first, stop + MARGIN_PX), slice(start - first, stop - first)
