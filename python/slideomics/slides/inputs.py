"""Turn the files and folders that a user names into one file for each slide id."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from slideomics.errors import InputError, count, some
from slideomics.files import PathLike
from slideomics.progress import log
from slideomics.slides.reading.flat import FLAT_SUFFIXES

# Images that a search for slides does not take, and that the user may have meant it to.
_IMAGES = (
    *FLAT_SUFFIXES,
    *(
        ".bmp",
        ".jp2",
        ".webp",
        ".btf",
        ".tf8",
        ".qptiff",
        ".isyntax",
        ".vsi",
        ".kfb",
        ".sdpc",
        ".nd2",
        ".lif",
    ),
)


def find_files(
    inputs: Iterable[PathLike],
    suffixes: Iterable[str],
    id_of: Callable[[Path], str],
    noun: str,
    advice: str = "",
) -> dict[str, Path]:
    """Map ids, in order, to the given files and to those with one of `suffixes` under the given folders."""
    suffixes = tuple(sorted(suffixes))
    found: dict[str, Path] = {}
    images: set[Path] = set()
    for given in paths_of(inputs):
        if not given.exists():
            raise InputError(f"{given} does not exist. Give a {noun}, or a folder of them.")
        paths = [given]
        if given.is_dir():
            files = list(_walk(given))
            images.update(_ending(files, _IMAGES))
            paths = _ending(files, suffixes)
            # Pictures beside slides are thumbnails and labels.
            paths = [path for path in paths if path.suffix.lower() not in FLAT_SUFFIXES] or paths
        if not paths:
            raise InputError(f"{given} holds no {noun} ({some(suffixes, most=20)}). {advice}".rstrip())
        for path in paths:
            # Ids become file names, and some file systems ignore case.
            first = found.setdefault(id_of(path).casefold(), path)
            if first.resolve() != path.resolve():
                raise InputError(f"{first} and {path} share the id {id_of(path)!r}. Rename or leave out one.")
    if {*FLAT_SUFFIXES} <= {*suffixes} and (left := sorted(images.difference(found.values()))):
        log.warning(
            "Passing over %s: %s. If one is a slide, give it by name.",
            count(len(left), "other image"),
            some(left),
        )
    return dict(sorted((id_of(path), path) for path in found.values()))


def paths_of(inputs: Iterable[PathLike]) -> list[Path]:
    """Python callers may pass a list where the command takes several arguments."""
    return [Path(path) for item in inputs for path in (item if isinstance(item, list | tuple) else [item])]


def _ending(paths: list[Path], suffixes: tuple[str, ...]) -> list[Path]:
    return [path for path in paths if path.name.lower().endswith(suffixes)]


def _walk(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """List a tree's files, following links to folders unless they lead back up.

    Hidden files are left out, and so are the pictures that `extract` has drawn.
    """
    if folder.resolve() in above or (folder.name == "qc" and (folder.parent / ".slideomics").is_dir()):
        return
    for path in sorted(folder.iterdir()):
        if path.name.startswith("."):
            continue
        if not path.is_dir():
            yield path
        # At the top of a disk, and closed to users. Any other closed folder may hold slides, and is an error.
        elif path.name != "lost+found":
            yield from _walk(path, (*above, folder.resolve()))
