"""One slide's way through `extract`: opened and cut, filled with features, and written."""

from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from slideomics.errors import InputError, some
from slideomics.slides.batch.cellular import SCORED, most_cellular
from slideomics.slides.batch.cutting import Cut, cut_slide, why_empty
from slideomics.slides.batch.qc import write_qc
from slideomics.slides.batch.resume import inputs_of
from slideomics.slides.feature_file import Recipe, SlideFeatures, write_features
from slideomics.slides.feature_folder import FeatureFolder, Record
from slideomics.slides.graph import delaunay_edges
from slideomics.slides.jobs import Job, Outcome
from slideomics.slides.morphometry import DESCRIPTORS, Morphometry, NucleiSample, patch_features
from slideomics.slides.pixels import on_white
from slideomics.slides.slide import Slide, overview_of
from slideomics.slides.stain import fit_counts, macenko_with_fits

MAX_DAMAGED_SHARE = 0.1
PATCHES_ON_A_TILE = 4
"""One damaged tile can spoil this many, which never fail a slide that has others."""


class SlideWork:
    """A fault of the slide becomes its outcome. One of the output folder is raised."""

    def __init__(self, job: Job, recipe: Recipe, width: int, pool: Executor) -> None:
        """Open and cut the slide. A preset chooses among its patches on the threads of `pool`."""
        self.job, self.recipe = job, recipe
        self.slide: Slide | None = None
        self.error: Exception | None = None
        self.damaged: dict[int, str] = {}
        self.features = np.empty((0, width), np.float32)
        self.sample = NucleiSample()
        try:
            self.slide = Slide(job.path, job.mpp)
            self.inputs = inputs_of(job)
            self.cut = cut_slide(self.slide, job, recipe)
            if recipe.preset:
                scored = min(SCORED, len(self.cut.coords))
                self.cut = most_cellular(self.slide, self.cut, recipe, pool)
                self.error = _damage_error(len(self.cut.damaged), scored)
            self.features = np.empty((len(self.cut.coords), width), np.float32)
            self.stain_fits = np.empty(len(self.features), np.uint8)
        except Exception as error:
            self.error = error

    def read(self, rows: slice, out: NDArray[np.uint8]) -> None:
        """Read these patches into `out`. Once the slide has failed, there is nothing to read."""
        if self.error or not self.slide:
            return
        recipe = self.recipe
        try:
            _, damaged = self.slide.read_intact_patches(
                self.cut.coords[rows], recipe.patch_px, recipe.mpp, recipe.input_px, out
            )
            if recipe.macenko:
                out[:], self.stain_fits[rows] = macenko_with_fits(out)
        except Exception as error:
            self.error = error
            return
        self.damaged |= {rows.start + row: cause for row, cause in damaged.items()}
        if fault := _damage_error(len(self.damaged), len(self.features)):
            self.error = fault

    def add_nuclei(self, row: int, nuclei: NDArray[np.float32]) -> None:
        """Take the descriptors of the nuclei in one patch, which has been read."""
        self.features[row] = patch_features(nuclei)
        if row not in self.damaged:
            self.sample.add(row, nuclei)

    def finish(self, folder: FeatureFolder) -> Outcome:
        """Write the picture, and then the file that marks the slide as finished."""
        try:
            intact = np.delete(np.arange(len(self.features)), list(self.damaged))
            if not self.error and not np.isfinite(self.features[intact]).all():
                self.error = InputError(
                    f"{self.recipe.encoder} gave values that are not finite. Check its weights."
                )
            if self.error or not self.slide:
                return fail(self.job, self.recipe, folder, _reason(self.job, self.error), picture=True)
            return self._write(self.slide, intact, folder)
        finally:
            if self.slide:
                self.slide.close()

    def _write(self, slide: Slide, intact: NDArray[np.intp], folder: FeatureFolder) -> Outcome:
        name, recipe, overview = self.job.slide, self.recipe, slide.overview()
        damaged = np.concatenate([self.cut.damaged, self.cut.coords[sorted(self.damaged)]])
        cut = replace(self.cut, coords=self.cut.coords[intact], damaged=damaged)
        record = Record(outcome := self._outcome(slide, cut), recipe, self.inputs)
        size = f"{recipe.patch_px} px at {recipe.mpp:g} µm/px"
        title = (
            f"{name}\n{outcome.status}: {outcome.patches:,} patch{'es' * (outcome.patches != 1)} of {size}"
        )
        write_qc(folder.qc_path(name), title, outcome.reason, overview, cut)
        if outcome.status == "empty":
            folder.write_record(record)
            return outcome
        graph = SlideFeatures(
            slide=name,
            features=self.features[intact],
            coords=cut.coords,
            edge_index=delaunay_edges(cut.coords, recipe.max_edge_um / slide.mpp),
            patch_side_px=cut.patch_side_px,
            recipe=recipe,
            slide_mpp=slide.mpp,
            bounds_px=slide.bounds_px,
            source=self.job.path,
        )
        if recipe.encoder == Morphometry.name:
            graph = replace(graph, names=DESCRIPTORS, nuclei=self.sample.rows)
        notes: dict[str, Any] = {**record.notes(), "size_px": slide.size_px}
        if recipe.macenko:
            notes |= fit_counts(self.stain_fits[intact])
        picture = np.asarray(on_white(Image.fromarray(overview)))
        write_features(folder.features_path(name), graph, overview=picture, notes=notes, damaged=cut.damaged)
        folder.confirm(name, recipe)
        return outcome

    def _outcome(self, slide: Slide, cut: Cut) -> Outcome:
        width_mm, height_mm = (side * slide.mpp / 1000 for side in slide.bounds_px[2:])
        tissue_mm2, ink_mm2 = (
            round(float(mask.mean()) * width_mm * height_mm, 3) for mask in (cut.tissue.mask, cut.tissue.ink)
        )
        reason = None if len(cut.coords) else why_empty(cut, self.job, self.recipe)
        if len(cut.damaged):
            places = some(f"({x}, {y})" for x, y in cut.damaged)
            reason = f"Dropped the patches at {places}, which lie on damaged tiles."
        return Outcome(
            slide=self.job.slide,
            status="done" if len(cut.coords) else "empty",
            patches=len(cut.coords),
            reason=reason,
            damaged_patches=len(cut.damaged),
            slide_mpp=slide.mpp,
            mpp_source=slide.mpp_source,
            tissue_mm2=tissue_mm2,
            ink_mm2=ink_mm2,
            source=str(self.job.path),
        )


def fail(job: Job, recipe: Recipe, folder: FeatureFolder, reason: str, *, picture: bool) -> Outcome:
    """Record a failure. Without `picture`, the slide is not touched."""
    overview = None
    with suppress(Exception):
        overview = overview_of(job.path) if picture else None
    write_qc(folder.qc_path(job.slide), f"{job.slide}\nfailed", reason, overview, None)
    outcome = Outcome(job.slide, "failed", reason=reason, source=str(job.path))
    folder.write_record(Record(outcome, recipe, {}))
    return outcome


def _damage_error(damaged: int, patches: int) -> InputError | None:
    if not damaged or damaged <= min(patches - 1, max(PATCHES_ON_A_TILE, MAX_DAMAGED_SHARE * patches)):
        return None
    return InputError(
        f"Over {MAX_DAMAGED_SHARE:.0%} of its {patches:,} patches lie on damaged tiles. "
        "Copy or scan the slide again."
    )


def _reason(job: Job, error: Exception | None) -> str:
    reason = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    reason = " ".join(reason.removeprefix(f"{job.path}: ").split())
    return reason[:1].upper() + reason[1:]
