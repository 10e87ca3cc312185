"""The slides and feature files that a study reads, or that `predict` is given."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from slideomics.cohort.cohort import Cohort
from slideomics.errors import InputError
from slideomics.files import PathLike
from slideomics.models.patients import Patient, StoredSlide
from slideomics.models.sources import SlideSource
from slideomics.progress import log, task
from slideomics.slides.feature_file import read_features
from slideomics.slides.feature_search import features_under
from slideomics.slides.foreign_features import MissingScaleError
from slideomics.slides.inputs import find_files
from slideomics.slides.slide import SLIDE_SUFFIXES, slide_id
from slideomics.slides.stated_scales import stated_scales

HELD_BYTES = 2 << 30
"""The features of a cohort whose files are larger stay on disk."""


def read_slides(
    cohort: Cohort, files: Mapping[str, Path], scales: Mapping[str, float]
) -> tuple[Cohort, dict[str, Patient], SlideSource]:
    """Read the cohort's feature files, and leave out those with no patch."""
    held = sum(files[id].stat().st_size for id in cohort.ids) <= HELD_BYTES
    slides = {}
    with task("Reading features", len(cohort.ids)) as advance:
        for id in cohort.ids:
            if len((slide := read_features(files[id], scales.get(id))).features):
                slides[id] = StoredSlide.of(slide, None if held else files[id])
            advance(1)
    if not slides:
        raise InputError("none of the feature files holds a patch")
    source = SlideSource.of(list(slides.values()))
    cohort = cohort.without([s for s in cohort.samples if s.id.text not in slides], "slide", "with no patch")
    groups = cohort.by_patient().items()
    return cohort, {name: Patient.of(name, [slides[s.id.text] for s in own]) for name, own in groups}, source


def find_inputs(inputs: Sequence[PathLike], source: SlideSource) -> dict[str, Path]:
    # A model of other tools' features takes no slides, and they leave pictures and coordinates beside them.
    inputs = inputs if source.recipe else features_under(inputs)
    return find_files(inputs, (".h5", *SLIDE_SUFFIXES), _id, "slide or feature file")


def feature_files(
    paths: Mapping[str, Path], source: SlideSource, out: Path, extracting: Mapping[str, Any]
) -> tuple[dict[str, Path], dict[str, float], list[str]]:
    """Check feature files and extract slides. Return the files with patches, scales, and failed ids."""
    given = {id: path for id, path in paths.items() if path.suffix.lower() == ".h5"}
    scales = stated_scales(extracting["slide_mpp"], given) if given else {}
    files, failed = _usable(given, scales, source)
    if slides := [path for id, path in paths.items() if id not in given]:
        if (recipe := source.recipe) is None:
            raise InputError(
                "`extract` did not make the model's training features, so it cannot take slides; "
                "give it feature files made the same way"
            )
        if recipe.in_regions != bool(extracting["regions"]):
            how = (
                "within regions, so give --regions"
                if recipe.in_regions
                else "on whole slides, so drop --regions"
            )
            raise InputError(f"the model was trained {how}")
        from slideomics.studies.extract import extract

        options = recipe.options() | {name: value for name, value in extracting.items() if value is not None}
        extraction = extract(*slides, out=out, **options)
        files |= {path.stem: path for path in extraction.files}
        failed += extraction.failed
    return files, scales, failed


def _id(path: Path) -> str:
    return path.stem if path.suffix.lower() == ".h5" else slide_id(path)


def _usable(
    files: Mapping[str, Path], scales: Mapping[str, float], source: SlideSource
) -> tuple[dict[str, Path], list[str]]:
    """Return the feature files that hold patches, and the ids of those that cannot be read."""
    usable, failed = {}, []
    for id, file in files.items():
        try:
            slide = read_features(file, scales.get(id))
        except MissingScaleError:
            raise
        except InputError as error:
            log.warning("%s", error)
            failed.append(id)
            continue
        if len(slide.features):
            source.check(StoredSlide.of(slide))
            usable[id] = file
    return usable, failed
