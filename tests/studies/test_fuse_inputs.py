from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from fusion_cohorts import fusion_cohort
from slideomics import InputError
from slideomics.cohort.cohort import Cohort
from slideomics.cohort.labels import read_targets
from slideomics.expression.scale import Survey
from slideomics.expression.training_scale import TrainingScale
from slideomics.files.matrices import Matrix
from slideomics.files.tables import read_table
from slideomics.models import fusion, gene_lists
from slideomics.studies import fuse_genes, fuse_validation
from slideomics.studies.fuse import fuse
from slideomics.studies.fuse_inputs import Expression, choose_clinical
from slideomics.studies.predict import predict

TARGET = "distant_metastasis"
LABELS = np.arange(40) % 2


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(fuse_genes, "LENGTHS", (1,))
    monkeypatch.setattr(gene_lists, "TREES", 5)
    monkeypatch.delitem(fusion.CLASSIFIERS, "mlp")


def choose(name, cells=None, target=TARGET, named=True):
    patients = [f"P{i}" for i in range(40)]
    cells = np.arange(40) // 10 if cells is None else cells
    table = read_table(pl.DataFrame({"patient": patients, target: LABELS, name: cells}))
    (classes,) = read_targets(table, {patient: [row] for row, patient in enumerate(patients)}, [target], [])
    return choose_clinical(table, [name] if named else [], classes, Cohort.of(patients).samples)[0]


@pytest.mark.parametrize("target", [TARGET, "m_stage", "ajcc_pathologic_m"])
def test_the_sources_of_metastasis_are_refused_by_name(target):
    for name in (
        *("new_neoplasm_event_type", "progression_or_recurrence_type", "days_to_recurrence", "pathologicM"),
        *("diagnoses.ajcc_pathologic_stage", "diagnoses.classification_of_tumor", "last_contact_days_to"),
        *("tnm_stage", "path_stage", "ensat_stage", "figo_stage", "clinicalMstage", "tumor_stage"),
        *(["Mstage"] if target != "m_stage" else []),
    ):
        with pytest.raises(InputError, match="records metastasis"):
            choose(name, target=target)
    for name in ("t_stage", "Nstage", "stage_pT", "diagnoses.ajcc_pathologic_n", "days_to_birth"):
        assert [column.name for column in choose(name, target=target)] == [name]


def test_gaps_that_give_the_target_away_are_refused():
    for cells in (
        ["far" if label else "near" if row < 6 else None for row, label in enumerate(LABELS)],
        [("lung", "liver")[row % 4 // 2] if label else None for row, label in enumerate(LABELS)],
        [row - 20 if label else None for row, label in enumerate(LABELS)],
    ):
        with pytest.raises(InputError, match="without a mistake"):
            choose("x", cells)
    assert choose("x", [row if row % 3 else None for row in range(40)])


def test_the_portals_own_table_is_sent_to_clinical():
    with pytest.raises(InputError, match="slideomics clinical"):
        choose("demographic.age_at_index", named=False)


def test_normals_are_found_in_whichever_table_lists_the_matrix():
    ids = ["P1_N", "P1_T", "P2_N", "P2_T"]
    matrix = Matrix(["G1", "G2"], ids, np.array([[1.0, 9, 1, 9]] * 2))
    frame = pl.DataFrame(
        {"sample": ids, "patient": ["P1", "P1", "P2", "P2"], "tissue": ["normal", "tumour"] * 2}
    )
    slides = read_table(pl.DataFrame({"slide": ["s1", "s2"], "patient": ["P1", "P2"]}))
    for samples, labels in ((slides, frame), (read_table(frame.drop("tissue")), frame.drop("patient"))):
        assert Expression.read(matrix, samples, read_table(labels), counts=False).cohort.ids == [
            "P1_T",
            "P2_T",
        ]
    with pytest.raises(InputError, match="nothing tells which is the tumour"):
        Expression.read(matrix, slides, read_table(frame.drop("tissue")), counts=False)


def test_predict_reads_expression_on_the_training_scale(tmp_path, caplog):
    cohort = fusion_cohort(30, 20)
    raw = cohort.tpm.values**0.4
    raw[-2], raw[-1] = 5000, 0
    (tmp_path / "sets.gmt").write_text("silent\t\tG0019\n")
    options = {"forests": 1, "folds": 2, "gene_sets": tmp_path / "sets.gmt", "out": tmp_path / "out"}
    fuse(labels=cohort.clinical, target=TARGET, tpm=replace(cohort.tpm, values=raw), **options)
    assert "No gene of --gene-sets passed the filters" in caplog.text

    def probabilities(values):
        tpm = Matrix(cohort.tpm.features[: len(values)], cohort.tpm.samples, values)
        return predict(tmp_path / "out", tpm=tpm, out=tmp_path / "p", overwrite=True).predictions[
            "probability"
        ]

    expected = probabilities(raw)
    assert raw[:-2].max() < 30
    for same in (raw[:-2], np.log2(raw + 1)):
        np.testing.assert_allclose(probabilities(same), expected, atol=1e-5)
    with pytest.raises(InputError, match="logarithms to another base, and the model was trained on raw"):
        probabilities(np.log10(raw + 1))
    with pytest.raises(InputError, match="needs that instead of --counts"):
        predict(tmp_path / "out", counts=cohort.tpm, out=tmp_path / "q")


def test_a_model_of_logarithms_takes_no_other_scale():
    tpm = fusion_cohort(30, 20).tpm
    logged = np.log2(tpm.values + 1)
    scale = TrainingScale.of("logarithms", tpm.features, logged.T)
    for same in (replace(tpm, values=logged + 0.5), replace(tpm, values=logged).take(range(20), [0])):
        assert scale.apply(Survey.of(same))[0] is same
    for values, name in (
        (tpm.values, "raw values"),
        (logged / 3.32, "another base"),
        (logged - 6, "z-scores"),
    ):
        with pytest.raises(InputError, match=f"{name}, and the model was trained on logarithms"):
            scale.apply(Survey.of(replace(tpm, values=values)))


def test_unusable_gene_sets_are_refused_before_validation(tmp_path, monkeypatch):
    monkeypatch.delattr(fuse_validation, "cross_validate")
    cohort, sets = fusion_cohort(30, 20), tmp_path / "sets.gmt"
    sets.write_text("A\t\tTP53\n")
    with pytest.raises(InputError, match=r"no set of .*sets\.gmt"):
        fuse(labels=cohort.clinical, target=TARGET, tpm=cohort.tpm, gene_sets=sets, out=tmp_path / "out")


def test_the_report_counts_gaps_and_names_columns_that_were_left_out(tmp_path):
    cohort = fusion_cohort(30, 20)
    cohort.tpm.values[3, :3] = np.nan
    clinical = cohort.clinical.with_columns(t_stage=TARGET)
    labels = clinical.select("patient", TARGET, copy=1 - pl.col(TARGET))
    options = {"covariates": "copy", "forests": 2, "folds": 2}
    page = fuse(labels=labels, tpm=cohort.tpm, clinical=clinical, out=tmp_path, **options).page
    assert "TPM: Took 3 missing values (0.50%) as 0." in page.html()
    assert "Left out the column 't_stage'" in page.caveats[0] and "'copy'" in page.caveats[1]
