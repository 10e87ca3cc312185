import itertools
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.stats import binomtest

from beta_cohorts import barcodes, simulated_betas
from slideomics import InputError
from slideomics.cli import main
from slideomics.evaluation.folds import k_folds
from slideomics.evaluation.loop import cross_validate
from slideomics.evaluation.protocol import Outcomes
from slideomics.files.matrices import Matrix
from slideomics.files.saved_models import load_model
from slideomics.files.tables import write_table
from slideomics.methylation.packed import Betas
from slideomics.models import panel as models
from slideomics.studies.panel import panel
from slideomics.studies.predict import predict


@pytest.fixture(autouse=True)
def no_pictures(monkeypatch, request):
    """Drawing takes most of a small run."""
    if "real" not in request.node.name:
        for name in ("overview_figures", "site_figures"):
            monkeypatch.setattr(f"slideomics.report.panel.{name}", lambda *_: [])


@pytest.fixture(scope="module")
def cohort():
    return simulated_betas(3000, 50, 20)


@pytest.fixture(scope="module")
def saved(cohort, tmp_path_factory):
    folder = tmp_path_factory.mktemp("panel")
    panel(cohort.take(range(3000), [*range(40), *range(50, 65)]), out=folder)
    return folder


def primary(study):
    return study.metrics.filter("primary").row(0, named=True)


def test_the_real_kidney_cohort(data, tmp_path):
    betas, out = data / "betas/kirp_450k_sesame_betas.tsv.gz", tmp_path / "barcodes"
    annotation, sets = (
        data / "annotation/HM450_hg38_probe_gene.tsv.gz",
        data / "genesets/h.all.v7.0.symbols.gmt",
    )
    study = panel(betas, out=out, annotation=annotation, gene_sets=sets)
    assert primary(study)["auroc"] >= 0.99 and (primary(study)["n"], primary(study)["model"]) == (
        309,
        "panel-7-4",
    )
    assert len(study.panel) >= 10 and (study.panel["separation"] > 0).all()
    assert not study.panel["chromosome"].is_in(["chrX", "chrY"]).any() and study.panel["gene"].count()
    figures = {path.stem for path in (out / "figures").iterdir()}
    assert figures >= {"histograms", "pca", "box_plots", "cluster_map", "curves_0"}
    assert (out / "enrichment.tsv").exists()
    sheet = data / "betas/kirp_450k_sesame_samples.tsv"
    by_table = panel(betas, out=tmp_path / "table", labels=sheet, annotation=annotation)
    assert by_table.panel.equals(study.panel)


def test_five_real_normals_give_wide_intervals(data, tmp_path):
    assert main(["panel", str(data / "betas/kirp_27k_betas.tsv.gz"), "--out", str(tmp_path)]) == 0
    row = pl.read_csv(tmp_path / "metrics.tsv", separator="\t").row(0, named=True)
    assert row["auroc_low"] < 0.8 and row["specificity_low"] < 0.5


def test_files_rates_and_folds(cohort, tmp_path):
    study = panel(cohort, out=tmp_path)
    assert study.metrics["model"].to_list() == [
        f"{kind}-{layers}" for kind in ("panel", "pca") for layers in ("7-4", "10-10", "5-4-3")
    ]
    rows = study.predictions.filter(model="panel-7-4")
    assert rows.group_by("patient").agg(pl.n_unique("fold"))["fold"].max() == 1
    assert sorted(rows["sample"]) == sorted(cohort.samples)
    for name, label, call in (("sensitivity", 1, "positive"), ("specificity", 0, "negative")):
        called = rows.filter(pl.col("call") != "no call", label=label)["call"]
        test = binomtest((called == call).sum(), len(called))
        found = [primary(study)[name + end] for end in ("", "_low", "_high")]
        assert found == pytest.approx([test.statistic, *test.proportion_ci()])
    assert study.stability["folds_chosen"].sum() >= 50
    assert pl.read_csv(tmp_path / "panel.tsv", separator="\t")["probe"].equals(study.panel["probe"])


def test_the_order_of_the_matrix_changes_nothing(cohort, tmp_path):
    doubled = replace(cohort, features=[*cohort.features, *(f"{p}b" for p in cohort.features)])
    doubled = replace(doubled, values=np.vstack([cohort.values] * 2))
    random = np.random.default_rng(0)
    first = panel(doubled, out=tmp_path / "a")
    second = panel(doubled.take(random.permutation(6000), random.permutation(70)), out=tmp_path / "b")
    assert first.panel.equals(second.panel)
    assert first.predictions.equals(second.predictions)


