"""Slides, and what the slide functions take from them."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

MPP = 0.5
TILE_PX, BLOCK_PX, DOWNSAMPLES = 256, 4096, (1, 4, 16)
TISSUE_SHARE = 0.4
MEGAPIXELS = (200, 2_000, 20_000)


def _texture(side_px: int) -> Any:
    """The demo's tissues, at `BLOCK_PX / side_px / 4` µm/px, with a sensor's noise."""
    from PIL import Image

    from slideomics.slides.synthetic import Textures

    random = np.random.default_rng(0)
    tissues = Textures.draw(random)
    both = np.hstack([np.asarray(tissues.stroma)[:, :512], np.asarray(tissues.tumour)[:, :512]])
    enlarged = np.asarray(Image.fromarray(both).resize((side_px,) * 2, Image.Resampling.BICUBIC))
    return Image.fromarray(
        (enlarged + random.integers(-9, 10, enlarged.shape, np.int16)).clip(0, 255).astype("u1")
    )


def _write_slide(path: Path, megapixels: int) -> None:
    """A 40x Aperio slide with JPEG tiles. An oval of blocks shows the one texture, and the rest is glass."""
    import imagecodecs
    import tifffile

    blocks = megapixels * 1e6 / BLOCK_PX**2
    rows = round(math.sqrt(blocks / 1.2))
    y, x = np.meshgrid(np.linspace(-1, 1, rows), np.linspace(-1, 1, round(blocks / rows)), indexing="ij")
    distance = np.hypot(x - 0.05, y - 0.02)
    tissue, texture = distance <= np.quantile(distance, TISSUE_SHARE), _texture(BLOCK_PX)
    glass = imagecodecs.jpeg8_encode(np.full((TILE_PX, TILE_PX, 3), 243, np.uint8), level=75)
    with tifffile.TiffWriter(path, bigtiff=True) as tiff:
        for downsample in DOWNSAMPLES:
            across = BLOCK_PX // downsample // TILE_PX
            cut = np.asarray(texture.reduce(downsample)).reshape(across, TILE_PX, across, TILE_PX, 3)
            tiles = {
                (row, column): imagecodecs.jpeg8_encode(cut[row, :, column].copy(), level=75)
                for row, column in np.ndindex(across, across)
            }
            height, width = (side * across for side in tissue.shape)
            tiff.write(
                (
                    bytes(
                        tiles[row % across, column % across]
                        if tissue[row // across, column // across]
                        else glass
                    )
                    for row, column in np.ndindex(height, width)
                ),
                shape=(height * TILE_PX, width * TILE_PX, 3),
                dtype="u1",
                tile=(TILE_PX, TILE_PX),
                compression="jpeg",
                photometric="rgb",
                description="Aperio Image Library\r\n|AppMag = 40|MPP = 0.25",
                metadata=None,
            )


def slide(folder: Path, size: int | Path) -> tuple[Path]:
    """The user's slide, or one of this many megapixels, which all tasks share."""
    if isinstance(size, Path):
        return (size,)
    path = folder.parent / f"{size}-megapixels.svs"
    if not path.exists():
        _write_slide(folder / path.name, size)
        (folder / path.name).rename(path)
    return (path,)


def thumbnail(folder: Path, megapixels: int | Path) -> tuple[NDArray[np.uint8]]:
    """A slide at 16 µm/px."""
    import openslide

    with openslide.OpenSlide(*slide(folder, megapixels)) as opened:
        scale = 16 / float(opened.properties[openslide.PROPERTY_NAME_MPP_X])
        return (np.asarray(opened.get_thumbnail([side / scale for side in opened.dimensions])),)


def patches(folder: Path, size: int | Path) -> tuple[NDArray[np.uint8]]:
    """This many patches of 512 px at 0.5 µm/px, or 20 from the user's slide."""
    from slideomics.slides import Slide

    random = np.random.default_rng(0)
    if isinstance(size, Path):
        with Slide(size) as opened:
            return (
                opened.read_patches(random.permutation(opened.patch_grid(512, MPP, 0.8))[:20], 512, MPP, 512),
            )
    texture = np.asarray(_texture(2048))
    return (np.stack([texture[y : y + 512, x : x + 512] for x, y in random.integers(1536, size=(size, 2))]),)


def patches_and_masks(folder: Path, size: int | Path) -> tuple[NDArray[np.uint8], NDArray[np.bool_]]:
    from slideomics.slides import nuclei_mask

    (pixels,) = patches(folder, size)
    return pixels, nuclei_mask(pixels, MPP)


def grid_corners(count: int, random: np.random.Generator) -> NDArray[np.int64]:
    """Four fifths of the cells of a square grid of 1,024 px."""
    side = int(np.sqrt(count / 0.8)) + 1
    return 1024 * np.stack(np.divmod(np.sort(random.choice(side**2, count, replace=False)), side)[::-1], 1)


def grid_points(_: Path, count: int) -> tuple[NDArray[np.int64]]:
    return (grid_corners(count, np.random.default_rng(0)),)


def random_points(_: Path, count: int) -> tuple[NDArray[np.float64]]:
    return (np.random.default_rng(0).uniform(0, 1024 * np.sqrt(count / 0.8), (count, 2)),)
