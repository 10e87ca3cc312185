"""Find an encoder that an earlier run compiled, without importing torch and timm, which takes seconds.

A run that compiles one leaves a note of what its options led to. The note holds while the checkpoint is
untouched.
"""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Self

from slideomics.files.atomic import write_durably
from slideomics.slides.encoding.encoder import Encoder, tell_licence

HAS_OPENVINO = all(map(find_spec, ("openvino", "isal")))
# Where one of these is present, torch is asked which device to use. They are NVIDIA's, AMD's and WSL's.
GPU_DRIVERS = ("/dev/nvidiactl", "/proc/driver/nvidia", "/dev/kfd", "/dev/dxg")


@dataclass(frozen=True)
class Checkpoint:
    """A file of weights as it was at one moment."""

    path: str
    stamp: list[int]
    hub_id: str | None

    @classmethod
    def at(cls, path: Path, hub_id: str | None) -> Self:
        stat = path.stat()
        return cls(str(path), [stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns], hub_id)

    def is_current(self) -> bool:
        """Whether the file is unchanged, and is still the one that the hub's cache would give."""
        path = Path(self.path)
        if self.hub_id:
            from huggingface_hub import try_to_load_from_cache

            if try_to_load_from_cache(self.hub_id, path.name) != self.path:
                return False
        return self == self.at(path, self.hub_id)


@dataclass(frozen=True)
class Note:
    checkpoint: Checkpoint
    weights_sha256: str
    input_px: int
    licence: str
    files: list[str]
    """The compiled parts' names in the cache folder."""


@dataclass(frozen=True)
class Shortcut:
    """The options of `load_encoder`."""

    name: str
    weights: Path | None
    input_px: int | None
    device: str | None

    def take(self) -> Encoder | None:
        """Return None unless a note holds and its files are whole."""
        on_cpu = self.device == "cpu" or not (self.device or any(Path(d).exists() for d in GPU_DRIVERS))
        if not (HAS_OPENVINO and on_cpu):
            return None
        from slideomics.slides.encoding.openvino_runner import OpenVinoRunner

        with suppress(KeyError, OSError, TypeError, ValueError):
            stored = json.loads(self._path().read_bytes())
            note = Note(**stored | {"checkpoint": Checkpoint(**stored["checkpoint"])})
            if note.checkpoint.is_current() and (runner := OpenVinoRunner.read(note.files)):
                tell_licence(self.name, runner.device, note.licence)
                return Encoder(self.name, note.weights_sha256, note.input_px, runner)
        return None

    def leave(self, note: Note) -> None:
        # These take their input size and scaling from a file of their own, which the note does not watch.
        if self.name.startswith("timm:") and self.name.count(":") > 1:
            return
        with suppress(OSError):
            write_durably(self._path(), json.dumps(asdict(note)).encode())

    def _path(self) -> Path:
        from slideomics.slides.encoding.openvino_runner import cache_folder, cache_key

        return cache_folder() / f"{cache_key(self)}.json"
