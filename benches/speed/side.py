"""The process in which one side of a task runs: `python -m benches.speed.side JOB`."""

import contextlib
import logging
import pickle
import statistics
import sys
import tempfile
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from benches.speed.task import Command, Seconds, Side, Staged

LEAST_ROUNDS, LEAST_SECONDS, MOST_SECONDS = 3, 0.3, 4
NOT_INSTALLED = 3


def more_rounds(taken: list[float]) -> bool:
    return sum(taken) < MOST_SECONDS and (len(taken) < LEAST_ROUNDS or sum(taken) < LEAST_SECONDS)


def load(path: Path) -> Any:
    with path.open("rb") as file:
        return pickle.load(file)


@dataclass(frozen=True)
class Job:
    side: Side
    inputs: Path
    warm_up: Path | None
    """Inputs for a first call, which pays for the imports. Without them the side runs just once."""
    result: Path

    def run(self) -> None:
        if self.warm_up:
            _time(self._ready(self.warm_up))
        work = self._ready(self.inputs)
        taken = [_time(work)]
        while self.warm_up and more_rounds(taken):
            taken.append(_time(work))
        self.result.write_text(str(statistics.median(taken)))

    def _ready(self, inputs: Path) -> Any:
        assert not isinstance(self.side, Command)
        arguments = load(inputs)
        return (
            self.side.set_up(*arguments) if isinstance(self.side, Staged) else partial(self.side, *arguments)
        )


def _time(work: Any) -> float:
    with tempfile.TemporaryDirectory(dir=Path.cwd()) as folder, contextlib.chdir(folder):
        start = time.perf_counter()
        result = work()
        return float(result) if isinstance(result, Seconds) else time.perf_counter() - start


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    try:
        load(Path(sys.argv[1])).run()
    except ModuleNotFoundError as error:
        if str(error.name).startswith("slideomics"):
            raise
        print(error, file=sys.stderr)
        sys.exit(NOT_INSTALLED)
