import gzip
import json
import tarfile
from collections import Counter

import numpy as np
import polars as pl
import pytest

from gdc_files import (
    write_htseq,
    write_legacy,
    write_lines,
    write_sesame,
    write_sheet,
    write_star,
    write_two_header,
)
from slideomics import InputError
from slideomics.cli import main
from slideomics.files.matrices import read_matrix
from slideomics.files.tables import read_table
from slideomics.studies.matrix import matrix

A, B, C = (f"TCGA-AA-000{i}-01A" for i in (1, 2, 3))
BETAS = {f"cg{i:08d}": (i + 1) / 256 for i in range(200)}
GENES = [
    ("ENSG01.15", "CD99", "protein_coding", 20_000_001, 1.5),
    ("ENSG01.15_PAR_Y", "CD99", "protein_coding", 7, 9.0),
    ("ENSG02.1", "TWIN", "protein_coding", 2, 2.25),
    ("ENSG03.2", "XIST", "lncRNA", 3, 3.0),
    ("ENSG04.3", "TWIN", "protein_coding", 4, 4.0),
]


def column(result, sample):
    joined = result.matrix
    return dict(zip(joined.features, joined.values[:, joined.samples.index(sample)].tolist(), strict=True))


def without(betas, *rows):
    return {probe: beta for row, (probe, beta) in enumerate(betas.items()) if row not in rows}


@pytest.mark.parametrize("name", ["betas.parquet", "betas.tsv"])
def test_a_download_becomes_a_matrix_aligned_by_probe(tmp_path, capsys, name):
    download, out = tmp_path / "gdc", tmp_path / "new" / name
    write_sesame(download / "id1" / "b.txt", {"cg1": 0.5, "cg2": None})
    write_sesame(download / "id2" / "a.txt.gz", {"cg2": 0.25, "cg1": 0.75})
    for clutter in (
        "id1/logs/b.txt.parcel",
        "id1/annotations.txt",
        "MANIFEST.txt",
        "id3/c.txt.partial",
        "._a.txt",
    ):
        write_lines(download / clutter, ["cg1\t0.1"])
    sheet = write_sheet(download / "sheet.tsv", [("id1", "b.txt", A, ""), ("id2", "a.txt", B, "")])
    assert main(["matrix", str(download), "--out", str(out), "--sample-sheet", str(sheet)]) == 0
    said = capsys.readouterr().err
    assert "1 unfinished download" in said and "passed over" not in said
    written = read_matrix(out)
    assert (written.features, written.samples) == (["cg1", "cg2"], [A, B])
    np.testing.assert_array_equal(written.values, [[0.5, 0.75], [np.nan, 0.25]])
    record = json.loads(out.with_name(f"{name}.run.json").read_text())
    assert [(file["sample"], file["kept"]) for file in record["files"]] == [(A, True), (B, True)]
    if name.endswith("parquet"):
        assert pl.read_parquet_schema(out) == {"probe": pl.String, A: pl.Float32, B: pl.Float32}


@pytest.mark.parametrize("lacking", [(0,), (100,), tuple(range(50, 150))])
@pytest.mark.parametrize("odd_one", [A, C])
def test_other_probes_are_refused_or_intersected(tmp_path, lacking, odd_one):
    expected = {name: {p: beta / 2**i for p, beta in BETAS.items()} for i, name in enumerate((A, B, C))}
    for name, betas in expected.items():
        write_sesame(tmp_path / f"{name}.txt", without(betas, *lacking) if name == odd_one else betas)
    with pytest.raises(InputError, match=f"different platforms.*{odd_one}.*--intersect"):
        matrix(tmp_path, out=tmp_path / "out.tsv")
    result = matrix(tmp_path, out=tmp_path / "out.tsv", intersect=True)
    assert {name: column(result, name) for name in expected} == {
        name: without(betas, *lacking) for name, betas in expected.items()
    }
    assert f"kept the {200 - len(lacking)} probes" in " ".join(result.notes)


