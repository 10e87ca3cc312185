"""Stains and nuclei in patches of 512 px."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from benches.speed.inputs.slides import MPP, patches, patches_and_masks
from benches.speed.task import Task

Patches = NDArray[np.uint8]


def our_macenko(pixels: Patches) -> Patches:
    from slideomics.slides import macenko

    return macenko(pixels)


def torchstain_macenko(pixels: Patches) -> Patches:
    import torch
    import torchstain

    normaliser = torchstain.normalizers.MacenkoNormalizer(backend="torch")
    return np.stack(
        [normaliser.normalize(p, stains=False)[0] for p in torch.from_numpy(pixels).permute(0, 3, 1, 2)]
    )


def our_nuclei(pixels: Patches) -> object:
    from slideomics.slides import nuclei_mask

    return nuclei_mask(pixels, MPP)


def otsu_nuclei(pixels: Patches) -> object:
    from skimage import color, filters

    stains = (filters.gaussian(color.rgb2hed(patch)[..., 0]) for patch in pixels)
    return [stain > filters.threshold_otsu(stain) for stain in stains]


def our_measures(pixels: Patches, masks: NDArray[np.bool_]) -> object:
    from slideomics.slides.morphometry import measure_nuclei

    return [measure_nuclei(patch, mask, MPP) for patch, mask in zip(pixels, masks, strict=True)]


def skimage_measures(pixels: Patches, masks: NDArray[np.bool_]) -> object:
    """Shapes and intensities only: no texture, cytoplasm or spacing."""
    from scipy import ndimage
    from skimage import color, measure, morphology, segmentation

    names = ["area", "perimeter_crofton", "eccentricity", "solidity", "intensity_mean", "intensity_std"]
    tables = []
    for patch, mask in zip(pixels, masks, strict=True):
        distance = ndimage.distance_transform_edt(mask)
        labels = segmentation.watershed(-distance, measure.label(morphology.h_maxima(distance, 1)), mask=mask)
        tables.append(measure.regionprops_table(labels, color.rgb2hed(patch)[..., :2], names))
    return tables


_task = partial(Task, unit="{} patches", sizes=(2, 20, 200), one_core=True, takes_slides=True)
TASKS = [
    _task("`macenko`", inputs=patches, ours=our_macenko, peers={"torchstain": torchstain_macenko}),
    _task("`nuclei_mask`", inputs=patches, ours=our_nuclei, peers={"scikit-image's Otsu": otsu_nuclei}),
    _task(
        "`measure_nuclei`",
        inputs=patches_and_masks,
        ours=our_measures,
        peers={"scikit-image": skimage_measures},
    ),
]
