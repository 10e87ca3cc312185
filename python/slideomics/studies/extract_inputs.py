"""Turn what the user gave `extract` into a job for each slide."""

import hashlib
import re
from collections.abc import Collection, Sequence
from pathlib import Path

from slideomics.errors import InputError, some
from slideomics.files import PathLike
from slideomics.gdc.client import Client
from slideomics.gdc.manifests import is_manifest
from slideomics.slides.batch.streaming import Stream, listed_slides
from slideomics.slides.feature_folder import FeatureFolder
from slideomics.slides.inputs import find_files
from slideomics.slides.jobs import Job
from slideomics.slides.slide import SLIDE_SUFFIXES, slide_id
from slideomics.slides.stated_scales import stated_scales


def stream_of(
    inputs: Sequence[PathLike], folder: FeatureFolder, shard: str | None, api: str, disk_gb: float
) -> Stream | None:
    """Return None unless the inputs are GDC manifests."""
    manifests = [Path(given) for given in inputs if is_manifest(given)]
    if not manifests:
        return None
    if len(manifests) < len(inputs):
        raise InputError("Give either manifests or slides. Two runs can fill the same --out.")
    if not 0 < disk_gb < 1e9:
        raise InputError(f"--disk-gb must be a positive number, not {disk_gb}.")
    slides = listed_slides(manifests)
    own = folder.downloads_path / hashlib.sha256(repr((shard, *slides)).encode()).hexdigest()[:12]
    return Stream(Client(api), slides, own, int(disk_gb * 1e9))


def jobs_of(
    inputs: Sequence[PathLike],
    stream: Stream | None,
    slide_mpp: float | PathLike | None,
    regions: Sequence[PathLike],
) -> list[Job]:
    if stream:
        paths = {id: entry.path_in(stream.folder) for id, entry in stream.entries.items()}
    else:
        paths = find_files(inputs, SLIDE_SUFFIXES, slide_id, "slide")
    scales, marked = stated_scales(slide_mpp, paths), _regions(regions, paths)
    return [
        Job(id, path.absolute(), scales.get(id), marked.get(id), stream.entries[id].md5 if stream else None)
        for id, path in paths.items()
    ]


def _regions(given: Sequence[PathLike], slides: Collection[str]) -> dict[str, Path]:
    """Match regions files to slides by name. One file and one slide need not share theirs."""
    if not given:
        return {}

    def id_of(path: Path) -> str:
        return slide_id(re.sub(r"(?i)\.(geo)?json(\.gz)?$", "", path.name))

    files = find_files(given, (".geojson", ".geojson.gz", ".json"), id_of, "regions file")
    by_key = {id.casefold(): path.absolute() for id, path in files.items()}
    if len(slides) == len(given) == 1 and Path(given[0]).is_file():
        return dict(zip(slides, by_key.values(), strict=True))
    matched = {slide: by_key[slide.casefold()] for slide in slides if slide.casefold() in by_key}
    if not matched:
        raise InputError(f"No regions file ({some(files, 2)}) is named as a slide is ({some(slides, 2)}).")
    return matched
