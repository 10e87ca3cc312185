"""`predict` with a slide model."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from scipy.special import expit

from slideomics import progress
from slideomics.cohort.cohort import Cohort
from slideomics.errors import InputError, count, some
from slideomics.evaluation.protocol import Floats
from slideomics.files import PathLike
from slideomics.files.results import file_name
from slideomics.files.tables import write_table
from slideomics.models.patients import Patient, StoredSlide, as_array
from slideomics.models.presets import PRESETS
from slideomics.models.trained import Answerer, TrainedModel
from slideomics.report.page import Picture
from slideomics.report.training import about_model, heatmap_section
from slideomics.slides.feature_file import read_features
from slideomics.studies.answers import Answers
from slideomics.studies.patch_scores import heatmap_of, heatmap_png, patch_table
from slideomics.studies.slide_inputs import feature_files, find_inputs
from slideomics.studies.study_files import Prediction, Request, announce

HEATMAPS_IN_REPORT = 6
_ALL_HEATMAPS = (
    "The folder heatmaps/ beside this page has every slide's heatmap, as PNG and as GeoJSON for QuPath."
)


def predict_slides(
    model: TrainedModel,
    inputs: Sequence[PathLike],
    request: Request,
    *,
    extracting: Mapping[str, Any],
    frozen: bool,
    heatmaps: bool,
) -> Prediction:
    """Score a patient at a time, so that only one's features are in memory."""
    _move(model, extracting["device"])
    paths = find_inputs(inputs, model.source)
    cohort = Cohort.of(paths, request.samples, request.labels).tumour_slides(frozen=frozen)
    answers = Answers(
        request, model.name, [each.question for each in model.answerers], model.training, cohort
    )
    chosen = {id: paths[id] for id in cohort.ids}
    files, scales, failed = feature_files(chosen, model.source, request.folder.path / "features", extracting)
    cohort = cohort.without(
        [s for s in cohort.samples if s.id.text in failed], "slide", "that could not be read"
    )
    cohort = cohort.without(
        [s for s in cohort.samples if s.id.text not in files], "slide", "with no patch to score"
    )
    if not cohort.samples:
        raise InputError(" ".join(["No slide is left to score.", *cohort.notes]))

    heatmaps = heatmaps and model.answerers[0].colour_limit is not None
    groups, log_odds, about, patch_tables, unplaced = cohort.by_patient(), defaultdict(list), [], [], []
    with request.writing() as staged, progress.task("Predicting", len(groups)) as advance:
        for name, group in groups.items():
            slides = [StoredSlide.of(read_features(files[s.id.text], scales.get(s.id.text))) for s in group]
            patients = as_array([Patient.of(name, slides)])
            unfamiliar = model.training.familiar.is_unlike(np.array([slide.mean for slide in slides])).any()
            about.append((unfamiliar, len(slides), sum(map(len, slides))))
            unplaced += [slide.about.slide for slide in slides if heatmaps and slide.about.unit != "px"]
            for answerer in model.answerers:
                target = answerer.question.name
                if answerer.colour_limit is None:
                    log_odds[target].append(answerer.log_odds(patients)[0])
                    continue
                (scores,) = answerer.patch_log_odds(patients)
                log_odds[target].append(scores.mean())
                patch_tables.append(patch_table(patients, [scores], target, model.name))
                if heatmaps:
                    _write_heatmaps(staged / "heatmaps", patients[0], scores, answerer, files)
            advance(1)
        unlike, slide_counts, patch_counts = map(np.array, zip(*about, strict=True))
        for question in answers.questions:
            firsts, scores = [group[0] for group in groups.values()], np.array(log_odds[question.name])
            answers.add(question, firsts, scores, unlike, slides=slide_counts, patches=patch_counts)
        if patch_tables:
            write_table(pl.concat(patch_tables), staged / "patch_scores.parquet")
        pictures = _extremes(answers.table, cohort, staged / "heatmaps") if heatmaps else []
        sections = [heatmap_section("Heatmaps of new patients", pictures, _ALL_HEATMAPS), about_model(model)]
        caveats = [*cohort.notes, *_without_geojson(unplaced)]
        prediction = answers.write(staged, "Predictions from slides", sections, caveats, failed)
    announce(prediction.page, request.folder)
    if heatmaps:
        progress.log.info("Every slide's heatmap: %s", request.folder.path / "heatmaps")
    return prediction


def _move(model: TrainedModel, device: str | None) -> None:
    if model.name in PRESETS:
        from slideomics.slides.device import choose_device

        for fit in (fit for answerer in model.answerers for fit in answerer.fits):
            fit.on(choose_device(device))


def _heatmap_name(slide: str, target: str) -> str:
    return f"{slide}.{file_name(target)}"


def _write_heatmaps(
    folder: Path, patient: Patient, scores: Floats, answerer: Answerer, files: Mapping[str, Path]
) -> None:
    folder.mkdir(exist_ok=True)
    for slide, patches in patient.by_slide(scores):
        heatmap = heatmap_of(slide, patches, answerer)
        name = _heatmap_name(slide.slide, answerer.question.name)
        (folder / f"{name}.png").write_bytes(heatmap_png(heatmap, expit(scores.mean()), files[slide.slide]))
        if slide.unit == "px":
            (folder / f"{name}.geojson").write_text(heatmap.geojson(), encoding="utf-8")


def _extremes(predictions: pl.DataFrame, cohort: Cohort, heatmaps: Path) -> list[Picture]:
    """Pick the heatmaps of each target's most and least probable patient for the page."""
    pictures: list[Picture] = []
    patients = cohort.by_patient()
    for (target,), rows in predictions.group_by("target", maintain_order=True):
        ranked = rows.sort("probability", maintain_order=True)["patient"]
        for patient, rank in {ranked[-1]: "highest", ranked[0]: "lowest"}.items():
            png = (heatmaps / f"{_heatmap_name(patients[patient][0].id.text, target)}.png").read_bytes()
            caption = f"{target}: {patient}" + (
                f", who has the {rank} probability." if len(ranked) > 1 else "."
            )
            pictures.append(Picture(f"new_patient_{len(pictures)}", caption, png))
    return pictures[:HEATMAPS_IN_REPORT]


def _without_geojson(slides: list[str]) -> list[str]:
    caveat = (
        f"No GeoJSON was written for {count(len(slides), 'slide')} ({some(slides)}), whose positions "
        "are not in the scan's pixels. For files in µm, give the scan's scale with --slide-mpp."
    )
    return [caveat] if slides else []
