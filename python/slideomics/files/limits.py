"""How large a file may be. Sizes are those after expansion, so a small gzip cannot fill the memory."""

from dataclasses import dataclass

from slideomics.errors import InputError

MAX_LINE_BYTES = 64 << 20


@dataclass(frozen=True)
class Limit:
    kind: str
    """What to call such a file in a message."""
    size: int
    rows: int = 5_000_000
    columns: int = 1_000_000
    cells: int = 250_000_000

    def check(self, source: object, *, size: int = 0, rows: int = 0, columns: int = 0) -> None:
        """Refuse a file of which this much has been seen."""
        for found, most, unit in (
            (size, self.size, "bytes"),
            (rows, self.rows, "rows"),
            (columns, self.columns, "columns"),
            (rows * columns, self.cells, "cells"),
        ):
            if found > most:
                amount = in_binary_units(most) if unit == "bytes" else f"{most:,} {unit}"
                raise InputError(
                    f"{source} holds over {amount}, which is the limit for {self.kind}; "
                    "check that it is the right file, or leave out what the run does not need"
                )


def in_binary_units(size: int) -> str:
    return f"{size >> 30} GiB" if size >> 30 else f"{size >> 20} MiB"


TABLE = Limit("a table", 2 << 30)
LIST = Limit("a list or a GMT file", 256 << 20, columns=2_000_000)
MATRIX = Limit("a matrix", 256 << 30, rows=50_000_000, columns=2_000_000, cells=8_000_000_000)
WORKBOOK = Limit("a workbook", 2 << 30, cells=100_000_000)
XML = Limit("a clinical XML file", 16 << 20)
ARCHIVE = Limit("an archive", 32 << 30)
