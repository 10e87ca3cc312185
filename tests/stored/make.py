"""Store small inputs, models and their predictions as this version writes them, for later ones to open.

Run `PYTHONPATH=tests python tests/stored/make.py` when a format changes. Earlier folders stay as they are.
"""

import shutil
import tempfile
from pathlib import Path

import polars as pl

from beta_cohorts import simulated_betas
from feature_cohorts import write_cohort
from fusion_cohorts import fusion_cohort
from slide_files import scene, write_slide
from slideomics import __version__
from slideomics.files.tables import write_table
from slideomics.studies.extract import extract
from slideomics.studies.fuse import fuse
from slideomics.studies.panel import panel
from slideomics.studies.train import train
from stored_models import predictions
from tiny_encoder import MeanColour


def store(folder, work):
    slide = write_slide(work / "slide.svs", scene(512, 512, (0, 0, 512, 256)))
    (features,) = extract(slide, out=work / "extracted", encoder=MeanColour(), patch_px=256).files
    folder.mkdir()
    shutil.copy(features, folder)

    write_cohort(work, 30)
    write_cohort(work / "new", 3, seed=1, first=101)
    shutil.copytree(work / "new/features", folder / "features")
    old, new = fusion_cohort(30, 20, gap=3), fusion_cohort(3, 20, first=101, seed=1, gap=3)
    table = old.clinical.select("patient", "age", "t_stage", "n_stage")
    write_table(new.clinical.select(table.columns), folder / "clinical.tsv")
    write_table(new.tpm.to_frame("gene"), folder / "tpm.tsv")
    write_table(simulated_betas(200, 2, 1, signal=0.3).to_frame("probe"), folder / "betas.tsv")

    common = {"labels": work / "labels.tsv", "target": "planted", "folds": 2}
    for name in ("slidegraph", "clam", "linear"):
        train(features=work / "features", model=name, epochs=2, out=work / f"slides-{name}", **common)
    for name in ("ensemble", "adaboost", "mlp", "naive-bayes"):
        train(features=table, model=name, out=work / f"table-{name}", **common)
    panel(simulated_betas(200, 20, 15, signal=0.3), out=work / "panel")
    fuse(tpm=old.tpm, features=work / "features", clinical=table, forests=5, out=work / "fuse", **common)

    for model in work.glob("*/model"):
        shutil.copytree(model, folder / "models" / model.parent.name)
    found = [predictions(model, work / "calls" / model.name) for model in sorted(folder.glob("models/*"))]
    write_table(pl.concat(found), folder / "predictions.tsv")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as work:
        store(Path(__file__).parent / __version__, Path(work))
