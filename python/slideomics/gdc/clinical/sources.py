"""Find the clinical files in folders and archives, and read each as a table."""

import re
import shutil
import tarfile
import tempfile
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

import polars as pl

from slideomics.errors import InputError
from slideomics.files.layout import open_table
from slideomics.files.limits import ARCHIVE, TABLE
from slideomics.files.lines import UnclosedQuoteError, split
from slideomics.files.streams import cut_off, open_bytes
from slideomics.files.tables import Table, is_parquet, read_table
from slideomics.gdc.clinical.bcr_xml import read_xml
from slideomics.gdc.clinical.fields import BCR_PATIENT, is_clinical
from slideomics.gdc.downloads import files_under

_ARCHIVE = re.compile(r"\.(tar|tar( ?\(\d+\))?\.gz|tgz)$", re.IGNORECASE)
_XML = re.compile(r"\.xml(\.gz)?$", re.IGNORECASE)
_READABLE = re.compile(r"\.(txt|tsv|csv|xml|xlsx|parquet)(\.gz)?$", re.IGNORECASE)
_CLINICAL_NAME = re.compile(r"clinical|follow_up|pathology_detail", re.IGNORECASE)
_BIOTAB_COHORT = re.compile(r"clinical_(?:patient|nte|follow_up_v[\d.]+(?:_nte)?)_([a-z]{2,4})\b", re.I)


class Layout(IntEnum):
    """In order of trust, where files disagree: the GDC curates its tables, and the BCR's are frozen."""

    DOTTED = 0
    PLAIN = 1
    XML = 2
    BIOTAB = 3


@dataclass(frozen=True)
class Source:
    table: Table
    layout: Layout
    files: list[str]
    cohort: str | None = None
    """The cohort in a biotab file's name."""


@dataclass(frozen=True)
class _Forms:
    """The rows of one XML file."""

    file: str
    rows: list[dict[str, str]]


def read_sources(paths: Sequence[Path], passed_over: list[str]) -> Iterator[Source]:
    """Yield each clinical table, and add the names of all other files to `passed_over`.

    The XML files make one table, because a table for each patient would take ten times as long.
    """
    forms = []
    for found in _read_files(paths, passed_over):
        if isinstance(found, Source):
            yield found
        else:
            forms.append(found)
    if forms:
        files, rows = [each.file for each in forms], [row for each in forms for row in each.rows]
        frame = read_table(pl.DataFrame(rows, infer_schema_length=None)).frame
        yield Source(Table(frame, files[0] if len(files) == 1 else "the XML files"), Layout.XML, files)


def _read_files(paths: Sequence[Path], passed_over: list[str]) -> Iterator[Source | _Forms]:
    for path in files_under(paths):
        if path.suffix == ".partial" and _CLINICAL_NAME.search(path.name):
            if not path.with_suffix("").exists():
                raise InputError(f"{path} is cut off: the download client did not finish it; fetch it again")
        elif _ARCHIVE.search(path.name):
            yield from _read_archive(path, passed_over)
        elif (path in paths or _READABLE.search(path.name)) and (source := _read(path, str(path))):
            yield source
        else:
            passed_over.append(path.name)


def _read_archive(path: Path, passed_over: list[str]) -> Iterator[Source | _Forms]:
    try:
        with open_bytes(path, ARCHIVE) as raw, tarfile.open(fileobj=raw, mode="r|") as archive:
            for member in archive:
                name = Path(member.name).name
                if not member.isfile() or name.startswith("."):
                    continue
                source = None
                if _READABLE.search(name) and (content := archive.extractfile(member)):
                    TABLE.check(f"{path}/{member.name}", size=member.size)
                    with tempfile.TemporaryDirectory() as folder:
                        with Path(folder, name).open("wb") as copy:
                            shutil.copyfileobj(content, copy)
                        source = _read(Path(folder, name), f"{path}/{member.name}")
                if source:
                    yield source
                else:
                    passed_over.append(name)
            # The checksum comes last.
            while raw.read(1 << 20):
                pass
    except tarfile.TarError as error:
        raise cut_off(path, error) from error


def _read(path: Path, name: str) -> Source | _Forms | None:
    """Read a clinical file, calling it `name` in messages. Return None for any other file."""
    try:
        if _XML.search(path.name):
            rows = read_xml(path)
            return None if rows is None else _Forms(name, rows)
        if not is_parquet(path) and not _starts_as_clinical(path):
            return None
        table = Table(read_table(path).frame, name)
    except InputError as error:
        raise InputError(str(error).replace(str(path), name)) from error
    if not is_clinical(table.frame.columns):
        return None
    if {"sampleID", "_PATIENT"} <= set(table.frame.columns):
        raise InputError(
            f"{name} is a clinical matrix from Xena, a layout that clinical does not read; "
            "give the GDC's clinical archive, or its biotab or XML files"
        )
    if barcodes := table.column(BCR_PATIENT):
        cohort = _BIOTAB_COHORT.search(path.name)
        return Source(_biotab(table, barcodes), Layout.BIOTAB, [name], cohort and f"TCGA-{cohort[1].upper()}")
    return Source(table, Layout.DOTTED if table.column("cases.submitter_id") else Layout.PLAIN, [name])


def _starts_as_clinical(path: Path) -> bool:
    layout = None
    try:
        with open_table(path) as layout:
            # The portal writes a header for each table, even for one with no rows.
            if not is_clinical(layout.header) or not layout.first_rows:
                return False
            last = deque(layout.body, maxlen=1)[0]
    except InputError as error:
        if layout or isinstance(error, UnclosedQuoteError) or _CLINICAL_NAME.search(path.name):
            raise
        return False
    # A lost event would pass for an event-free follow-up. The GDC fills every cell, if only with a mark.
    if not last.endswith("\n") and len(split(last, layout.separator)) < len(layout.header):
        raise InputError(f"{path} is cut off: it ends inside a row; fetch it again")
    return True


def _biotab(table: Table, barcodes: str) -> Table:
    """Name the columns by the second header line, which is the same in every cohort."""
    is_names, frame = pl.col(barcodes).eq_missing(BCR_PATIENT), table.frame
    is_header = is_names | pl.col(barcodes).str.starts_with("CDE_ID").fill_null(False)
    names = frame.filter(is_names).head(1).to_dicts()
    frame = frame.filter(~is_header)
    if names:
        columns = {name: column for column, name in reversed(names[0].items()) if name}
        frame = frame.select(frame[column].alias(name) for name, column in reversed(columns.items()))
    return Table(frame, table.source)
