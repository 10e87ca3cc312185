"""The baseline of clinical columns alone, which shows what a study's own data add."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from slideomics.cohort.columns import Column, values_of
from slideomics.cohort.ids import Sample
from slideomics.cohort.joins import rows_of_patients, rows_of_samples
from slideomics.errors import InputError
from slideomics.evaluation.folds import Split
from slideomics.evaluation.loop import Validation, cross_validate
from slideomics.evaluation.protocol import Floats, Labels, Outcomes
from slideomics.files.names import simplified
from slideomics.files.tables import Table
from slideomics.models.classical import GRIDS, Search
from slideomics.studies.leaks import fault_of_name, judge, left_out

COVARIATES = "covariates"


@dataclass(frozen=True)
class Covariates:
    columns: Mapping[str, Table]
    """The table that has each."""
    measured: Sequence[str]
    """Those that the study measures itself."""
    caveats: list[str] = field(default_factory=list)
    """What `values` found wrong with any column."""

    @classmethod
    def find(
        cls, wanted: Sequence[str], tables: Sequence[Table | None], measured: Sequence[str] = ()
    ) -> "Covariates":
        holders = {name: next((t for t in tables if t and t.column(name)), None) for name in wanted}
        if absent := [name for name, table in holders.items() if not table and name not in measured]:
            raise InputError(
                f"--covariates names {absent[0]!r}, and no table has it; add it to --labels or --samples"
            )
        return cls(
            {name: t for name, t in holders.items() if t}, [name for name, t in holders.items() if not t]
        )

    def values(
        self,
        samples: Sequence[Sample],
        target: str,
        labels: Labels,
        *,
        per_sample: bool = False,
        **measures: Floats,
    ) -> Floats:
        """Return a row for each sample: its patient's values or, `per_sample`, its own where it has any.

        A column that gives the target away is left out.
        """
        parts = [np.empty((len(samples), 0)), *(measures[name][:, None] for name in self.measured)]
        for name, table in self.columns.items():
            if simplified(name) == simplified(target):
                raise InputError(f"{target!r} is the target, so it cannot be one of --covariates")
            if fault := fault_of_name(name, target):
                self.caveats.append(f"--covariates: {left_out(name, fault)}")
                continue
            of_patients = rows_of_patients(table, samples, primary_only=not per_sample)
            own = rows_of_samples(table, samples) if per_sample else {}
            rows = [own.get(sample.id.text) or of_patients.get(sample.patient, []) for sample in samples]
            values = values_of(table, [Column.of(table, table.require(name))], rows)
            if np.isnan(values).all():
                raise InputError(f"{table.source} gives no patient of the study a value of {name!r}")
            keep, warning = judge(name, values, target, labels)
            if warning:
                self.caveats.append(f"--covariates: {warning}")
            if keep:
                parts.append(values)
        return np.hstack(parts)


def baseline(
    target: str, values: Floats, outcomes: Outcomes, splits: Sequence[Split], seed: int
) -> list[Validation[Any]]:
    """Validate a logistic regression on the covariates, if there are any."""
    learners = {COVARIATES: Search(GRIDS["linear"])}
    return cross_validate(target, values, outcomes, learners, splits, seed) if values.size else []