@pytest.mark.parametrize("level", [0.3, 0.5])
def test_noise_gives_chance_or_says_that_no_site_separates(tmp_path, level):
    values = np.random.default_rng(0).random((100_000, 200), np.float32) * np.float32(2 * level)
    values = values if level == 0.3 else 0.2 + 0.8 * values
    study = panel(Matrix([f"cg{i:08}" for i in range(100_000)], barcodes(100, 100), values), out=tmp_path)
    assert ((study.metrics["auroc"] - 0.5).abs() < 0.12).all()
    expected = "no better than chance" if level == 0.3 else "No CpG site separates the classes"
    assert expected in study.page.headlines[0]
    assert (tmp_path / "model").exists() == (level == 0.3)


def test_a_test_patients_data_and_label_reach_nothing_that_is_fitted(cohort, monkeypatch):
    patients = np.array([sample[:12] for sample in cohort.samples])
    outcomes = Outcomes(np.repeat([1, 0], [50, 20]), patients, np.full(70, ""), np.full(70, ""))
    splits = k_folds("y", outcomes, 5, 0)[:1]
    packings = []
    monkeypatch.setattr(models, "pack", lambda betas, pack=models.pack: packings.append(1) or pack(betas))

    def fitted(values, outcomes):
        results = cross_validate(
            "y", Betas.of(values), outcomes, models.PanelSteps(10, "weighted").learners(), splits, 0
        )
        fits = [result.fitted[0] for result in results]
        sites, components = fits[0].selection, fits[-1].components
        arrays = sites.sites, sites.separation, components.means, components.loadings
        return [fit.net.parameters for fit in fits], [array.tobytes() for array in arrays]

    test, changed, labels = splits[0].test, cohort.values.copy("F"), outcomes.labels.copy()
    changed[:, test], labels[test] = 1 - changed[::-1, test], 1 - labels[test]
    changed[::2, test[0]] = np.nan
    assert fitted(changed, replace(outcomes, labels=labels)) == fitted(cohort.values, outcomes)
    assert len(packings) == 2
    changed[:, splits[0].train[0]] = 0.5
    assert fitted(changed, outcomes) != fitted(cohort.values, outcomes)


def test_the_papers_split(tmp_path):
    study = panel(simulated_betas(1000, 100, 20), out=tmp_path / "a", split="70/20/10")
    rows = study.predictions.filter(model="panel-7-4")
    assert dict(rows.group_by("part").agg(pl.n_unique("patient")).rows()) == {"test": 10, "validation": 20}
    assert (primary(study)["n"], primary(study)["auroc_validation"] > 0.9) == (12, True)
    with pytest.raises(InputError, match="test set of 10% needs 10"):
        panel(simulated_betas(100, 30, 6), out=tmp_path / "b", split="70/20/10")


def test_sites_are_left_out_by_annotation_and_by_lists(cohort, tmp_path):
    best = panel(cohort, out=tmp_path / "all").panel["probe"].to_list()
    places = {best[0]: "X", best[1]: "chrY", best[2]: "*"}
    annotated = [probe for probe in cohort.features if probe != best[3]]
    annotation = pl.DataFrame(
        {"probe": annotated, "chr": [places.get(p, "7") for p in annotated], "gene": "A"}
    )
    (tmp_path / "snps.txt").write_text(best[4])
    (tmp_path / "array.txt").write_text("\n".join(f"{p}_TC21" for p in cohort.features if p != best[5]))
    options = {
        "annotation": annotation,
        "exclude_probes": tmp_path / "snps.txt",
        "sites": tmp_path / "array.txt",
    }
    study = panel(cohort, out=tmp_path / "some", **options)
    assert len(study.panel) >= 10 and not set(best[:6]) & {*study.panel["probe"], *study.stability["probe"]}
    assert "Left out 2 sites on a sex chromosome." in study.page.sections[-1].blocks


@pytest.mark.parametrize("patients_are_named", [True, False])
def test_a_geo_series_keeps_a_patients_samples_together(cohort, tmp_path, patients_are_named):
    ids = [f"GSM{100 + i}" for i in range(70)]
    numbers, kinds = [int(s[8:12]) for s in cohort.samples], ["HCC"] * 50 + ["adjacent non-tumor liver"] * 20
    lines = {
        "title": [
            f"kidney {'case' if patients_are_named else n} {k}" for n, k in zip(numbers, kinds, strict=True)
        ],
        "geo_accession": ids,
        "characteristics_ch1": [f"tissue: {kind}" for kind in kinds],
    }
    rows = [["!Sample_characteristics_ch1", *["smoker: yes", "smoker: no"] * 35]]
    rows += [[f"!Sample_{name}", *cells] for name, cells in lines.items()]
    rows += [["!Sample_characteristics_ch1", *(f"patient id: K{n}" for n in numbers)]] * patients_are_named
    table = replace(cohort, samples=ids).to_frame("ID_REF").write_csv(separator="\t")
    head = "".join(row[0] + "".join(f'\t"{cell}"' for cell in row[1:]) + "\n" for row in rows)
    (tmp_path / "series.txt").write_text(
        f"{head}!series_matrix_table_begin\n{table}!series_matrix_table_end\n"
    )
    rows = (
        panel(tmp_path / "series.txt", out=tmp_path / "out")
        .predictions.filter(model="panel-7-4")
        .sort("sample")
    )
    assert rows["label"].to_list() == [1] * 50 + [0] * 20
    assert rows["fold"].head(20).to_list() == rows["fold"].tail(20).to_list()
    assert rows["patient"].n_unique() == 50
    labels = pl.DataFrame({"sample": ids, "y": rows["label"]})
    assert (
        panel(tmp_path / "series.txt", labels=labels, out=tmp_path / "own").predictions["patient"].n_unique()
        == 50
    )


