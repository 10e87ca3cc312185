"""Run a compiled encoder on the CPU in OpenVINO, and keep it in the user's cache folder.

Import OpenVINO only from here: see `_import_quietly`.
"""

import hashlib
import importlib
import io
import os
import sys
import threading
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

import numpy as np
from isal import isal_zlib
from loky import cpu_count
from numpy.typing import NDArray

from slideomics import __version__
from slideomics.files.atomic import atomic


def _import_quietly() -> Any:
    """Import OpenVINO with its telemetry package hidden, which makes it take its own silent stand-in.

    A plain import stores a client id in the home folder and reports itself to Google Analytics.
    """
    name, modules = "openvino_telemetry", vars(sys)["modules"]
    before = modules.get(name)
    modules[name] = None
    try:
        return importlib.import_module("openvino")
    finally:
        del modules[name]
        if before:
            modules[name] = before


ov = _import_quietly()


class OpenVinoRunner:
    """Maps batches of one shape to features. Each calling thread's batch runs on a core of its own.

    The network is a chain of parts. Each has a file in the cache folder, whose suffix is its precision.
    """

    runtime = "openvino"
    device = "cpu"

    def __init__(self, parts: Sequence[Any], files: list[str]) -> None:
        self.parts, self.files = parts, files
        self.width = parts[-1].output().shape[-1]
        self._own = threading.local()

    @classmethod
    def compile(cls, models: Sequence[Any], files: list[str]) -> Self:
        core, pairs = ov.Core(), zip(models, files, strict=True)
        return cls([core.compile_model(model, "CPU", _settings(file)) for model, file in pairs], files)

    @classmethod
    def read(cls, files: list[str]) -> Self | None:
        """Return None if a file is missing or damaged."""
        core = ov.Core()
        try:
            return cls([_read(core, file) for file in files], files)
        except (OSError, RuntimeError, ValueError):
            return None

    def write(self) -> None:
        for part, file in zip(self.parts, self.files, strict=True):
            part.export_model(stream := io.BytesIO())
            with atomic(cache_folder() / file) as partial, partial.open("wb") as target:
                target.write(stream.getbuffer())
                target.write(_checksum(stream.getbuffer()))

    def __call__(self, patches: NDArray[np.uint8]) -> NDArray[np.float32]:
        if not hasattr(self._own, "requests"):
            self._own.requests = [part.create_infer_request() for part in self.parts]
        tensors = [ov.Tensor(patches)]
        for request in self._own.requests:
            # Unlike `infer`, this takes whichever stream is free.
            request.set_input_tensors(dict(enumerate(tensors)))
            request.start_async()
            request.wait()
            tensors = request.output_tensors
        return tensors[0].data.copy()


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "slideomics", "encoders")


def cache_key(content: object) -> str:
    """Name something that holds only for this processor and these versions."""
    core = ov.Core()
    processor = [core.get_property("CPU", key) for key in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")]
    versions = __version__, ov.__version__, version("timm"), version("torch")
    return hashlib.sha256(repr((content, processor, versions)).encode()).hexdigest()[:32]


def _settings(file: str) -> dict[str, Any]:
    cores = cpu_count()
    return {
        "INFERENCE_PRECISION_HINT": file.rpartition(".")[2],
        "NUM_STREAMS": str(cores),
        "INFERENCE_NUM_THREADS": cores,
        "ENABLE_CPU_PINNING": False,
        "ENABLE_HYPER_THREADING": True,
    }


def _read(core: Any, file: str) -> Any:
    content = np.memmap(cache_folder() / file, np.uint8, "c")
    # OpenVINO would take damaged weights as they are.
    if content.size <= 4 or _checksum(content[:-4].data) != content[-4:].tobytes():
        raise OSError(f"{file} is damaged")
    return core.import_model(ov.Tensor(content[:-4]), "CPU", _settings(file))


def _checksum(content: memoryview) -> bytes:
    return isal_zlib.crc32(content).to_bytes(4)
