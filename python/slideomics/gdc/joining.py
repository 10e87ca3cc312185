"""Join per-sample files into one matrix, by id."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np
import polars as pl
from numpy.typing import NDArray

from slideomics import _core
from slideomics.errors import InputError, count, some
from slideomics.files.streams import cut_off
from slideomics.gdc.layouts import Reading, SampleFile, id_lines
from slideomics.gdc.merging import Merge
from slideomics.progress import log, task

_WHOLE_FILES = {
    27_578: "27K",
    27_722: "27K",
    485_577: "450K",
    486_427: "450K",
    865_918: "EPIC",
    866_553: "EPIC",
    937_690: "EPIC v2",
    60_483: "GENCODE v22",
    60_660: "GENCODE v36",
}
"""Names for messages, by the number of rows. No file is refused for having another number."""
_SIZE_STEP = 1.05


@dataclass(frozen=True)
class Reader:
    """How to read one kind of file."""

    noun: str
    dtype: type[np.floating]
    read: Callable[[SampleFile], Reading]
    merge: Callable[[pl.Series], tuple[Merge, list[str]]]


@dataclass(frozen=True, eq=False)
class Joined:
    names: pl.Series
    values: NDArray[np.floating]
    notes: list[str]


@dataclass(eq=False)
class _Listing:
    """One way in which files list their rows."""

    ids: bytes
    merge: Merge
    notes: list[str]
    files: list[SampleFile] = field(default_factory=list)

    def positions(self, names: pl.Series) -> pl.Series:
        """Where each name stands among the merged rows, or null."""
        own = self.merge.names.to_frame("name").with_row_index()
        return names.to_frame("name").join(own, on="name", how="left", maintain_order="left")["index"]

    def describe(self, noun: str) -> str:
        platform = _WHOLE_FILES.get(self.ids.count(b"\n"))
        rows = count(len(self.merge.names), noun) + (f", {platform}" if platform else "")
        return f"{count(len(self.files), 'file')} with {rows} ({some((f.path for f in self.files), 1)})"


def join_files(files: Sequence[SampleFile], reader: Reader, *, intersect: bool) -> Joined:
    """Read a column a file. Rows keep the first file's order."""
    listings = _survey(files, reader)
    names = listings[0].merge.names
    for listing in listings[1:]:
        names = names.filter(listing.positions(names).is_not_null())
    _require_agreement(listings, len(names), reader.noun, intersect)
    if unusual := [x.describe(reader.noun) for x in listings if x.ids.count(b"\n") not in _WHOLE_FILES]:
        log.warning("no known platform fits %s; check that the download is whole", some(unusual))
    rows = {x: x.positions(names).to_numpy() for x in listings if not x.merge.names.equals(names)}
    values = np.empty((len(names), len(files)), reader.dtype, order="F")
    in_all = np.ones(len(names), bool)
    surprises: dict[int, str] = {}

    def fill(column: int) -> None:
        file = files[column]
        reading = reader.read(file)
        if listing := _known(reading, file, listings):
            merged = listing.merge.apply(reading.values)
            values[:, column] = merged[rows[listing]] if listing in rows else merged
            return
        # The file starts like a surveyed one, and differs further on.
        listing = _Listing(reading.ids, *reader.merge(id_lines(reading.ids)), [file])
        positions = listing.positions(names)
        _require_agreement([*listings, listing], positions.count(), reader.noun, intersect)
        if not len(listing.merge.names) == positions.count() == len(names):
            surprises[column] = listing.describe(reader.noun)
        in_all[positions.is_null().to_numpy()] = False
        values[:, column] = listing.merge.apply(reading.values)[positions.fill_null(0).to_numpy()]

    with ThreadPoolExecutor(_core.threads()) as pool, task("reading files", len(files)) as advance:
        try:
            for _ in pool.map(fill, range(len(files))):
                advance(1)
        finally:
            pool.shutdown(cancel_futures=True)
    if not in_all.all():
        names = names.filter(pl.Series(in_all))
        for column in values.T:
            column[: len(names)] = column[in_all]
    notes = list(dict.fromkeys(note for listing in listings for note in listing.notes))
    if surprises or any(len(listing.merge.names) > len(names) for listing in listings):
        found = [x.describe(reader.noun) for x in listings] + [surprises[c] for c in sorted(surprises)]
        notes.append(f"kept the {count(len(names), reader.noun)} that all files share, of {some(found)}")
    return Joined(names, values[: len(names)], notes)


def _survey(files: Sequence[SampleFile], reader: Reader) -> list[_Listing]:
    """Read one of each set of files that start alike and are of like size, which shows the platforms."""
    alike = defaultdict(list)
    for file in files:
        alike[file.first_ids, int(math.log(file.path.stat().st_size, _SIZE_STEP))].append(file)
    listings: list[_Listing] = []
    for group in alike.values():
        reading = reader.read(group[0])
        listing = _known(reading, group[0], listings)
        if listing is None:
            listings.append(listing := _Listing(reading.ids, *reader.merge(id_lines(reading.ids))))
        listing.files += group
    return listings


def _known(reading: Reading, file: SampleFile, listings: list[_Listing]) -> _Listing | None:
    """Find the file's listing. One that is only the start of another was cut off at a line's end."""
    for listing in listings:
        if reading.ids == listing.ids:
            return listing
    for listing in listings:
        for start, short, ids, whole in (
            (reading.ids, file, listing.ids, listing.files[0]),
            (listing.ids, listing.files[0], reading.ids, file),
        ):
            if ids.startswith(start) and short.layout is whole.layout:
                found, expected = start.count(b"\n"), ids.count(b"\n")
                raise cut_off(
                    short.path, f"it stops after {found:,} of the {expected:,} rows of {whole.path.name}"
                )
    return None


def _require_agreement(listings: list[_Listing], shared: int, noun: str, intersect: bool) -> None:
    if shared and (intersect or all(len(listing.merge.names) == shared for listing in listings)):
        return
    found = "; ".join(listing.describe(noun) for listing in listings[:6])
    if not shared:
        raise InputError(f"no {noun} is in every file: {found}. Make a matrix of each platform")
    raise InputError(
        f"the files are from different platforms: {found}. Make a matrix of each, or use --intersect "
        f"to keep the {count(shared, noun)} that they share"
    )
