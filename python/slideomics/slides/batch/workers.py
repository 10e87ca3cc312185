"""Where slides are extracted: in this process, in a child for each device, or on a Dask cluster."""

import itertools
import logging
import os
import signal
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from slideomics.errors import InputError
from slideomics.progress import POLL_SECONDS, log
from slideomics.slides.batch.slide_work import fail
from slideomics.slides.batch.tasks import EncoderChoice, EncoderFacts, Order, describe, forget_encoder
from slideomics.slides.jobs import Job, Outcome, Outcomes

Result = TypeVar("Result")

# A task's slides share batches and overlap in time, but progress shows only when it ends.
MOST_SLIDES_A_TASK = 8
FEWEST_TASKS = 4
_KILLED = (
    "Its worker died, and did so again when it had no other slide. The file may be damaged, or need more "
    "memory than a worker has."
)


class Workers:
    """Threads of this process."""

    def describe(self, choice: EncoderChoice) -> EncoderFacts:
        return describe(choice)

    def extract(self, order: Order, jobs: Iterable[Job], number: int) -> Outcomes:
        """Yield each of the `number` jobs' outcome, once its files are written."""
        return order.outcomes(jobs)

    def close(self) -> None:
        forget_encoder()


class Remote(Workers, ABC):
    """Other processes, which a slide may kill without stopping the run."""

    deaths: tuple[type[BaseException], ...]
    """What a future raises when its worker has died."""

    @abstractmethod
    def slots(self) -> int:
        """How many tasks may be under way."""

    @abstractmethod
    def submit(self, slot: int, function: Callable[..., Any], *arguments: Any) -> Any:
        """Return the future of `reporting(function, *arguments)`."""

    @abstractmethod
    def plan(self, order: Order, slot: int, number: int) -> tuple[Order, int]:
        """Return the order for this slot, and how many slides its tasks take."""

    def describe(self, choice: EncoderChoice) -> EncoderFacts:
        finished: SimpleQueue[int] = SimpleQueue()
        try:
            (future := self.submit(0, describe, choice)).add_done_callback(lambda _: finished.put(0))
            _next(finished)
            facts: EncoderFacts = _replayed(future)
        except self.deaths as error:
            raise InputError("The worker died while loading the encoder; it may need more memory.") from error
        return facts

    def extract(self, order: Order, jobs: Iterable[Job], number: int) -> Outcomes:
        suspects: list[Job] = []
        yield from self._run(order, iter(jobs), number, suspects)
        # A worker dies with all the slides that it holds, so each is tried again alone.
        for job in suspects:
            log.warning("%s: its worker died; trying it alone", job.slide)
            killers: list[Job] = []
            yield from self._run(order, iter([job]), 1, killers)
            if killers:
                yield fail(job, order.recipe, order.folder, _KILLED, picture=False)

    def _run(self, order: Order, jobs: Iterator[Job], number: int, lost: list[Job]) -> Iterator[Outcome]:
        running: dict[int, tuple[Any, Sequence[Job]]] = {}
        finished: SimpleQueue[int] = SimpleQueue()
        while True:
            for slot in (slot for slot in range(self.slots()) if slot not in running):
                own, size = self.plan(order, slot, number)
                if not (task := list(itertools.islice(jobs, size))):
                    break
                running[slot] = (future := self.submit(slot, own, task)), task
                future.add_done_callback(lambda _, slot=slot: finished.put(slot))
            if not running:
                return
            future, held = running.pop(_next(finished))
            try:
                yield from _replayed(future)
            except self.deaths:
                lost += held


class Children(Remote):
    """A process for the CPU, or one for each GPU."""

    def __init__(self) -> None:
        from loky import BrokenProcessPool

        self.deaths = (BrokenProcessPool,)
        self._pools: dict[int, Any] = {}
        self._devices: list[str] = []

    def describe(self, choice: EncoderChoice) -> EncoderFacts:
        facts = super().describe(choice)
        self._devices = facts.devices
        return facts

    def slots(self) -> int:
        return len(self._devices)

    def plan(self, order: Order, slot: int, number: int) -> tuple[Order, int]:
        choice = replace(order.choice, device=self._devices[slot]) if slot else order.choice
        size = min(MOST_SLIDES_A_TASK, -(-number // (FEWEST_TASKS * self.slots())))
        return replace(order, choice=choice, sharers=self.slots()), size

    def submit(self, slot: int, function: Callable[..., Any], *arguments: Any) -> Any:
        from loky import BrokenProcessPool, ProcessPoolExecutor

        if slot in self._pools:
            try:
                return self._pools[slot].submit(reporting, function, *arguments)
            except BrokenProcessPool:
                self._pools[slot].shutdown(kill_workers=True)
        # loky would take the growth from loading an encoder for a leak, and start the worker again.
        unlimited = {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e15"}
        self._pools[slot] = ProcessPoolExecutor(
            1, initializer=_end_with, initargs=(os.getpid(),), env=unlimited
        )
        return self._pools[slot].submit(reporting, function, *arguments)

    def close(self) -> None:
        for pool in self._pools.values():
            pool.shutdown(kill_workers=True)


class Cluster(Remote):
    """The workers of a Dask scheduler. A task is one slide."""

    def __init__(self, address: str) -> None:
        try:
            import distributed
        except ImportError as error:
            raise InputError('--scheduler needs Dask. In the clone, run: pip install ".[cluster]"') from error
        self.deaths = (distributed.KilledWorker,)
        try:
            self._client = distributed.Client(address, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"No Dask scheduler answers at {address} ({error}).") from error
        if not self._client.nthreads():
            log.info("Waiting for a worker to join %s", address)

    def slots(self) -> int:
        # A backlog keeps the workers busy, and tells an adaptive cluster to grow.
        return max(256, 2 * sum(self._client.nthreads().values()))

    def plan(self, order: Order, slot: int, number: int) -> tuple[Order, int]:
        return replace(order, sharers=None), 1

    def submit(self, slot: int, function: Callable[..., Any], *arguments: Any) -> Any:
        return self._client.submit(reporting, function, *arguments, pure=False)

    def close(self) -> None:
        self._client.close()


class _Mailbox(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.messages: list[tuple[int, str]] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.messages.append((record.levelno, record.getMessage()))

    def empty(self) -> list[tuple[int, str]]:
        messages, self.messages = self.messages, []
        return messages


_mailbox = _Mailbox()


def reporting(function: Callable[..., Result], *arguments: Any) -> tuple[Result, list[tuple[int, str]]]:
    """Run in a worker, and bring its messages back with the result."""
    log.setLevel(logging.INFO)
    log.addHandler(_mailbox)
    return function(*arguments), _mailbox.empty()


def _next(finished: SimpleQueue[int]) -> int:
    while True:
        with suppress(Empty):
            return finished.get(timeout=POLL_SECONDS)


def _replayed(future: Any) -> Any:
    result, messages = future.result()
    for level, text in messages:
        log.log(level, "%s", text)
    return result


def _end_with(parent: int) -> None:
    """Leave Ctrl-C to the parent, and end with it however it ends."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(POLL_SECONDS)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
