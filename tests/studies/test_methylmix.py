import logging
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from slideomics import InputError
from slideomics.cli import main
from slideomics.expression.scale import Survey
from slideomics.files.matrices import Matrix, read_matrix
from slideomics.report import drivers as driver_report
from slideomics.studies.methylmix import methylmix

TUMOURS = [f"TCGA-AA-{i:04}-01A" for i in range(60)]
NORMALS = [f"TCGA-AA-{i:04}-11A" for i in range(8)]
PROBES, GENES = [f"cg{i:08}" for i in range(60)], [f"G{i:02}" for i in range(20)]
SILENCED = np.arange(60) % 3 == 0
DRIVERS = [f"{gene}---Cluster1" for gene in GENES[:4]]


@pytest.fixture(autouse=True)
def no_figures(monkeypatch):
    monkeypatch.setattr(driver_report, "MOST_DRAWN", 0)


@pytest.fixture
def inputs():
    """Three probes a gene. The first four genes gain 0.4 in a third of the tumours, and are silenced."""
    rng = np.random.default_rng(0)
    betas, levels = rng.beta(30, 70, (60, 68)), rng.normal(6, 0.3, (20, 60))
    betas[:12, :60] += 0.4 * SILENCED
    levels[:4] -= 2 * SILENCED
    betas[rng.random(betas.shape) < 0.01] = np.nan
    return {
        "tumour": Matrix(PROBES, TUMOURS + NORMALS, betas),
        "expression": Matrix(GENES, [f"{sample}-11R-A278-07" for sample in TUMOURS], levels),
        "annotation": pl.DataFrame({"probe": PROBES, "gene": np.repeat(GENES, 3)}),
    }


@pytest.fixture
def run(inputs, tmp_path, caplog):
    caplog.set_level(logging.INFO, "slideomics")
    return lambda **changes: methylmix(**inputs | changes, out=tmp_path / "out", overwrite=True)


def command(out, **files):
    options = [f"--{name.replace('_', '-')}={path}" for name, path in files.items()]
    assert main(["methylmix", *options, f"--out={out}"]) == 0
    return read_matrix(out / "dm_values.tsv"), pl.read_csv(out / "steps.tsv", separator="\t")


@pytest.mark.parametrize(("name", "close_calls"), [("example", 0), ("sim-a", 5)])
def test_the_command_finds_the_drivers_of_the_r_package(data, tmp_path, name, close_calls):
    folder = data / "reference" / f"methylmix-{name}"
    parts = {"tumour": "met_cancer", "normal": "met_normal", "expression": "ge_cancer"}
    ours, _ = command(tmp_path, **{key: folder / f"input_{part}.tsv.gz" for key, part in parts.items()})
    theirs = read_matrix(folder / "dm_values.tsv.gz")
    assert (ours.features, ours.samples) == (sorted(theirs.features), sorted(theirs.samples))
    expected = theirs.take(np.argsort(theirs.features), np.argsort(theirs.samples))
    assert (abs(ours.values - expected.values) > 1e-9).any(1).sum() <= close_calls


def test_real_lung_tumours(data, tmp_path, monkeypatch):
    monkeypatch.setattr(driver_report, "MOST_DRAWN", 1)
    dm_values, steps = command(
        tmp_path,
        tumour=data / "betas/luad_matched_betas.tsv.gz",
        expression=data / "betas/luad_matched_expression.tsv.gz",
        annotation=data / "annotation/HM450_hg38_probe_gene.tsv.gz",
    )
    assert (dm_values.features, len(dm_values.samples)) == (["CNGB1"], 457)
    assert steps["rows"][0] == 18
    r = dict(pl.read_csv(tmp_path / "filter.tsv", separator="\t").select("gene", "r").rows())
    assert (r["CNGB1"], r["CCND3---Cluster1"]) == pytest.approx((-0.44, -0.31), abs=0.006)
    assert "457 tumours (453 with expression) and 32 normals" in (tmp_path / "report.html").read_text()
    assert (tmp_path / "figures/driver_1.png").exists()


def test_real_kidney_tumours_with_a_count_at_each_step(data, tmp_path, capsys):
    snps = data / "annotation/SNPprobes.tsv.gz"
    dm_values, steps = command(
        tmp_path,
        tumour=data / "betas/kirp_27k_betas.tsv.gz",
        expression=data / "betas/kirp_27k_matched_expression.tsv.gz",
        annotation=data / "annotation/illuminaMethyl27_hg38_GDC.gz",
        exclude_probes=snps,
    )
    assert dm_values.values.shape == (steps["rows"][-1], 16)
    assert steps["rows"][0] == 27_578
    assert steps["genes"].is_sorted(descending=True)
    printed = "".join(capsys.readouterr())
    for step, rows, genes in steps.select("step", "rows", "genes").rows():
        assert f"{step}: {rows:,} rows of {genes:,} genes" in printed
    used = pl.read_csv(tmp_path / "probe_clusters.tsv", separator="\t")["probe"]
    assert set(used).isdisjoint(pl.read_csv(snps)["probe"])


