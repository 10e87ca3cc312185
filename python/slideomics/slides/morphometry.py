"""Descriptors of single nuclei, and the encoder that makes a patch's features of them."""

import hashlib
import threading
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from slideomics import _core
from slideomics.errors import InputError
from slideomics.slides.nuclei import nuclei_mask, nuclei_weights_sha256

DESCRIPTORS = tuple(_core.MORPHOMETRY_NAMES)
"""The columns of a nucleus's row and of a patch's. The first is the patch's density of nuclei."""
MOST_SAMPLED = 2000
COARSEST_SCAN_MPP = 1.1
"""Scans at 10x are near 1 µm/px. Enlarging a coarser one adds no detail."""


def label_nuclei(mask: NDArray[np.bool_], mpp: float) -> NDArray[np.uint32]:
    """Number the nuclei of a mask (H, W) from 1, in the order of `measure_nuclei`'s rows.

    Touching nuclei are parted. Specks, and nuclei that the patch's edge cuts, get 0.
    """
    return _core.label_nuclei(_checked(mask), mpp).reshape(mask.shape)


def measure_nuclei(rgb: NDArray[np.uint8], mask: NDArray[np.bool_], mpp: float) -> NDArray[np.float32]:
    """Return a row of `DESCRIPTORS` for each nucleus of an H&E patch (H, W, 3) at `mpp` µm/px."""
    mask = _checked(mask)
    if rgb.dtype != np.uint8 or rgb.shape != (*mask.shape, 3):
        raise InputError(f"the patch is {rgb.dtype} {rgb.shape}; its mask needs uint8 {(*mask.shape, 3)}")
    return _core.measure_nuclei(np.ascontiguousarray(rgb), mask, mpp).reshape(-1, len(DESCRIPTORS))


def _checked(mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    if mask.dtype != bool or mask.ndim != 2:
        raise InputError(f"the mask is {mask.dtype} {mask.shape}; give booleans of shape (H, W)")
    # Pillow's booleans are bytes of 255, which are not Rust's.
    return np.ascontiguousarray(mask.view(np.uint8) != 0)


def patch_features(nuclei: NDArray[np.float32]) -> NDArray[np.float64]:
    """Average a patch's nuclei. With none, every feature is zero."""
    return np.asarray(nuclei.sum(0, np.float64) / max(1, len(nuclei)))


class Morphometry:
    """Stands where an `Encoder` does in `extract`, and works on the CPU."""

    name = "morphometry"
    runtime = "torch"
    device = "cpu"
    width = len(DESCRIPTORS)
    batch_size = 1

    def __init__(self, patch_px: int, mpp: float, input_px: int | None, weights: Path | None) -> None:
        if weights is not None:
            raise InputError(f"The encoder {self.name} comes with its weights. Drop --weights.")
        self.input_px = input_px or patch_px
        self.mpp = mpp * (patch_px / self.input_px)
        finest, coarsest = _core.MORPHOMETRY_SCALES
        if not finest <= mpp <= coarsest:
            raise InputError(
                f"To measure nuclei, --mpp must be from {finest:g} to {coarsest:g}, not {mpp:g}."
            )
        if not finest <= self.mpp <= coarsest:
            raise InputError(
                f"Nuclei are measured at {finest:g} to {coarsest:g} µm/px, and --input-px {input_px} would "
                f"resize the patches to {self.mpp:.3g} µm/px. Drop it."
            )
        definition = f"{nuclei_weights_sha256()} {_core.MORPHOMETRY_VERSION}"
        self.weights_sha256 = hashlib.sha256(definition.encode()).hexdigest()

    def nuclei(self, patch: NDArray[np.uint8]) -> NDArray[np.float32]:
        return measure_nuclei(patch, nuclei_mask(patch, self.mpp), self.mpp)


class NucleiSample:
    """An even sample of a slide's nuclei, which does not depend on the order that patches are added in.

    Each nucleus draws a lot, from a generator seeded by its patch's number, and the lowest lots stay.
    """

    def __init__(self, size: int = MOST_SAMPLED) -> None:
        self.rows = np.empty((0, len(DESCRIPTORS)), np.float32)
        self._size, self._lots, self._lock = size, np.empty(0), threading.Lock()

    def add(self, patch: int, nuclei: NDArray[np.float32]) -> None:
        drawn = np.random.default_rng(patch).random(len(nuclei))
        with self._lock:
            lots = np.concatenate([self._lots, drawn])
            kept = np.argsort(lots)[: self._size]
            self._lots, self.rows = lots[kept], np.concatenate([self.rows, nuclei])[kept]
