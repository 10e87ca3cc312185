import gzip
import lzma

import polars as pl
import pytest
import xlsxwriter
from hypothesis import assume, given
from hypothesis import strategies as st

from slideomics import InputError
from slideomics.files.cells import to_numbers
from slideomics.files.tables import read_table, write_table

ROWS = [("007", "yes", "Zoë"), ("P2", "no", "a b"), ("P3", None, "x")]
CLEAN = "patient,label,note\n007,yes,Zoë\nP2,no,a b\nP3,,x\n"

SAVED = {
    "clean": CLEAN.encode(),
    "tabs": CLEAN.replace(",", "\t").encode(),
    "semicolons and a hint": ("sep=;\n" + CLEAN.replace(",", ";")).encode(),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r").encode(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "gzipped": gzip.compress(CLEAN.encode()),
    "title": ("Cohort labels, May 2024\n\n".replace(",", "") + CLEAN).encode(),
    "padded title": ("Cohort labels,,\nExported,2024-05-01,\n,,\n" + CLEAN).encode(),
    "comment": ("# made by hand, with care, in May\n" + CLEAN).encode(),
    "commented header": ("# " + CLEAN).encode(),
    "joined files": CLEAN.replace("P2", "patient,label,note\nP2").encode(),
    "row numbers": "".join(
        f"{n},{line}\n" for n, line in zip(("", 0, 1, 2), CLEAN.splitlines(), strict=True)
    ).encode(),
    "empty rows": (CLEAN.replace("\n", "\n,,\n\n")).encode(),
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()).encode(),
    "spaces": CLEAN.replace(",", " , ").encode(),
    "missing spelled out": CLEAN.replace("P3,,", "P3,[Not Available],").encode(),
    "totals and notes": (CLEAN + "Total,2,\n\n* NA, not available\nSource: our registry\n").encode(),
    "line breaks in cells": CLEAN.replace("label", '"label\n"').replace("a b", '"a\n\nb"').encode(),
    "copied from a page": CLEAN.replace("P2", "P2\u200b").replace("ë", "e\u0308").encode(),
    "a dash for a gap": CLEAN.replace("P3,,", "P3,\N{EN DASH},").encode(),
    "no last newline": CLEAN.strip().encode(),
    "R's default": '"patient" "label" "note"\n"007" "yes" "Zoë"\n"P2" "no" "a b"\n"P3" NA "x"\n'.encode(),
}


def saved(tmp_path, content, name="table.csv"):
    path = tmp_path / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


@pytest.mark.parametrize("way", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, way):
    frame = read_table(saved(tmp_path, SAVED[way])).frame
    assert frame.columns == ["patient", "label", "note"]
    assert frame.rows() == ROWS


@pytest.mark.parametrize("name", ["t.xlsx", "t.parquet", "t.tsv.gz", "t.csv"])
def test_other_containers(tmp_path, name):
    frame = pl.DataFrame(ROWS, ["patient", "label", "note"], orient="row")
    frame.write_excel(tmp_path / name) if name.endswith("xlsx") else write_table(frame, tmp_path / name)
    assert read_table(tmp_path / name).frame.equals(frame)


@pytest.mark.parametrize("text", ["label\nP1\t1\nP2\t0\n", ",label\nP1,1\nP2,0\n"])
def test_row_names_without_a_header_cell(tmp_path, text):
    frame = read_table(saved(tmp_path, text)).frame
    assert frame.rows() == [("P1", "1"), ("P2", "0")]
    assert frame.columns[1] == "label"


def test_rows_are_not_taken_for_a_header_or_a_comment(tmp_path):
    frame = read_table(saved(tmp_path, "name,group\na,patient\n#12-A,patient\nc,control\nd,control\n")).frame
    assert frame["name"].to_list() == ["a", "#12-A", "c", "d"]


@pytest.mark.parametrize(
    "rows",
    ["P1,1\nthe left tumour core,0", "the left tumour core,\nthe right tumour core,", 'P1,5" block\nP2,0'],
)
def test_rows_are_not_taken_for_notes_or_quoted_cells(tmp_path, rows):
    frame = read_table(saved(tmp_path, f"slide,label\n{rows}\n")).frame
    assert frame.fill_null("").rows() == [tuple(row.split(",")) for row in rows.split("\n")]


@given(
    st.text("abëüµ≥±°–€Łó北京И", min_size=1, max_size=8),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_text_keeps_its_letters_in_each_encoding(tmp_path_factory, note, encoding):
    content = f"patient,note\nP1,x{note}x\n".encode(encoding, "ignore")
    path = saved(tmp_path_factory.mktemp("table"), content)
    # Some pairs of Windows-1252's letters are one letter of UTF-8.
    assume(encoding != "cp1252" or "\ufffd" in content.decode(errors="replace"))
    assert read_table(path).frame[0, "note"] == content.decode(encoding).split(",")[-1].strip()


def test_a_workbook_with_a_cover_a_title_and_a_footnote(tmp_path, caplog):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        book.add_worksheet("Cover").write(0, 0, "Supplement")
        sheet = book.add_worksheet("Data")
        sheet.merge_range(0, 1, 0, 3, "Table S1. The cohort")
        for at, row in enumerate([("patient", "label", "note"), *ROWS, (), ("* NA, not available",)], 2):
            sheet.write_row(at, 1, row)
    assert read_table(tmp_path / "t.xlsx").frame.rows() == ROWS
    assert "has 2 sheets; reading 'Data'" in caplog.text


def test_columns_are_found_in_any_spelling(tmp_path):
    table = read_table(saved(tmp_path, "Case ID,Group-0\nP1,1\n"))
    assert table.column("patient", "case_id") == "Case ID"
    assert table.require("group_0") == "Group-0"
    with pytest.raises(InputError, match="no column 'age'; it has Case ID, Group-0"):
        table.require("age")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("patient,label\n", "no rows"),
        ("P1,1\nP2,0\n", "no header"),
        ("patient,mpp\nP1,0.5\nP2,0,25\nP3,0.5\n", "row of 'P2' has more cells"),
        ('patient,note\nP1,"a\nP2,"b\n', "a quote is never closed in the line 'P1"),
        (lzma.compress(CLEAN.encode())[:-30] + b"x" * 30, "cut off"),
        (gzip.compress(CLEAN.encode() * 50)[:-20], "cut off"),
        (b"\x89PNG\0\0\0\1" * 9, "not a table"),
    ],
)
def test_a_bad_table_names_the_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read_table(saved(tmp_path, content))


