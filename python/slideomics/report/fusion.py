"""The page of `fuse`."""

import polars as pl

from slideomics.cohort.cohort import Cohort
from slideomics.errors import count
from slideomics.evaluation.evidence import Evidence
from slideomics.models.fusion import FusionModel, model_name
from slideomics.report.fusion_genes import GeneFindings, gene_sections
from slideomics.report.page import Block, Page, Section
from slideomics.report.validation import accuracy_section, comparison_section, gains
from slideomics.report.verdicts import control_lines, headlines, validation_caveats, which_is_positive

_REPEATED = (
    "Five times, 80% of the patients were drawn for training and the rest tested. AUROC and average "
    "precision are means over the five."
)
_INSIDE = "Genes were ranked, and everything else learned, from each split's training patients alone."


def fusion_page(
    evidence: Evidence,
    leaky: Evidence | None,
    genes: GeneFindings | None,
    model: FusionModel,
    cohort: Cohort,
    *,
    repeated: bool,
) -> Page:
    caveats = validation_caveats([evidence])
    if leaky and (auroc := leaky.metrics["auroc"][0]) is not None:
        caveats.append(
            f"As published, with genes ranked on all patients before splitting, AUROC is {auroc:.2f}. That "
            "leaks the test patients' labels, and is no estimate of accuracy: pure noise scores about 0.9 "
            "that way."
        )
    sections = [
        accuracy_section([evidence], _REPEATED if repeated else None, *([_INSIDE] if genes else [])),
        _contributions(evidence, [view.modality for view in model.fusion.views]),
        *(gene_sections(genes) if genes else []),
        comparison_section([evidence]),
        about_fusion(model, *cohort.notes),
    ]
    lines = [*headlines([evidence], "patients"), *control_lines([evidence]), *filter(None, [cohort.caveat])]
    return Page(
        f"Predicting {model.question.name} from {model.name.split()[0].replace('+', ' + ')}",
        lines,
        sections,
        caveats,
    )


def _contributions(evidence: Evidence, modalities: list[str]) -> Section:
    without = {model_name([other for other in modalities if other != name]): name for name in modalities}
    rows = evidence.comparison.filter(pl.col("other").is_in(list(without)), model=model_name(modalities))
    table = gains(rows, pl.col("other").replace(without).alias("Modality"))
    about = (
        "The saved model against the same one without each modality, on the same resamplings of the patients."
    )
    return Section("What each modality adds", [about, table] if len(table) else [])


def about_fusion(model: FusionModel, *notes: Block) -> Section:
    question = model.question
    takes = [
        f"the {'counts' if model.library_genes else 'TPM'} of {', '.join(model.genes)}"
        if model.genes
        else None,
        f"slides with {model.slides.features:,} features a patch" if model.slides else None,
        f"the clinical columns {', '.join(column.name for column in model.clinical)}"
        if model.clinical
        else None,
    ]
    blocks = [
        f"The model is a linear SVM, fitted on all {count(len(model.training.patients), 'patient')}. It "
        f"takes {'; '.join(filter(None, takes))}.",
        which_is_positive(question.positive, question.negative),
    ]
    return Section("Data and model", [*blocks, *notes])
