"""The picture by which a person checks what was cut from a slide."""

import io
import math
import textwrap
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageColor, ImageDraw, ImageFont

from slideomics.files.atomic import write_durably
from slideomics.slides.batch.cutting import Cut
from slideomics.slides.pixels import on_white

PICTURE_PX = 1400
MIN_WIDTH_PX = 720
MARGIN_PX = 12
FONT_PX = 16
LINE_PX = 22
# Okabe and Ito's green and orange, which the colour-blind can tell apart.
TISSUE, INK, PATCHES, TEXT, TROUBLE = "#009e73", "#e69f00", "#102a83", "#202020", "#c00000"
# Pillow's built-in font has little beyond ASCII.
PLAIN = str.maketrans({"µ": "u", "×": "x"})


def write_qc(
    path: Path, title: str, trouble: str | None, overview: NDArray[np.uint8] | None, cut: Cut | None
) -> None:
    """Save the overview with its tissue, ink and patches, under a title and any `trouble`."""
    picture = Image.new("RGB", (0, 0)) if overview is None else _fitted(on_white(Image.fromarray(overview)))
    if cut:
        _draw_cut(picture, cut)
    width = max(picture.width, MIN_WIDTH_PX)
    lines = _wrapped(title, TEXT, width) + _wrapped(trouble or "", TROUBLE, width)
    top = 2 * MARGIN_PX + LINE_PX * (len(lines) + bool(cut))
    page = Image.new("RGB", (width, top + picture.height), "white")
    page.paste(picture, (0, top))
    pen = ImageDraw.Draw(page)
    pen.font = ImageFont.load_default(FONT_PX)
    for row, (line, colour) in enumerate(lines):
        pen.text((MARGIN_PX, MARGIN_PX + row * LINE_PX), line, colour)
    if cut:
        um_per_px = cut.slide_mpp * cut.bounds_px[2] / picture.width
        _draw_key(pen, MARGIN_PX + len(lines) * LINE_PX, width, um_per_px)
    page.save(content := io.BytesIO(), "JPEG", quality=85, subsampling=0)
    write_durably(path, content.getbuffer())


def _fitted(picture: Image.Image) -> Image.Image:
    longest = max(picture.size)
    zoom = min(max(longest, MIN_WIDTH_PX), PICTURE_PX) / longest
    width, height = (max(1, round(side * zoom)) for side in picture.size)
    return picture.resize((width, height), Image.Resampling.BILINEAR)


def _wrapped(text: str, colour: str, width_px: int) -> list[tuple[str, str]]:
    parts, characters = text.translate(PLAIN).splitlines(), int(width_px / FONT_PX * 1.6)
    return [(line, colour) for part in parts for line in textwrap.wrap(part, characters)]


def _draw_cut(picture: Image.Image, cut: Cut) -> None:
    ink, tissue = (
        Image.fromarray(mask).resize(picture.size, Image.Resampling.NEAREST).convert("L")
        for mask in (cut.tissue.ink, cut.tissue.mask)
    )
    picture.paste(ImageColor.getrgb(INK), mask=ink.point(lambda value: value * 2 // 3))
    x, y, width, height = cut.bounds_px
    zoom = np.array([picture.width / width, picture.height / height])
    pen = ImageDraw.Draw(picture)
    for coords, fill in ((cut.coords, None), (cut.damaged, TROUBLE)):
        corners = coords - np.array([x, y])
        for box in np.hstack([corners * zoom, (corners + cut.patch_side_px) * zoom]).round().tolist():
            pen.rectangle(box, fill, PATCHES)
    picture.paste(ImageColor.getrgb(TISSUE), mask=_outline(tissue))


def _outline(mask: Image.Image) -> Image.Image:
    """Mark the pixels on either side of the mask's edge."""
    shifts = [(1, 0), (-1, 0), (0, 1), (0, -1)]
    padded = np.pad(np.asarray(mask), 1, mode="edge")
    return Image.fromarray(
        np.any([np.roll(padded, shift, (0, 1)) != padded for shift in shifts], axis=0)[1:-1, 1:-1]
    )


def _draw_key(pen: ImageDraw.ImageDraw, y: int, width_px: int, um_per_px: float) -> None:
    x = float(MARGIN_PX)
    for name, colour in (("tissue", TISSUE), ("ink, dropped", INK), ("patches", PATCHES)):
        pen.rectangle((x, y + 4, x + 12, y + 16), colour)
        pen.text((x + 18, y), name, TEXT)
        x += pen.textlength(name) + 40
    length_um = _round_down(um_per_px * width_px / 4)
    right = width_px - MARGIN_PX
    left = right - length_um / um_per_px
    pen.rectangle((left, y + 8, right, y + 12), TEXT)
    label = f"{length_um / 1000:g} mm" if length_um >= 100 else f"{length_um:g} um"
    pen.text((left - 8, y), label, TEXT, anchor="ra")


def _round_down(length: float) -> float:
    power = 10.0 ** math.floor(math.log10(length))
    return max(step * power for step in (0.5, 1, 2, 5) if step * power <= length)
