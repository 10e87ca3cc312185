"""Columns that give the target away in `train`, and columns that are empty in `predict`."""

import numpy as np
import polars as pl
import pytest

from slideomics import InputError
from slideomics.cohort.cohort import Cohort
from slideomics.cohort.labels import Target
from slideomics.files.tables import read_table
from slideomics.report.sheets import sheet
from slideomics.studies.covariates import Covariates
from slideomics.studies.feature_tables import features_of, is_table
from slideomics.studies.predict import predict
from slideomics.studies.train import train

LABELS = np.arange(40) % 2
IDS = [f"P{number:02}" for number in range(40)]
NOISE = np.random.default_rng(0).normal(size=40)


def screened(target, columns, labels=LABELS):
    ids = IDS[: len(labels)]
    classes = Target(target, "1", "0", dict(zip(ids, labels, strict=True)))
    table = read_table(pl.DataFrame({"patient": ids, **columns}))
    kept, patients, warnings = features_of([table], [classes], Cohort.of(ids))
    assert len(patients[ids[0]].values) == len(kept)
    return [column.name for column in kept], " ".join(warnings)


def test_the_sources_of_metastasis_go_and_genes_of_like_names_stay():
    leaks = ["m_stage", "m1_at_diagnosis", "later_distant_event", "follow_up_days", "t_stage_source"]
    fair = ["t_stage", "age", "MET", "B2M", "Macrophages M1", "area_µm"]
    kept, warnings = screened("distant_metastasis", dict.fromkeys(fair + leaks, np.arange(40) // 10))
    assert kept == fair and all(name in warnings for name in leaks)
    assert screened("y", {"m_stage": NOISE}) == (["m_stage"], "")


@pytest.mark.parametrize(
    "cells",
    [np.where(LABELS, "hi", "lo"), 2 - LABELS, LABELS * (1 + (NOISE > 0)), np.where(LABELS, NOISE, np.nan)],
)
@pytest.mark.parametrize("patients", [16, 40])
def test_a_recoding_of_the_target_is_left_out(cells, patients):
    kept, warnings = screened("y", {"a": NOISE[:patients], "copy": cells[:patients]}, LABELS[:patients])
    assert kept == ["a"] and "'copy', which is 'y' in other words" in warnings
    with pytest.raises(InputError, match=r"no column of features.*'copy'"):
        screened("y", {"copy": cells})


def test_a_measurement_that_parts_the_classes_stays_and_chance_strips_nothing():
    kept, warnings = screened("y", {"marker": NOISE + 10 * LABELS})
    assert kept == ["marker"] and "It was kept" in warnings
    flags = np.random.default_rng(0).integers(2, size=(600, 8))
    assert (flags == LABELS[:8]).all(1).any()
    assert len(screened("y", {f"g{n}": row for n, row in enumerate(flags)}, LABELS[:8])[0]) == 600


def test_covariates_are_guarded_alike():
    table = read_table(pl.DataFrame({"patient": IDS, "age": NOISE, "pM": NOISE > 0, "copy": 1 - LABELS}))
    covariates = Covariates.find(["age", "pM", "copy"], [table])
    values = covariates.values(Cohort.of(IDS).samples, "metastasis", LABELS)
    np.testing.assert_allclose(values, NOISE[:, None])
    assert "'pM'" in covariates.caveats[0] and "'copy'" in covariates.caveats[1]


def test_train_reports_a_leak_and_predict_flags_an_empty_column(tmp_path, monkeypatch):
    monkeypatch.setattr("slideomics.report.validation.curves", lambda _: sheet())
    table = pl.DataFrame({"patient": IDS, "y": LABELS, "copy": -LABELS, "a": NOISE, "b": NOISE[::-1]})
    study = train(features=table, labels=table, target="y", covariates="copy", folds=2, out=tmp_path)
    assert study.metrics["auroc"][0] < 0.8 and "'copy'" in study.page.caveats[0]
    assert study.page.caveats[1].startswith("--covariates: Left out the column 'copy'")
    assert not predict(tmp_path, table.drop("copy"), out=tmp_path / "p").predictions["unfamiliar"].all()
    blank = predict(tmp_path, table.with_columns(b=np.nan), out=tmp_path / "q")
    assert blank.predictions["unfamiliar"].all()
    assert "1 of the model's 2 columns (b)" in " ".join(blank.page.caveats)


def test_every_kind_of_workbook_is_a_table_of_features():
    assert all(map(is_table, ["a.xlsx", "a.XLSM", "a.xls", "a.ods"])) and not is_table("a.h5")
