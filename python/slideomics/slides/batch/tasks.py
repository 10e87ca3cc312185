"""What a worker does, whether it is this process, a child of it, or a machine of a cluster."""

import os
import threading
import uuid
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

from slideomics import _core
from slideomics.errors import InputError
from slideomics.slides.batch.pipeline import extract_slides
from slideomics.slides.encoders import Encoder, load_encoder
from slideomics.slides.feature_file import Recipe
from slideomics.slides.feature_folder import FeatureFolder
from slideomics.slides.jobs import Job, Outcome, Outcomes
from slideomics.slides.morphometry import Morphometry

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
def _load(choice: EncoderChoice) -> Encoder | Morphometry:
    if choice.encoder == Morphometry.name:
        return Morphometry(choice.patch_px, choice.mpp, choice.input_px, choice.weights)
    return load_encoder(choice.encoder, choice.weights, choice.input_px, choice.device)


def _encoder(choice: EncoderChoice) -> Encoder | Morphometry:
    with _loading:
        return _load(choice)


def forget_encoder() -> None:
    _load.cache_clear()


def describe(choice: EncoderChoice) -> EncoderFacts:
    encoder = _encoder(choice)
    devices = [encoder.device]
    if encoder.device.startswith("cuda") and choice.device in (None, "cuda"):
        import torch

        devices += [f"cuda:{index}" for index in range(1, torch.cuda.device_count())]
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
        encoder = _encoder(self.choice)
        if encoder.weights_sha256 != self.recipe.weights_sha256 or not self.folder.claim_path.exists():
            raise InputError(
                f"A worker has other weights for {encoder.name}, or cannot see {self.folder.path}. All "
                "workers need the same files under the same paths."
            )
        cores = max(1, _usable_cores() // self.sharers) if self.sharers else 1
        threads = self.threads or (cores if encoder.device == "cpu" else max(GPU_READERS, cores + 1))
        return extract_slides(jobs, self.folder, encoder, self.recipe, threads)

    def __call__(self, jobs: Iterable[Job]) -> list[Outcome]:
        return list(self.outcomes(jobs))


def _usable_cores() -> int:
    from loky import cpu_count

    cores = min(_core.threads(), cpu_count(only_physical_cores=True))
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return min(cores, int(asked)) if asked.isdecimal() else cores
