"""status.tsv: a row for every slide that any run has tried in a folder."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import polars as pl

from slideomics.errors import InputError
from slideomics.files.atomic import remove_partials
from slideomics.files.tables import read_table, write_table
from slideomics.slides.feature_folder import FeatureFolder, Record

SCHEMA = pl.Schema(
    {
        "slide": pl.String,
        "status": pl.String,
        "patches": pl.Int64,
        "reason": pl.String,
        "damaged_patches": pl.Int64,
        "slide_mpp": pl.Float64,
        "mpp_source": pl.String,
        "tissue_mm2": pl.Float64,
        "ink_mm2": pl.Float64,
        "source": pl.String,
    }
)


class Status:
    """Reads the slides' records, each only once while it is unchanged."""

    def __init__(self, folder: FeatureFolder) -> None:
        if folder.path.exists() and not folder.path.is_dir():
            raise InputError(f"{folder.path} is a file. Give --out a folder.")
        if folder.status_path.exists() and not {*SCHEMA} <= {*read_table(folder.status_path).frame.columns}:
            raise InputError(f"{folder.status_path} is not a table of `extract`. Move it, or change --out.")
        self.folder = folder
        self._read: dict[tuple[Path, int, int], Record | None] = {}

    def records(self) -> dict[str, Record | None]:
        records = {}
        for slide, path in self.folder.records().items():
            with suppress(FileNotFoundError):
                key = path, (stat := path.stat()).st_ino, stat.st_mtime_ns
                if key not in self._read:
                    self._read[key] = self.folder.read_record(path)
                records[slide] = self._read[key]
        return records

    def table(self) -> pl.DataFrame:
        rows = [vars(record.outcome) for record in self.records().values() if record]
        return pl.DataFrame(rows, schema=SCHEMA).sort("slide")

    def save(self, also: Callable[[pl.DataFrame], None], *, final: bool) -> pl.DataFrame:
        """Write the table, and pass it to `also`.

        Another shard may replace a newer table with an older one. So the `final` save looks again after
        writing, and whichever shard writes last leaves every row.
        """
        table = self.table()
        while not table.is_empty():
            # A shard that starts removes unfinished files, and cannot tell that these have a live writer.
            with suppress(FileNotFoundError):
                write_table(table, self.folder.status_path)
                also(table)
            written, table = table, self.table()
            if not final or table.equals(written):
                break
        return table

    def tidy(self) -> None:
        remove_partials([self.folder.status_path, self.folder.sheet_path, self.folder.claim_path])