@pytest.mark.parametrize(
    ("tumour", "normal"),
    [
        ("P{}_HCC", "P{}_normal"),
        ("{}C", "{:02}N"),
        ("P{}_T [5760001_R01C01]", "P{}_N [5760002_R03C01]"),
        ("Tumor tissue, patient {}", "Adjacent liver of patient {}"),
    ],
)
def test_pairs_are_found_by_name(cohort, tmp_path, tumour, normal):
    ids = [*map(tumour.format, range(50)), *map(normal.format, range(20))]
    labels = pl.DataFrame({"sample": ids, "smoker": [1, 0] * 35})
    study = panel(replace(cohort, samples=ids), labels=labels, out=tmp_path)
    assert study.predictions["patient"].n_unique() == 50 and "like names" in study.page.headlines[-1]


def test_blank_arrays_and_a_smaller_platform_are_left_out(cohort, tmp_path):
    values = cohort.values.copy()
    values[:, :5] = values[100:, 5:10] = np.nan
    study = panel(replace(cohort, values=values), out=tmp_path)
    assert set(study.predictions["sample"]) == set(cohort.samples[10:]) and primary(study)["auroc"] > 0.95


def test_a_patients_label_goes_to_the_primary_tumour_alone(cohort, tmp_path):
    labels = pl.DataFrame({"patient": [s[:12] for s in cohort.samples[:50]], "IDH": ["mutant", "WT"] * 25})
    rows = panel(cohort, labels=labels, out=tmp_path).predictions
    assert set(rows["sample"]) == set(cohort.samples[:50]) and set(rows["target"]) == {"IDH"}
    repeated = pl.DataFrame({"sample": cohort.samples, "IDH": ["mutant", "WT"] * 35})
    assert panel(cohort, labels=repeated, out=tmp_path / "xena").predictions.equals(rows)


def test_bad_input_is_named(cohort, tmp_path):
    two = pl.DataFrame({"sample": cohort.samples, "a": [1, 0] * 35, "b": [1] * 35 + [0] * 35})
    for matrix, options, message in [
        (replace(cohort, samples=[f"S{i}" for i in range(70)]), {}, "with --labels"),
        (replace(cohort, values=cohort.values * 8 - 4), {}, "M-values"),
        (cohort, {"split": "fold"}, "--split must be one of"),
        (cohort, {"labels": two}, "name one with --target"),
        (cohort.take(range(100), range(53)), {}, "3 patients in its smaller class"),
        (cohort.take([0, 1, 1], range(70)), {}, "more than one row"),
    ]:
        with pytest.raises(InputError, match=message):
            panel(matrix, out=tmp_path, **options)


def test_predict_gives_the_same_from_any_kind_of_file(cohort, saved, tmp_path):
    new = cohort.take(range(3000), [*range(45, 50), *range(65, 70)])
    expected = predict(saved, new, out=tmp_path / "memory").predictions
    assert expected.sort("sample", descending=True)["call"].value_counts(sort=True)["count"].max() <= 5
    assert (expected["call"] == "positive").to_list() == ["-01A" in s for s in expected["sample"]]
    assert expected["in_training"].to_list() == ["-11A" in s for s in expected["sample"]]
    epic = replace(new, features=[f"{probe}_TC21" for probe in new.features])
    frames = {
        "a.parquet": new.to_frame("probe"),
        "b.tsv.gz": epic.to_frame("probe"),
        "c.csv": new.transposed().to_frame("id"),
    }
    for name, frame in frames.items():
        write_table(frame, tmp_path / name)
    (tmp_path / "files").mkdir()
    for sample, (ids, *_) in zip(
        new.samples, itertools.cycle([(new.features,), (epic.features,)]), strict=False
    ):
        column = new.to_frame("probe").select(pl.Series(ids), sample)
        column.write_csv(
            tmp_path / f"files/{sample}.txt", separator="\t", include_header=False, null_value="NA"
        )
    for name in (*frames, "files"):
        found = predict(saved, tmp_path / name, out=tmp_path / f"{name}.out").predictions
        assert found.drop("file").equals(expected.drop("file"))
    cut = tmp_path / f"files/{new.samples[0]}.txt"
    cut.write_bytes(cut.read_bytes()[:-3])
    assert main(["predict", str(saved), str(tmp_path / "files"), "--out", str(tmp_path / "cut")]) == 1
    assert len(pl.read_csv(tmp_path / "cut/predictions.tsv", separator="\t")) == 9