def test_planted_drivers_are_found_and_the_inputs_stay_as_they_were(run, inputs):
    before = inputs["tumour"].values.copy()
    result = run()
    assert result.dm_values["gene"].to_list() == DRIVERS
    assert_allclose(result.dm_values[TUMOURS], [0.4 * SILENCED] * 4, atol=0.03)
    assert result.tested_genes == GENES
    assert_array_equal(inputs["tumour"].values, before)


def test_order_of_rows_and_columns_changes_nothing(run, inputs):
    rng = np.random.default_rng(1)
    matrices = {key: inputs[key] for key in ("tumour", "expression")}
    one, other = run(), run(**{k: m.take(*map(rng.permutation, m.values.shape)) for k, m in matrices.items()})
    for table in ("dm_values", "components", "filter", "steps", "probe_clusters"):
        assert getattr(one, table).equals(getattr(other, table))


def test_normals_in_their_own_matrix_give_the_same_values_with_a_caveat(run, inputs, tmp_path):
    expected, betas = run(), inputs["tumour"]
    result = run(tumour=betas.take(range(60), range(60)), normal=betas.take(range(59, -1, -1), range(60, 68)))
    assert result.dm_values.equals(expected.dm_values)
    assert "batch shift" in (tmp_path / "out/report.html").read_text()


@pytest.mark.parametrize("normals", [0, 2])
def test_too_few_normals_says_what_to_do(run, inputs, normals):
    betas = inputs["tumour"].take(range(60), range(60 + normals))
    with pytest.raises(InputError, match=rf"{normals} usable normals.*--normal.*batch shift.*--no-normal"):
        run(tumour=betas)
    result = run(tumour=betas, no_normal=True)
    assert ("Left out 2 normals" in result.page.html()) == (normals == 2)
    means = result.dm_values.filter(pl.col("gene").is_in(DRIVERS))
    assert_allclose(means[TUMOURS], [0.3 + 0.4 * SILENCED] * 4, atol=0.03)


def test_raw_tpm_is_logged_and_the_run_says_so(run, inputs, caplog):
    expected, levels = run(), inputs["expression"]
    assert "logged already" in caplog.text
    result = run(expression=replace(levels, values=2**levels.values - 1))
    assert "log2(x + 1)" in caplog.text
    assert_allclose(result.filter["r"], expected.filter["r"])


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([-0.9, 0, 3, 7, 1023, np.nan], [0, 0, 2, 3, 10, np.nan]),
        ([-1.2, -0.4, 0.1, 250], [-1.2, -0.4, 0.1, 250]),
        ([-9.97, 1, 4, 6, 15], [-9.97, 1, 4, 6, 15]),
    ],
    ids=["corrected counts", "z-scores", "logged"],
)
def test_expression_below_zero_is_logged_only_if_raw(values, expected):
    levels, _ = Survey.of(Matrix(["A"], TUMOURS[: len(values)], np.array([values]))).on_log_scale()
    assert_allclose(levels.values, [expected])


def test_masked_excluded_and_gappy_probes_fall_at_their_own_steps(run, inputs, tmp_path, caplog):
    np.nan_to_num(inputs["tumour"].values, copy=False, nan=0.3)
    inputs["tumour"].values[20] = inputs["tumour"].values[21, 60:63] = np.nan
    inputs["tumour"].values[:30, 1] = np.nan
    (tmp_path / "snps.txt").write_text("\n".join(PROBES[3:5]))
    masked = inputs["annotation"].with_columns(MASK_general=pl.col("gene") == "G00")
    result = run(annotation=masked, exclude_probes=tmp_path / "snps.txt")
    assert result.steps.select("step", "rows", "genes").rows()[2:6] == [
        ("Not masked in the annotation", 57, 19),
        ("Not excluded", 55, 19),
        ("At most 20% missing in tumours", 54, 19),
        ("At most 20% missing in normals", 53, 19),
    ]
    assert result.dm_values["gene"].to_list() == ["G01", *DRIVERS[2:]]
    assert f"1 sample over 20% missing: {TUMOURS[1]}" in caplog.text


