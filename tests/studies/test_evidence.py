"""`train` with every model, on slides and on tables, and `predict` with what it saves."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from feature_cohorts import planted_slide, write_cohort
from slideomics import InputError
from slideomics.cli import main
from slideomics.files.tables import write_table
from slideomics.models import classical, summaries
from slideomics.models.presets import CLASSICAL, PRESETS
from slideomics.models.training import NetworkLearner
from slideomics.report.sheets import sheet
from slideomics.slides.feature_file import write_features
from slideomics.studies import patch_scores, predict_slides, slide_inputs
from slideomics.studies.predict import predict
from slideomics.studies.train import train


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(classical, "INNER_FOLDS", 2)
    monkeypatch.setattr("slideomics.report.validation.curves", lambda _: sheet())
    for module in (patch_scores, predict_slides):
        monkeypatch.setattr(module, "heatmap_png", lambda *_: sheet())


@pytest.fixture(scope="module")
def slides(tmp_path_factory):
    write_cohort(folder := tmp_path_factory.mktemp("slides"), patients=40)
    write_cohort(folder / "new", patients=12, seed=1, first=100, patches=40)
    return folder


def table(patients, first=0, seed=0):
    random, label = np.random.default_rng(seed), np.arange(patients) % 2
    ids = [f"TCGA-S{i % 7}-{first + i:04}" for i in range(patients)]
    frame = pl.DataFrame(
        {"patient": ids, **{f"f{j}": label + random.normal(size=patients) for j in range(3)}}
    )
    grade = np.where(random.random(patients) < 0.3 + 0.4 * label, "High grade", "low grade")
    labels = {
        "patient": ids,
        "y": np.where(label, "Yes", "no"),
        "age": random.normal(60, 9, patients),
        "male": label[::-1],
    }
    return frame.with_columns(grade=grade), pl.DataFrame(labels)


def test_all_models_run_on_the_same_folds(slides, tmp_path):
    inputs = {"features": slides / "features", "labels": slides / "labels.tsv", "target": "planted"}
    study = train(**inputs, model="all", covariates="tissue_area", folds=2, epochs=8, out=tmp_path)
    assert study.metrics["model"].to_list() == [*PRESETS, *CLASSICAL, "covariates"]
    assert study.predictions.group_by("patient").agg(pl.n_unique("fold"))["fold"].max() == 1
    assert (study.metrics["auroc"].head(-1) > 0.75).all()
    assert set(study.patch_scores["model"]) == {*PRESETS, "linear"}
    assert len(study.comparison) == 14 * 13 // 2 and (tmp_path / "figures/bootstrap_0.png").exists()


@pytest.mark.parametrize("name", ["slidegraph-inf", "clam", "linear", "svm"])
def test_a_saved_model_validates_on_another_cohort_and_never_on_its_own(slides, tmp_path, name):
    labels = pl.read_csv(slides / "labels.tsv", separator="\t")
    labels = labels.with_columns(noise=pl.when(pl.row_index() > 7).then("noise"))
    study = train(
        features=slides / "features",
        labels=labels,
        model=[name, "naive-bayes"],
        folds=2,
        epochs=8,
        out=tmp_path,
    )
    assert study.metrics["n"].to_list() == [40, 40, 32, 32]
    folds = study.predictions.group_by(["patient"] if name == "slidegraph-inf" else ["patient", "target"])
    assert folds.agg(pl.n_unique("fold"))["fold"].max() == 1
    options = {"labels": slides / "new/labels.tsv", "no_heatmaps": True}
    new = predict(tmp_path, slides / "new/features", out=tmp_path / "new", **options)
    assert new.metrics["target"].to_list() == ["planted", "noise"] and new.metrics["auroc"][0] > 0.9
    with pytest.raises(InputError, match="trained on 40 patients of these"):
        predict(tmp_path, slides / "features", labels=labels, out=tmp_path / "own")


def test_a_slide_unlike_the_training_data_is_flagged(slides, tmp_path):
    train(features=slides / "features", labels=slides / "labels.tsv", model="linear", folds=2, out=tmp_path)
    slide, _ = planted_slide("usual", 1, np.random.default_rng(5), 40)
    write_features(tmp_path / "new/usual.h5", slide)
    write_features(tmp_path / "new/odd.h5", replace(slide, features=slide.features * np.tile([1, -3], 6)))
    result = predict(tmp_path, tmp_path / "new", out=tmp_path / "out", no_heatmaps=True)
    assert set(result.predictions.filter("unfamiliar")["patient"]) == {"odd"}


def test_a_stopped_run_resumes_from_its_finished_folds_and_disk_equals_memory(slides, tmp_path, monkeypatch):
    options = {
        "features": slides / "features",
        "labels": slides / "labels.tsv",
        "target": "planted",
        "epochs": 2,
    }
    clean, fits, fit = train(**options, folds=3, out=tmp_path / "clean"), [], NetworkLearner.fit

    def stops_at_the_third(*arguments):
        fits.append(1)
        if len(fits) == 3:
            raise KeyboardInterrupt
        return fit(*arguments)

    monkeypatch.setattr(NetworkLearner, "fit", stops_at_the_third)
    monkeypatch.setattr(slide_inputs, "HELD_BYTES", 0)
    with pytest.raises(KeyboardInterrupt):
        train(**options, folds=3, out=tmp_path / "stopped")
    max(tmp_path.glob("stopped/.folds/*/weights.safetensors")).write_bytes(b"cut off")
    resumed = train(**options, folds=3, out=tmp_path / "stopped")
    assert len(fits) == 5 and resumed.predictions.equals(clean.predictions)
    assert not (tmp_path / "stopped/.folds").exists()


def test_nuclear_types_are_learned_on_training_patients_and_tell_mixtures_apart(tmp_path, monkeypatch):
    random, seen, fit = np.random.default_rng(0), [], summaries.NuclearTypes.fit
    for number in range(24):
        # Each descriptor alone is alike in both classes; only how they go together differs.
        first = random.choice([-3, 3], 200)
        nuclei = np.c_[first, first * (1 if number % 2 else -1)] + random.normal(size=(200, 2))
        slide = replace(planted_slide("s", 0, random)[0], nuclei=nuclei.astype(np.float32))
        write_features(tmp_path / f"f/P{number}.h5", slide)
    monkeypatch.setattr(summaries.NuclearTypes, "fit", lambda p, *rest: seen.append(len(p)) or fit(p, *rest))
    labels = pl.DataFrame({"patient": [f"P{n}" for n in range(24)], "y": [0, 1] * 12})
    study = train(
        features=tmp_path / "f", labels=labels, model=["svm", "linear", "naive-bayes"], folds=2, out=tmp_path
    )
    assert seen == [12, 12] and study.metrics["auroc"][0] > 0.9
    assert predict(tmp_path, tmp_path / "f/P1.h5", out=tmp_path / "p").predictions["probability"].item() > 0.5


def test_tables_train_the_ensemble_and_predict_says_when_it_is_unsure(tmp_path):
    features, labels = table(200)
    write_table(features.join(labels["patient", "y"], "patient"), tmp_path / "features.csv")
    write_table(labels, tmp_path / "labels.csv")
    files = ["--features", tmp_path / "features.csv", "--labels", tmp_path / "labels.csv", "--out", tmp_path]
    assert main(map(str, ["train", *files, "--covariates", "age", "male", "--folds", 3])) == 0
    metrics = pl.read_csv(tmp_path / "metrics.tsv", separator="\t")
    assert metrics.select("target", "model").rows() == [("y", "ensemble"), ("y", "covariates")]
    assert 0.8 < metrics["auroc"][0] < 0.97 and metrics["auroc_site_alone"][0] < 0.6
    new, truth = table(1000, first=500, seed=1)
    shuffled = new.select(reversed(new.columns)).rename({"f0": "F0"})
    rows = predict(tmp_path, shuffled, labels=truth, error_rate=0.05, out=tmp_path / "p").predictions
    for label, wrong in enumerate(["positive", "negative"]):
        assert (rows.filter(label=label)["call"] == wrong).mean() < 0.09
    assert 0.1 < (rows["call"] == "uncertain").mean() < 0.7 and rows["unfamiliar"].mean() < 0.04
    with pytest.raises(InputError, match="columns that no table has: f2"):
        predict(tmp_path, new.drop("f2"), out=tmp_path / "q")


def test_tables_are_joined_turned_and_averaged_by_patient(tmp_path):
    features, labels = table(40)
    options = {"labels": labels, "target": "y", "model": "linear"}
    expected = train(features=features, out=tmp_path / "a", **options).predictions
    slides = pl.concat(
        features.select(slide=pl.col("patient") + end, f0=pl.col("f0") + shift)
        for end, shift in (("-01Z-00-DX1", 1), ("-01Z-00-DX2", -1), ("-11A-01-TS1", 99))
    )
    turned = features.select("f1", "f2").transpose(
        include_header=True, column_names=features["patient"].str.replace_all("-", ".")
    )
    found = train(
        features=[slides, turned, features.select("patient", "grade").reverse()],
        out=tmp_path / "b",
        **options,
    )
    np.testing.assert_allclose(found.predictions["probability"], expected["probability"], atol=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "clam"}, "needs patch features"),
        ({"covariates": "weight"}, "no table has it"),
        ({"covariates": "y"}, "is the target"),
        ({"permutations": -1}, "--permutations must be"),
    ],
)
def test_bad_settings_are_named(tmp_path, options, message):
    features, labels = table(20)
    with pytest.raises(InputError, match=message):
        train(features=features, labels=labels, target="y", out=tmp_path, **options)


def test_predict_says_what_a_gene_groups_classes_mean(tmp_path):
    table = pl.DataFrame({"patient": [f"P{n}" for n in range(20)], "a": np.arange(20.0) % 7})
    for target in ("group_0", "grade"):
        labels = table.select("patient", pl.Series(target, np.arange(20) % 2))
        train(features=table, labels=labels, folds=2, out=tmp_path / target)
        page = predict(tmp_path / target, table, out=tmp_path / target / "new").page
        assert ("more methylated" in " ".join(page.headlines)) == (target == "group_0")


def test_slidegraph_and_linear_share_one_linear_fit_a_fold(tmp_path, monkeypatch):
    write_cohort(tmp_path, 12)
    fits, fit = [], classical.Search.fit
    monkeypatch.setattr(classical.Search, "fit", lambda *given: fits.append(1) or fit(*given))
    inputs = {"features": tmp_path / "features", "labels": tmp_path / "labels.tsv", "target": "planted"}
    train(**inputs, model=["slidegraph", "linear"], folds=2, epochs=1, out=tmp_path / "out")
    assert len(fits) == 2
