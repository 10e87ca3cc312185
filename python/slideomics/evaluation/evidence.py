"""All that a study says of its models, beyond each one's predictions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from slideomics.errors import InputError
from slideomics.evaluation.comparison import comparison_table
from slideomics.evaluation.conformal import HeldOutScores
from slideomics.evaluation.controls import Validator, auroc_alone, permutation_p
from slideomics.evaluation.folds import Split, k_folds
from slideomics.evaluation.loop import Validation, cross_validate
from slideomics.evaluation.metrics import BEATS_CHANCE, bootstrap_aurocs, metrics_table, predictions_table
from slideomics.evaluation.protocol import Estimator, Floats, In, Outcomes
from slideomics.files.saved_models import storable

MOST_PERMUTATIONS = 100_000
SIGNIFICANT = 0.05
FEWEST_PERMUTATIONS = 19
"""With fewer, p cannot be significant."""


@dataclass(frozen=True)
class Design:
    """The options that every study's validation takes."""

    folds: int = 5
    by_site: bool = False
    permutations: int = 0
    seed: int = 0

    def __post_init__(self) -> None:
        if not 0 <= self.permutations <= MOST_PERMUTATIONS:
            raise InputError(
                f"--permutations must be from 0 to {MOST_PERMUTATIONS:,}, not {self.permutations}"
            )

    def splits(self, target: str, outcomes: Outcomes) -> list[Split]:
        return k_folds(target, outcomes, self.folds, self.seed, by_site=self.by_site)

    def check_split(self, split: str) -> None:
        if split != "folds" and (self.by_site or self.permutations):
            raise InputError("--by-site and --permutations need cross-validation; drop --split")

    def validator(self, target: str, inputs: In, estimator: Estimator[In, Any]) -> Validator:
        """Return a function that validates `estimator` afresh on other labels, with folds made for them."""

        def validate(outcomes: Outcomes) -> Validation[Any]:
            splits = self.splits(target, outcomes)
            return cross_validate(target, inputs, outcomes, {"primary": estimator}, splits, self.seed)[0]

        return validate


@storable("track record")
@dataclass(frozen=True, eq=False)
class TrackRecord:
    """What a saved model remembers of its validation."""

    beats_chance: bool
    scores: HeldOutScores


@dataclass(frozen=True, eq=False)
class Evidence:
    """For one target. The first model is the primary one."""

    design: Design
    results: Sequence[Validation[Any]]
    metrics: pl.DataFrame
    runs: dict[str, Floats]
    """Each model's AUROC in each resampling (columns) of each kind (rows)."""
    comparison: pl.DataFrame

    @property
    def target(self) -> str:
        return self.results[0].target

    @property
    def predictions(self) -> pl.DataFrame:
        return pl.concat(map(predictions_table, self.results))

    @property
    def interval_beats_chance(self) -> bool:
        return bool(self.metrics.select(BEATS_CHANCE).item(0, 0))

    @property
    def beats_shuffling(self) -> bool | None:
        """None where the labels were not shuffled often enough to tell."""
        p = self.metrics["permutation_p"][0]
        return None if p is None or self.design.permutations < FEWEST_PERMUTATIONS else p <= SIGNIFICANT

    @property
    def track_record(self) -> TrackRecord:
        beats_chance = self.interval_beats_chance and self.beats_shuffling is not False
        return TrackRecord(beats_chance, HeldOutScores.of(self.results[0]))


def weigh(
    results: Sequence[Validation[Any]],
    outcomes: Outcomes,
    design: Design,
    validate: Validator | None = None,
) -> Evidence:
    """`outcomes` are those of all rows, and `validate` validates the primary model afresh on other labels."""
    runs = bootstrap_aurocs(results, design.seed, by_site=design.by_site)
    metrics = metrics_table(results, runs)
    aurocs = dict(metrics.select("model", "auroc").rows())
    auroc, p = aurocs[results[0].model], None
    if design.permutations and validate and auroc is not None:
        p = permutation_p(
            results[0].target,
            auroc,
            outcomes,
            validate,
            design.permutations,
            design.seed,
            by_site=design.by_site,
        )
    controls = {
        "auroc_site_alone": auroc_alone(outcomes.sites, outcomes, design.seed, within_cohorts=True),
        "auroc_cohort_alone": auroc_alone(outcomes.cohorts, outcomes, design.seed, within_cohorts=False),
    }
    metrics = metrics.with_columns(
        *(pl.lit(value, pl.Float64).alias(name) for name, value in controls.items()),
        permutation_p=pl.when("primary").then(pl.lit(p, pl.Float64)),
    )
    return Evidence(design, results, metrics, runs, comparison_table(results[0].target, aurocs, runs))