@pytest.mark.parametrize(("column", "depth"), [("patient", 12), ("sample", 16)])
def test_a_batch_effect_makes_no_driver_when_batches_are_given(run, inputs, column, depth):
    inputs["tumour"].values[12:24, 30:60] += 0.3
    inputs["expression"].values[4:8, 30:] -= 2
    assert len(run().dm_values) == 8
    batches = pl.DataFrame({column: [s[:depth] for s in TUMOURS], "batch": np.repeat(["a", "b"], 30)})
    assert run(batches=batches).dm_values["gene"].to_list() == DRIVERS


def test_other_ids_are_joined_by_a_table_of_samples(run, inputs):
    arrays, libraries = ([f"{kind}{i:02}" for i in range(60)] for kind in ("array", "library"))
    renamed = {
        "tumour": replace(inputs["tumour"], samples=arrays + NORMALS),
        "expression": replace(inputs["expression"], samples=libraries),
    }
    with pytest.raises(InputError, match="--samples"):
        run(**renamed)
    who = pl.DataFrame({"sample": arrays + libraries, "patient": [f"P{i:02}" for i in range(60)] * 2})
    expected = run().dm_values.rows()
    assert run(**renamed, samples=who).dm_values.rows() == expected
    of_arrays = pl.DataFrame({"sample": arrays, "patient": [sample[:12] for sample in TUMOURS]})
    assert run(tumour=renamed["tumour"], samples=of_arrays).dm_values.rows() == expected


def test_epic_v2_probes_and_symbols_with_entrez_ids_join(run, inputs):
    betas = replace(inputs["tumour"], features=[f"{probe}_TC21" for probe in PROBES])
    levels = replace(inputs["expression"], features=[f"{gene}|{i}" for i, gene in enumerate(GENES)])
    assert run(tumour=betas, expression=levels).dm_values.equals(run().dm_values)


def test_no_driver_is_an_empty_result(run, inputs, tmp_path):
    result = run(expression=replace(inputs["expression"], values=np.ones((20, 60))))
    assert result.dm_values.shape == (0, 61)
    assert "No driver was found" in (tmp_path / "out/report.html").read_text()


def test_bad_input_is_named(run, inputs):
    betas, levels = inputs["tumour"], inputs["expression"]
    for message, changes in {
        r"--annotation.*HM450\.hg38\.manifest": {"annotation": None},
        "no gene for any row": {"annotation": pl.DataFrame({"probe": ["cg99999999"], "gene": ["A"]})},
        "M-values": {"tumour": replace(betas, values=np.log2(betas.values / (1 - betas.values)))},
        "percentages": {"tumour": replace(betas, values=100 * betas.values)},
        "no primary tumours": {"tumour": betas.take(range(60), range(60, 68))},
        "more than one row": {"tumour": betas.take([0, 0, 1], range(68))},
        "by id": {"expression": replace(levels, features=[f"ENSG{i:011}.2" for i in range(20)])},
        "named by symbol": {"expression": replace(levels, features=[f"X{gene}" for gene in GENES])},
        "contradict": {"normal": betas, "no_normal": True},
        "batch to none": {"batches": pl.DataFrame({"sample": ["other"], "batch": ["a"]})},
    }.items():
        with pytest.raises(InputError, match=message):
            run(**changes)


def test_plain_ids_never_let_a_normal_stand_for_a_tumour(inputs, run):
    expected = run().dm_values.to_numpy()[:, 1:]
    ids = [f"P{i:02}_T" for i in range(60)] + [f"P{i:02}_N" for i in range(8)]
    who = pl.DataFrame({"sample": ids, "patient": [id[:3] for id in ids]})
    levels = inputs["expression"].values
    both = {
        "tumour": replace(inputs["tumour"], samples=ids),
        "expression": Matrix(GENES, ids, np.hstack([levels, 12 - levels[:, :8]])),
    }
    with pytest.raises(InputError, match="nothing tells which is the tumour"):
        run(**both, samples=who)
    told = who.with_columns(tissue=pl.Series(["Tumor"] * 60 + ["normal"] * 8))
    assert_array_equal(run(**both, samples=told).dm_values.to_numpy()[:, 1:], expected)
    both["expression"] = Matrix(GENES, ids[:60], levels)
    normals = both["tumour"].take(range(60), range(60, 68))
    assert_array_equal(run(**both, normal=normals).dm_values.to_numpy()[:, 1:], expected)


def test_a_failed_array_gives_way_to_the_patients_other(inputs, run):
    betas = inputs["tumour"]
    samples = [TUMOURS[0], TUMOURS[0][:-1] + "B", *betas.samples[1:]]
    found = run(tumour=Matrix(PROBES, samples, np.c_[np.full(60, np.nan), betas.values]))
    assert found.dm_values.columns[1:] == samples[1:61]
