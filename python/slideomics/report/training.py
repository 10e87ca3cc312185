"""The page of `train`."""

from collections.abc import Mapping, Sequence

from slideomics.cohort.cohort import Cohort
from slideomics.errors import count
from slideomics.evaluation.evidence import Evidence
from slideomics.models.sources import SlideSource
from slideomics.models.trained import TrainedModel
from slideomics.report.page import Block, Page, Picture, Section
from slideomics.report.validation import accuracy_section, comparison_section
from slideomics.report.verdicts import control_lines, headlines, validation_caveats, which_is_positive

_READING_A_HEATMAP = (
    "Red patches speak for the positive class and blue ones against it. A patient's log odds are the mean "
    "of their patches' log odds. The numbered patches score highest and lowest; where there is a picture "
    "of the slide, they are enlarged below it."
)


def training_page(
    evidence: Sequence[Evidence],
    model: TrainedModel,
    cohort: Cohort,
    examples: Sequence[Mapping[str, bytes]],
    caveats: Sequence[str],
) -> Page:
    """`examples` holds, for each target, the heatmap of a "positive" and of a "negative" patient."""
    noise = " This model is no better than chance, so the colours are noise."
    pictures = [
        Picture(
            f"heatmap_{number}_{kind}",
            f"{each.question.name}: the {kind} patient with the median score, as scored while held out."
            + ("" if each.question.record.beats_chance else noise),
            picture,
        )
        for number, (each, heatmaps) in enumerate(zip(model.answerers, examples, strict=True))
        for kind, picture in heatmaps.items()
    ]
    return Page(
        "Predicting from slides" if isinstance(model.source, SlideSource) else "Predicting from a table",
        [*headlines(evidence, "patients"), *control_lines(evidence), *filter(None, [cohort.caveat])],
        [
            accuracy_section(evidence),
            comparison_section(evidence),
            heatmap_section("Where the evidence lies", pictures),
            about_model(model, *cohort.notes),
        ],
        [*caveats, *validation_caveats(evidence)],
    )


def heatmap_section(title: str, pictures: Sequence[Picture], *notes: str) -> Section:
    return Section(title, [_READING_A_HEATMAP, *notes, *pictures] if pictures else [])


def about_model(model: TrainedModel, *notes: Block) -> Section:
    source, trained_on = model.source, count(len(model.training.patients), "patient")
    if isinstance(source, SlideSource):
        trained_on = f"{count(len(model.training.samples), 'slide')} of {trained_on}"
        making = source.making or "files that do not say how they were made"
        if recipe := source.recipe:
            making = f"{recipe.encoder}, on patches of {recipe.patch_px} px at {recipe.mpp:g} µm/px"
        takes = f"{source.features:,} features a patch, from {making}"
    else:
        takes = count(len(source.columns), "column")
    questions = (each.question for each in model.answerers)
    blocks = [
        f"The model is {model.name}, as fitted in each fold and averaged. It was trained on {trained_on}, "
        f"and takes {takes}.",
        *(f"{q.name}: {which_is_positive(q.positive, q.negative)}" for q in questions),
    ]
    return Section("Data and model", [*blocks, *notes])
