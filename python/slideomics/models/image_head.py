"""The metastasis paper's head on frozen patch features: 512, 32 and 1 units, with no activation between."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from slideomics.evaluation.folds import inner_folds
from slideomics.evaluation.protocol import Floats, Outcomes
from slideomics.models.adam import Adam
from slideomics.models.classical import Scaler

WIDTHS, DROPOUTS = (512, 32, 1), (0.1, 0.2, 0.05)
LEARNING_RATE, BATCH_PATCHES, MAX_EPOCHS = 1e-4, 32, 40
HELD_OUT_PARTS = 4
PATIENCE_EPOCHS = 3


def train_head(patches: Sequence[NDArray[np.float32]], outcomes: Outcomes, seed: int) -> Floats:
    """Return the linear map from a patch's features to the 32-wide layer, less its constant.

    Patches inherit their patient's label. Training stops when held-out patients gain no more: past that, the
    layer holds the training labels themselves, and any model that it feeds would trust it too much.
    """
    sizes = torch.tensor([len(own) for own in patches])
    scaler = Scaler.fit(np.vstack([own[:: len(own) // 16 + 1] for own in patches]).astype(float))
    x = torch.from_numpy(np.vstack(list(patches)))
    x.sub_(torch.tensor(scaler.mean)).mul_(torch.tensor(scaler.scale))
    y = torch.from_numpy(outcomes.labels).float()
    held_out = torch.from_numpy(inner_folds(outcomes, HELD_OUT_PARTS, seed) == 0)
    means = torch.stack([own.mean(0) for own in x.split(sizes.tolist())])[held_out]
    rows, patch_labels = (~held_out).repeat_interleave(sizes).nonzero()[:, 0], y.repeat_interleave(sizes)
    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        layers = [nn.Linear(before, after) for before, after in pairwise((x.shape[1], *WIDTHS))]
        head = nn.Sequential()
        for rate, layer in zip(DROPOUTS, layers, strict=True):
            head.extend([nn.Dropout(rate), layer])
        optimiser = Adam(head, LEARNING_RATE)
        lowest, best = np.inf, 0
        for epoch in range(MAX_EPOCHS):
            head.train()
            for batch in rows[torch.randperm(len(rows))].split(BATCH_PATCHES):
                optimiser.step(_loss(head(x[batch]), patch_labels[batch]))
            with torch.no_grad():
                if (loss := float(_loss(head.eval()(means), y[held_out]))) < lowest or not epoch:
                    lowest, best = loss, epoch
                    weights = (layers[1].weight @ layers[0].weight).double().numpy()
            if epoch - best >= PATIENCE_EPOCHS:
                break
    return np.asarray((weights * scaler.scale).T)


def _loss(log_odds: Tensor, labels: Tensor) -> Tensor:
    return nn.functional.binary_cross_entropy_with_logits(log_odds[:, 0], labels)
