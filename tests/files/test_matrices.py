import numpy as np
import polars as pl
import pytest

from slideomics import InputError
from slideomics.files import matrices, matrix_shape, matrix_text
from slideomics.files.matrices import read_matrix
from slideomics.files.tables import write_table

SAMPLES = ["TCGA-AA-0001", "TCGA-AA-0002"]
VALUES = [[0.25, np.nan], [-1.5, 3], [0.125, 1e-5]]
CLEAN = "gene\tTCGA-AA-0001\tTCGA-AA-0002\nA\t0.25\tNA\nB\t-1.5\t3\nC\t0.125\t1e-5\n"

SAVED = {
    "clean": CLEAN,
    "R": CLEAN.removeprefix("gene\t"),
    "pandas": CLEAN.removeprefix("gene").replace("\t", ",").replace("NA", ""),
    "Xena": CLEAN.replace("gene", "sample"),
    "European": CLEAN.replace("\t", ";").replace(".", ","),
    "European with commas": 'gene,TCGA-AA-0001,TCGA-AA-0002\nA,"0,25",\nB,"-1,5",3\nC,"0,125",1e-5\n',
    "R with decimal commas": '"TCGA-AA-0001" "TCGA-AA-0002"\n"A" 0,25 NA\n"B" -1,5 3\n"C" 0,125 1e-05\n',
    "the same unquoted": CLEAN.removeprefix("gene\t").replace("\t", " ").replace(".", ","),
    "trailing tabs": CLEAN.replace("\n", "\t\n"),
    "title and gaps": "DM values\t\t\n\n" + CLEAN.replace("\n", "\n\t\t\n").replace("NA", "#N/A"),
    "row numbers and remarks": ",gene,TCGA-AA-0001,note,TCGA-AA-0002\n"
    "0,A,0.25,ok,\n1,B,-1.5,ok,3\n2,C,0.125,,1e-5\n",
    "cBioPortal": "Hugo_Symbol,Entrez_Gene_Id,TCGA-AA-0001,TCGA-AA-0002\n"
    "A,1,.25,NA\nB,2,-1.5,3\n,3,1,1\nC,4,.125,1e-5\n",
    "totals and a note": CLEAN + "Total\t-1.125\t3\nValues are differences from the normal mean\n",
    "a column of means": CLEAN.replace("\n", "\t0.5\n").replace("0002\t0.5", "0002\tMean"),
    "counters' summaries": CLEAN.replace("A\t", "N_unmapped\t9\t9\nA\t") + "__no_feature\t9\t9\n",
    "minus sign": CLEAN.replace("-1.5", "−1.5"),
    "turned": "id\tA\tB\tC\nTCGA-AA-0001\t0.25\t-1.5\t0.125\nTCGA-AA-0002\tnan\t3\t1e-5\n",
}


@pytest.mark.parametrize("way", SAVED)
@pytest.mark.parametrize("block_cells", [2, 1000])
def test_a_matrix_reads_the_same_however_it_was_saved(tmp_path, monkeypatch, way, block_cells):
    monkeypatch.setattr(matrix_text, "_BLOCK_CELLS", block_cells)
    (tmp_path / "m.txt").write_text(SAVED[way])
    matrix = read_matrix(tmp_path / "m.txt")
    assert (matrix.features, matrix.samples) == (["A", "B", "C"], SAMPLES)
    np.testing.assert_array_equal(matrix.values, VALUES)


@pytest.mark.parametrize("name", ["m.parquet", "m.tsv"])
def test_a_large_matrix_is_held_in_single_precision(tmp_path, monkeypatch, name):
    monkeypatch.setattr(matrix_shape, "MAX_DOUBLE_CELLS", 100)
    for module in (matrices, matrix_text):
        monkeypatch.setattr(module, "_BLOCK_CELLS", 100)
    values = np.random.default_rng(0).random((50, 7))
    matrix = matrices.Matrix([f"g{i}" for i in range(50)], list("abcdefg"), values)
    write_table(matrix.to_frame("gene"), tmp_path / name)
    read = read_matrix(tmp_path / name).values
    assert read.dtype == np.float32
    np.testing.assert_array_equal(read, values.astype(np.float32))


@pytest.mark.parametrize(("cell", "is_doubtful"), [("308.798", True), ("308.79", False)])
def test_points_that_may_mark_thousands_are_named(tmp_path, caplog, cell, is_doubtful):
    (tmp_path / "m.csv").write_text(f"gene;s1;s2\nA;341;8.295\nB;2;{cell}\n")
    assert read_matrix(tmp_path / "m.csv").values[0, 1] == 8.295
    assert ("'8.295' for a decimal point" in caplog.text) == is_doubtful


