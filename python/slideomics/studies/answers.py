"""What `predict` does with any model's scores: calls, warnings, and validation against new labels."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.special import expit

from slideomics.cohort.cohort import Cohort
from slideomics.cohort.columns import Column, by_column
from slideomics.cohort.ids import Sample
from slideomics.cohort.joins import rows_of_patients, rows_of_samples
from slideomics.cohort.labels import read_as_trained
from slideomics.errors import InputError, count, some
from slideomics.evaluation.evidence import Design, Evidence, weigh
from slideomics.evaluation.loop import Validation
from slideomics.evaluation.protocol import Floats, Outcomes
from slideomics.files.tables import Table, write_table
from slideomics.models.trained import Question, TrainingSet
from slideomics.report.answers import answers_page
from slideomics.report.page import Section
from slideomics.studies.study_files import Prediction, Request, announce

_GENE_GROUPS = (
    "In labels that `groups` made, “1” means that the group's genes are more methylated than in “0”."
)


def empty_columns(columns: Sequence[Column], values: Floats) -> list[str]:
    """Return a caveat if any of a model's columns has no value for any new patient."""
    parts = zip(columns, by_column(columns, values), strict=True)
    if not (empty := [column.name for column, part in parts if np.isnan(part).all()]):
        return []
    return [
        f"No patient has a value in {len(empty):,} of the model's {count(len(columns), 'column')} "
        f"({some(empty)}). The training means stand in, which can change calls, so every patient is flagged "
        "as unfamiliar."
    ]


@dataclass
class Answers:
    """Make one before the long step, `add` each question's scores, and then `write`."""

    request: Request
    model: str
    questions: Sequence[Question]
    training: TrainingSet
    cohort: Cohort
    per_sample: bool = False
    """Whether each sample gets an answer, and not each patient."""
    _tables: list[pl.DataFrame] = field(default_factory=list)
    _evidence: list[Evidence] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._seen = {sample.patient for sample in self.cohort.samples if self.training.includes(sample)}
        self._labels = self._read_labels(self.request.labels) if self.request.labels else {}

    def add(
        self,
        question: Question,
        samples: Sequence[Sample],
        log_odds: Floats,
        unfamiliar: NDArray[np.bool_],
        **more: Any,
    ) -> None:
        """`samples` has one for each answer. `more` adds columns, or replaces them."""
        table = pl.DataFrame(
            {
                "patient": [sample.patient for sample in samples],
                **({"sample": [sample.id.text for sample in samples]} if self.per_sample else {}),
                "target": question.name,
                "probability": expit(log_odds),
                "call": question.record.scores.calls(log_odds, self.request.error_rate),
                "unfamiliar": unfamiliar,
                "in_training": [sample.patient in self._seen for sample in samples],
                **more,
            }
        )
        if labels := self._labels.get(question.name):
            known = pl.Series(
                [labels.get(s.id.text if self.per_sample else s.patient) for s in samples], dtype=pl.Int64
            )
            table = table.with_columns(label=known)
            rows = known.is_not_null().arg_true().to_numpy().astype(np.intp)
            outcomes = Outcomes.of([samples[row] for row in rows], known.drop_nulls().to_numpy())
            if len(set(outcomes.labels)) == 2:
                result: Validation[Any] = Validation(
                    question.name, self.model, rows, outcomes, 0 * rows, log_odds[rows], [None]
                )
                self._evidence.append(weigh([result], outcomes, Design()))
        self._tables.append(table.fill_nan(None))

    @property
    def table(self) -> pl.DataFrame:
        keys = ["patient", "sample"] if self.per_sample else ["patient"]
        return pl.concat(self._tables, how="diagonal").sort(keys, maintain_order=True)

    def write(
        self,
        staged: Path,
        title: str,
        sections: Sequence[Section],
        caveats: Sequence[str],
        failed: list[str],
        lines: Sequence[str] = (),
    ) -> Prediction:
        table = self.table
        unit = "sample" if self.per_sample else "patient"
        lines = [*lines, *filter(None, [self.cohort.caveat])]
        if any(re.fullmatch(r"group_\d+", q.name) and q.positive == "1" for q in self.questions):
            lines.append(_GENE_GROUPS)
        page = answers_page(
            title,
            table,
            unit,
            self.questions,
            self.request.error_rate,
            self._evidence,
            lines,
            sections,
            caveats,
        )
        metrics = pl.concat(each.metrics for each in self._evidence) if self._evidence else None
        write_table(table, staged / "predictions.tsv")
        if metrics is not None:
            write_table(metrics, staged / "metrics.tsv")
        page.write(staged)
        return Prediction(table, page, failed, metrics)

    def finish(
        self,
        title: str,
        sections: Sequence[Section],
        caveats: Sequence[str],
        failed: list[str],
        lines: Sequence[str] = (),
    ) -> Prediction:
        """`write` into the output folder, for a model that has no other files to put there."""
        with self.request.writing() as staged:
            prediction = self.write(staged, title, sections, caveats, failed, lines)
        announce(prediction.page, self.request.folder)
        return prediction

    def _read_labels(self, table: Table) -> dict[str, Mapping[str, int]]:
        rows = (rows_of_samples if self.per_sample else rows_of_patients)(table, self.cohort.samples)
        if not rows:
            raise InputError(
                f"no id in {table.source} ({some(table.frame.to_series(), 2)}) matches an input "
                f"({some(self.cohort.ids, 2)}); give --samples a table of the inputs' ids and `patient`"
            )
        if self._seen:
            raise InputError(
                f"the model was trained on {count(len(self._seen), 'patient')} of these "
                f"({some(sorted(self._seen))}), so they cannot validate it; leave them out or, if they are "
                "other people, give them other ids"
            )
        asked = [q for q in self.questions if table.column(q.name) or len(self.questions) == 1]
        if not asked:
            raise InputError(
                f"{table.source} has none of the model's targets: {some(q.name for q in self.questions)}"
            )
        return {q.name: read_as_trained(table, rows, q.name, q.positive).labels for q in asked}
