"""Give H&E patches the same stain colours and strengths, by Macenko's method."""

from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from slideomics import _core
from slideomics.slides.pixels import rgb_batch


class Fit(IntEnum):
    """What was done to a patch."""

    NORMALISED = 0
    CAPPED = 1
    """Normalised, but a faint stain was raised no more than fivefold."""
    UNCHANGED = 2
    """Copied, for want of stained pixels or of a second stain."""


def macenko(patches: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Normalise each of the RGB patches (N, H, W, 3), or one (H, W, 3), into a new array.

    A patch that is nearly blank, or shows one stain only, comes back unchanged.
    """
    return macenko_with_fits(patches)[0]


def macenko_with_fits(patches: NDArray[np.uint8]) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    """Return what `macenko` does, and each patch's `Fit`."""
    pixels = np.ascontiguousarray(rgb_batch(patches))
    out, fits = np.empty_like(pixels), np.full(pixels.shape[:-3], Fit.UNCHANGED, np.uint8)
    if pixels.size:
        batch = (-1, *pixels.shape[-3:])
        fits.flat[:] = _core.macenko(pixels.reshape(batch), out.reshape(batch))
    return out, fits


def fit_counts(fits: NDArray[np.uint8]) -> dict[str, int]:
    """Count the patches that were not normalised in full, as a feature file records them."""
    return {f"macenko_{fit.name.lower()}": int((fits == fit).sum()) for fit in (Fit.CAPPED, Fit.UNCHANGED)}
