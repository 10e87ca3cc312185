"""Manifests: the lists of files to download, from `gdc search` or the GDC's portal."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from slideomics.errors import InputError, some
from slideomics.files import PathLike
from slideomics.files.layout import open_table
from slideomics.files.names import simplified
from slideomics.files.tables import read_table
from slideomics.files.text import WORKBOOK_SUFFIXES

_COLUMNS = (("id", "file_id"), ("filename",), ("md5", "md5sum"), ("size", "file_size"))
_SUFFIXES = ("", ".txt", ".tsv", ".csv", ".gz", ".manifest", *WORKBOOK_SUFFIXES)
_UNSAFE = re.compile(r'^\.+|[\x00-\x1f<>:"|?*]')


@dataclass(frozen=True)
class Entry:
    """One file of the GDC. Its id and its name are each safe as one part of a path."""

    id: str
    name: str
    md5: str
    size: int

    @classmethod
    def checked(cls, id: str, name: str, md5: str, size: str, source: str) -> "Entry":
        """Make an entry of the texts in a manifest or an answer, which `source` names."""
        safe_name = _UNSAFE.sub("_", PureWindowsPath(name).name)
        faults = {
            f"the id {id!r}": not re.fullmatch(r"[0-9A-Za-z][0-9A-Za-z-]*", id),
            f"the file name {name!r}": not safe_name,
            f"the md5 {md5!r}": not re.fullmatch(r"[0-9A-Fa-f]{32}", md5),
            f"the size {size!r}": not re.fullmatch(r"[0-9]+(\.0)?", size),
        }
        if wrong := [fault for fault, is_there in faults.items() if is_there]:
            raise InputError(
                f"{source}: {name or id} has {' and '.join(wrong)}, which cannot be right; "
                "fetch the manifest again, and do not save it from a spreadsheet"
            )
        return cls(id.lower(), safe_name, md5.lower(), int(size.removesuffix(".0")))

    def path_in(self, folder: Path) -> Path:
        return folder / self.id / self.name


def read_manifest(path: PathLike) -> list[Entry]:
    """Return a manifest's files in its order, each once."""
    table = read_table(path)
    columns = [column for aliases in _COLUMNS if (column := table.column(*aliases))]
    if len(columns) < len(_COLUMNS):
        raise InputError(
            f"{path} is no GDC manifest: that has the columns id, filename, md5 and size, and this has "
            f"{some(table.frame.columns, 6)}. Get one from `gdc search` or the GDC's cart"
        )
    rows = table.frame.select(columns).fill_null("").iter_rows()
    return distinct((Entry.checked(id, name, md5, size, str(path)) for id, name, md5, size in rows), path)


def distinct(entries: Iterable[Entry], source: object) -> list[Entry]:
    """Drop repeats. An id that stands for two different files is an error."""
    by_id: dict[str, Entry] = {}
    for entry in entries:
        if by_id.setdefault(entry.id, entry) != entry:
            raise InputError(f"{source}: {entry.id} is listed twice, with different names, sizes or md5s")
    return list(by_id.values())


def is_manifest(path: PathLike) -> bool:
    """Tell a manifest by its header. Slides and other files that are not named as text stay unopened."""
    path = Path(path)
    if path.suffix.lower() not in _SUFFIXES or not path.is_file():
        return False
    try:
        with open_table(path) as layout:
            header = layout.header
    except InputError:
        return False
    present = set(map(simplified, header))
    return all(present.intersection(map(simplified, aliases)) for aliases in _COLUMNS)
