"""Tell from its first lines which of the GDC's layouts a per-sample file has."""

import re
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from slideomics.files import names
from slideomics.files.streams import open_bytes

_HEAD_BYTES = 1 << 16
_HEAD_ROWS = 10
_PROBE_ROW = re.compile(r"^(cg|ch\.|rs)\w", re.MULTILINE)


class Layout(Enum):
    SESAME = "SeSAMe betas"
    LEGACY = "legacy betas"
    STAR = "STAR counts"
    HTSEQ = "HTSeq counts"

    @property
    def holds_betas(self) -> bool:
        return self in (Layout.SESAME, Layout.LEGACY)


@dataclass(frozen=True)
class SampleFile:
    path: Path
    layout: Layout
    header_lines: int
    columns: tuple[str, ...]
    """The names in the last header line."""
    first_ids: tuple[str, ...]
    barcode: str | None
    """The sample that the header names."""


@dataclass(frozen=True, eq=False)
class Reading:
    """A file's rows as they stand."""

    ids: bytes
    """A line a row. Files nearly always agree on them, and as bytes that is quick to check."""
    values: NDArray[np.floating]


def id_lines(ids: bytes) -> pl.Series:
    return pl.Series([ids[:-1].decode(errors="replace")]).str.split("\n")[0]


def identify(path: Path) -> SampleFile | None:
    """Return None for a file that is no per-sample file of the GDC."""
    with open_bytes(path) as stream:
        head = stream.read(_HEAD_BYTES).decode("utf-8-sig", errors="replace")
    rows = [line.split("\t") for line in head.splitlines()[: _HEAD_ROWS + 2]]
    if not rows or "\0" in rows[0][0]:
        return None
    top, barcode = rows[0], None
    header = rows[1] if len(rows) > 1 and top[0].startswith(("#", "Hybridization REF")) else top
    header_lines = 1 if header is top else 2
    if header[:4] == ["gene_id", "gene_name", "gene_type", "unstranded"]:
        layout = Layout.STAR
    elif len(header) > 1 and names.simplified(header[1]) in ("betavalue", "beta"):
        layout = Layout.LEGACY if len(header) > 2 or header_lines == 2 else Layout.SESAME
        if top[0] == "Hybridization REF":
            if len(set(top[1:])) != 1:
                return None
            barcode = top[1]
    elif len(top) == 2 and top[0].startswith("ENSG") and top[1].isdigit() and "FPKM" not in path.name:
        layout, header_lines, header = Layout.HTSEQ, 0, []
    elif (
        len(top) == 2 and (top[1] in ("", "NA", "NaN") or names.is_number(top[1])) and _PROBE_ROW.search(head)
    ):
        layout, header_lines, header = Layout.SESAME, 0, []
    else:
        return None
    first_ids = tuple(row[0] for row in rows[header_lines:][:_HEAD_ROWS])
    return SampleFile(path, layout, header_lines, tuple(header), first_ids, barcode)
