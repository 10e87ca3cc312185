"""Pick the patch features out of the folders that `extract`, Trident, CLAM and STAMP fill."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import h5py

from slideomics.errors import InputError, some
from slideomics.files import PathLike
from slideomics.slides.foreign_features import features_name
from slideomics.slides.inputs import find_files, paths_of

_PICKLES = (".pt", ".pth", ".pkl")


def find_feature_files(inputs: Iterable[PathLike]) -> list[Path]:
    """List the given feature files and those under the given folders, sorted by slide id."""
    advice = "Make them from slides with `slideomics extract SLIDES --out FOLDER`, and give that folder."
    found = find_files(features_under(inputs), (".h5",), lambda path: path.stem, "feature file", advice)
    return list(found.values())


def features_under(inputs: Iterable[PathLike]) -> list[Path]:
    """Replace each folder that holds feature files with them, and leave the other paths as they are."""
    paths = []
    for given in paths_of(inputs):
        found = _candidates(given) if given.is_dir() else [given]
        readable = [path for path in found if path.suffix.lower() not in _PICKLES]
        if found and not readable:
            raise InputError(
                f"{found[0]} is a pickle, which could run code and is never opened. Give HDF5 files with "
                "`features` and `coords`, such as those in CLAM's h5_files/."
            )
        paths += _patch_features(given, readable) if readable and given.is_dir() else [given]
    return paths


def _candidates(folder: Path) -> list[Path]:
    try:
        return list(find_files([folder], (".h5", *_PICKLES), str, "feature file").values())
    except InputError:
        return []


def _patch_features(folder: Path, paths: list[Path]) -> list[Path]:
    """Leave out coordinates and pooled vectors, unless that is all there is: reading them tells why."""
    kept = [path for path in paths if not _is_by_product(path)] or paths
    homes = defaultdict(list)
    for path in kept:
        homes[path.stem].append(path.parent)
    if rivals := sorted({home for found in homes.values() if len(found) > 1 for home in found}):
        raise InputError(
            f"{folder} holds several sets of features whose files share the id of a slide. "
            f"Name one folder: {some(rivals, most=12)}."
        )
    return kept


def _is_by_product(path: Path) -> bool:
    try:
        with h5py.File(path, "r", locking=False) as file:
            features = file.get(features_name(file))
            if features is None:
                return "coords" in file
            pooled = file.attrs.get("feat_type") in ("slide", "patient")
            return pooled or path.parent.name.startswith("slide_features_")
    except OSError:
        return path.parent.name == "patches"
