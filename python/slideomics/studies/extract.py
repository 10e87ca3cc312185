"""Slides in; a feature file, a status and a QC picture for each out."""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import polars as pl
from cyclopts import Parameter

from slideomics.errors import InputError, count
from slideomics.files import PathLike
from slideomics.gdc.client import API
from slideomics.progress import log, task
from slideomics.report.contact_sheet import write_contact_sheet
from slideomics.slides.batch.presets import PresetName, defaults_of
from slideomics.slides.batch.resume import check_shards, left_to_do
from slideomics.slides.batch.slide_work import fail
from slideomics.slides.batch.status import Status
from slideomics.slides.batch.streaming import Stream
from slideomics.slides.batch.tasks import EncoderChoice, Order
from slideomics.slides.batch.workers import Children, Cluster, Workers
from slideomics.slides.feature_file import MAX_EDGE_UM, Recipe
from slideomics.slides.feature_folder import FeatureFolder
from slideomics.slides.jobs import Job, Outcome, Outcomes, shard_of
from slideomics.slides.nuclei import nuclei_weights_sha256
from slideomics.slides.slide import MAX_PATCH_PX
from slideomics.studies.extract_inputs import jobs_of, stream_of
from slideomics.studies.options import Paths, check_seed, listed

SECONDS_BETWEEN_SAVES = 30
MIN_PATCH_PX = 16
MAX_INPUT_PX = 4096
MAX_WORKERS = 512


@dataclass(frozen=True, eq=False)
class Extraction:
    """What became of each input."""

    status: pl.DataFrame
    """The rows of status.tsv for this run's slides."""
    files: list[Path]
    """The feature files of the slides that are done."""
    recipe: Recipe
    failed: list[str]
    """The ids of the slides that failed."""


def extract(
    *slides: PathLike,
    out: PathLike,
    encoder: Annotated[str | Callable[..., Any] | None, Parameter(metavar="NAME")] = None,
    weights: PathLike | None = None,
    patch_px: int | None = None,
    mpp: float = 0.5,
    slide_mpp: float | PathLike | None = None,
    regions: Paths = (),
    min_tissue: float | None = None,
    sensitive: bool = False,
    macenko: Annotated[bool | None, Parameter(negative="--no-macenko")] = None,
    preset: PresetName | None = None,
    seed: int = 0,
    max_edge_um: float = MAX_EDGE_UM,
    input_px: int | None = None,
    weights_sha256: str | None = None,
    workers: int | None = None,
    device: str | None = None,
    shard: Annotated[str | None, Parameter(metavar="I/N")] = None,
    scheduler: Annotated[str | None, Parameter(metavar="ADDRESS")] = None,
    disk_gb: float = 20,
    api: str = API,
    overwrite: bool = False,
) -> Extraction:
    """Cut slides into patches and store their features.

    A run may be stopped at any time. A rerun skips the slides whose input and settings are the same.

    Parameters
    ----------
    slides
        Slide files, or folders to search at any depth. Or a GDC manifest, whose slides are downloaded a few
        at a time and deleted again.
    out
        The folder for the feature files, status.tsv, contact_sheet.html and qc/.
    encoder
        ctranspath (the default), uni, uni2, virchow2, h-optimus-0, phikon-v2, kimianet, swin-tiny,
        densenet121, shufflenet or timm:NAME; or morphometry, which measures nuclei. From Python, any torch
        module too.
    weights
        A checkpoint of the encoder, in place of its weights on the Hugging Face hub.
    patch_px
        A patch's side, in pixels at --mpp. By default, 1024.
    mpp
        The scale to cut patches at, in µm/px.
    slide_mpp
        The scans' own scale in µm/px, where the files lack it or are wrong: one number for all,
        or a table with the columns slide and mpp.
    regions
        Cut only the tissue inside these regions: QuPath's GeoJSON files, named as the slides are, or a
        folder.
    min_tissue
        Keep the patches with more than this share of tissue. By default, 0.4.
    sensitive
        Keep fainter tissue, at the risk of keeping smears on the glass.
    macenko
        Normalise each patch's stains before it is encoded.
    preset
        cellular keeps the 60 patches richest in nuclei, of 200 random ones. Its defaults are --encoder
        densenet121 --patch-px 512 --min-tissue 0.8 --macenko.
    seed
        Decides which patches a preset draws.
    max_edge_um
        Patches further apart than this are not joined in the graph.
    input_px
        The side that patches are resized to. By default, the one that the encoder was trained at;
        morphometry does not resize.
    weights_sha256
        Refuse weights other than those with this hash, which feature files and models record.
    workers
        Threads that read and encode patches. By default, one for each core, or on a cluster one a task.
    device
        cpu, cuda, cuda:N or mps. By default, every GPU if there are any.
    shard
        Do only part I of N, so that the N tasks of a job array can share the slides and the folder.
    scheduler
        The address of a Dask scheduler, whose workers do the slides.
    disk_gb
        With a manifest: the most that downloaded slides may take on disk at once.
    api
        With a manifest: the address of the GDC's API.
    overwrite
        Extract the slides again even if the folder has their feature files.
    """
    if not slides:
        raise InputError("No slides were given. Name slide files, or folders of them.")
    usual = defaults_of(preset, mpp)
    encoder = usual.encoder if encoder is None else encoder
    patch_px = usual.patch_px if patch_px is None else patch_px
    min_tissue = usual.min_tissue if min_tissue is None else min_tissue
    if input_px is None and encoder in usual.unresized:
        input_px = min(patch_px, MAX_INPUT_PX)
    check_seed(seed)
    _check_whole("--patch-px", patch_px, MIN_PATCH_PX, MAX_PATCH_PX)
    _check_whole("--input-px", input_px, MIN_PATCH_PX, MAX_INPUT_PX)
    _check_whole("--workers", workers, 1, MAX_WORKERS)
    _check_geometry(patch_px, mpp, min_tissue, max_edge_um)
    status = Status(folder := FeatureFolder(Path(out).absolute()))
    inputs = [each for given in slides for each in listed(given)]
    stream = stream_of(inputs, folder, shard, api, disk_gb)
    jobs = jobs_of(inputs, stream, slide_mpp, listed(regions))
    own = shard_of(jobs, shard)
    checkpoint = None if weights is None else Path(weights).absolute()
    choice = EncoderChoice(encoder, checkpoint, input_px, device, int(patch_px), float(mpp))

    with closing(_workers(scheduler, isolated=isinstance(encoder, str) and len(jobs) > 1)) as crew:
        network = crew.describe(choice)
        if weights_sha256 not in (None, network.weights_sha256):
            raise InputError(
                f"These weights of {network.name} have the hash {network.weights_sha256:.12}, not "
                f"{weights_sha256:.12}. Give the checkpoint that made the earlier features with --weights."
            )
        recipe = Recipe(
            encoder=network.name,
            weights_sha256=network.weights_sha256,
            patch_px=int(patch_px),
            mpp=float(mpp),
            input_px=int(network.input_px),
            min_tissue=float(min_tissue),
            sensitive=bool(sensitive),
            max_edge_um=float(max_edge_um),
            in_regions=any(job.regions for job in jobs),
            macenko=usual.macenko if macenko is None else bool(macenko),
            preset=preset,
            seed=int(seed) if preset else 0,
            nuclei_sha256=nuclei_weights_sha256() if preset else None,
        )
        to_do = left_to_do(folder, jobs, own, recipe, status.records, overwrite=overwrite)
        if len(to_do) < len(own):
            log.info("Skipping %s done before", count(len(own) - len(to_do), "slide"))
        if shard:
            check_shards(folder, jobs, shard)
        outcomes = _outcomes(crew, Order(choice, recipe, folder, workers), to_do, stream)
        with closing(outcomes):
            table = _follow(outcomes, len(to_do), status)

    table = table.filter(pl.col("slide").is_in([job.slide for job in own]))
    done, empty, failed = (table.filter(status=s)["slide"].to_list() for s in ("done", "empty", "failed"))
    log.info(
        f"{count(len(own), 'slide')}: {len(done):,} done, {len(empty):,} empty, {len(failed):,} failed. "
        f"Patches: {table['patches'].sum():,}. See status.tsv and contact_sheet.html in {out}."
    )
    return Extraction(table, [Path(out, f"{slide}.h5") for slide in done], recipe, failed)


