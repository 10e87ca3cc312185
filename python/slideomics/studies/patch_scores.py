"""Patch scores as `train` and `predict` show them: in a table, and as heatmaps."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from scipy.special import expit

from slideomics.errors import InputError
from slideomics.evaluation.loop import Validation
from slideomics.evaluation.protocol import Floats, Labels
from slideomics.models.patients import Patients
from slideomics.models.trained import Answerer
from slideomics.report.heatmaps import REGION_PX, Heatmap, Pixels
from slideomics.slides.feature_file import SlideFeatures, read_header, read_overview
from slideomics.slides.jobs import fingerprint
from slideomics.slides.slide import Slide


def out_of_fold_patches(result: Validation[Any], patients: Patients) -> list[Floats] | None:
    """Return each patient's patch log odds, from the fold that held them out, if the model scores patches."""
    if not hasattr(result.fitted[0], "patch_log_odds"):
        return None
    scores: dict[int, Floats] = {}
    for fold, fitted in enumerate(result.fitted):
        rows = result.rows[result.folds == fold]
        scores.update(zip(rows.tolist(), fitted.patch_log_odds(patients[rows]), strict=True))
    return [scores[row] for row in range(len(patients))]


def patch_table(patients: Patients, scores: Sequence[Floats], target: str, model: str) -> pl.LazyFrame:
    """Return a row for each patch, with its log odds. The columns of text are spelt out only in the file."""
    slides = [slide.about for patient in patients for slide in patient.slides]
    x, y = np.concatenate([slide.coords for slide in slides]).T
    slide_of_patch = np.arange(len(slides), dtype=np.uint32).repeat([len(slide.coords) for slide in slides])
    ids, units = (pl.Series([getattr(slide, name) for slide in slides]) for name in ("slide", "unit"))
    return pl.LazyFrame({"at": slide_of_patch, "x": x, "y": y, "score": np.concatenate(scores)}).select(
        slide=pl.col("at").replace_strict(range(len(slides)), ids),
        x="x",
        y="y",
        target=pl.lit(target),
        model=pl.lit(model),
        score="score",
        unit=pl.col("at").replace_strict(range(len(slides)), units),
    )


def heatmap_of(slide: SlideFeatures, log_odds: Floats, answerer: Answerer) -> Heatmap:
    question = answerer.question
    classes = question.negative, question.positive
    return Heatmap(slide, question.name, log_odds, answerer.colour_limit or 1, classes)


def heatmap_png(heatmap: Heatmap, probability: float, file: Path) -> bytes:
    """Draw a heatmap of the feature file `file`, with regions from the slide itself if it is still there."""
    title = f"{heatmap.slide.slide}\n{heatmap.target}: the patient's probability is {probability:.2f}"
    return heatmap.picture(title, read_overview(file), _regions(heatmap, file))


def _regions(heatmap: Heatmap, file: Path) -> list[Pixels] | None:
    features = heatmap.slide
    if not (features.source and features.recipe):
        return None
    try:
        if fingerprint(features.source) != read_header(file).get("source_fingerprint"):
            return None
        with Slide(features.source, features.slide_mpp) as slide:
            corners = features.coords[heatmap.telling_patches()]
            return list(slide.read_patches(corners, features.recipe.patch_px, features.recipe.mpp, REGION_PX))
    except (InputError, OSError):
        return None


def example_heatmaps(
    patients: Patients,
    scores: Sequence[Floats],
    answerer: Answerer,
    files: Mapping[str, Path],
    labels: Labels,
) -> dict[str, bytes]:
    """Draw the median patient of each class by score, so that the examples flatter nobody."""
    pictures = {}
    for label, kind in ((1, "positive"), (0, "negative")):
        ranked = sorted(np.flatnonzero(labels == label).tolist(), key=lambda row: scores[row].mean())
        row = ranked[len(ranked) // 2]
        slide, patches = max(patients[row].by_slide(scores[row]), key=lambda pair: len(pair[1]))
        heatmap = heatmap_of(slide, patches, answerer)
        pictures[kind] = heatmap_png(heatmap, expit(scores[row].mean()), files[slide.slide])
    return pictures
