"""Extract slides as they are downloaded, holding only a few on disk."""

import shutil
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Event

from filelock import FileLock, Timeout

from slideomics.errors import InputError, count
from slideomics.gdc.client import Client
from slideomics.gdc.manifests import Entry, read_manifest
from slideomics.progress import POLL_SECONDS, log
from slideomics.slides.jobs import Job, Outcome, Outcomes
from slideomics.slides.reading.flat import FLAT_SUFFIXES
from slideomics.slides.slide import SLIDE_SUFFIXES, slide_id

CONNECTIONS = 3
MOST_SLIDES_HELD = 8


def listed_slides(manifests: Sequence[Path]) -> dict[str, Entry]:
    """Map ids, in order, to the manifests' slides."""
    entries = [entry for manifest in manifests for entry in read_manifest(manifest)]
    suffixes = tuple(set(SLIDE_SUFFIXES) - set(FLAT_SUFFIXES))
    slides = [entry for entry in entries if entry.name.lower().endswith(suffixes)]
    if not slides:
        raise InputError(f"{manifests[0]} lists no slide. Make one with `gdc search --kind slides`.")
    if len(slides) < len(entries):
        log.info(
            "Passing over %s of the manifest that are no slides", count(len(entries) - len(slides), "file")
        )
    found: dict[str, Entry] = {}
    for entry in slides:
        if (first := found.setdefault(slide_id(entry.name).casefold(), entry)) != entry:
            raise InputError(
                f"The manifest's files {first.id} and {entry.id} are both named {entry.name}. Drop one."
            )
    return dict(sorted((slide_id(entry.name), entry) for entry in found.values()))


@dataclass(frozen=True)
class Stream:
    client: Client
    entries: Mapping[str, Entry]
    folder: Path
    """Holds this run's downloads and nothing else, and is emptied before and after."""
    budget_bytes: int

    def check(self, jobs: Sequence[Job]) -> None:
        sizes = [self.entries[job.slide].size for job in jobs]
        if max(sizes, default=0) > self.budget_bytes:
            raise InputError(
                f"The largest slide takes {max(sizes) / 1e9:.3g} GB. Raise --disk-gb above that."
            )
        for left in self.folder.parent.glob("*/"):
            _clear_if_unused(left)
        needed = min(self.budget_bytes, sum(sorted(sizes)[-MOST_SLIDES_HELD:]))
        free = shutil.disk_usage(next(path for path in self.folder.parents if path.exists())).free
        if needed > free:
            raise InputError(
                f"The downloads may take {needed / 1e9:.3g} GB, and {free / 1e9:.3g} GB are free. Lower "
                "--disk-gb."
            )

    def outcomes(
        self,
        jobs: Sequence[Job],
        extract: Callable[[Sequence[Job]], Outcomes],
        fail: Callable[[Job, str], Outcome],
    ) -> Outcomes:
        """Extract whatever has arrived, while the next slides arrive. An outcome frees its slide's room."""
        waiting, held, cancel = deque(jobs), dict[str, tuple[Job, Future[bool]]](), Event()

        def top_up() -> None:
            while waiting and len(held) < MOST_SLIDES_HELD:
                if sum(self.entries[slide].size for slide in (*held, waiting[0].slide)) > self.budget_bytes:
                    return
                job = waiting.popleft()
                held[job.slide] = (
                    job,
                    pool.submit(self.client.fetch, self.entries[job.slide], job.path, cancel),
                )

        def release(slide: str) -> None:
            shutil.rmtree(held.pop(slide)[0].path.parent, ignore_errors=True)
            top_up()

        with ExitStack() as cleanup:
            cleanup.callback(_clear_if_unused, self.folder)
            try:
                cleanup.enter_context(FileLock(f"{self.folder}.lock", timeout=1))
            except Timeout:
                raise InputError(f"Another run is extracting the same slides, in {self.folder}.") from None
            pool = ThreadPoolExecutor(CONNECTIONS, "slideomics-download")
            cleanup.callback(pool.shutdown, cancel_futures=True)
            cleanup.callback(cancel.set)
            top_up()
            while held:
                if not wait([download for _, download in held.values()], POLL_SECONDS, FIRST_COMPLETED).done:
                    continue
                arrived = []
                for job, download in [pair for pair in held.values() if pair[1].done()]:
                    try:
                        download.result()
                        arrived.append(job)
                    except InputError as error:
                        # Else each of thousands of slides would wait out its own tries.
                        if waiting and not self.client.is_up():
                            while waiting:
                                yield fail(waiting.popleft(), f"{self.client.api} does not answer.")
                        release(job.slide)
                        yield fail(job, f"It could not be downloaded: {error}")
                with closing(extract(arrived)) as extracted:
                    for outcome in extracted:
                        release(outcome.slide)
                        yield outcome


def _clear_if_unused(folder: Path) -> None:
    with suppress(OSError):  # Timeout is one: another run has the folder, or has one beside it.
        with FileLock(lock := Path(f"{folder}.lock"), timeout=0):
            shutil.rmtree(folder, ignore_errors=True)
        lock.unlink(missing_ok=True)
        folder.parent.rmdir()
