"""Each limit is lowered, so that a small file passes it."""

import gzip
import tarfile

import polars as pl
import pytest
import xlsxwriter

from doc_pages import PAGES
from slideomics import InputError
from slideomics.files import limits, lines
from slideomics.files.lists import read_gene_sets, read_list
from slideomics.files.matrices import read_matrix
from slideomics.files.tables import read_table, write_table
from slideomics.gdc.beta_files import read_beta_file
from slideomics.gdc.clinical.sources import read_sources
from slideomics.methylation.annotation import read_annotation

FRAME = pl.DataFrame({"probe": [f"cg{row:08}" for row in range(100)], "gene": "TP53", "s1": 0.5, "s2": 0.25})


def read_probes(path):
    return read_list(path, ["probe"])


def read_clinical(path):
    return list(read_sources([path], []))


@pytest.fixture
def lower(monkeypatch):
    return lambda limit, field, most: monkeypatch.setitem(vars(limit), field, most)


@pytest.mark.parametrize(
    ("read", "limit", "name", "fields"),
    [
        (read_table, limits.TABLE, "t.tsv", "size rows columns cells"),
        (read_table, limits.TABLE, "t.tsv.gz", "size rows columns cells"),
        (read_table, limits.TABLE, "t.parquet", "rows columns cells"),
        (read_table, limits.WORKBOOK, "t.xlsx", "size cells"),
        (read_annotation, limits.TABLE, "t.tsv.gz", "size rows columns"),
        (read_matrix, limits.MATRIX, "t.tsv.gz", "size rows columns cells"),
        (read_matrix, limits.MATRIX, "t.parquet", "rows columns cells"),
        (read_probes, limits.LIST, "t.tsv.gz", "size rows columns"),
        (read_gene_sets, limits.LIST, "t.tsv.gz", "size rows columns"),
    ],
)
def test_a_file_past_a_limit_is_refused(tmp_path, monkeypatch, read, limit, name, fields):
    path = tmp_path / name
    FRAME.write_excel(path) if name.endswith("xlsx") else write_table(FRAME, path)
    read(path)
    for field in fields.split():
        with monkeypatch.context() as patch:
            patch.setitem(vars(limit), field, {"size": 2000, "rows": 99, "columns": 1, "cells": 199}[field])
            unit = "" if field == "size" else field
            with pytest.raises(
                InputError, match=f"{name}.* over .*{unit}, which is the limit for {limit.kind}"
            ):
                read(path)


def test_a_line_without_end_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "MAX_LINE_BYTES", 1 << 20)
    (tmp_path / "m.gz").write_bytes(gzip.compress(b"gene\ts1\n" + b"A" * (2 << 20)))
    with pytest.raises(InputError, match="line 2 is over 1 MiB"):
        read_matrix(tmp_path / "m.gz")


@pytest.mark.parametrize("far_cell", ["x", None])
def test_a_far_cell_is_refused_unless_it_is_only_formatted(tmp_path, far_cell):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["patient", "label"])
        sheet.write_row(1, 0, ["P1", 1])
        sheet.write("XFD1048576", far_cell, book.add_format({"bold": True}))
    if far_cell:
        with pytest.raises(InputError, match="as far as row 1,048,576 and column 16,384"):
            read_table(tmp_path / "t.xlsx")
    else:
        assert read_table(tmp_path / "t.xlsx").frame.rows() == [("P1", "1")]


def test_the_gdcs_files_cannot_expand_without_end(tmp_path, lower):
    for limit in (limits.TABLE, limits.XML):
        lower(limit, "size", 1 << 20)
    (tmp_path / "betas.gz").write_bytes(gzip.compress(b"cg00000001\t0.5\n" * 100_000))
    with pytest.raises(InputError, match="over 1 MiB"):
        read_beta_file(tmp_path / "betas.gz")
    xml = tmp_path / "clinical.xml"
    xml.write_bytes(b'<tcga_bcr xmlns="http://tcga.nci/bcr/xml/clinical/read/2.7">' + b" " * (2 << 20))
    with pytest.raises(InputError, match="limit for a clinical XML file"):
        read_clinical(xml)
    with tarfile.open(tmp_path / "cart.tar.gz", "w:gz") as archive:
        archive.add(xml, xml.name)
    with pytest.raises(InputError, match=r"cart.tar.gz/clinical.xml holds over 1 MiB"):
        read_clinical(tmp_path / "cart.tar.gz")
    lower(limits.ARCHIVE, "size", 1000)
    with pytest.raises(InputError, match="limit for an archive"):
        read_clinical(tmp_path / "cart.tar.gz")


def test_the_docs_state_each_size():
    text = next(page for page in PAGES if page.name == "your-data.md").read_text(encoding="utf-8").casefold()
    for limit in (each for each in vars(limits).values() if isinstance(each, limits.Limit)):
        row = next(line for line in text.splitlines() if line.startswith(f"| {limit.kind.casefold()}"))
        assert limits.in_binary_units(limit.size).casefold() in row
