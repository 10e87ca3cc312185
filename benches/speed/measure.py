"""Run each side in a process of its own, for its time and its peak memory.

A child's peak starts from its parent's, so this process imports nothing larger than numpy.
"""

import hashlib
import os
import pickle
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from importlib.util import find_spec
from multiprocessing import get_context
from pathlib import Path

from benches.speed.side import NOT_INSTALLED, Job, load, more_rounds
from benches.speed.task import Command, Inputs, Side, Task

ROOT = Path(__file__).parents[2]
THREADS = ("RAYON_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS")


@dataclass(frozen=True)
class Figure:
    seconds: float
    peak_bytes: int
    """Of the largest process, with its imports and inputs."""


class NoFigureError(Exception):
    """The side is not installed, or it failed."""


def stored_inputs(inputs: Inputs, size: object, folder: Path) -> Path:
    """Make the inputs in another process, once, and return the file that holds them."""
    key = hashlib.sha256(str(size).encode()).hexdigest()[:12] if isinstance(size, Path) else size
    file = folder / f"{inputs.__name__}-{key}" / "inputs.pickle"
    if not file.exists():
        shutil.rmtree(file.parent, ignore_errors=True)
        file.parent.mkdir(parents=True)
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            pool.submit(_store, inputs, size, file).result()
    return file


def _store(inputs: Inputs, size: object, file: Path) -> None:
    partial = file.with_suffix(".partial")
    partial.write_bytes(pickle.dumps(inputs(file.parent, size), protocol=5))
    partial.rename(file)


def measure(task: Task, side: Side, size: object, folder: Path) -> Figure:
    inputs = stored_inputs(task.inputs, size, folder)
    _read_through(inputs.parent)
    if not isinstance(task.ours, Command):
        return _run(task, side, inputs, stored_inputs(task.inputs, task.sizes[0] or size, folder), folder)
    runs = [_run(task, side, inputs, None, folder)]
    while more_rounds([run.seconds for run in runs]):
        runs.append(_run(task, side, inputs, None, folder))
    return Figure(statistics.median(run.seconds for run in runs), max(run.peak_bytes for run in runs))


def _read_through(folder: Path) -> None:
    """Fill the page cache, or the first side alone would wait for the disk."""
    files = {path.stat().st_ino: path for path in folder.rglob("*") if path.is_file()}
    for path in files.values():
        with path.open("rb", buffering=0) as file:
            while file.read(1 << 20):
                pass


def _run(task: Task, side: Side, inputs: Path, warm_up: Path | None, folder: Path) -> Figure:
    with tempfile.TemporaryDirectory(dir=folder) as name:
        job, result = Path(name, "job.pickle"), Path(name, "seconds")
        if not isinstance(side, Command):
            job.write_bytes(pickle.dumps(Job(side, inputs, warm_up, result)))
            arguments = ["benches.speed.side", job]
        elif find_spec(side.module):
            arguments = [side.module, *side.arguments(*load(inputs))]
        else:
            raise NoFigureError("not installed")
        whole = _process(arguments, Path(name), task.one_core)
        return Figure(float(result.read_text()), whole.peak_bytes) if warm_up else whole


def _process(arguments: list[object], folder: Path, one_core: bool) -> Figure:
    path = [ROOT, *(Path(each).absolute() for each in os.getenv("PYTHONPATH", "").split(os.pathsep) if each)]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, path)), "no_proxy": "127.0.0.1"}
    with tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        child = subprocess.Popen(
            [sys.executable, "-m", *map(str, arguments)],
            cwd=folder,
            env=environment | dict.fromkeys(THREADS if one_core else (), "1"),
            stdout=log,
            stderr=log,
        )
        if one_core and hasattr(os, "sched_setaffinity"):
            # Some peers start threads whatever the variables say.
            os.sched_setaffinity(child.pid, [min(os.sched_getaffinity(0))])
        _, status, usage = os.wait4(child.pid, 0)
        seconds, child.returncode = time.perf_counter() - start, os.waitstatus_to_exitcode(status)
        if child.returncode:
            log.seek(0)
            print(log.read()[-2000:], file=sys.stderr)
            raise NoFigureError("not installed" if child.returncode == NOT_INSTALLED else "failed")
    return Figure(seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024))
