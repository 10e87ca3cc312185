"""The preset `cellular`: of a random sample of a slide's tissue patches, those richest in nuclei."""

from concurrent.futures import Executor
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from slideomics.slides.batch.cutting import Cut
from slideomics.slides.feature_file import Recipe
from slideomics.slides.nuclei import nuclei_mask
from slideomics.slides.slide import Slide

SCORED = 200
KEPT = 60


def draw(patches: int, seed: int) -> NDArray[np.intp]:
    """Return the rows of a slide's grid that are scored, in random order."""
    return np.random.default_rng(seed).permutation(patches)[:SCORED]


def most_cellular(slide: Slide, cut: Cut, recipe: Recipe, pool: Executor) -> Cut:
    """Narrow a cut to the chosen patches, in the grid's order, and note the drawn ones that are damaged."""

    def nuclear_share(row: int) -> float:
        [patch], damage = slide.read_intact_patches(
            cut.coords[[row]], recipe.patch_px, recipe.mpp, recipe.patch_px
        )
        return np.nan if damage else float(nuclei_mask(patch, recipe.mpp).mean())

    drawn = draw(len(cut.coords), recipe.seed)
    shares = np.fromiter(pool.map(nuclear_share, drawn), float)
    intact = ~np.isnan(shares)
    # Ties fall in the order of the draw, which favours no part of the slide.
    kept = drawn[intact][np.argsort(-shares[intact], kind="stable")[:KEPT]]
    return replace(cut, coords=cut.coords[np.sort(kept)], damaged=cut.coords[np.sort(drawn[~intact])])