def test_platforms_are_reported_before_the_long_read(tmp_path):
    write_sesame(tmp_path / f"{A}.txt", BETAS)
    write_sesame(tmp_path / f"{B}.txt", {**BETAS, "cg00000150": 7.00000001})
    write_sesame(tmp_path / f"{C}.txt", without(BETAS, 0))
    with pytest.raises(InputError, match=r"2 files with 200 probes.*1 file with 199 probes"):
        matrix(tmp_path, out=tmp_path / "out.tsv")


def test_epic_v2_intersects_with_450k_and_disjoint_files_do_not(tmp_path):
    write_sesame(tmp_path / f"{A}.txt", {"cg1_TC11": 0.25, "cg1_TC12": 0.75, "cg3_BC11": 0.5})
    write_two_header(tmp_path / "b.txt", {"cg2": 0.5, "cg1": 0.125}, B)
    result = matrix(tmp_path, out=tmp_path / "out.tsv", intersect=True)
    assert (column(result, A), column(result, B)) == ({"cg1": 0.5}, {"cg1": 0.125})
    assert "averaged 2 replicate probes into 1 site" in result.notes
    write_sesame(tmp_path / f"{C}.txt", {"cg9": 0.5})
    with pytest.raises(InputError, match="no probe is in every file"):
        matrix(tmp_path, out=tmp_path / "other.tsv", intersect=True)


@pytest.mark.parametrize("cut", [A, B])
@pytest.mark.parametrize("intersect", [False, True])
@pytest.mark.parametrize(
    ("write", "rows", "ending"),
    [
        (write_sesame, BETAS, "level3betas.txt"),
        (write_legacy, BETAS, "level3betas.txt"),
        (write_star, GENES, "star_gene_counts.tsv"),
        (write_htseq, {"ENSG01.1": 12, "ENSG02.1": 34}, "htseq.counts"),
    ],
)
def test_a_cut_off_file_is_named(tmp_path, write, rows, ending, cut, intersect):
    paths = {name: write(tmp_path / f"{name}.{ending}", rows) for name in (A, B)}
    whole = paths[cut].read_bytes()
    last_line = whole.rindex(b"\n", 0, -1) + 1
    for length in (0, 3, whole.index(b"\n") + 1, len(whole) // 2, last_line, last_line + 3, len(whole) - 2):
        paths[cut].write_bytes(whole[:length])
        with pytest.raises(InputError, match=f"{cut}.{ending} is cut off"):
            matrix(tmp_path, out=tmp_path / "out.tsv", intersect=intersect)
    assert not (tmp_path / "out.tsv").exists()


def test_an_unfinished_download_is_an_error_until_the_whole_file_is_there(tmp_path):
    write_sesame(tmp_path / f"{A}.level3betas.txt", BETAS)
    write_sesame(tmp_path / f"{B}.level3betas.txt.partial", without(BETAS, 199))
    with pytest.raises(InputError, match=f"{B}.*partial is cut off"):
        matrix(tmp_path, out=tmp_path / "out.tsv")
    write_sesame(tmp_path / f"{B}.level3betas.txt", BETAS)
    assert matrix(tmp_path, out=tmp_path / "out.tsv").matrix.samples == [A, B]


@pytest.mark.parametrize(
    ("write", "rows", "start", "end"),
    [(write_legacy, BETAS, b"00000100", b"00000150"), (write_star, GENES, b"02.1", b"04.3")],
)
def test_a_gap_of_zeros_is_no_other_platform(tmp_path, write, rows, start, end):
    write(tmp_path / f"{A}.txt", rows)
    path = write(tmp_path / f"{B}.txt", rows)
    whole = path.read_bytes()
    start, end = whole.index(start), whole.index(end)
    path.write_bytes(whole[:start] + bytes(end - start) + whole[end:])
    with pytest.raises(InputError, match=f"{B}.txt is cut off or damaged.*zero bytes"):
        matrix(tmp_path, out=tmp_path / "out.tsv", intersect=True)


def test_an_archive_is_to_be_unpacked(tmp_path):
    with tarfile.open(tmp_path / "gdc_download.tar.gz", "w:gz") as archive:
        archive.add(write_sesame(tmp_path / "a.txt", BETAS), "id/a.txt")
    with pytest.raises(InputError, match="is an archive; unpack it"):
        matrix(tmp_path / "gdc_download.tar.gz", out=tmp_path / "out.tsv")


def test_probes_that_only_a_later_file_has_are_counted_as_left_out(tmp_path):
    write_sesame(tmp_path / f"{A}.txt", BETAS)
    write_sesame(tmp_path / f"{B}.txt", dict(sorted({**BETAS, "cg00000100x": 0.5}.items())))
    result = matrix(tmp_path, out=tmp_path / "out.tsv", intersect=True)
    assert column(result, B) == BETAS
    assert "1 file with 201 probes" in result.notes[-1]


def test_other_scales_are_refused_and_a_failed_array_is_kept(tmp_path):
    write_sesame(tmp_path / f"{A}.txt", {"cg1": None, "cg2": None})
    result = matrix(tmp_path, out=tmp_path / "out.tsv")
    assert np.isnan(result.matrix.values).all()
    write_sesame(tmp_path / f"{B}.txt", {"cg1": -3.2, "cg2": 4.1})
    with pytest.raises(InputError, match=f"{B}.*M-values"):
        matrix(tmp_path, out=tmp_path / "other.tsv")


def test_duplicate_aliquots_are_dropped_with_a_count(tmp_path):
    paths = [
        write_sesame(tmp_path / f"{A[:-1]}{vial}.txt", {"cg1": beta})
        for vial, beta in (("B", 0.25), ("A", 0.5))
    ]
    result = matrix([*paths, paths[0]], out=tmp_path / "out.tsv")
    assert (result.matrix.samples, column(result, A)) == ([A], {"cg1": 0.5})
    assert result.files["kept"].to_list() == [True, False]
    assert "dropped 1 duplicate aliquot" in result.notes[0]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, {"CD99": 1.5, "TWIN": 6.25}),
        ({"value": "counts"}, {"CD99": 20_000_001, "TWIN": 6, "XIST": 3}),
        ({"ensembl_ids": True}, {"ENSG01": 1.5, "ENSG02": 2.25, "ENSG04": 4.0}),
    ],
)
def test_star_values_and_names(tmp_path, options, expected):
    write_star(tmp_path / f"{A}.tsv", GENES)
    write_star(tmp_path / f"{B}.tsv.gz", GENES[::-1])
    result = matrix(tmp_path, out=tmp_path / "out.parquet", **options)
    assert column(result, A) == column(result, B) == expected
    assert dict(pl.read_parquet(tmp_path / "out.parquet").select("gene", B).rows()) == expected
    assert "dropped the Y copy (_PAR_Y) of 1 gene" in result.notes


