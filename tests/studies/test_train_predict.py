import json
import shutil
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import torch
from PIL import Image
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from feature_cohorts import RECIPE, planted_slide, write_cohort
from slide_files import scene, write_slide
from slideomics import InputError
from slideomics.cli import main
from slideomics.files.tables import write_table
from slideomics.slides.feature_file import write_features
from slideomics.studies.extract import extract
from slideomics.studies.predict import predict
from slideomics.studies.train import train

QUICK = {"folds": 2, "epochs": 2}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cohort")
    truth = write_cohort(folder, patients=40)
    result = train(
        features=folder / "features", labels=folder / "labels.tsv", out=folder / "out", folds=3, epochs=25
    )
    return folder, truth, result


def test_the_planted_signal_is_found_and_noise_is_not(trained):
    _, truth, result = trained
    planted, noise = result.metrics.iter_rows(named=True)
    assert (planted["target"], planted["n"], planted["n_positive"], planted["primary"]) == (
        "planted",
        40,
        20,
        True,
    )
    assert planted["auroc"] > 0.95
    assert noise["auroc_low"] < 0.5
    patches = result.patch_scores.filter(target="planted").join(truth, ["slide", "x", "y"])
    assert len(patches) == len(truth)
    assert roc_auc_score(patches["marked"], patches["score"]) > 0.9
    assert (result.predictions.filter(target="noise")["probability"] - 0.5).abs().mean() < 0.2


def test_a_patients_log_odds_are_the_mean_of_the_patches(trained):
    _, _, result = trained
    means = result.patch_scores.group_by(patient=pl.col("slide").str.head(12), target="target").agg(
        pl.mean("score")
    )
    joined = result.predictions.join(means, ["patient", "target"])
    assert len(joined) == 80
    np.testing.assert_allclose(expit(joined["score"].to_numpy()), joined["probability"], atol=1e-6)


def test_the_saved_model_scores_new_patients_and_draws_heatmaps(trained, tmp_path):
    folder, _, _ = trained
    write_cohort(tmp_path, patients=4, seed=1, first=101, patches=60)
    assert (
        main(["predict", str(folder / "out/model"), str(tmp_path / "features"), "--out", str(tmp_path / "p")])
        == 0
    )
    rows = pl.read_csv(tmp_path / "p/predictions.tsv", separator="\t").filter(target="planted")
    assert (rows["probability"] > 0.5).to_list() == [True, False, True, False]
    name = tmp_path / "p/heatmaps/TCGA-AA-0101-01Z-00-DX1.planted"
    assert Image.open(f"{name}.png").width > 1000
    tiles = json.loads(name.with_name(f"{name.name}.geojson").read_text())["features"]
    assert tiles[1]["geometry"]["coordinates"] == [
        [[0, 1024], [1024, 1024], [1024, 2048], [0, 2048], [0, 1024]]
    ]
    scores = [tile["properties"]["measurements"]["planted log odds"] for tile in tiles]
    assert expit(np.mean(scores)) == pytest.approx(rows["probability"][0], abs=1e-4)


def test_the_page_of_predictions_gives_the_held_out_auroc_and_points_to_the_heatmaps(trained, tmp_path):
    folder, _, study = trained
    page = predict(folder / "out", folder / "features/TCGA-AA-0001-01Z-00-DX1.h5", out=tmp_path).page.html()
    noise = study.predictions.filter(target="noise")
    assert f"noise: AUROC {roc_auc_score(noise['label'], noise['probability']):.2f} in cross" in page
    assert "heatmaps/" in page


def test_a_folder_of_slides_is_sent_to_extract(trained, tmp_path):
    (tmp_path / "a.svs").touch()
    with pytest.raises(InputError, match=r"holds no feature file .* `slideomics extract"):
        train(features=tmp_path, labels=trained[0] / "labels.tsv", out=tmp_path / "out")


def test_geojson_counts_from_the_corner_of_the_bounds(trained, tmp_path):
    slide, _ = planted_slide("s", 1, np.random.default_rng(0), patches=1)
    moved = replace(slide, coords=slide.coords + np.array([3100, 9200]), bounds_px=(3000, 9000, 4000, 4000))
    write_features(tmp_path / "s.h5", moved, overview=scene(200, 200))
    predict(trained[0] / "out", tmp_path / "s.h5", out=tmp_path / "p")
    (tile,) = json.loads((tmp_path / "p/heatmaps/s.planted.geojson").read_text())["features"]
    assert tile["geometry"]["coordinates"][0][0] == [100, 200]


