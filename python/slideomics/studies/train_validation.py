"""Validate the models that `train` names, for each target and on the same folds."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from slideomics.cohort.cohort import Cohort
from slideomics.cohort.ids import Sample
from slideomics.cohort.labels import Target
from slideomics.errors import InputError
from slideomics.evaluation.checkpoints import Checkpoints
from slideomics.evaluation.evidence import Design, Evidence, weigh
from slideomics.evaluation.folds import check_splits, patient_folds, site_folds, splits_of
from slideomics.evaluation.loop import Validation, cross_validate
from slideomics.evaluation.protocol import Estimator, Floats, Outcomes, Rows, Shared
from slideomics.models.patients import Patient, Patients, as_array
from slideomics.models.presets import CLASSICAL, PRESETS
from slideomics.models.summaries import MeanModel, NuclearTypes, SummaryLearner
from slideomics.studies.covariates import Covariates, baseline

TISSUE_AREA = "tissue_area"


def check_models(names: Sequence[str], *, slides: bool) -> None:
    if unknown := [name for name in names if name not in (*PRESETS, *CLASSICAL, "all")]:
        raise InputError(
            f"there is no model {unknown[0]!r}; choose from {', '.join([*PRESETS, *CLASSICAL])} or all"
        )
    if not slides and (networks := [name for name in names if name in PRESETS]):
        raise InputError(
            f"{networks[0]} needs patch features; for a table, choose from {', '.join(CLASSICAL)}"
        )


def choose_models(names: Sequence[str], example: Patient) -> list[str]:
    """Fill in the default and "all". Networks suit an encoder's features, and not measurements of nuclei."""
    suited = [*(PRESETS if example.slides and example.nuclei is None else ()), *CLASSICAL]
    chosen = (each for name in names for each in (suited if name == "all" else [name]))
    return list(dict.fromkeys(chosen)) or suited[:1]


def learners_of(
    names: Sequence[str], example: Patient, epochs: int, device: str | None
) -> dict[str, Estimator[Patients, Any]]:
    types, linear = Shared(NuclearTypes.fit), Shared(MeanModel.fit)

    def learner(name: str) -> Estimator[Patients, Any]:
        if name in PRESETS:
            from slideomics.models.training import NetworkLearner
            from slideomics.slides.device import choose_device

            return NetworkLearner(PRESETS[name], epochs, choose_device(device), linear)
        return linear if name == "linear" and example.slides else SummaryLearner(name, types)

    return {name: learner(name) for name in names}


def outcomes_of(cohort: Cohort, target: Target) -> tuple[list[Sample], Outcomes]:
    """Return one sample of each patient who has a label, and the labels."""
    firsts = [samples[0] for patient, samples in cohort.by_patient().items() if patient in target.labels]
    return firsts, Outcomes.of(firsts, [target.labels[sample.patient] for sample in firsts])


@dataclass(frozen=True)
class Trial:
    cohort: Cohort
    patients: Mapping[str, Patient]
    learners: Mapping[str, Estimator[Patients, Any]]
    covariates: Covariates
    design: Design
    checkpoints: Checkpoints

    def evidence(self, targets: Sequence[Target]) -> Iterator[tuple[Patients, Evidence]]:
        """Yield each target's labelled patients, and what the models made of them."""
        values = [self._covariates(target) for target in targets]
        joint = {
            name: learner
            for name, learner in self.learners.items()
            if len(targets) > 1 and name in PRESETS and PRESETS[name].joint
        }
        common = self._jointly(targets, joint) if joint else []
        for column, target in enumerate(targets):
            own = [_of_target(result, column, target) for result in common]
            yield self._weigh(target, values[column], own)

    def _weigh(
        self, target: Target, covariates: Floats, joint: list[Validation[Any]]
    ) -> tuple[Patients, Evidence]:
        name, seed, (_, outcomes) = target.name, self.design.seed, outcomes_of(self.cohort, target)
        inputs = as_array([self.patients[patient] for patient in outcomes.patients])
        splits = splits_of(joint[0].folds) if joint else self.design.splits(name, outcomes)
        done = {result.model: result for result in joint}
        single = {model: learner for model, learner in self.learners.items() if model not in done}
        for result in cross_validate(name, inputs, outcomes, single, splits, seed, self.checkpoints):
            done[result.model] = result
        results = [*map(done.__getitem__, self.learners), *baseline(name, covariates, outcomes, splits, seed)]
        again = self.design.validator(name, inputs, self.learners[results[0].model])
        return inputs, weigh(results, outcomes, self.design, again)

    def _jointly(
        self, targets: Sequence[Target], learners: Mapping[str, Estimator[Patients, Any]]
    ) -> list[Validation[Any]]:
        """One network for all targets needs the same folds for all, which then serve every model."""
        firsts = [samples[0] for samples in self.cohort.by_patient().values()]
        outcomes = Outcomes.of(
            firsts, [[t.labels.get(sample.patient, -1) for t in targets] for sample in firsts]
        )
        design = self.design
        folds = (site_folds if design.by_site else patient_folds)(outcomes, design.folds, design.seed)
        for target, labels in zip(targets, outcomes.labels.T, strict=True):
            check_splits(target.name, outcomes_of(self.cohort, target)[1], splits_of(folds[labels >= 0]))
        inputs = as_array([self.patients[sample.patient] for sample in firsts])
        return cross_validate(
            "all targets", inputs, outcomes, learners, splits_of(folds), design.seed, self.checkpoints
        )

    def _covariates(self, target: Target) -> Floats:
        samples, outcomes = outcomes_of(self.cohort, target)
        patches = np.array([sum(map(len, self.patients[sample.patient].slides)) for sample in samples])
        return self.covariates.values(
            samples, target.name, outcomes.labels, **{TISSUE_AREA: np.log1p(patches)}
        )


def _of_target(joint: Validation[Any], column: int, target: Target) -> Validation[Any]:
    known = joint.where(joint.outcomes.labels[:, column] >= 0)
    present, folds = np.unique(known.folds, return_inverse=True)
    rows: Rows = np.arange(len(folds))
    outcomes = replace(known.outcomes, labels=known.outcomes.labels[:, column])
    fitted = [known.fitted[fold].of_output(column) for fold in present]
    return Validation(target.name, joint.model, rows, outcomes, folds, known.log_odds[:, column], fitted)
