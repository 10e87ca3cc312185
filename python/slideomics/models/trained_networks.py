"""Trained networks, and the one path by which they score a slide."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from slideomics.evaluation.protocol import Floats
from slideomics.files.saved_models import storable
from slideomics.models.bags import Batch, bag_of, in_batches
from slideomics.models.clam import Clam
from slideomics.models.network import SlideGraph
from slideomics.models.patients import Patients
from slideomics.models.predictors import Linear
from slideomics.models.presets import Architecture, Attention

Module = SlideGraph | Clam


def new_module(architecture: Architecture | Attention, features: int, outputs: int) -> Module:
    if isinstance(architecture, Attention):
        return Clam(features, architecture)
    return SlideGraph(features, architecture, outputs)


@storable("network")
@dataclass(eq=False)
class Network:
    """A network's weights, with the line that turns each of its outputs into log odds."""

    architecture: Architecture | Attention
    features: int
    state: Mapping[str, NDArray[Any]]
    slopes: Floats
    intercepts: Floats

    def __post_init__(self) -> None:
        self._modules: dict[torch.device, Module] = {}

    def patch_log_odds(self, batch: Batch) -> Floats:
        device = batch.x.device
        if device not in self._modules:
            with torch.device("meta"):
                module = new_module(self.architecture, self.features, len(self.slopes))
            module.load_state_dict(
                {key: torch.tensor(array) for key, array in self.state.items()}, assign=True
            )
            self._modules[device] = module.to(device).eval()
        return np.asarray(self.slopes * self._modules[device](batch).cpu().numpy() + self.intercepts)


@storable("networks")
@dataclass(eq=False)
class Ensemble:
    """Cross-validation, `predict` and heatmaps all score through this."""

    networks: Sequence[Network]
    output: int | None
    """Which target of the networks is meant. None gives a column for each."""
    linear: Linear | None = None
    """Its score of each patch is added to the networks' mean."""

    def __post_init__(self) -> None:
        self.device = torch.device("cpu")

    def on(self, device: torch.device) -> "Ensemble":
        self.device = device
        return self

    def of_output(self, output: int) -> "Ensemble":
        return replace(self, output=output).on(self.device)

    @torch.no_grad()
    def patch_log_odds(self, patients: Patients) -> list[Floats]:
        """Score each patient's patches. Their mean is the patient's log odds."""
        scores: list[Floats] = []
        for batch in in_batches((bag_of(patient).graph() for patient in patients), self.device):
            mean = np.mean([network.patch_log_odds(batch) for network in self.networks], 0)
            if self.linear:
                weights = torch.tensor(self.linear.weights).to(batch.x)
                mean += (batch.x @ weights).cpu().numpy()[:, None] + self.linear.bias
            ends = np.cumsum(batch.sizes.tolist())
            scores += np.split(mean if self.output is None else mean[:, self.output], ends[:-1])
        return scores

    def log_odds(self, patients: Patients) -> Floats:
        return np.array([patches.mean(0) for patches in self.patch_log_odds(patients)])
