"""What earlier versions stored still opens, and predicts the same."""

import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import polars as pl
import pytest

from slideomics.slides.feature_file import read_features, read_overview
from stored_models import predictions

HERE = Path(__file__).parent


@pytest.mark.parametrize("model", sorted(HERE.glob("*/models/*")), ids=lambda m: f"{m.parts[-3]} {m.name}")
def test_a_stored_model_predicts_the_same(model, tmp_path):
    expected = pl.read_csv(model.parents[1] / "predictions.tsv", separator="\t").filter(model=model.name)
    found = predictions(model, tmp_path)
    assert len(found) == 3 and found["id"].equals(expected["id"])
    np.testing.assert_allclose(found["probability"], expected["probability"], atol=1e-4)


@pytest.mark.parametrize("path", sorted(HERE.glob("*/slide.h5")), ids=lambda path: path.parent.name)
def test_a_stored_feature_file_opens_whole(path):
    slide = read_features(path)
    with h5py.File(path) as file:
        for name in ("features", "coords", "edge_index"):
            assert file[name].size and np.array_equal(getattr(slide, name), file[name])
    assert slide.recipe.patch_px == 256 and read_overview(path) is not None


@pytest.mark.parametrize("name", ["fuse", "panel", "slides-clam", "slides-linear", "table-ensemble"])
def test_a_new_process_knows_the_classes_of_a_stored_model(name, tmp_path):
    code = "import sys, pathlib, stored_models; stored_models.predictions(*map(pathlib.Path, sys.argv[1:]))"
    subprocess.run(
        [sys.executable, "-c", code, HERE / "0.1.0/models" / name, tmp_path], cwd=HERE.parent, check=True
    )
    assert len(pl.read_csv(tmp_path / "predictions.tsv", separator="\t")) == 3
