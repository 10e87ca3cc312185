"""`predict` with a CpG panel."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import expit

from slideomics import _core, progress
from slideomics.cohort.cohort import Cohort
from slideomics.errors import InputError, count, some
from slideomics.evaluation.conformal import UNCERTAIN
from slideomics.evaluation.protocol import Floats
from slideomics.files import PathLike
from slideomics.files.matrices import Matrix
from slideomics.files.saved_models import SavedModel
from slideomics.gdc.beta_files import read_beta_file
from slideomics.gdc.downloads import find_files
from slideomics.gdc.layouts import identify
from slideomics.gdc.sample_names import NamedFile, name_files
from slideomics.models.panel import NO_CALL, PRIMARY, PanelModel, judge
from slideomics.report.page import Section
from slideomics.studies.answers import Answers
from slideomics.studies.beta_matrices import check_scale, read_sites
from slideomics.studies.options import MatrixSource
from slideomics.studies.study_files import Prediction, Request

_NO_CALL = (
    "A sample gets no call where its missing sites could turn it. For a test that runs on another array, "
    "choose a panel again with --sites."
)


def predict_panel(saved: SavedModel, inputs: Sequence[MatrixSource], request: Request) -> Prediction:
    model: PanelModel = saved.restore()
    samples, question, probes = request.samples, model.question, model.probes
    is_sheet = samples is not None and samples.column("File Name") and samples.column("Sample ID")
    matrices, failed = _read(inputs, probes, [Path(samples.source)] if samples and is_sheet else [])
    if not any(matrix.features for matrix in matrices):
        raise InputError(
            f"no input has any of the panel's sites ({some(probes, 3)}). For a test that runs on another "
            "array, choose a panel again with --sites"
        )
    betas = np.vstack([_panel_columns(matrix, probes) for matrix in matrices])
    cohort = Cohort.of((sample for matrix in matrices for sample in matrix.samples), samples, request.labels)
    answers = Answers(request, PRIMARY, [question], model.training, cohort, per_sample=True)
    verdicts, measured = judge(model.net, betas, model.threshold), ~np.isnan(betas)
    low, high = (
        question.record.scores.calls(end, request.error_rate) for end in (verdicts.low, verdicts.high)
    )
    answers.add(
        question,
        cohort.samples,
        verdicts.mean,
        model.training.familiar.is_unlike(betas),
        probability=np.where(verdicts.called, expit(verdicts.mean), np.nan),
        call=np.where(verdicts.called, np.where(low == high, low, UNCERTAIN), NO_CALL),
        sites_measured=measured.sum(1),
        sites=len(probes),
        probability_low=expit(verdicts.low),
        probability_high=expit(verdicts.high),
        file=[matrix.source for matrix in matrices for _ in matrix.samples],
    )
    extent = " to ".join(map(str, sorted({measured.sum(1).min(), measured.sum(1).max()})))
    lines = [f"{extent} of the panel's {count(len(probes), 'site')} were measured."]
    about = f"A probability is that of “{question.positive}”, as if both classes were equally common."
    coverage = Section(
        "The panel", [about, pl.DataFrame({"Site": probes, "Samples with a value": measured.sum(0)})]
    )
    caveats = [] if verdicts.called.all() else [_NO_CALL]
    caveats += [f"{count(len(failed), 'file')} could not be read: {some(failed)}."] if failed else []
    return answers.finish("Predictions from a CpG panel", [coverage], caveats, failed, lines)


def _read(
    inputs: Sequence[MatrixSource], probes: list[str], sheets: list[Path]
) -> tuple[list[Matrix], list[str]]:
    """Read the panel's sites from matrices and per-sample files. One damaged file stops no other."""
    matrices, paths = [], []
    for given in inputs:
        path = Path(given) if isinstance(given, PathLike) else None
        if path and (path.is_dir() or (path.is_file() and identify(path))):
            paths.append(path)
        else:
            matrices.append(read_sites(given, probes))
    files = name_files(find_files(paths, sheets), sheets) if paths else []

    def read(named: NamedFile) -> Matrix | InputError:
        try:
            return replace(check_scale(read_beta_file(named.file.path, probes)), samples=[named.sample])
        except InputError as error:
            return error

    failed: list[str] = []
    with ThreadPoolExecutor(_core.threads()) as pool, progress.task("Reading files", len(files)) as advance:
        for named, result in zip(files, pool.map(read, files), strict=True):
            if isinstance(result, Matrix):
                matrices.append(result)
            elif len(failed) + 1 == len(files) and not matrices:
                raise result
            else:
                progress.log.warning("%s", result)
                failed.append(str(named.file.path))
            advance(1)
    return matrices, failed


def _panel_columns(matrix: Matrix, probes: list[str]) -> Floats:
    """Return a row a sample and a column for each of the panel's sites, with NaN for one that is absent."""
    betas = np.full((len(matrix.samples), len(probes)), np.nan)
    betas[:, [probes.index(probe) for probe in matrix.features]] = matrix.values.T
    # No array measures exactly zero everywhere, but some pipelines write that for one that failed.
    betas[(np.nan_to_num(betas) == 0).all(1) & (len(matrix.features) > 1)] = np.nan
    return betas