def _workers(scheduler: str | None, *, isolated: bool) -> Workers:
    """A caller's own module stays in this process, and so does one slide, which has no others to stop."""
    if scheduler:
        return Cluster(scheduler)
    return Children() if isolated else Workers()


def _outcomes(crew: Workers, order: Order, jobs: Sequence[Job], stream: Stream | None) -> Outcomes:
    if stream is None:
        return crew.extract(order, jobs, len(jobs))
    stream.check(jobs)
    return stream.outcomes(
        jobs,
        lambda arrived: crew.extract(order, arrived, len(arrived)),
        lambda job, reason: fail(job, order.recipe, order.folder, reason, picture=False),
    )


def _follow(outcomes: Iterable[Outcome], total: int, status: Status) -> pl.DataFrame:
    """Report the outcomes as they come, and keep the folder's table and contact sheet up to date."""
    save = partial(status.save, partial(write_contact_sheet, status.folder))
    status.tidy()
    saved_at = time.monotonic()
    try:
        with task("Extracting slides", total) as advance:
            for outcome in outcomes:
                if outcome.reason:
                    log.warning("%s, %s: %s", outcome.slide, outcome.status, outcome.reason)
                if time.monotonic() - saved_at > SECONDS_BETWEEN_SAVES:
                    save(final=False)
                    saved_at = time.monotonic()
                advance(1)
    finally:
        table = save(final=True)
    return table


def _check_whole(option: str, value: int | None, least: int, most: int) -> None:
    if value is not None and value not in range(least, most + 1):
        raise InputError(f"{option} must be a whole number from {least} to {most:,}, not {value}.")


def _check_geometry(patch_px: int, mpp: float, min_tissue: float, max_edge_um: float) -> None:
    if not 0 < mpp < math.inf:
        raise InputError(f"--mpp must be a positive number of µm/px, not {mpp}.")
    if not 0 <= min_tissue < 1:
        raise InputError(f"--min-tissue must be a share from 0 to under 1, such as 0.4, not {min_tissue}.")
    if not patch_px * mpp < max_edge_um < math.inf:
        raise InputError(
            f"Patches are {patch_px * mpp:g} µm apart, so --max-edge-um must be a finite number over that, "
            f"not {max_edge_um:g}. Change it, or lower --patch-px or --mpp."
        )
