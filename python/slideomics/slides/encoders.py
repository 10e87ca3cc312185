"""The networks that turn a patch into a feature vector."""

import copy
from collections.abc import Callable, Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import nn

from slideomics.errors import InputError
from slideomics.files import PathLike
from slideomics.progress import log
from slideomics.slides.device import choose_device, fast_dtype
from slideomics.slides.encoding.catalogue import Pretrained, build, look_up
from slideomics.slides.encoding.torch_runner import Scaled, TorchRunner
from slideomics.slides.encoding.weights import (
    HUB_FILES,
    fetch_url,
    fetch_weights,
    first_line,
    load_weights,
    weights_sha256,
)

USUAL_INPUT_PX = 224
# Batches are counted in patches of the usual size. A CPU is fastest while the activations stay in cache.
CPU_BATCH = 4
GPU_BATCH = 64
# Larger networks spend their time in matrix products, and a compiled copy would take gigabytes.
MAX_COMPILED_PARAMETERS = 100_000_000


class Encoder:
    """Maps uint8 patches (N, input_px, input_px, 3) to float32 features (N, width), from any thread."""

    def __init__(
        self,
        name: str,
        network: nn.Module,
        device: torch.device,
        input_px: int,
        mean: Sequence[float] = IMAGENET_DEFAULT_MEAN,
        std: Sequence[float] = IMAGENET_DEFAULT_STD,
        compiled: bool = False,
    ) -> None:
        """Take over a network. `compiled` lets OpenVINO run it, if the name and the weights determine it."""
        self.name, self.device, self.input_px = name, device, input_px
        self.weights_sha256 = weights_sha256(network)
        self.dtype = fast_dtype(device)
        on_cpu = device.type == "cpu"
        self.batch_size = max(1, (CPU_BATCH if on_cpu else GPU_BATCH) * USUAL_INPUT_PX**2 // input_px**2)
        self._at_once = self.batch_size
        self._run: Callable[[NDArray[np.uint8]], NDArray[np.float32]]
        scaled = Scaled(network, mean, std)
        small = sum(parameter.numel() for parameter in network.parameters()) <= MAX_COMPILED_PARAMETERS
        if compiled and on_cpu and small and find_spec("openvino"):
            from slideomics.slides.encoding.openvino_runner import compile_network

            shape = (self.batch_size, input_px, input_px, 3)
            if runner := compile_network(scaled, f"{name} {self.weights_sha256}", shape, self.dtype):
                self.runtime, self._run, self.width = "openvino", runner, runner.width
                return
        self.runtime, self._run = "torch", TorchRunner(scaled, device, self.dtype)
        self.width = self._try_out()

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
                features = self._run(batch)
            except torch.OutOfMemoryError as error:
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


def load_encoder(
    encoder: str | Callable[..., torch.Tensor],
    weights: PathLike | None = None,
    input_px: int | None = None,
    device: str | None = None,
) -> Encoder:
    """Load a row of `ENCODERS` or "timm:<name>", or wrap a copy of a module that takes ImageNet's scaling."""
    chosen = choose_device(device)
    if isinstance(encoder, nn.Module):
        if weights is not None:
            raise InputError("`weights` is for named encoders. Load the module's weights before passing it.")
        name = f"module:{type(encoder).__name__}"
        return Encoder(name, copy.deepcopy(encoder), chosen, input_px or USUAL_INPUT_PX)
    if not isinstance(encoder, str):
        raise InputError(f"The encoder must be a name or a torch module, not {type(encoder).__name__}.")
    row = look_up(encoder)
    network, config = build(row)
    classifier = config.get("classifier") or ()
    path = Path(weights) if weights is not None else _download(encoder, row, config)
    load_weights(network, path, [classifier] if isinstance(classifier, str) else classifier, row.translate)
    licence = row.licence or config.get("license") or "see its model card"
    log.info("Encoder %s on %s. Licence of its published weights: %s", encoder, chosen, licence)
    input_px = input_px or config["input_size"][-1]
    return Encoder(encoder, network, chosen, input_px, config["mean"], config["std"], compiled=True)


def _download(name: str, row: Pretrained, config: Mapping[str, Any]) -> Path:
    if hub_id := config.get("hf_hub_id"):
        file = config.get("hf_hub_filename")
        return fetch_weights(hub_id, [file] if file else HUB_FILES, row.gated)
    if url := row.config.get("url"):
        return fetch_url(url)
    raise InputError(
        f"The hub has no weights for {name}. Get its authors' checkpoint, and give it with --weights."
    )
