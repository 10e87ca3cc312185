"""Run an encoder on the CPU in OpenVINO. Its compiled form is kept in the user's cache folder."""

import hashlib
import io
import os
import threading
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from loky import cpu_count
from numpy.typing import NDArray

from slideomics import __version__
from slideomics.files.atomic import atomic
from slideomics.progress import log
from slideomics.slides.encoding.openvino_graph import convert, ov, split_stem
from slideomics.slides.encoding.torch_runner import Scaled
from slideomics.slides.encoding.weights import first_line

# Half precision stays well under this share of a feature vector's length, and a wrong conversion does not.
MAX_ERROR = 0.1


class OpenVinoRunner:
    """Maps batches of one shape to features. Each calling thread's batch runs on a core of its own."""

    def __init__(self, parts: Sequence[Any]) -> None:
        self.parts = parts
        self.width = parts[-1].output().shape[-1]
        self._own = threading.local()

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


def compile_network(
    network: Scaled, identity: str, shape: tuple[int, ...], dtype: torch.dtype
) -> OpenVinoRunner | None:
    """Return the runner for this network, or None where OpenVINO cannot reproduce its features."""
    core, cores = ov.Core(), cpu_count()
    threads = {
        "NUM_STREAMS": str(cores),
        "INFERENCE_NUM_THREADS": cores,
        "ENABLE_CPU_PINNING": False,
        "ENABLE_HYPER_THREADING": True,
    }
    # Half precision in the stem would lose the faint contrast of glass and pale tissue.
    precisions = ("f32", "bf16") if dtype == torch.bfloat16 else ("f32",)
    settings = [threads | {"INFERENCE_PRECISION_HINT": precision} for precision in precisions]
    processor = [core.get_property("CPU", key) for key in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")]
    versions = __version__, ov.__version__, timm.__version__, torch.__version__
    scaling = network.mean.tolist(), network.std.tolist()
    key = hashlib.sha256(repr((identity, scaling, shape, precisions, processor, versions)).encode())
    paths = [_cache_folder() / f"{key.hexdigest()[:32]}.{precision}" for precision in precisions]
    with suppress(OSError, RuntimeError, ValueError):
        return OpenVinoRunner([_read(core, *part) for part in zip(paths, settings, strict=True)])

    log.info("Compiling the encoder for this CPU, once")
    probe = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    try:
        with torch.no_grad():
            expected = network(torch.from_numpy(probe[-1:])).numpy()[0]
        model = convert(network, torch.from_numpy(probe))
        models = split_stem(model) if len(settings) == 2 else [model]
        runner = OpenVinoRunner(
            [core.compile_model(m, "CPU", s) for m, s in zip(models, settings, strict=True)]
        )
        error = np.linalg.norm(runner(probe)[-1] - expected)
        if expected.ndim != 1 or not error <= MAX_ERROR * np.linalg.norm(expected):
            raise ValueError("its features differ")
    except Exception as fault:  # tracing runs the network's code, and the front end has errors of its own
        log.info("OpenVINO cannot run this encoder (%s), so torch does", first_line(fault))
        return None
    try:
        for path, part in zip(paths, runner.parts, strict=True):
            _write(path, part)
    except OSError as fault:
        log.info("The compiled encoder cannot be kept (%s). Set XDG_CACHE_HOME to another folder", fault)
    return runner


def _cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "slideomics", "encoders")


def _write(path: Path, part: Any) -> None:
    part.export_model(stream := io.BytesIO())
    with atomic(path) as partial, partial.open("wb") as file:
        file.write(stream.getbuffer())
        file.write(_checksum(stream.getbuffer()))


def _read(core: Any, path: Path, settings: dict[str, Any]) -> Any:
    content = np.memmap(path, np.uint8, "c")
    # OpenVINO would take damaged weights as they are.
    if content.size <= 4 or _checksum(content[:-4].data) != content[-4:].tobytes():
        raise OSError(f"{path} is damaged")
    return core.import_model(ov.Tensor(content[:-4]), "CPU", settings)


def _checksum(content: memoryview) -> bytes:
    return zlib.crc32(content).to_bytes(4)