def test_ids_may_stand_last_as_pandas_writes_them():
    matrix = read_matrix(pl.DataFrame({"s1": [1, 2], "s2": [None, 0.5], "__index_level_0__": ["A", "B"]}))
    assert matrix.features == ["A", "B"]
    np.testing.assert_array_equal(matrix.values, [[1, np.nan], [2, 0.5]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN[:-8], "row 'C' has 2 cells, and the header 3; the file may be cut off"),
        (CLEAN.replace("-1.5", "low"), "row 'B', column 'TCGA-AA-0001': 'low' is not a number"),
        (CLEAN.replace("0002", "0001"), "more than once: TCGA-AA-0001"),
        ("A\t0.5\t0.1\nB\t0.2\t0.3\n", "no header"),
        (CLEAN.replace("0.25", "0,25"), "one decimal mark"),
        ("gene\ts1\ts2\n", "holds no values"),
    ],
)
def test_a_bad_matrix_names_the_cause(tmp_path, text, message):
    (tmp_path / "m.txt").write_text(text)
    with pytest.raises(InputError, match=message):
        read_matrix(tmp_path / "m.txt")


@pytest.mark.parametrize(
    ("name", "shape", "first"),
    [
        ("kirc/RCC.DMvalues.txt.gz", (519, 534), -0.27444031412123),
        ("other/geo_dnam_test_file", (37, 5), 0.4549308),
        ("expression/TCGA_ACC_Counts.exp.gz", (56537, 79), 220),
        ("kirc/RCC.context.txt", (8, 326), 0.270218),
    ],
)
def test_real_matrices(data, name, shape, first):
    values = read_matrix(data / name).values
    assert (values.shape, values[0, 0]) == (shape, first)


@pytest.mark.parametrize("separator", ["\t", ",", ";", " "])
def test_plain_and_odd_blocks_give_pythons_numbers_in_order(separator, tmp_path, monkeypatch):
    monkeypatch.setattr("slideomics.files.matrix_text._BLOCK_CELLS", 20)
    random = np.random.default_rng(0)
    spellings = [repr, "{:.3e}".format, '"{:.5f}"'.format, "{:.0f}".format, lambda _: "N/A"]
    cells = [[random.choice(spellings)(float(v)) for v in row] for row in random.normal(0, 50, (200, 4))]
    # A separator inside quotes sends its block the slow way.
    ids = [f"g{row}{separator}b" if row % 23 == 22 else f"g{row}" for row in range(200)]
    rows = [["gene", "A", "B", "C", "D"], *([f'"{id}"', *row] for id, row in zip(ids, cells, strict=True))]
    (tmp_path / "m.txt").write_text("".join(separator.join(row) + "\n" for row in rows))
    expected = np.array([[float(cell.strip('"').replace("N/A", "nan")) for cell in row] for row in cells])

    matrix = read_matrix(tmp_path / "m.txt")
    assert matrix.features == ids
    np.testing.assert_array_equal(matrix.values, expected)
    some = read_matrix(tmp_path / "m.txt", only=set(ids[::11]).__contains__)
    assert some.features == ids[::11]
    np.testing.assert_array_equal(some.values, expected[::11])


def test_a_feature_may_be_named_mean_and_a_sample_may_not(tmp_path):
    (tmp_path / "m.csv").write_text("patient,Mean,Energy\nP1,1,2\nP2,3,4\nMean,2,3\n")
    matrix = read_matrix(tmp_path / "m.csv")
    assert (matrix.features, matrix.samples) == (["Mean", "Energy"], ["P1", "P2"])
    assert matrix.values.tolist() == [[1, 3], [2, 4]]


@pytest.mark.parametrize("text", ["a,b\n-0.2,0.1\n0,0.3\n", "a,b\n0,4\n7,1\n0,2\n", "GSM1,GSM2\n5,4\n7,1\n"])
def test_a_matrix_saved_without_its_row_names_is_refused(tmp_path, text):
    (tmp_path / "m.csv").write_text(text)
    for source in (tmp_path / "m.csv", pl.read_csv(tmp_path / "m.csv")):
        with pytest.raises(InputError, match="has no column of ids"):
            read_matrix(source)


@pytest.mark.parametrize("corner", ["", "ENTREZID", "gene", "TCGA-LIHC"])
def test_entrez_ids_are_ids(tmp_path, corner):
    (tmp_path / "m.csv").write_text(f"{corner},a,b\n7157,0.5,1\n1,2,3\n")
    assert read_matrix(tmp_path / "m.csv").features == ["7157", "1"]


def test_a_matrix_whose_ids_are_all_empty_is_refused(tmp_path):
    (tmp_path / "m.csv").write_text("gene,A,B\n,0.25,0.5\n,0.125,0.75\n")
    with pytest.raises(InputError, match="a matrix has ids"):
        read_matrix(tmp_path / "m.csv")
