"""The CpG-panel paper's models: a network on chosen sites, and the same on principal components."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from slideomics.evaluation.protocol import Estimator, Fitted, Floats, Outcomes, Shared
from slideomics.files.saved_models import storable
from slideomics.methylation.components import Components, principal_components
from slideomics.methylation.packed import THRESHOLD, Betas, Packed, is_methylated, pack
from slideomics.methylation.site_trees import Entropy, Selection, SiteTrees
from slideomics.models.sigmoid_net import SigmoidNet
from slideomics.models.trained import Question, TrainingSet

LAYERS = ([7, 4], [10, 10], [5, 4, 3])
PRIMARY = "panel-7-4"
NO_CALL = "no call"
MOST_GAPS = 14
"""A sample that lacks more sites than this gets no call: every state of its gaps is tried."""


@dataclass(frozen=True, eq=False)
class Verdicts:
    """Each sample's log odds over all the states that its missing sites could have."""

    mean: Floats
    low: Floats
    high: Floats

    @property
    def called(self) -> NDArray[np.bool_]:
        """Whether all those states give the same class."""
        return (self.low > 0) | (self.high < 0)


def call_names(log_odds: Floats, called: NDArray[np.bool_]) -> NDArray[np.str_]:
    return np.where(called, np.where(log_odds > 0, "positive", "negative"), NO_CALL)


def judge(net: SigmoidNet | None, betas: Floats, threshold: float = THRESHOLD) -> Verdicts:
    """The one inference path of a panel. `betas` has a row a sample, and a column for each of its sites."""
    verdicts = np.tile([0, -np.inf, np.inf], (len(betas), 1))
    for row, values in enumerate(betas):
        gaps = np.flatnonzero(np.isnan(values))
        if net and len(gaps) <= min(MOST_GAPS, len(values) - 1):
            states = np.tile(is_methylated(values, threshold).astype(float), (1 << len(gaps), 1))
            states[:, gaps] = np.arange(len(states))[:, None] >> np.arange(len(gaps)) & 1
            scores = net.log_odds(states)
            verdicts[row] = scores.mean(), scores.min(), scores.max()
    return Verdicts(*verdicts.T)


@dataclass(frozen=True, eq=False)
class Panel:
    selection: Selection
    net: SigmoidNet | None
    """None where no site separates the classes."""

    def verdicts(self, betas: Betas) -> Verdicts:
        return judge(self.net, betas.at(self.selection.sites))

    def log_odds(self, betas: Betas) -> Floats:
        return self.verdicts(betas).mean


@storable("panel")
@dataclass(frozen=True, eq=False)
class PanelModel:
    """What `panel` saves and `predict` applies."""

    question: Question
    probes: list[str]
    threshold: float
    net: SigmoidNet
    training: TrainingSet


@dataclass(frozen=True, eq=False)
class ComponentNet:
    components: Components
    scale: float
    net: SigmoidNet

    def log_odds(self, betas: Betas) -> Floats:
        return self.net.log_odds(self.components.scores(betas) / self.scale)


class PanelSteps:
    """What the models learn from a fold's betas before their networks, each step once."""

    def __init__(self, size: int, entropy: Entropy) -> None:
        self.size, self.entropy = size, entropy
        self.packed: Shared[Betas, Packed] = Shared(lambda betas, _outcomes, _seed: pack(betas))
        self.selection = Shared(self._select)
        self.components = Shared(self._components)

    def _select(self, betas: Betas, outcomes: Outcomes, seed: int) -> Selection:
        packed = self.packed.fit(betas, outcomes, seed)
        return SiteTrees(packed, outcomes.labels, self.entropy).select(self.size)

    def _components(self, betas: Betas, outcomes: Outcomes, seed: int) -> Components:
        return principal_components(self.packed.fit(betas, outcomes, seed), seed)

    def learners(self) -> dict[str, Estimator[Betas, Fitted[Betas]]]:
        return {
            "-".join([kind, *map(str, hidden)]): learner(self, hidden)
            for kind, learner in (("panel", PanelLearner), ("pca", ComponentLearner))
            for hidden in LAYERS
        }


@dataclass(frozen=True)
class PanelLearner:
    steps: PanelSteps
    hidden: list[int]

    def fit(self, betas: Betas, outcomes: Outcomes, seed: int) -> Panel:
        packed = self.steps.packed.fit(betas, outcomes, seed)
        selection = self.steps.selection.fit(betas, outcomes, seed)
        if not len(selection.sites):
            return Panel(selection, None)
        states = is_methylated(packed.filled(selection.sites), packed.threshold).astype(float)
        return Panel(selection, SigmoidNet.train(self.hidden, states, outcomes.labels[packed.kept], seed))


@dataclass(frozen=True)
class ComponentLearner:
    steps: PanelSteps
    hidden: list[int]

    def fit(self, betas: Betas, outcomes: Outcomes, seed: int) -> ComponentNet:
        labels = outcomes.labels[self.steps.packed.fit(betas, outcomes, seed).kept]
        components = self.steps.components.fit(betas, outcomes, seed)
        # Raw scores run into the tens, which would saturate every unit.
        scale = float(components.training_scores.std()) or 1.0
        net = SigmoidNet.train(self.hidden, components.training_scores / scale, labels, seed)
        return ComponentNet(components, scale, net)
