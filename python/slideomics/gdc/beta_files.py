"""One sample's methylation file, in any layout."""

import codecs
from collections.abc import Callable, Collection
from pathlib import Path

import numpy as np

from slideomics import _core
from slideomics.errors import InputError
from slideomics.files import PathLike
from slideomics.files.matrices import Matrix
from slideomics.files.streams import cut_off, open_bytes
from slideomics.gdc.layouts import Reading, SampleFile, id_lines, identify
from slideomics.gdc.probes import merge_probes, site_ids
from slideomics.gdc.sample_names import own_name
from slideomics.progress import log

_BLOCK_BYTES = 1 << 18
"""Small enough to be scanned while it is still in the processor's cache."""
_WHOLE_ENDINGS = (b"\n", b"\tNA", b"\tIsland", b"_Shore", b"_Shelf", b"\t.")
"""A last line with no line feed is taken only where its last cell cannot have been longer."""


def read_beta_file(path: PathLike, probes: Collection[str] | None = None) -> Matrix:
    """Read a file as a matrix of one column, with EPIC v2 replicates collapsed. The scale is not checked.

    Given `probes`, without suffixes, the rows are those of them that the file has, in the file's order.
    """
    path = Path(path)
    file = identify(path)
    if file is None or not file.layout.holds_betas:
        raise InputError(f"{path} is not one sample's betas: each row should have a probe, a tab and a beta")
    reading = scan_betas(file)
    ids, betas = id_lines(reading.ids), reading.values
    if probes is not None:
        chosen = site_ids(ids).is_in(list(probes))
        ids, betas = ids.filter(chosen), betas[chosen.to_numpy()]
    merge, notes = merge_probes(ids)
    for note in notes:
        log.info("%s: %s", path, note)
    return Matrix(merge.names.to_list(), [own_name(file)], merge.apply(betas)[:, None], str(path))


def beta_scanner() -> Callable[[SampleFile], Reading]:
    """Return a `scan_betas` that expects each file to list the probes of the one before."""
    likely = b""

    def scan(file: SampleFile) -> Reading:
        nonlocal likely
        reading = scan_betas(file, likely)
        likely = reading.ids
        return reading

    return scan


def scan_betas(file: SampleFile, likely: bytes = b"") -> Reading:
    """Ids are not kept for as long as they are the `likely` ones: fresh memory costs as much as the scan."""
    agreed, other_ids, blocks, last = 0, list[bytes](), [], b""
    with open_bytes(file.path) as stream:
        for _ in range(file.header_lines):
            stream.readline()
        while block := stream.read(_BLOCK_BYTES) + stream.readline():
            last = block.removeprefix(codecs.BOM_UTF8)
            # A download in several streams leaves zeros where one of them stopped.
            if b"\0" in last:
                raise cut_off(file.path, "it holds a gap of zero bytes")
            try:
                ids, betas = _core.scan_betas(last)
            except InputError as error:
                raise cut_off(file.path, error) from error
            blocks.append(betas)
            if not other_ids and likely.startswith(ids, agreed):
                agreed += len(ids)
            else:
                other_ids.append(ids)
    ids = b"".join([likely[:agreed], *other_ids])
    if not ids:
        raise cut_off(file.path, "it has no rows")
    cells = last.rstrip(b"\r\n").rpartition(b"\n")[2].count(b"\t") + 1
    if not last.endswith(b"\n") and (cells < len(file.columns) or not last.endswith(_WHOLE_ENDINGS)):
        raise cut_off(file.path, "its last line has no end")
    return Reading(ids, np.concatenate(blocks))