def test_htseq_gives_whole_counts_and_no_tpm(tmp_path):
    path = write_htseq(tmp_path / f"{A}.htseq.counts.gz", {"ENSG01.3": 5, "ENSGR1.3": 0})
    matrix(path, out=tmp_path / "out.tsv")
    assert (tmp_path / "out.tsv").read_text() == f"gene\t{A}\nENSG01\t5\n"
    with pytest.raises(InputError, match="no TPM"):
        matrix(path, out=tmp_path / "tpm.tsv", value="tpm")


def test_kinds_do_not_mix(tmp_path):
    write_star(tmp_path / f"{A}.tsv", GENES)
    write_sesame(tmp_path / f"{B}.txt", BETAS)
    with pytest.raises(InputError, match="different kinds"):
        matrix(tmp_path, out=tmp_path / "out.tsv", intersect=True)


def test_a_legacy_files_annotation_is_written_beside_the_matrix(tmp_path):
    path = write_legacy(tmp_path / f"{A}.txt", {"cg1": 0.5, "cg2": 0.5}, {"cg1": "RBL2;RBL2;TP53"})
    annotation = tmp_path / "b.annotation.tsv"
    for name in ("b.parquet", "b.tsv"):
        matrix(path, out=tmp_path / name)
        rows = [
            "probe\tgene\tchromosome\tposition",
            "cg1\tRBL2;TP53\tchr1\t1000",
            "cg2\t\t\t",
        ]
        assert annotation.read_text().splitlines() == rows
    annotation.write_text("mine")
    with pytest.raises(InputError, match=r"annotation\.tsv already exists"):
        matrix(path, out=tmp_path / "b.csv")


