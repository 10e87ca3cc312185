"""A patient's slides as one graph or as parts of one, and several graphs as a batch."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from slideomics.evaluation.protocol import Rows
from slideomics.models.patients import Patient, StoredSlide

Edges = NDArray[np.int32]

PATCHES_SCORED_AT_ONCE = 8192
PART_PATCHES = (160, 1024)
"""A bag is cut into five parts, or as near to five as keeps their size in this range."""
_PARTS = 5
_PATCHES_IN_A_BLOCK = 36


@dataclass(frozen=True, eq=False)
class Graph:
    x: Tensor
    """A row of features for each patch."""
    edge_index: Tensor
    """A column for each edge."""


class Bag:
    """A patient's slides, with no edge between them. Edges run both ways, and are sorted."""

    def __init__(self, slides: Sequence[StoredSlide]) -> None:
        self.slides = slides
        self.starts = np.cumsum([0, *map(len, slides)])
        ends = np.hstack([s.about.edge_index + start for s, start in zip(slides, self.starts, strict=False)])
        pairs = np.sort(np.r_[ends[0] << 32 | ends[1], ends[1] << 32 | ends[0]])
        pairs = pairs[np.diff(pairs, prepend=-1) > 0]
        self.edges: Edges = np.array([pairs >> 32, pairs & 0xFFFFFFFF], np.int32)

    def graph(self, turn: int | None = None) -> Graph:
        """Return the whole graph or, given a `turn`, the part whose turn it is."""
        if turn is None or len(self._parts) < 2:
            features, edges = [slide.read() for slide in self.slides], self.edges
        else:
            rows, edges = self._parts[turn % len(self._parts)]
            features = [slide.read(own) for slide, own in zip(self.slides, rows, strict=True) if len(own)]
        x = features[0] if len(features) == 1 else np.concatenate(features)
        return Graph(x=torch.from_numpy(x), edge_index=torch.from_numpy(edges))

    @cached_property
    def _parts(self) -> list[tuple[list[Rows], Edges]]:
        """Deal compact blocks of patches out in turn, so that each part samples all of the tissue."""
        patches, (fewest, most) = int(self.starts[-1]), PART_PATCHES
        number = max(min(_PARTS, round(patches / fewest)), -(-patches // most))
        if number < 2:
            return []
        blocks = [
            block + start
            for slide, start in zip(self.slides, self.starts, strict=False)
            for block in _blocks(slide.about.coords, np.arange(len(slide)))
        ]
        part_of_patch = np.empty(patches, np.int32)
        for place, block in enumerate(blocks):
            part_of_patch[block] = place % number
        ends, parts = part_of_patch[self.edges], []
        for part in range(number):
            inside = part_of_patch == part
            renumbered = inside.cumsum(dtype=np.int32) - 1
            rows = list(map(np.flatnonzero, np.split(inside, self.starts[1:-1])))
            parts.append((rows, renumbered[self.edges[:, (ends == part).all(0)]]))
        return parts


def _blocks(coords: NDArray[np.int64], rows: Rows) -> Iterator[Rows]:
    """Halve the patches across their longer side until each block is small."""
    if len(rows) <= _PATCHES_IN_A_BLOCK:
        yield rows
        return
    axis = np.ptp(own := coords[rows], axis=0).argmax()
    for half in np.array_split(rows[np.lexsort((own[:, 1 - axis], own[:, axis]))], 2):
        yield from _blocks(coords, half)


def bag_of(patient: Patient) -> Bag:
    if "bag" not in patient.derived:
        patient.derived["bag"] = Bag(patient.slides)
    bag: Bag = patient.derived["bag"]
    return bag


@dataclass(frozen=True)
class Batch:
    """Graphs from `Bag`, side by side."""

    x: Tensor
    nodes: Tensor
    neighbours: Tensor
    """The two ends of each edge, sorted by `nodes`."""
    sizes: Tensor
    """How many patches each patient has."""

    @classmethod
    def of(cls, graphs: Sequence[Graph], device: torch.device) -> "Batch":
        features = [graph.x for graph in graphs]
        lengths = [len(patches) for patches in features]
        starts = np.cumsum([0, *lengths])
        edges = np.hstack(
            [graph.edge_index.numpy() + start for graph, start in zip(graphs, starts, strict=False)]
        )
        x = (features[0] if len(features) == 1 else torch.cat(features)).to(device)
        nodes, neighbours = torch.from_numpy(np.ascontiguousarray(edges)).to(device)
        sizes = torch.tensor(lengths, device=device)
        return cls(x.float() if x.dtype == torch.float16 else x, nodes, neighbours, sizes)

    @cached_property
    def degrees(self) -> Tensor:
        return torch.bincount(self.nodes, minlength=len(self.x)).to(self.x.dtype)

    @cached_property
    def _starts(self) -> Tensor:
        return torch.searchsorted(self.nodes, torch.arange(len(self.x) + 1, device=self.x.device))

    @cached_property
    def _adjacency(self) -> Tensor:
        ones, size = self.x.new_ones(len(self.nodes)), (len(self.x), len(self.x))
        with warnings.catch_warnings(action="ignore"):  # torch calls this layout beta
            return torch.sparse_csr_tensor(self._starts, self.neighbours, ones, size, check_invariants=False)

    def sum_over_neighbours(self, values: Tensor) -> Tensor:
        if values.device.type == "mps":  # which got embedding_bag in torch 2.10
            return torch.zeros_like(values).index_add_(0, self.nodes, values.index_select(0, self.neighbours))
        return torch.nn.functional.embedding_bag(self.neighbours, values, self._starts[:-1], mode="sum")

    def max_over_neighbours(self, values: Tensor) -> Tensor:
        """Return zero for a patch with no neighbour."""
        if values.device.type == "cpu":
            # Five times as fast as a scatter, but torch has it for the CPU only.
            return torch.sparse.mm(self._adjacency, values, "amax")
        index = self.nodes[:, None].expand(-1, values.shape[1])
        gathered = values.index_select(0, self.neighbours)
        return torch.zeros_like(values).scatter_reduce(0, index, gathered, "amax", include_self=False)

    def mean_over_patches(self, values: Tensor) -> Tensor:
        """Average each patient's rows."""
        patient_of_patch = torch.repeat_interleave(self.sizes, output_size=len(values))
        sums = values.new_zeros(len(self.sizes), values.shape[1]).index_add(0, patient_of_patch, values)
        return sums / self.sizes[:, None]


def in_batches(graphs: Iterable[Graph], device: torch.device) -> Iterator[Batch]:
    """Yield the graphs in order, a bounded number of patches at a time."""
    waiting, patches = [], 0
    for graph in graphs:
        waiting.append(graph)
        patches += len(graph.x)
        if patches >= PATCHES_SCORED_AT_ONCE:
            yield Batch.of(waiting, device)
            waiting, patches = [], 0
    if waiting:
        yield Batch.of(waiting, device)
