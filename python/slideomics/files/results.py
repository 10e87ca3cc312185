"""A command's output folder: never another run's by accident, and never half of one."""

import json
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from slideomics._core import __version__
from slideomics.errors import InputError, some
from slideomics.files import PathLike
from slideomics.files.atomic import atomic

FORMAT_VERSION = 1
_IN_EVERY_FOLDER = ("run.json", "report.html", "figures")


@dataclass(frozen=True)
class ResultFolder:
    path: Path
    names: tuple[str, ...]
    """The files and folders that the command may write."""

    @classmethod
    def claim(cls, out: PathLike, names: Sequence[str], *, overwrite: bool) -> "ResultFolder":
        """Check before the long step that the results can be written, and would replace none."""
        folder = cls(Path(out), (*names, *_IN_EVERY_FOLDER))
        if folder.path.is_file():
            raise InputError(f"--out names a folder, and {folder.path} is a file")
        present = [name for name in folder.names if (folder.path / name).exists()]
        if present and not overwrite:
            raise InputError(
                f"{folder.path} already holds {some(present)}; use another --out, or --overwrite"
            )
        _require_writable(folder.path / "run.json")
        return folder

    @contextmanager
    def writing(self, command: str, settings: Mapping[str, Any]) -> Iterator[Path]:
        """Give a hidden folder to write in. Its content replaces earlier results once it is whole."""
        self.path.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self.path, prefix=".", suffix=".partial") as name:
            staged = Path(name)
            yield staged
            written = sorted(p.relative_to(staged).as_posix() for p in staged.rglob("*") if p.is_file())
            write_json(staged / "run.json", {"command": command, "settings": settings, "files": written})
            for stale in self._earlier_files() - set(written):
                (self.path / stale).unlink(missing_ok=True)
            for file in (*written, "run.json"):
                (self.path / file).parent.mkdir(parents=True, exist_ok=True)
                (staged / file).replace(self.path / file)

    def _earlier_files(self) -> set[str]:
        """Return what an earlier run wrote under this command's names, and none of the user's files."""
        try:
            files = json.loads((self.path / "run.json").read_bytes())["files"]
        except (OSError, ValueError, KeyError, TypeError):
            return set()
        return {
            file for file in files if file.partition("/")[0] in self.names and ".." not in Path(file).parts
        }


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    """Write a record, headed by the versions of the format and of the package."""
    record = {"format_version": FORMAT_VERSION, "slideomics_version": __version__, **content}
    path.write_text(json.dumps(record, indent=2, default=_plain) + "\n", encoding="utf-8")


def _plain(value: object) -> object:
    if hasattr(value, "tolist"):
        return value.tolist()
    return str(value) if isinstance(value, Path) else f"a {type(value).__name__} given in Python"


def file_name(text: str) -> str:
    """Make a user's text safe as part of a file name. Different texts give different names."""
    safe = "".join(
        c if c.isalnum() or c in "-_. " else "".join(f"%{b:02X}" for b in c.encode()) for c in text
    )
    return "%2E" + safe[1:] if safe.startswith(".") else safe


def claim_file(out: PathLike, endings: tuple[str, ...] = (), *, overwrite: bool) -> Path:
    """Check before the long step that `out` can be a new file, with one of `endings` if any are given."""
    path = Path(out)
    if path.is_dir():
        raise InputError(f"--out names a file, and {path} is a folder")
    if endings and not path.name.lower().endswith(endings):
        raise InputError(f"--out names a file that ends in {endings[0]} or {endings[1]}, and {path} is none")
    if path.exists() and not overwrite:
        raise InputError(f"{path} already exists; use another --out, or --overwrite")
    _require_writable(path)
    return path


def record_of(file: Path) -> Path:
    """Return where a command that writes one file records how it was made."""
    return file.with_name(f"{file.name}.run.json")


def write_record(file: Path, command: str, settings: Mapping[str, Any], **content: Any) -> None:
    with atomic(record_of(file)) as partial:
        write_json(partial, {"command": command, "settings": settings, **content})


def _require_writable(file: Path) -> None:
    tempfile.TemporaryFile(dir=next(path for path in file.absolute().parents if path.exists())).close()
