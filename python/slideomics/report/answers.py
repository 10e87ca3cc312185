"""The page of `predict`, whatever the model."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from slideomics.errors import count, some
from slideomics.evaluation.conformal import UNCERTAIN
from slideomics.evaluation.evidence import Evidence
from slideomics.evaluation.metrics import auroc
from slideomics.models.trained import Question
from slideomics.report.page import Page, Section, first_rows
from slideomics.report.validation import accuracy_section, without_lone_target
from slideomics.report.verdicts import headlines

_EXTERNAL = "The saved model was scored as it is, on patients that it was not trained on."
_POOLED = (
    "All folds and cohorts are pooled here, which can flatter a model of several cohorts. The study's own "
    "report keeps them apart and gives an interval: quote that one."
)


def answers_page(
    title: str,
    table: pl.DataFrame,
    unit: str,
    questions: Sequence[Question],
    error_rate: float,
    external: Sequence[Evidence],
    lines: Sequence[str],
    sections: Sequence[Section],
    caveats: Sequence[str],
) -> Page:
    """`unit` is "patient" or "sample": what each row of the `table` of predictions answers for."""
    shown = table.select(unit, "target", "probability", "call", "unfamiliar", pl.col("^label$"))
    meaning = (
        f"A call is uncertain where either class could have given the score. Of positive {unit}s like the "
        f"training ones, at most about {error_rate:.0%} are called negative, and the same the other way "
        f"round. An unfamiliar {unit} is unlike the training ones."
    )
    validation = [accuracy_section(external, _EXTERNAL), _errors(table)] if external else []
    return Page(
        title,
        [
            *headlines(external, f"{unit}s"),
            *(_counts(table, unit, question) for question in questions),
            *lines,
        ],
        [
            *validation,
            Section(
                f"New {unit}s",
                [meaning, *first_rows(without_lone_target(shown.rename(str.capitalize)), "predictions.tsv")],
            ),
            *sections,
            Section("The model's accuracy in its own study", [*map(_track_record, questions), _POOLED]),
        ],
        [*_caveats(table, unit, questions, error_rate), *caveats],
    )


def _counts(table: pl.DataFrame, unit: str, question: Question) -> str:
    calls = table.filter(target=question.name)["call"]
    kinds = {
        f"called positive (“{question.positive}”)": (calls == "positive").sum(),
        f"negative (“{question.negative}”)": (calls == "negative").sum(),
        UNCERTAIN: (calls == UNCERTAIN).sum(),
    }
    listed = ", ".join(f"{number:,} {kind}" for kind, number in kinds.items())
    rest = len(calls) - sum(kinds.values())
    listed += f", {rest:,} with no call" if rest else ""
    return f"{question.name}: of {count(len(calls), unit)}, {listed}."


def _track_record(question: Question) -> str:
    negative, positive = question.record.scores.negative, question.record.scores.positive
    labels = np.repeat([0, 1], [len(negative), len(positive)])
    return (
        f"{question.name}: AUROC {auroc(labels, np.r_[negative, positive]):.2f} in cross-validation, on "
        f"{count(len(positive), 'positive')} and {count(len(negative), 'negative')}."
    )


def _errors(table: pl.DataFrame) -> Section:
    truth = pl.when(label=1).then(pl.lit("positive")).otherwise(pl.lit("negative"))
    rows = table.drop_nulls("label").group_by(Target="target", Class=truth)
    called = pl.col("call").is_in(["positive", "negative"])
    shares = rows.agg(
        pl.len().alias("Number"),
        (pl.col("call") == truth).mean().alias("Called rightly"),
        (called & (pl.col("call") != truth)).mean().alias("Called wrongly"),
        (~called).mean().alias("Not called"),
    )
    return Section("Calls against the labels", [without_lone_target(shares.sort("Target", "Class"))])


def _caveats(table: pl.DataFrame, unit: str, questions: Sequence[Question], error_rate: float) -> list[str]:
    caveats = []
    if len(seen := table.filter("in_training")["patient"].unique(maintain_order=True)):
        caveats.append(
            f"The model was trained on {count(len(seen), 'patient')} of these ({some(seen)}); "
            "their probabilities say nothing about its accuracy."
        )
    for question in questions:
        if not question.record.beats_chance:
            caveats.append(
                f"{question.name}: the model was no better than chance in cross-validation, so its "
                "probabilities and any heatmaps are no evidence."
            )
        if (lowest := question.record.scores.lowest_error_rate) > error_rate:
            caveats.append(
                f"{question.name}: the smaller class had too few training patients to be ruled out at an "
                f"error rate of {error_rate:.0%}. --error-rate {lowest + 0.005:.2f} is the lowest that they "
                "support."
            )
    if len(odd := table.filter("unfamiliar")[unit].unique(maintain_order=True)):
        caveats.append(
            f"Unlike the training data, so that the error rate need not hold: {count(len(odd), unit)} "
            f"({some(odd)})."
        )
    return caveats
