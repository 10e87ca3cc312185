"""Find the per-sample files among all else that a download leaves."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from slideomics.errors import InputError, count, some
from slideomics.files.streams import cut_off, require_file
from slideomics.gdc.layouts import SampleFile, identify
from slideomics.progress import log

_BOOKKEEPING = re.compile(r"\..*|logs|annotations\.txt|MANIFEST\.txt|.*\.parcel")
_SAMPLE_FILE_NAME = re.compile(
    r"(level3betas|star_gene_counts|htseq\.counts|lvl-3\.TCGA.*?)(\.txt|\.tsv)?(\.gz)?$"
)
_ARCHIVE = re.compile(r"\.(tar(\.gz)?|tgz|zip)$", re.IGNORECASE)
_KNOWN = "SeSAMe or legacy betas, STAR counts or HTSeq counts"


def find_files(paths: Sequence[Path], expected: Sequence[Path] = ()) -> list[SampleFile]:
    """Return the per-sample files, which must be of one kind. Folders are searched to any depth.

    Other files are named in a warning, unless they are `expected`.
    """
    files, unfinished, others = [], [], []
    for path in files_under(paths):
        if path.suffix == ".partial":
            whole = path.with_suffix("")
            if _SAMPLE_FILE_NAME.search(whole.name) and not whole.exists():
                raise cut_off(path, "the download client did not finish it")
            unfinished.append(path)
        elif file := identify(path):
            files.append(file)
        elif _SAMPLE_FILE_NAME.search(path.name):
            raise cut_off(path, "it does not start as such a file does")
        elif any(map(path.samefile, filter(Path.exists, expected))):
            continue
        elif path in paths and _ARCHIVE.search(path.name):
            raise InputError(f"{path} is an archive; unpack it, and give the folder")
        elif path in paths:
            raise InputError(
                f"{path} is not one sample's {_KNOWN}. A sample sheet goes after --sample-sheet; "
                "a matrix needs no joining, and goes straight to panel, methylmix or fuse"
            )
        else:
            others.append(path.name)
    if unfinished:
        log.warning("left out %s: %s", count(len(unfinished), "unfinished download"), some(unfinished))
    if others:
        log.warning("passed over %s in no per-sample layout: %s", count(len(others), "file"), some(others))
    if not files:
        raise InputError(f"found no {_KNOWN} in {some(paths) or 'no path'}; unpack any archive first")
    _require_one_kind(files)
    return files


def files_under(paths: Sequence[Path]) -> list[Path]:
    """Return these files and those in these folders, sorted, each once, without the client's bookkeeping."""
    return list({path.resolve(): path for path in sorted(_walk(paths))}.values())


def _walk(paths: Sequence[Path]) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise error

    seen = set()
    for path in paths:
        if not path.is_dir():
            require_file(path)
            if not _BOOKKEEPING.fullmatch(path.name):
                yield path
            continue
        for folder, folders, names in os.walk(path, onerror=refuse, followlinks=True):
            if (real := Path(folder).resolve()) in seen:
                folders.clear()
                continue
            seen.add(real)
            folders[:] = [name for name in folders if not _BOOKKEEPING.fullmatch(name)]
            yield from (Path(folder, name) for name in names if not _BOOKKEEPING.fullmatch(name))


def _require_one_kind(files: Sequence[SampleFile]) -> None:
    kinds = defaultdict(list)
    for file in files:
        kinds["methylation" if file.layout.holds_betas else file.layout.value].append(file.path)
    if len(kinds) > 1:
        found = (f"{count(len(paths), 'file')} of {kind} ({some(paths, 1)})" for kind, paths in kinds.items())
        raise InputError(
            f"the files are of different kinds: {'; '.join(found)}. Make a matrix of each kind: download "
            "each kind to its own folder, or name the files with a pattern such as FOLDER/*/*level3betas.txt"
        )
