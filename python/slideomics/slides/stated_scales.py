"""The scales that a user states with --slide-mpp."""

from collections.abc import Collection

from slideomics.cohort.ids import IdIndex
from slideomics.errors import InputError, count
from slideomics.files import PathLike
from slideomics.files.tables import read_table
from slideomics.progress import log
from slideomics.slides.scale import USER_MPP


def stated_scales(slide_mpp: float | PathLike | None, ids: Collection[str]) -> dict[str, float]:
    """Return the µm/px of each slide that has one: a number is for all, and a table for those it lists."""
    if isinstance(slide_mpp, PathLike):
        scales = _from_table(slide_mpp, ids)
    else:
        scales = {} if slide_mpp is None else dict.fromkeys(ids, float(slide_mpp))
    least, most = USER_MPP
    for slide, scale in scales.items():
        if not least <= scale <= most:
            raise InputError(
                f"--slide-mpp must be from {least:g} to {most:g} µm/px, not {scale:g} ({slide})."
            )
    return scales


def _from_table(source: PathLike, slides: Collection[str]) -> dict[str, float]:
    table = read_table(source)
    ids = table.column("slide", "slide_id", "slide_name", "wsi", "filename", "file") or table.frame.columns[0]
    stated = table.numbers(table.column("slide_mpp") or table.require("mpp"))
    index = IdIndex(table.frame[ids])
    scales = {}
    for slide in slides:
        values = set(stated.gather(index.rows(slide)).drop_nulls())
        if len(values) > 1:
            raise InputError(f"{table.source} gives {slide} several scales. Keep one row for each slide.")
        if values:
            scales[slide] = values.pop()
    tell = log.info if scales else log.warning
    tell("%s gives the scale of %d of %s", table.source, len(scales), count(len(slides), "slide"))
    return scales
