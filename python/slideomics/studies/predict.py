"""A saved model and new patients in; a probability for each out."""

from collections.abc import Callable
from typing import Annotated, Any

from cyclopts import Parameter

from slideomics.errors import InputError
from slideomics.evaluation.conformal import ERROR_RATE, check_error_rate
from slideomics.files import PathLike
from slideomics.files.results import ResultFolder
from slideomics.files.saved_models import load_model
from slideomics.studies.options import InputSource, MatrixSource, Paths, TableSource, listed, table_if_given
from slideomics.studies.study_files import Prediction, Request

FILES = ("predictions.tsv", "metrics.tsv", "patch_scores.parquet", "heatmaps")


def predict(
    model_dir: PathLike,
    /,
    *inputs: InputSource,
    out: PathLike,
    tpm: MatrixSource | None = None,
    counts: MatrixSource | None = None,
    features: Paths = (),
    clinical: TableSource | None = None,
    samples: TableSource | None = None,
    labels: TableSource | None = None,
    error_rate: float = ERROR_RATE,
    weights: PathLike | None = None,
    slide_mpp: float | PathLike | None = None,
    regions: Paths = (),
    frozen: bool = False,
    no_heatmaps: bool = False,
    workers: int | None = None,
    device: str | None = None,
    overwrite: bool = False,
    encoder: Annotated[Callable[..., Any] | None, Parameter(parse=False)] = None,
) -> Prediction:
    """Apply a saved model to new patients.

    Slides are cut and encoded as the model's training slides were. Of betas, only a panel's sites are read.

    Parameters
    ----------
    model_dir
        The folder that `train`, `panel` or `fuse` wrote, or the model/ in it.
    inputs
        For a slide model: slides or feature files. For a table model: tables. For a panel: matrices or the
        GDC's beta files. Folders are searched.
    out
        The folder for predictions.tsv and report.html, and for slides patch_scores.parquet and heatmaps/.
    tpm
        For a fusion model: the new patients' expression.
    counts
        Their counts, if the fusion model was trained without TPM.
    features
        Their slides or feature files, as `inputs` are.
    clinical
        Their clinical table.
    samples
        A table of slide or sample, and patient, or a GDC sample sheet. TCGA barcodes need none.
    labels
        The new patients' true classes, to score the model on them. None may be a training patient.
    error_rate
        The share of each class that may be called wrongly. A lower rate gives more uncertain calls.
    weights
        The encoder's checkpoint, if the training features were made with one.
    slide_mpp
        The scans' own scale in µm/px, where the files lack it or are wrong: a number or a table.
    regions
        The slides' GeoJSON regions, if the training slides were cut within regions.
    frozen
        Keep frozen sections beside diagnostic slides.
    no_heatmaps
        Write the tables only.
    workers
        Threads that read and encode patches. By default, one for each core.
    device
        cpu, cuda, cuda:N or mps. By default, a GPU if there is one.
    overwrite
        Replace earlier results in the folder.
    encoder
        The torch module that made the training features, if one did.
    """
    settings = dict(locals())
    check_error_rate(error_rate)
    saved = load_model(model_dir)
    given = [each for item in inputs for each in (item if isinstance(item, list | tuple) else [item])]
    given += listed(features)
    if saved.kind != "fuse" and any(each is not None for each in (tpm, counts, clinical)):
        raise InputError(
            "--tpm, --counts and --clinical are for a model of `fuse`; name this one's inputs after it"
        )
    if saved.kind != "fuse" and not given:
        raise InputError("nothing to predict: name files or folders after the model")
    folder = ResultFolder.claim(out, FILES, overwrite=overwrite)
    request = Request(folder, table_if_given(samples), table_if_given(labels), error_rate, settings)
    if saved.kind == "panel":
        from slideomics.studies.predict_panel import predict_panel

        return predict_panel(saved, given, request)

    names = ("weights", "slide_mpp", "regions", "workers", "encoder", "device", "overwrite")
    extracting = {name: settings[name] for name in names}
    if saved.kind == "fuse":
        from slideomics.studies.predict_fusion import predict_fusion

        return predict_fusion(
            saved, given, request, extracting, tpm=tpm, counts=counts, clinical=clinical, frozen=frozen
        )

    from slideomics.studies.predict_patients import predict_patients

    return predict_patients(
        saved, given, request, {"extracting": extracting, "frozen": frozen, "heatmaps": not no_heatmaps}
    )
