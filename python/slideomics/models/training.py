"""Fit networks on slides: stopped early and calibrated on patients held out of the training fold."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import repeat
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from slideomics.evaluation.calibration import platt
from slideomics.evaluation.folds import inner_folds
from slideomics.evaluation.protocol import Estimator, Floats, Labels, Outcomes, Rows
from slideomics.models.adam import Adam
from slideomics.models.bags import Batch, Graph, bag_of, in_batches
from slideomics.models.patients import Patients
from slideomics.models.presets import Preset
from slideomics.models.summaries import MeanModel
from slideomics.models.trained_networks import Ensemble, Network, new_module

HELD_OUT_PARTS = 5
PATIENCE_STEPS = 50
"""In a small cohort, training goes on for at least this many steps without a gain."""
_PATCHES_FOR_THREADS = 64
"""With smaller bags, a step is mostly Python, and threads would only wait for one another."""


def mixed_batches(labels: Labels, size: int, random: np.random.Generator) -> Iterator[Rows]:
    """Deal the rows into an epoch's batches. A rare class is repeated, so that each batch has pairs.

    Batches of one row hold either class equally often.
    """
    classes = [random.permutation(np.flatnonzero(labels == label)) for label in (0, 1)]
    if size == 1:
        balanced = np.concatenate([np.resize(c, len(labels) // 2) for c in classes])
        yield from random.permutation(balanced)[:, None]
        return
    batches = max(1, len(labels) // size)
    dealt = np.concatenate(
        [*(np.resize(c, max(len(c), batches)) for c in classes), np.flatnonzero(labels < 0)]
    )
    for batch in random.permutation(batches):
        yield dealt[batch::batches]


def _separation(scores: Floats, labels: Labels) -> float:
    """Return the gap between the classes' mean scores in standard deviations, as a mean over the targets.

    AUROC on a few patients moves in steps and soon reaches 1, and the loss punishes mere confidence.
    """
    gaps = [
        (own[known == 1].mean() - own[known == 0].mean()) / (own.std() or 1)
        for own, known in zip(scores.T, labels.T, strict=True)
        if {0, 1} <= set(known)
    ]
    return float(np.mean(gaps)) if gaps else 0.0


class _Trainee:
    """A network in training, and the patients held out from it. `labels` has a column for each target."""

    def __init__(
        self,
        learner: "NetworkLearner",
        patients: Patients,
        labels: Labels,
        held_out: NDArray[np.bool_],
        seed: int,
        number: int,
    ) -> None:
        self.preset, self.device, self.number = learner.preset, learner.device, number
        self.patients, self.labels = patients[~held_out], labels[~held_out]
        self.held_out, self.held_out_labels = patients[held_out], labels[held_out]
        self.random = np.random.default_rng([seed, number])
        self.features = len(patients[0].slides[0].mean)
        self.module = new_module(self.preset.architecture, self.features, labels.shape[1]).to(self.device)
        self.module.generator = torch.Generator(self.device).manual_seed(int(self.random.integers(2**63)))
        self.optimiser = Adam(self.module, self.preset.learning_rate, self.preset.weight_decay)
        self.merits: list[float] = []
        self.states: dict[int, dict[str, NDArray[Any]]] = {}
        """The weights after each epoch that may yet be chosen."""
        self._scores: dict[int, Floats] = {}

    def run_epoch(self) -> None:
        module, turn = self.module.train(), len(self.merits) + self.number
        targets = self.labels.shape[1]
        stratified = self.labels[:, self.random.integers(targets) if targets > 1 else 0]
        for rows in mixed_batches(stratified, self.preset.batch_patients, self.random):
            batch = Batch.of(list(self._graphs(self.patients[rows], turn)), self.device)
            self.optimiser.step(module.loss(batch, torch.from_numpy(self.labels[rows]).to(self.device)))
        module.eval()
        with torch.no_grad():
            scores = [
                batch.mean_over_patches(module(batch))
                for batch in in_batches(self._graphs(self.held_out, 0), self.device)
            ]
        self.states[len(self.merits)] = {k: v.cpu().numpy().copy() for k, v in module.state_dict().items()}
        self.merits.append(_separation(torch.cat(scores).cpu().numpy(), self.held_out_labels))

    def _graphs(self, patients: Patients, turn: int) -> Iterable[Graph]:
        return (bag_of(patient).graph(turn if self.preset.in_parts else None) for patient in patients)

    def network(self, epoch: int, slopes: Floats, intercepts: Floats) -> Network:
        return Network(self.preset.architecture, self.features, self.states[epoch], slopes, intercepts)

    def held_out_scores(self, epoch: int) -> Floats:
        """Score whole slides, with the weights of this epoch."""
        if epoch not in self._scores:
            ones = np.ones(self.labels.shape[1])
            alone = Ensemble([self.network(epoch, ones, 0 * ones)], None).on(self.device)
            self._scores[epoch] = alone.log_odds(self.held_out)
        return self._scores[epoch]


@dataclass(frozen=True)
class NetworkLearner:
    """Trains networks side by side, each with another fifth of the patients held out."""

    preset: Preset
    epochs: int
    device: torch.device
    linear: Estimator[Patients, MeanModel] = MeanModel
    """Gives the preset's linear share."""

    def fit(self, patients: Patients, outcomes: Outcomes, seed: int) -> Ensemble:
        part_of_patient = inner_folds(outcomes, HELD_OUT_PARTS, seed)
        labels = outcomes.labels.reshape(len(patients), -1)
        with torch.random.fork_rng([]):
            torch.manual_seed(seed)
            trainees = [
                _Trainee(self, patients, labels, part_of_patient == part, seed, part)
                for part in np.unique(part_of_patient)[: self.preset.networks].tolist()
            ]
        with self._side_by_side(len(trainees), patients) as each:
            chosen, *for_others = self._train(trainees, each)
            # Scores look too good at an epoch that was chosen for them, so calibration takes each
            # network's at the epoch that the other networks' patients choose.
            unseen = list(each(_Trainee.held_out_scores, trainees, for_others))
            final = list(each(_Trainee.held_out_scores, trainees, repeat(chosen)))
        # The loss leaves each network's offset free, so scores are counted from their held-out mean.
        centred = np.vstack([scores - scores.mean(0) for scores in unseen])
        known = np.vstack([trainee.held_out_labels for trainee in trainees])
        slopes, intercepts = np.array(
            [platt(s[y >= 0], y[y >= 0]) for s, y in zip(centred.T, known.T, strict=True)]
        ).T
        share = self.preset.linear_share
        networks = [
            t.network(chosen, (1 - share) * slopes, (1 - share) * (intercepts - slopes * s.mean(0)))
            for t, s in zip(trainees, final, strict=True)
        ]
        linear = self.linear.fit(patients, outcomes, seed).line(share) if share else None
        return Ensemble(networks, None if outcomes.labels.ndim > 1 else 0, linear).on(self.device)

    def _train(self, trainees: list[_Trainee], each: Any) -> list[int]:
        """Return the best epoch, and then for each trainee the best by the others' patients."""
        steps_an_epoch = max(1, len(trainees[0].labels) // self.preset.batch_patients)
        patience = max(self.preset.patience or 0, PATIENCE_STEPS / steps_an_epoch)
        juries = [trainees, *([t for t in trainees if t is not own] or trainees for own in trainees)]
        for epoch in range(self.epochs):
            list(each(_Trainee.run_epoch, trainees))
            best = [
                int(np.mean([t.merits for t in jury], 0).argmax()) if self.preset.patience else epoch
                for jury in juries
            ]
            for trainee in trainees:
                trainee.states = {kept: trainee.states[kept] for kept in best}
            if epoch - best[0] >= patience:
                break
        return best

    @contextmanager
    def _side_by_side(self, networks: int, patients: Patients) -> Iterator[Any]:
        """Give a `map`. Narrow networks gain more from a core each than from sharing every operation."""
        cores = torch.get_num_threads()
        patches = np.median([sum(map(len, patient.slides)) for patient in patients])
        with ExitStack() as cleanup:
            if self.device.type != "cpu" or min(networks, cores) == 1 or patches < _PATCHES_FOR_THREADS:
                yield map
                return
            cleanup.callback(torch.set_num_threads, cores)
            torch.set_num_threads(max(1, cores // networks))
            # A spare thread keeps the cores busy while the last network of an odd number finishes.
            pool = ThreadPoolExecutor(networks if cores > 2 else cores + 1)
            cleanup.callback(pool.shutdown, cancel_futures=True)
            yield pool.map
