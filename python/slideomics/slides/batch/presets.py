"""The defaults of `extract`, with a preset and without."""

from dataclasses import dataclass
from typing import Literal

from slideomics.errors import InputError
from slideomics.slides.nuclei import MPP_RANGE

PresetName = Literal["cellular"]


@dataclass(frozen=True)
class Defaults:
    encoder: str
    patch_px: int
    min_tissue: float
    macenko: bool
    unresized: tuple[str, ...] = ()
    """The encoders that are given patches at the size that they are cut at."""


DEFAULTS = {
    None: Defaults("ctranspath", patch_px=1024, min_tissue=0.4, macenko=False),
    "cellular": Defaults(
        "densenet121", patch_px=512, min_tissue=0.8, macenko=True, unresized=("densenet121", "kimianet")
    ),
}


def defaults_of(preset: str | None, mpp: float) -> Defaults:
    if preset not in DEFAULTS:
        raise InputError(f"--preset must be cellular, not {preset!r}.")
    finest, coarsest = MPP_RANGE
    if preset and not finest <= mpp <= coarsest:
        raise InputError(
            f"--preset {preset} looks for nuclei, so --mpp must be from {finest:g} to {coarsest:g}, "
            f"not {mpp:g}."
        )
    return DEFAULTS[preset]
