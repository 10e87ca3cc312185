"""A training step of the slide graph network, on our EdgeConv or on PyG's."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from benches.speed.inputs.features import WIDTH, slide_features
from slideomics.models.bags import Bag, Batch
from slideomics.models.network import EdgeConv, SlideGraph, ranking_loss
from slideomics.models.patients import StoredSlide
from slideomics.models.presets import PRESETS

PATIENTS = 8


class PygLayer(nn.Module):
    def __init__(self, inputs: int, outputs: int, aggregation: str) -> None:
        from torch_geometric.nn import EdgeConv

        super().__init__()
        message = nn.Sequential(nn.Linear(2 * inputs, outputs), nn.BatchNorm1d(outputs), nn.ReLU())
        self.layer = EdgeConv(message, aggr=aggregation)

    def forward(self, h: Tensor, graph: Batch) -> Tensor:
        return self.layer(h, torch.stack([graph.neighbours, graph.nodes]))


class ThreeLayers(nn.Module):
    """EdgeConv of width 64 straight on the patch features, with a linear head for each layer."""

    def __init__(self, pyg: bool) -> None:
        super().__init__()
        layer = PygLayer if pyg else EdgeConv
        self.layers = nn.ModuleList(layer(inputs, 64, "sum") for inputs in (WIDTH, 64, 64))
        self.heads = nn.ModuleList(nn.Linear(64, 1) for _ in self.layers)

    def forward(self, graph: Batch) -> Tensor:
        h, scores = graph.x, 0
        for layer, head in zip(self.layers, self.heads, strict=True):
            h = layer(h, graph)
            scores = scores + head(h)
        return scores


def default_network(pyg: bool) -> nn.Module:
    shape = PRESETS["slidegraph"].architecture
    network = SlideGraph(WIDTH, shape)
    if pyg:
        network.layers = nn.ModuleList(
            PygLayer(shape.width, shape.width, shape.aggregation) for _ in network.layers
        )
    return network


def stepper(network: nn.Module, patches: int) -> Callable[[], None]:
    random, optimiser = np.random.default_rng(0), torch.optim.Adam(network.parameters(), fused=True)
    slides = (
        slide_features("", random.standard_normal((patches, WIDTH), np.float32), random)
        for _ in range(PATIENTS)
    )
    batch = Batch.of([Bag([StoredSlide.of(slide)]).graph() for slide in slides], torch.device("cpu"))

    def step() -> None:
        optimiser.zero_grad()
        # A new Batch, so that what it caches about the graph is paid for in each step.
        graph = replace(batch)
        ranking_loss(graph.mean_over_patches(network(graph)), torch.arange(PATIENTS)[:, None] % 2).backward()
        optimiser.step()

    return step
