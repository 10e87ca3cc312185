"""`predict` with a model that `fuse` saved."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from slideomics.cohort.cohort import Cohort
from slideomics.errors import InputError, count, some
from slideomics.files.saved_models import SavedModel
from slideomics.files.tables import read_table
from slideomics.models.fusion import FusionModel
from slideomics.report.fusion import about_fusion
from slideomics.studies.answers import Answers, empty_columns
from slideomics.studies.fuse_data import Sources
from slideomics.studies.options import MatrixSource, TableSource
from slideomics.studies.slide_inputs import feature_files, find_inputs
from slideomics.studies.study_files import Prediction, Request


def predict_fusion(
    saved: SavedModel,
    slides: Sequence[Any],
    request: Request,
    extracting: Mapping[str, Any],
    *,
    tpm: MatrixSource | None,
    counts: MatrixSource | None,
    clinical: TableSource | None,
    frozen: bool,
) -> Prediction:
    model: FusionModel = saved.restore()
    of_counts = model.library_genes is not None
    needs = {
        "--tpm": (model.genes and not of_counts, tpm),
        "--counts": (of_counts, counts),
        "--features": (model.slides, slides or None),
        "--clinical": (model.clinical, clinical),
    }
    if lacking := [option for option, (needed, given) in needs.items() if needed and given is None]:
        for option, other in (("--tpm", "--counts"), ("--counts", "--tpm")):
            if option in lacking and needs[other][1] is not None:
                raise InputError(f"the model was trained on {option}, and needs that instead of {other}")
        raise InputError(f"the model needs {' and '.join(lacking)} too")
    table = read_table(clinical) if model.clinical and clinical is not None else None
    files: dict[str, Path] = {}
    scales: dict[str, float] = {}
    failed: list[str] = []
    if model.slides:
        paths = find_inputs(slides, model.slides)
        chosen = {id: paths[id] for id in Cohort.of(paths).tumour_slides(frozen=frozen).ids}
        files, scales, failed = feature_files(
            chosen, model.slides, request.folder.path / "features", extracting
        )
        if not files:
            raise InputError("no slide has a patch to score")
    tpm, counts = (None, counts) if of_counts else (tpm if model.genes else None, None)
    sources = Sources.read(
        tpm, counts, files, scales, table, request.samples, request.labels, frozen=frozen, trained=model.scale
    )
    answers = Answers(request, model.name, [model.question], model.training, sources.every_sample())
    data = sources.modalities(model.clinical)
    if data.genes is not None:
        data = replace(data, genes=data.genes[:, _columns(model, sources.genes)])
    empty = [] if data.clinical is None else empty_columns(model.clinical, data.clinical)
    unfamiliar = model.training.familiar.is_unlike(model.fusion.columns(data)) | bool(empty)
    answers.add(model.question, sources.cohort.samples, model.fusion.log_odds(data), unfamiliar)
    caveats = [*empty, *sources.cohort.notes, *([f"Could not be read: {some(failed)}."] if failed else [])]
    return answers.finish("Predictions from several kinds of data", [about_fusion(model)], caveats, failed)


def _columns(model: FusionModel, genes: list[str]) -> list[int]:
    column_of = {gene: column for column, gene in enumerate(genes)}
    if absent := [gene for gene in model.genes if gene not in column_of]:
        raise InputError(f"the expression lacks {count(len(absent), 'gene')} of the model: {some(absent)}")
    if model.library_genes and not 0.5 <= len(genes) / model.library_genes <= 2:
        raise InputError(
            f"the counts have {len(genes):,} genes and those in training had {model.library_genes:,}, so "
            "their library sizes do not compare; give the counts of the same genes"
        )
    return [column_of[gene] for gene in model.genes]
