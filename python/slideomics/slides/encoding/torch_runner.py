"""Run an encoder in torch, on any device."""

import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from slideomics.slides.encoding.encoder import DeviceFullError


class Scaled(nn.Module):
    """A network that takes uint8 patches (N, H, W, 3), and scales them on its own device."""

    mean: torch.Tensor
    std: torch.Tensor

    def __init__(self, network: nn.Module, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__()
        self.network = network
        self.register_buffer("mean", 255 * torch.tensor(mean).view(3, 1, 1))
        self.register_buffer("std", 255 * torch.tensor(std).view(3, 1, 1))
        self.eval().float()

    def forward(self, patches: torch.Tensor) -> torch.Tensor:
        images = (patches.permute(0, 3, 1, 2).float() - self.mean) / self.std
        return self.network(images.contiguous() if images.is_mps else images)


class TorchRunner:
    """Takes over a network, and maps batches of patches to features, from any thread."""

    runtime = "torch"
    width: int | None = None

    def __init__(self, network: Scaled, device: torch.device, dtype: torch.dtype) -> None:
        self._network, self.device, self._dtype = network, str(device), dtype
        self._turn: AbstractContextManager[Any] = nullcontext() if device.type == "cpu" else threading.Lock()
        if dtype != torch.float32:
            _halve(network, dtype)
        for layer in network.to(device).modules():
            if isinstance(layer, nn.Conv2d) and device.type != "mps":
                layer.to(memory_format=torch.channels_last)

    def __call__(self, patches: NDArray[np.uint8]) -> NDArray[np.float32]:
        try:
            return self._run(patches, torch.device(self.device))
        except torch.OutOfMemoryError as error:
            raise DeviceFullError from error

    def _run(self, patches: NDArray[np.uint8], device: torch.device) -> NDArray[np.float32]:
        cuda = device.type == "cuda"
        precision = (
            nullcontext() if self._dtype == torch.float32 else torch.autocast(device.type, self._dtype)
        )
        batch = torch.from_numpy(patches)
        with torch.cuda.device(device) if cuda else nullcontext():
            batch = batch.pin_memory() if cuda else batch
            # A turn only queues the work, so the next batch is queued while the GPU is busy with this one.
            with self._turn, torch.inference_mode(), precision:
                features = self._network(batch.to(device, non_blocking=cuda))
                features = features.float().contiguous().to("cpu", non_blocking=cuda)
                if cuda:
                    done = torch.cuda.Event(blocking=True)
                    done.record()
            if cuda:
                done.synchronize()
        return features.numpy()


def _halve(network: nn.Module, dtype: torch.dtype) -> None:
    """Convert once the weights that autocast would convert for each batch. Norms stay as they are."""
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d) and layer.in_channels == 3:
            # Half precision cannot hold the faint contrast of glass and pale tissue.
            layer.forward = partial(_in_float32, layer.forward)  # type: ignore[method-assign]
        elif type(layer) in (nn.Conv2d, nn.Linear):
            layer.to(dtype)


def _in_float32(forward: Callable[[torch.Tensor], torch.Tensor], images: torch.Tensor) -> torch.Tensor:
    with torch.autocast(images.device.type, enabled=False):
        return forward(images.float())
