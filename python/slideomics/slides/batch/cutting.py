"""Choose the patches that `extract` takes from a slide, and say why if there are none."""

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from slideomics.errors import InputError
from slideomics.slides.batch.regions import read_regions
from slideomics.slides.feature_file import Recipe
from slideomics.slides.grid import tissue_grid
from slideomics.slides.jobs import Job
from slideomics.slides.morphometry import COARSEST_SCAN_MPP, Morphometry
from slideomics.slides.slide import Slide
from slideomics.slides.tissue import Tissue

MAX_PATCHES = 1_000_000
"""Of a slide. A whole 25 × 75 mm glass holds 600,000 patches of 224 px at 0.25 µm/px."""


@dataclass(frozen=True)
class Cut:
    """What was found on a slide, in level-0 pixels."""

    tissue: Tissue
    coords: NDArray[np.int64]
    patch_side_px: float
    bounds_px: tuple[int, int, int, int]
    slide_mpp: float
    damaged: NDArray[np.int64] = field(default_factory=lambda: np.empty((0, 2), np.int64))
    """The patches that could not be read."""


def cut_slide(slide: Slide, job: Job, recipe: Recipe) -> Cut:
    """Return the grid's patches that hold tissue and lie in the job's regions."""
    if recipe.in_regions and not job.regions:
        raise InputError(f"--regions has no file for this slide. Add {job.slide}.geojson, or leave it out.")
    if recipe.encoder == Morphometry.name and slide.mpp > COARSEST_SCAN_MPP:
        raise InputError(
            f"A scan at {slide.mpp:.3g} µm/px is too coarse to measure nuclei in. Use one at 10x or "
            "finer, or correct its scale with --slide-mpp."
        )
    side_px = slide.patch_side_px(recipe.patch_px, recipe.mpp)
    x, y, width, height = slide.bounds_px
    # Where a person has marked tissue, even a faint stain is tissue.
    sensitive = recipe.sensitive or recipe.in_regions
    tissue = slide.tissue(sensitive)
    if job.regions:
        inside = read_regions(job.regions).mask(tissue.mask.shape, slide.bounds_px)
        tissue = replace(tissue, mask=tissue.mask & inside)
    # A preset draws a few patches, however many there are.
    if not recipe.preset and (patches := tissue.mask.mean() * width * height / side_px**2) > MAX_PATCHES:
        raise InputError(
            f"Its tissue holds about {patches:,.0f} patches of {recipe.patch_px * recipe.mpp:g} µm, and the "
            f"limit is {MAX_PATCHES:,}. Check the scan's scale, or extract and train with a higher "
            "--patch-px or --mpp."
        )
    coords = slide.patch_grid(recipe.patch_px, recipe.mpp, recipe.min_tissue, sensitive)
    if job.regions:
        marked = tissue_grid(inside, size_px=(width, height), step_px=side_px, min_tissue=recipe.min_tissue)
        # As complex numbers, corners are compared whole.
        coords = coords[np.isin(coords @ (1, 1j), (marked + np.array([x, y])) @ (1, 1j))]
    return Cut(tissue, coords, side_px, slide.bounds_px, slide.mpp)


def why_empty(cut: Cut, job: Job, recipe: Recipe) -> str:
    """`predict` shows this too, and cannot cut otherwise than its model was trained."""
    shorter_side_mm = min(cut.bounds_px[2:]) * cut.slide_mpp / 1000
    patch_mm = recipe.patch_px * recipe.mpp / 1000
    if shorter_side_mm < patch_mm:
        return (
            f"The scan is {shorter_side_mm:.3g} mm across, less than one patch of {patch_mm:.3g} mm. "
            "To use it, extract and train with a lower --patch-px."
        )
    if not cut.tissue.mask.any():
        if job.regions:
            return f"No tissue was found in the regions of {job.regions}."
        advice = "" if recipe.sensitive else " If it is faint, extract and train with --sensitive."
        return f"No tissue was found.{advice}"
    return (
        f"No patch of {patch_mm:.3g} mm is over {recipe.min_tissue:.0%} tissue. "
        "To use this slide, extract and train with a lower --patch-px or --min-tissue."
    )
