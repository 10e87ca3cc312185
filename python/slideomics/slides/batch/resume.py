"""Decide what a run has left to do, and refuse one that would mix settings or replace others' results."""

import hashlib
from collections.abc import Callable, Sequence
from typing import Any

from slideomics.errors import InputError
from slideomics.files.atomic import remove_partials, write_durably
from slideomics.progress import log
from slideomics.slides.batch.regions import read_regions
from slideomics.slides.feature_file import Recipe
from slideomics.slides.feature_folder import FeatureFolder, Record
from slideomics.slides.jobs import Job, fingerprint


def inputs_of(job: Job) -> dict[str, Any]:
    """Identify the files that a slide's features are made from."""
    regions = {"regions_sha256": read_regions(job.regions).digest} if job.regions else {}
    md5 = {"source_md5": job.md5} if job.md5 else {}
    if md5 and not job.path.exists():
        return regions | md5
    return {"source_fingerprint": fingerprint(job.path)} | regions | md5


def check_shards(folder: FeatureFolder, jobs: Sequence[Job], shard: str) -> None:
    """Shards deal the slides out by position, which works only if all are given the same ones."""
    path = folder.claim_path.with_name(f"shards-of-{int(shard.partition('/')[2])}")
    listing = hashlib.sha256("/".join(job.slide for job in jobs).encode()).hexdigest().encode()
    if (earlier := path.read_bytes() if path.exists() else None) == listing:
        return
    if earlier:
        log.warning(
            "An earlier shard was given other slides. Unless all shards are being run again, some slides "
            "fall to none of them: finish with a run without --shard."
        )
    write_durably(path, listing)


def left_to_do(
    folder: FeatureFolder,
    given: Sequence[Job],
    own: Sequence[Job],
    recipe: Recipe,
    read: Callable[[], dict[str, Record | None]],
    *,
    overwrite: bool,
) -> list[Job]:
    """Return those of this shard's `own` jobs that no record answers. `read` gives the folder's records."""
    replaced = {job.slide for job in given if overwrite}
    records = read()
    _check_settings(folder, records, recipe, replaced)
    to_do = [job for job in own if overwrite or not _is_answered(folder, job, records.get(job.slide), recipe)]
    folder.claim(recipe)
    _check_settings(folder, records := read(), recipe, replaced)
    for job in to_do:
        if not (record := records.get(job.slide)) or record.recipe != recipe:
            folder.set_aside(job.slide)
    places = (folder.features_path, folder.qc_path, folder.record_path)
    remove_partials(place(job.slide) for job in own for place in places)
    return to_do


def _check_settings(
    folder: FeatureFolder, records: dict[str, Record | None], recipe: Recipe, replaced: set[str]
) -> None:
    for slide, record in sorted(records.items()):
        path = folder.features_path(slide)
        if slide in replaced or (record and record.recipe == recipe) or not path.exists():
            continue
        if record is None:
            raise InputError(f"{path} is damaged, or was not made by `extract`. Remove it, or change --out.")
        raise InputError(
            f"{path} was made with other settings ({record.recipe.differences(recipe)}). Choose another "
            "--out, or give all of the folder's slides and --overwrite."
        )


def _is_answered(folder: FeatureFolder, job: Job, record: Record | None, recipe: Recipe) -> bool:
    if record is None or record.recipe != recipe or record.outcome.status == "failed":
        return False
    outcome, path = record.outcome, folder.features_path(job.slide)
    remedy = "Choose another --out, or pass --overwrite."
    if job.mpp is None and outcome.mpp_source == "user" and outcome.status == "done":
        raise InputError(f"{path} was made with --slide-mpp {outcome.slide_mpp:g}; give that again. {remedy}")
    if job.mpp != outcome.slide_mpp and (job.mpp is not None or outcome.mpp_source == "user"):
        return False
    try:
        inputs = inputs_of(job)
    except (OSError, InputError):
        # Features outlast a slide or a regions file that can no longer be read.
        return outcome.status == "done"
    # A slide from a folder has no md5, and one that is not downloaded no fingerprint.
    shared = inputs.keys() & record.inputs.keys() - {"regions_sha256"}
    is_other = any(inputs[name] != record.inputs[name] for name in shared)
    if not is_other and inputs.get("regions_sha256") == record.inputs.get("regions_sha256"):
        # A repair of a few tiles may change nothing that the fingerprint samples.
        return (
            bool(job.md5) or not outcome.damaged_patches or job.path.stat().st_ctime <= path.stat().st_mtime
        )
    if is_other and outcome.status == "done" and outcome.source != str(job.path):
        raise InputError(f"{path} was made from {outcome.source}, and {job.path} is another slide. {remedy}")
    return False