def test_predict_reads_only_the_panels_sites(cohort, saved, tmp_path):
    probes = load_model(saved).restore().probes
    other = next(p for p in reversed(cohort.features) if p not in probes)
    frame = cohort.to_frame("probe").cast(pl.String)
    frame = frame.with_columns(
        pl.when(probe=other).then(pl.lit("no number")).otherwise(pl.nth(1)).alias(frame.columns[1])
    )
    write_table(frame, tmp_path / "betas.tsv")
    assert len(predict(saved, tmp_path / "betas.tsv", out=tmp_path / "out").predictions) == 70


def test_there_is_no_call_exactly_where_missing_sites_could_turn_it(cohort, saved, tmp_path):
    model = load_model(saved).restore()
    betas = cohort.take([cohort.features.index(probe) for probe in model.probes], range(70))
    random = np.random.default_rng(0)
    betas.values[random.random(betas.values.shape) < random.random(70) * 0.7] = np.nan
    rows = predict(saved, betas, out=tmp_path / "gaps").predictions
    for row in rows.iter_rows(named=True):
        values = betas.values[:, betas.samples.index(row["sample"])]
        completions = itertools.product(*([0, 1] if np.isnan(v) else [v > np.float32(0.3)] for v in values))
        calls = set(
            np.where(model.net.log_odds(np.array(list(completions), float)) > 0, "positive", "negative")
        )
        assert row["call"] == (calls.pop() if len(calls) == 1 else "no call")
        assert (row["probability"] is None) == (row["call"] == "no call")
        assert row["sites_measured"] == np.isfinite(values).sum()
    assert rows["call"].n_unique() == 3
    with pytest.raises(InputError, match="no input has any of the panel's sites"):
        predict(saved, replace(betas, features=[f"{p}x" for p in betas.features]), out=tmp_path / "none")


def test_detection_p_values_and_all_zero_arrays_are_not_called(cohort, saved, tmp_path):
    frame = cohort.to_frame("TargetID").select("TargetID", pl.nth(1).alias("S1.AVG_Beta"))
    write_table(frame.with_columns(**{"S1.Detection Pval": 0.001, "S2.AVG_Beta": 0.0}), tmp_path / "b.tsv")
    rows = predict(saved, tmp_path / "b.tsv", out=tmp_path / "out").predictions
    assert rows.select("sample", "call").rows() == [("S1", "positive"), ("S2", "no call")]


def test_rs_spelling_of_ids_is_matched(cohort, tmp_path):
    ids = [f"2041{i:02}-R01C01" for i in range(70)]
    labels = pl.DataFrame({"sample": ids, "y": ["Tumor", "tumour"] * 25 + ["normal", "blood"] * 10})
    as_in_r = replace(cohort, samples=[f"X{id.replace('-', '.')}" for id in ids])
    assert primary(panel(as_in_r, labels=labels, positive="Tumor", out=tmp_path))["n_positive"] == 50


def test_site_folds_covariates_shuffling_and_external_validation(cohort, saved, tmp_path):
    ids = [f"TCGA-S{int(sample[8:12]) % 6}{sample[7:]}" for sample in cohort.samples]
    ages = pl.DataFrame({"patient": [id[:12] for id in ids[:50]], "age": range(30, 80)})
    options = {"samples": ages, "covariates": "age", "by_site": True, "permutations": 4}
    study = panel(replace(cohort, samples=ids), out=tmp_path / "a", **options)
    assert (
        study.predictions.group_by(pl.col("patient").str.head(7)).agg(pl.n_unique("fold"))["fold"].max() == 1
    )
    assert primary(study)["permutation_p"] == 0.2
    assert study.comparison.filter(model="panel-7-4", other="covariates")["difference"].item() > 0.1
    labels = pl.DataFrame({"sample": ids, "tissue": ["Tumor"] * 50 + ["Normal"] * 20})
    outside = predict(saved, replace(cohort, samples=ids), labels=labels, out=tmp_path / "b")
    assert outside.metrics["auroc"].item() > 0.95 and outside.metrics["n"].item() == 70
