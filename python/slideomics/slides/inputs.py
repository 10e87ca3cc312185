"""Turn the files and folders that a user names into one file for each slide id."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from slideomics.errors import InputError, some
from slideomics.files import PathLike
from slideomics.slides.reading.flat import FLAT_SUFFIXES


def find_files(
    inputs: Iterable[PathLike], suffixes: Iterable[str], id_of: Callable[[Path], str], noun: str
) -> dict[str, Path]:
    """Map ids, in order, to the given files and to those with one of `suffixes` under the given folders."""
    suffixes = tuple(sorted(suffixes))
    found: dict[str, Path] = {}
    # Python callers may pass a list where the command takes several arguments.
    flat = (path for item in inputs for path in (item if isinstance(item, list | tuple) else [item]))
    for given in map(Path, flat):
        if not given.exists():
            raise InputError(f"{given} does not exist. Give a {noun}, or a folder of them.")
        paths = list(_search(given, suffixes)) if given.is_dir() else [given]
        if given.is_dir():
            # Pictures beside slides are thumbnails and labels.
            paths = [path for path in paths if path.suffix.lower() not in FLAT_SUFFIXES] or paths
        if not paths:
            raise InputError(f"{given} holds no {noun} ({some(suffixes, most=20)}).")
        for path in paths:
            # Ids become file names, and some file systems ignore case.
            first = found.setdefault(id_of(path).casefold(), path)
            if first.resolve() != path.resolve():
                raise InputError(f"{first} and {path} share the id {id_of(path)!r}. Rename or leave out one.")
    return dict(sorted((id_of(path), path) for path in found.values()))


def _search(folder: Path, suffixes: tuple[str, ...], above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Walk a tree without its hidden files, following links to folders unless they lead back up."""
    if folder.resolve() in above:
        return
    for path in sorted(folder.iterdir()):
        if path.name.startswith("."):
            continue
        if path.is_dir():
            yield from _search(path, suffixes, (*above, folder.resolve()))
        elif path.name.lower().endswith(suffixes):
            yield path
