"""`predict` with a model that `train` saved."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from slideomics.errors import InputError
from slideomics.files.saved_models import SavedModel
from slideomics.models import summaries  # noqa: F401 (its classes are stored)
from slideomics.models.patients import as_array
from slideomics.models.presets import PRESETS
from slideomics.models.sources import TableSource
from slideomics.models.trained import TrainedModel
from slideomics.report.training import about_model
from slideomics.studies.answers import Answers, empty_columns
from slideomics.studies.feature_tables import cohort_of, is_table, patients_of, read_feature_table
from slideomics.studies.study_files import Prediction, Request


def predict_patients(
    saved: SavedModel, inputs: Sequence[Any], request: Request, slide_options: Mapping[str, Any]
) -> Prediction:
    if saved.tree["name"] in PRESETS:
        from slideomics.models import trained_networks  # noqa: F401 (its classes are stored)

    model: TrainedModel = saved.restore()
    if not isinstance(model.source, TableSource):
        if any(map(is_table, inputs)):
            raise InputError("the model takes the paths of slides or feature files, not tables")
        from slideomics.studies.predict_slides import predict_slides

        return predict_slides(model, inputs, request, **slide_options)
    if not all(map(is_table, inputs)):
        raise InputError("the model was trained on tables of features; give tables with the same columns")
    tables = [read_feature_table(given) for given in inputs]
    cohort = cohort_of(tables, request.samples, request.labels)
    patients = patients_of(tables, model.source.columns, cohort)
    blank = [s for s in cohort.samples if np.isnan(patients[s.patient].values).all()]
    cohort = cohort.without(blank, "row", "with no value")
    if not cohort.samples:
        raise InputError(" ".join(["No patient is left to score.", *cohort.notes]))
    answers = Answers(
        request, model.name, [each.question for each in model.answerers], model.training, cohort
    )
    firsts = [samples[0] for samples in cohort.by_patient().values()]
    scored = as_array([patients[sample.patient] for sample in firsts])
    values = np.array([patient.values for patient in scored])
    empty = empty_columns(model.source.columns, values)
    unfamiliar = model.training.familiar.is_unlike(values) | bool(empty)
    for answerer in model.answerers:
        answers.add(answerer.question, firsts, answerer.log_odds(scored), unfamiliar)
    return answers.finish("Predictions from a table", [about_model(model)], [*empty, *cohort.notes], [])
