"""What a worker does, whether it is this process, a child of it, or a machine of a cluster."""

import threading
import uuid
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from slideomics import _core
from slideomics.errors import InputError
from slideomics.slides.feature_file import Recipe
from slideomics.slides.feature_folder import FeatureFolder
from slideomics.slides.jobs import Job, Outcome, Outcomes
from slideomics.slides.morphometry import Morphometry

if TYPE_CHECKING:
    from slideomics.slides.encoders import Encoder

GPU_READERS = 4
"""The fewest threads that read for a GPU, unless the user says otherwise."""

_loading = threading.Lock()


@dataclass(frozen=True)
class EncoderChoice:
    """The options that name an encoder. A worker loads it once a run."""

    encoder: str | Callable[..., Any] = field(compare=False)
    weights: Path | None
    input_px: int | None
    device: str | None
    patch_px: int
    mpp: float
    run: str = field(default_factory=lambda: uuid.uuid4().hex)


@dataclass(frozen=True)
class EncoderFacts:
    name: str
    weights_sha256: str
    input_px: int
    devices: list[str]
    """The one that it is on, and then any other GPUs that the run may use."""


@lru_cache(maxsize=1)
def _load(choice: EncoderChoice) -> "Encoder | Morphometry":
    if choice.encoder == Morphometry.name:
        return Morphometry(choice.patch_px, choice.mpp, choice.input_px, choice.weights)
    from slideomics.slides.encoders import load_encoder

    return load_encoder(choice.encoder, choice.weights, choice.input_px, choice.device)


def _encoder(choice: EncoderChoice) -> "Encoder | Morphometry":
    with _loading:
        return _load(choice)


def forget_encoder() -> None:
    _load.cache_clear()


def describe(choice: EncoderChoice) -> EncoderFacts:
    import torch

    encoder = _encoder(choice)
    gpus = (
        torch.cuda.device_count() if encoder.device.type == "cuda" and choice.device in (None, "cuda") else 0
    )
    devices = [str(encoder.device), *(f"cuda:{index}" for index in range(1, gpus))]
    return EncoderFacts(encoder.name, encoder.weights_sha256, encoder.input_px, devices)


@dataclass(frozen=True)
class Order:
    """All that a worker needs beside its slides."""

    choice: EncoderChoice
    recipe: Recipe
    folder: FeatureFolder
    threads: int | None
    sharers: int | None = 1
    """How many workers share the machine's cores. None on a cluster, where a task has one."""

    def outcomes(self, jobs: Iterable[Job]) -> Outcomes:
        from slideomics.slides.batch.pipeline import extract_slides

        encoder = _encoder(self.choice)
        if encoder.weights_sha256 != self.recipe.weights_sha256 or not self.folder.claim_path.exists():
            raise InputError(
                f"A worker has other weights for {encoder.name}, or cannot see {self.folder.path}. All "
                "workers need the same files under the same paths."
            )
        cores = max(1, usable_cores() // self.sharers) if self.sharers else 1
        threads = self.threads or (cores if encoder.device.type == "cpu" else max(GPU_READERS, cores + 1))
        return extract_slides(jobs, self.folder, encoder, self.recipe, threads)

    def __call__(self, jobs: Iterable[Job]) -> list[Outcome]:
        return list(self.outcomes(jobs))


def usable_cores() -> int:
    import torch

    return min(_core.threads(), torch.get_num_threads())
