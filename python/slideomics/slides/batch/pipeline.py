"""Take slides to feature files in one process, keeping the encoder fed."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

import numpy as np

from slideomics.pools import map_ahead
from slideomics.slides.batch.slide_work import SlideWork
from slideomics.slides.encoders import Encoder
from slideomics.slides.feature_file import Recipe
from slideomics.slides.feature_folder import FeatureFolder
from slideomics.slides.jobs import Job, Outcomes
from slideomics.slides.morphometry import Morphometry

SLIDES_AHEAD = 1
MOST_SLIDES_IN_A_BATCH = 8

Batch = list[tuple[SlideWork, slice]]
"""Runs of patches, from one slide or from several."""


def extract_slides(
    jobs: Iterable[Job], folder: FeatureFolder, encoder: Encoder | Morphometry, recipe: Recipe, threads: int
) -> Outcomes:
    """Yield the jobs' outcomes in order. Closing the iterator stops the work within one batch.

    Each thread reads a batch and then encodes it, while the next slide is masked and the last one written.
    On a GPU the threads take turns at the encoder, and the others read ahead meanwhile.
    """
    _keep_freed_memory()
    with ExitStack() as cleanup:
        if encoder.runtime == "torch" or recipe.preset:
            import torch

            # A whole batch to each core is faster than each layer split among all the cores.
            cleanup.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)
        slides, batches = (
            ThreadPoolExecutor(2, "slideomics-slide"),
            ThreadPoolExecutor(threads, "slideomics-batch"),
        )
        for pool in (slides, batches):
            cleanup.callback(pool.shutdown, cancel_futures=True)
        start = partial(SlideWork, recipe=recipe, width=encoder.width, pool=batches)
        started = map_ahead(slides, start, jobs, SLIDES_AHEAD)
        encoded = map_ahead(
            batches, partial(_encode, encoder), _batches(started, encoder.batch_size), 2 * threads
        )
        whole = (work for batch in encoded for work, rows in batch if rows.stop == len(work.features))
        yield from map_ahead(slides, lambda work: work.finish(folder), whole, 1)


def _batches(works: Iterable[SlideWork], size: int) -> Iterator[Batch]:
    """Fill each batch, across slides. A slide with no patches gets an empty run."""
    batch: Batch = []
    room = size
    for work in works:
        start, patches = 0, len(work.features)
        while True:
            rows = slice(start, start := min(patches, start + room))
            batch.append((work, rows))
            room -= rows.stop - rows.start
            if not room or len(batch) == MOST_SLIDES_IN_A_BATCH:
                yield batch
                batch, room = [], size
            if start == patches:
                break
    if batch:
        yield batch


def _encode(encoder: Encoder | Morphometry, batch: Batch) -> Batch:
    runs = [(work, rows) for work, rows in batch if rows.stop > rows.start and not work.error]
    if not runs:
        return batch
    ends = np.cumsum([rows.stop - rows.start for _, rows in runs])
    patches = np.empty((ends[-1], encoder.input_px, encoder.input_px, 3), np.uint8)
    for (work, rows), out in zip(runs, np.split(patches, ends[:-1]), strict=True):
        work.read(rows, out)
    try:
        if isinstance(encoder, Morphometry):
            [(work, rows)], [patch] = runs, patches
            work.add_nuclei(rows.start, encoder.nuclei(patch))
        else:
            for (work, rows), features in zip(runs, np.split(encoder(patches), ends[:-1]), strict=True):
                work.features[rows] = features
    except Exception as error:
        if len(runs) == 1:
            runs[0][0].error = error
        else:
            for run in runs:
                _encode(encoder, [run])
    return batch


def _keep_freed_memory() -> None:
    """Free one large block, after which glibc reuses blocks up to that size and does not map them afresh."""
    np.empty(31 << 20, np.uint8)