def test_nothing_is_overwritten_unasked(tmp_path):
    path, out = write_sesame(tmp_path / f"{A}.tsv", BETAS), write_lines(tmp_path / "out.tsv", ["mine"])
    with pytest.raises(InputError, match="--overwrite"):
        matrix(path, out=out)
    assert out.read_text() == "mine\n"
    matrix(path, out=out, overwrite=True)
    assert len(read_matrix(out).features) == 200
    with pytest.raises(InputError, match="one of the inputs"):
        matrix(path, out=path, overwrite=True)


def test_unusable_paths_are_named(tmp_path):
    with pytest.raises(InputError, match="found no"):
        matrix(tmp_path, out=tmp_path / "out.tsv")
    with pytest.raises(InputError, match="does not exist"):
        matrix(tmp_path / "absent", out=tmp_path / "out.tsv")
    with pytest.raises(InputError, match=r"notes\.txt is not one sample.*straight to panel"):
        matrix(write_lines(tmp_path / "notes.txt", ["hello"]), out=tmp_path / "out.tsv")
    with pytest.raises(InputError, match=r"ends in \.parquet"):
        matrix(tmp_path, out=tmp_path / "out.xlsx")


def raw_rows(path):
    lines = gzip.decompress(path.read_bytes()).decode().splitlines()
    return [line.split("\t") for line in lines if line.startswith("ENSG0") and "_PAR_Y" not in line]


@pytest.mark.parametrize(("value", "cell"), [("tpm", 6), ("counts", 3)])
def test_the_real_star_file_equals_its_raw_rows(data, tmp_path, value, cell):
    expected = Counter()
    for row in raw_rows(next((data / "gdc" / "rnaseq").rglob("*.gz"))):
        if value == "counts" or row[2] == "protein_coding":
            expected[row[1]] += float(row[cell])
    result = matrix(data / "gdc" / "rnaseq", out=tmp_path / "out.parquet", value=value)
    assert column(result, "d832db0a-348f-4e28-953a-741192fe0826") == pytest.approx(expected, rel=1e-12)
    assert "dropped the Y copy (_PAR_Y) of 44 genes" in result.notes


def test_the_real_htseq_files_equal_their_raw_rows(data, tmp_path):
    result = matrix(data / "gdc" / "htseq", out=tmp_path / "out.parquet")
    assert len(result.matrix.samples) == 4
    for path in (data / "gdc" / "htseq").iterdir():
        assert column(result, path.name[:36]) == {id[:15]: int(n) for id, n in raw_rows(path)}


def test_real_heads_join_each_other_and_are_cut_off_beside_a_whole_file(data, tmp_path, caplog):
    folder = data / "gdc" / "methylation"
    result = matrix(folder / "heads_27k_hg38", out=tmp_path / "out.tsv")
    assert result.matrix.values.shape == (14, 4)
    assert column(result, "TCGA-30-1714-01A-02D-0563-05")["cg00000292"] == np.float32(0.771395097495164)
    assert "check that the download is whole" in caplog.text
    with pytest.raises(InputError, match="stops after 14 of the 27,578 rows"):
        matrix([folder / "heads_27k_hg38", *folder.glob("*COAD*")], out=tmp_path / "all.tsv", intersect=True)


def test_the_real_geo_series_equals_its_raw_rows(data):
    path = data / "other" / "geo_dnam_test_file"
    lines = path.read_text().replace('"', "").splitlines()
    header, *rows = (line.split("\t") for line in lines if line.startswith(("ID_REF", "cg")))
    read = read_matrix(path)
    assert (read.samples, read.features) == (header[1:], [row[0] for row in rows])
    assert read.values.tolist() == [list(map(float, row[1:])) for row in rows]
    assert read_table(path).frame["sample"].to_list() == header[1:]


def test_the_real_xena_table_equals_its_raw_rows(data):
    path = data / "other" / "UCEC_clinicalMatrix"
    header, *rows = (line.split("\t") for line in path.read_text().splitlines())
    frame = read_table(path).frame
    assert frame.columns == header
    missing = ("", "[Discrepancy]", "[Unknown]", "Unknown")
    assert frame.rows() == [tuple(None if cell in missing else cell.strip() for cell in row) for row in rows]