def test_training_patients_are_flagged(trained, tmp_path):
    result = predict(trained[0] / "out", trained[0] / "features", out=tmp_path, no_heatmaps=True)
    assert result.predictions["in_training"].all()
    assert "trained on 40 patients of these" in result.page.caveats[0]
    assert "noise: the model was no better than chance" in result.page.caveats[1]
    renamed = pl.DataFrame({"slide": ["TCGA-AA-0001-01Z-00-DX1"], "patient": ["P1"]})
    file = trained[0] / "features/TCGA-AA-0001-01Z-00-DX1.h5"
    result = predict(trained[0] / "out", [file], samples=renamed, out=tmp_path / "b", no_heatmaps=True)
    assert result.predictions["in_training"].all()


@pytest.mark.parametrize(
    ("recipe", "message"), [(replace(RECIPE, mpp=1.0), r"mpp 1\.0, not 0\.5"), (None, "only one")]
)
def test_features_made_another_way_are_refused(trained, tmp_path, recipe, message):
    folder, _, _ = trained
    odd = tmp_path / "TCGA-AA-0001-01Z-00-DX9.h5"
    write_features(odd, planted_slide(odd.stem, 1, np.random.default_rng(0), recipe=recipe)[0])
    with pytest.raises(InputError, match=message):
        predict(folder / "out", odd, out=tmp_path / "p")
    with pytest.raises(InputError, match=message):
        train(features=[folder / "features", odd], labels=folder / "labels.tsv", out=tmp_path / "t")


def test_a_slide_filed_under_two_patients_is_refused(trained, tmp_path):
    folder, _, _ = trained
    copy = shutil.copy(
        folder / "features/TCGA-AA-0001-01Z-00-DX1.h5", tmp_path / "TCGA-AA-0002-01Z-00-DX7.h5"
    )
    with pytest.raises(InputError, match="hold the same patches"):
        train(features=[folder / "features", copy], labels=folder / "labels.tsv", out=tmp_path / "t")


def test_models_share_folds_and_the_order_of_the_input_changes_nothing(trained, tmp_path):
    folder, _, _ = trained
    labels = pl.read_csv(folder / "labels.tsv", separator="\t")
    options = {"target": "planted", "model": ["slidegraph-methyl", "slidegraph"], **QUICK}
    first = train(features=folder / "features", labels=labels, out=tmp_path / "a", **options)
    files = sorted((folder / "features").iterdir(), reverse=True)
    second = train(features=files, labels=labels.reverse(), out=tmp_path / "b", **options)
    np.testing.assert_allclose(first.predictions["probability"], second.predictions["probability"], atol=1e-6)
    assert first.metrics.select("model", "primary").rows() == [
        ("slidegraph-methyl", True),
        ("slidegraph", False),
    ]
    assert first.predictions.group_by("patient").agg(pl.col("fold").n_unique())["fold"].max() == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--target", "grade"], "no column 'grade'"),
        (["--model", "resnet"], "no model 'resnet'"),
        (["--folds", "30"], "too few for 30 folds"),
        (["--seed", "-1"], "--seed must be"),
    ],
)
def test_a_bad_setting_is_one_line_and_writes_nothing(trained, tmp_path, capsys, arguments, message):
    inputs = ["--features", str(trained[0] / "features"), "--labels", str(trained[0] / "labels.tsv")]
    assert main(["train", *inputs, "--out", str(tmp_path / "t"), *arguments]) == 1
    assert message in capsys.readouterr().err.splitlines()[-1]
    assert not (tmp_path / "t").exists()


def test_slides_and_their_feature_files_give_the_same_probability_and_odd_names_stay_text(tmp_path):
    encoder = torch.nn.Sequential(torch.nn.AdaptiveAvgPool2d(2), torch.nn.Flatten())
    for number in range(8):
        image = scene(1024, 768, (0, 0, 512 + 256 * (number % 2), 768), seed=number)
        write_slide(tmp_path / f"={number}.svs", image)
    extract(tmp_path, out=tmp_path / "f", encoder=encoder, patch_px=256, input_px=32)
    write_table(
        pl.DataFrame({"slide": [f"={n}" for n in range(8)], "<b>A/B": ["no", "yes"] * 4}), tmp_path / "l.csv"
    )
    result = train(features=tmp_path / "f", labels=tmp_path / "l.csv", out=tmp_path / "t", **QUICK)
    assert "each was taken as its own patient" in result.page.headlines[-1]
    html = (tmp_path / "t/report.html").read_text()
    assert "&lt;b&gt;A/B" in html and "<b>" not in html

    (tmp_path / "broken.svs").write_text("no slide")
    slides = predict(
        tmp_path / "t", tmp_path / "=1.svs", tmp_path / "broken.svs", out=tmp_path / "a", encoder=encoder
    )
    files = predict(tmp_path / "t", tmp_path / "f/=1.h5", out=tmp_path / "b")
    assert slides.predictions["probability"].to_list() == pytest.approx(
        files.predictions["probability"].to_list()
    )
    assert slides.failed == ["broken"]
    assert len(list((tmp_path / "a/heatmaps").glob("*.png"))) == 1
