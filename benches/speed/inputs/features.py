"""Feature files, and models that were trained on them."""

import logging
from pathlib import Path
from typing import Any

import numpy as np

from benches.speed.inputs.slides import grid_corners

WIDTH, PATCHES = 768, 800


def slide_features(name: str, features: Any, random: np.random.Generator) -> Any:
    from slideomics.slides import delaunay_edges
    from slideomics.slides.feature_file import Recipe, SlideFeatures

    coords = grid_corners(len(features), random)
    recipe = Recipe("ctranspath", "0" * 64, 1024, 0.5, 224, 0.4, False, 2000.0)
    return SlideFeatures(name, features, coords, delaunay_edges(coords), 1024.0, recipe, 0.5)


def feature_file(folder: Path, patches: int) -> tuple[Any, Path]:
    from slideomics.slides.feature_file import write_features

    random = np.random.default_rng(0)
    slide = slide_features("slide", random.standard_normal((patches, WIDTH), np.float32), random)
    write_features(folder / "slide.h5", slide)
    return slide, folder / "slide.h5"


def feature_cohort(folder: Path, patients: int) -> tuple[Path, Path]:
    """A compact region of each positive slide, with a twentieth to a fifth of its patches, is shifted."""
    from slideomics.slides.feature_file import write_features

    random = np.random.default_rng(0)
    shift, pool = random.normal(0, 0.3, WIDTH), random.standard_normal((4 * PATCHES, WIDTH), np.float32)
    for patient in range(patients):
        size = int(PATCHES * random.uniform(0.5, 1.5))
        features = pool[random.integers(len(pool), size=size)] + 0.1 * random.standard_normal(
            WIDTH, np.float32
        )
        slide = slide_features(f"P{patient}", features, random)
        nearest = np.argsort(np.hypot(*(slide.coords - random.choice(slide.coords)).T))
        features[nearest[: int(patient % 2 * size * random.uniform(0.05, 0.2))]] += shift
        write_features(folder / "features" / f"{slide.slide}.h5", slide)
    (folder / "labels.csv").write_text("patient,y\n" + "".join(f"P{p},{p % 2}\n" for p in range(patients)))
    return folder / "features", folder / "labels.csv"


def model_and_features(folder: Path, slides: int) -> tuple[Path, Path]:
    """The default model, and new slides for it."""
    from slideomics.studies.train import train

    logging.disable(logging.WARNING)
    features, labels = feature_cohort(folder / "old", 20)
    train(features=features, labels=labels, out=folder / "study", folds=2, epochs=2)
    new, _ = feature_cohort(folder / "new", 20 + slides)
    for known in features.iterdir():
        (new / known.name).unlink()
    return folder / "study/model", new


def feature_table(folder: Path, patients: int) -> tuple[Path, Path]:
    """A hundred features, of which five carry the label."""
    import polars as pl

    values, labels = np.random.default_rng(0).normal(size=(patients, 100)), np.arange(patients) % 2
    values[:, :5] += 0.6 * labels[:, None]
    ids = pl.Series("patient", [f"P{patient}" for patient in range(patients)])
    pl.DataFrame(values.round(4)).insert_column(0, ids).write_csv(folder / "features.csv")
    pl.DataFrame([ids, pl.Series("y", labels)]).write_csv(folder / "labels.csv")
    return folder / "features.csv", folder / "labels.csv"


def scores(_: Path, patients: int) -> tuple[Any, Any]:
    labels = np.arange(patients) % 2
    return labels, labels + np.random.default_rng(0).normal(size=patients)