def test_a_series_matrix_gives_its_samples(data):
    frame = read_table(data / "other/geo_dnam_test_file").frame
    assert frame["sample"][0] == "GSM1009660"
    assert frame["age"].to_list() == ["32", "24", "65", "25", "32"]
    assert frame["cancer type (icd-10)"].to_list() == [None, None, "C50", None, "C50"]


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["0.5", " 1e-3", "NA", "−2"], [0.5, 0.001, None, -2]),
        (["0,5", "1,234", "1.234,5", "1 234,5"], [0.5, 1.234, 1234.5, 1234.5]),
        (["1,234.5", "1,234", "7"], [1234.5, 1234, 7]),
    ],
)
def test_numbers_in_any_locale(cells, numbers):
    assert to_numbers(pl.Series(cells), str).to_list() == numbers


@pytest.mark.parametrize(("cell", "message"), [("1,234", "decimals or thousands"), ("high", "not a number")])
def test_a_doubtful_number_is_refused(cell, message):
    with pytest.raises(InputError, match=f"cell 1: .*{message}"):
        to_numbers(pl.Series(["7", cell]), lambda row: f"cell {row}")


@given(st.lists(st.text("=+-@1ab<>", min_size=3, max_size=6), min_size=1, max_size=5))
def test_written_text_cannot_run_as_a_formula_and_reads_back(tmp_path_factory, ids):
    path = tmp_path_factory.mktemp("table") / "t.tsv"
    write_table(pl.DataFrame({"patient": ids, "score": -1.5}), path)
    assert not any(line[0] in "=+-@" for line in path.read_text().splitlines())
    assert read_table(path).frame.rows() == [(id, "-1.5") for id in ids]


def test_long_ids_beside_phrases_are_rows_to_the_end(tmp_path):
    rows = [(f"S{n} - 2021-03-04 10.11.{n}", "Tumour" if n < 30 else "Adjacent normal") for n in range(60)]
    rows += [("Mean", "1"), ("my scan of P9.ndpi", None)]
    text = "slide,label\n" + "".join(f"{id},{label or ''}\n" for id, label in rows)
    assert read_table(saved(tmp_path, text)).frame.rows() == rows


def test_a_quote_after_another_separator_opens_no_cell(tmp_path):
    rows = [("P1", "ok"), ("P2", 'said, "see path'), ("P3", "ok"), ("P4", 'core 5"'), ("P5", "ok")]
    text = "patient\tnote\n" + "".join(f"{id}\t{note}\n" for id, note in rows)
    assert read_table(saved(tmp_path, text)).frame.rows() == rows


@pytest.mark.parametrize("padding", range(2))
def test_a_long_cell_and_a_letter_across_the_first_mebibyte(tmp_path, padding):
    note = "x" * padding + "ü" * 600_000
    frame = read_table(saved(tmp_path, f'patient,note\nMüller,"{note}"\nP2,b\n')).frame
    assert frame.rows() == [("Müller", note), ("P2", "b")]


def test_commas_between_numbers_still_part_cells_below_a_header_with_commas(tmp_path):
    table = read_table(saved(tmp_path, "patient id,label\nCase 1,0\nCase 2,1\n"))
    assert table.frame.rows() == [("Case 1", "0"), ("Case 2", "1")]


@pytest.mark.parametrize(
    ("name", "start", "remedy"),
    [
        ("t.rds", b"X\n", "write.csv"),
        ("t.RData", b"RDX3\nX\n", "write.csv"),
        ("t.h5ad", b"\x89HDF\r\n\x1a\n", "Parquet"),
    ],
)
def test_a_binary_file_that_starts_with_short_lines_is_no_table(tmp_path, name, start, remedy):
    (tmp_path / name).write_bytes(gzip.compress(start + b"\0\0\0\3a,b\n1,2\n"))
    with pytest.raises(InputError, match=f"is not a table.*{remedy}"):
        read_table(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "rows", "is_notes"),
    [
        ("README", [("Column", "Meaning", "Unit"), ("patient", "code", "none")], True),
        ("Sheet1", [("Cohort notes",), ("Author", "Dr X"), ("Date", "Jan 2027")], True),
        ("Notes", [("patient", "note"), ("P1", "seen twice")], False),
        (
            "Sheet1",
            [("Pat", "risk group"), ("P1", "low risk"), ("P2", "high risk"), ("P3", "low risk")],
            False,
        ),
        ("Sheet1", [("Pat", "age"), ("P1", "50"), ("P2", "61")], False),
    ],
)
def test_only_a_sheet_of_notes_gives_way_to_a_later_table(tmp_path, name, rows, is_notes):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        for title, cells in ((name, rows), ("Data", [("patient", "label", "note"), *ROWS])):
            sheet = book.add_worksheet(title)
            for at, row in enumerate(cells):
                sheet.write_row(at, 0, row)
    assert read_table(tmp_path / "t.xlsx").frame.rows() == (ROWS if is_notes else rows[1:])
