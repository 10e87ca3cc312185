"""A loaded encoder, which hands its runtime batches of one size."""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from slideomics.errors import InputError
from slideomics.progress import log

USUAL_INPUT_PX = 224
# Batches are counted in patches of the usual size. A CPU is fastest while the activations stay in cache.
CPU_BATCH = 4
GPU_BATCH = 64


class DeviceFullError(MemoryError):
    """A runner's device cannot hold a batch of this size."""


class Runner(Protocol):
    """A network in a runtime."""

    runtime: str
    device: str
    width: int | None
    """The number of features, if that is known before a batch has run."""

    def __call__(self, patches: NDArray[np.uint8]) -> NDArray[np.float32]: ...


def batch_size(device: str, input_px: int) -> int:
    return max(1, (CPU_BATCH if device == "cpu" else GPU_BATCH) * USUAL_INPUT_PX**2 // input_px**2)


class Encoder:
    """Maps uint8 patches (N, input_px, input_px, 3) to float32 features (N, width), from any thread."""

    def __init__(self, name: str, weights_sha256: str, input_px: int, runner: Runner) -> None:
        self.name, self.weights_sha256, self.input_px = name, weights_sha256, input_px
        self.runner, self.runtime, self.device = runner, runner.runtime, runner.device
        self.batch_size = self._at_once = batch_size(self.device, input_px)
        self.width = runner.width or self._try_out()

    def __call__(self, patches: NDArray[np.uint8]) -> NDArray[np.float32]:
        features = np.empty((len(patches), self.width), np.float32)
        start = 0
        while start < len(patches):
            batch = self._next_batch(patches[start:])[: len(patches) - start]
            features[start : start + len(batch)] = batch
            start += len(batch)
        return features

    def _next_batch(self, patches: NDArray[np.uint8]) -> NDArray[np.float32]:
        """Encode as many of the first patches as fit in memory, with padding if there are fewer."""
        while True:
            size = self._at_once
            batch = np.ascontiguousarray(patches[:size])
            if len(batch) < size:
                # Kernels are chosen by shape, and each rounds in its own way.
                batch = np.pad(batch, [(0, size - len(batch)), (0, 0), (0, 0), (0, 0)])
            try:
                features = self.runner(batch)
            except DeviceFullError as error:
                if size == 1:
                    raise InputError(
                        f"{self.device} has too little free memory for {self.name} on one patch of "
                        f"{self.input_px} px. Free it, or choose another --device or a smaller --encoder."
                    ) from error
                if self._at_once == size:
                    self._at_once = size // 2
                    log.warning("%s ran out of memory. Going on with batches of %d", self.device, size // 2)
                continue
            if features.ndim != 2 or len(features) != size or not features.size:
                raise ValueError(f"a batch of {size} gave the shape {features.shape}")
            return features

    def _try_out(self) -> int:
        try:
            return self._next_batch(np.zeros((1, self.input_px, self.input_px, 3), np.uint8)).shape[1]
        except InputError:
            raise
        except (AssertionError, AttributeError, RuntimeError, TypeError, ValueError) as error:
            raise InputError(
                f"The encoder {self.name} does not map patches of {self.input_px} px to a tensor of "
                f"(patches, features): {first_line(error)}. Check the network and --input-px."
            ) from error


def tell_licence(name: str, device: str, licence: str) -> None:
    log.info("Encoder %s on %s. Licence of its published weights: %s", name, device, licence)


def first_line(error: BaseException) -> str:
    """Shorten another library's error for one of our messages."""
    return (str(error).strip() or type(error).__name__).splitlines()[0][:200].rstrip(".")
