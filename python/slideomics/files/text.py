"""Open a text file, a compressed one or a workbook as text."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import charset_normalizer

from slideomics.files.limits import TABLE, Limit
from slideomics.files.streams import open_bytes, require_file
from slideomics.files.workbooks import sheet_as_text

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
_ENCODINGS = ["utf_8", "utf_16", "cp1252", "latin_1"]
_SAMPLE_BYTES = 1 << 20


@contextmanager
def open_text(path: Path, limit: Limit = TABLE) -> Iterator[IO[str]]:
    """Open `path` for reading. A workbook's first table comes as tab-separated text."""
    if require_file(path).suffix.lower() in WORKBOOK_SUFFIXES:
        yield io.StringIO(sheet_as_text(path))
        return
    with open_bytes(path, limit) as raw:
        sample = raw.read(_SAMPLE_BYTES)
        if len(sample) == _SAMPLE_BYTES:
            # The sample must not end inside a character of UTF-8 or UTF-16.
            sample = sample[: len(sample.rstrip(bytes(range(128, 256)))) // 2 * 2]
        # A table is no prose to be judged, so the first encoding that decodes the whole sample is taken.
        match = charset_normalizer.from_bytes(
            sample,
            steps=1,
            chunk_size=1,
            threshold=float("inf"),
            cp_isolation=_ENCODINGS,
            preemptive_behaviour=False,
        )[0]
    with open_bytes(path, limit) as raw:
        yield io.TextIOWrapper(raw, "utf_8_sig" if match.encoding == "utf_8" else match.encoding, "replace")
