"""Take a caller's image as RGB bytes."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from slideomics.errors import InputError


def on_white(picture: Image.Image) -> Image.Image:
    """Return RGB. Overviews and OpenSlide's regions are transparent where nothing was scanned."""
    if picture.mode == "RGB" and not picture.has_transparency_data:
        return picture
    return Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA")).convert(
        "RGB"
    )


def rgb_batch(rgb: NDArray[np.uint8] | Image.Image) -> NDArray[np.uint8]:
    """Return one image (H, W, 3) or a batch (N, H, W, 3), and refuse anything else."""
    pixels = np.asarray(on_white(rgb) if isinstance(rgb, Image.Image) else rgb)
    if pixels.dtype != np.uint8 or pixels.ndim not in (3, 4) or pixels.shape[-1] != 3:
        raise InputError(
            f"the image is {pixels.dtype} of shape {pixels.shape}; "
            "give uint8 RGB pixels of shape (H, W, 3) or (N, H, W, 3)"
        )
    return pixels
