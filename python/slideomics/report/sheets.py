"""A figure is a sheet of panels. Its file has them side by side; a page on a phone stacks them."""

import io
import json
from collections.abc import Iterable

import numpy as np
from PIL import Image, ImageDraw
from PIL.PngImagePlugin import PngInfo

from slideomics.report.style import (
    HALF_PX,
    SHEET_PX,
    SMALL_TEXT_PX,
    WIDEST_PANEL_PX,
    blue_to_red,
    fitted,
    font,
    text_width,
)

Box = tuple[int, int, int, int]
"""Left, top, width and height."""
LINE_PX = 32


def blank(width_px: int, height_px: int) -> tuple[Image.Image, ImageDraw.ImageDraw]:
    panel = Image.new("RGB", (width_px, height_px), "white")
    return panel, ImageDraw.Draw(panel)


def sheet(*groups: Iterable[Image.Image]) -> bytes:
    """Lay panels out like words, each group as a paragraph. Return a PNG that records their boxes."""
    placed: list[tuple[Image.Image, tuple[int, int]]] = []
    boxes: list[list[Box]] = []
    width = bottom = 1
    for group in groups:
        boxes.append([])
        x, y = 0, bottom
        for panel in group:
            if x + panel.width > SHEET_PX:
                x, y = 0, bottom
            placed.append((panel, (x, y)))
            boxes[-1].append((x, y, *panel.size))
            x += panel.width
            width, bottom = max(width, x), max(bottom, y + panel.height)
    whole, _ = blank(width, bottom)
    for panel, corner in placed:
        whole.paste(panel, corner)
    notes, file = PngInfo(), io.BytesIO()
    notes.add_text("panels", json.dumps(boxes))
    whole.save(file, "png", pnginfo=notes, compress_level=2)
    return file.getvalue()


def panels_of(image: Image.Image) -> list[list[Box]]:
    """Return the boxes of each group of an opened `sheet`."""
    return json.loads(image.info["panels"])


def heading(text: str) -> list[Image.Image]:
    """Draw a line of text. A long one comes in two halves, which a phone stacks."""
    text = fitted(text, SHEET_PX - 34)
    if text_width(text) + 30 <= WIDEST_PANEL_PX:
        return [_words(text, 6, 24)]
    # After a space or a mark near the middle, where the small gap between the halves does not show.
    middle = len(text) // 2
    marks = [at + 1 for at, letter in enumerate(text) if letter in " -._" and abs(at - middle) < middle / 5]
    cut = min(marks, key=lambda at: abs(at - middle), default=middle)
    return [_words(text[:cut], 6, 2), _words(text[cut:], 2, 24)]


def _words(text: str, before_px: int, after_px: int) -> Image.Image:
    panel, pen = blank(before_px + text_width(text) + after_px, LINE_PX)
    pen.text((before_px, LINE_PX // 2), text, "black", font(), "lm")
    return panel


def key(symbol: str, colour: str, meaning: str) -> Image.Image:
    """Draw one entry of a legend. `symbol` is text, such as "■"."""
    meaning, start = fitted(meaning, HALF_PX - 100, SMALL_TEXT_PX), text_width(symbol) + 18
    panel, pen = blank(start + text_width(meaning, SMALL_TEXT_PX) + 14, LINE_PX)
    pen.text((10, LINE_PX // 2), symbol, colour, font(), "lm")
    pen.text((start, LINE_PX // 2), meaning, "black", font(SMALL_TEXT_PX), "lm")
    return panel


def colour_scale(name: str, low: float, middle: float, high: float, *, clipped: bool = False) -> Image.Image:
    """Draw the legend of `blue_to_red`. It is `clipped` where values may lie beyond its ends."""
    start, length = text_width(name) + 45, 300
    panel, pen = blank(start + length + 60, 56)
    pen.text((6, 16), name, "black", font(), "lm")
    bar = blue_to_red(np.linspace(-1, 1, length)[None].repeat(18, 0), -1, 0, 1)
    panel.paste(Image.fromarray(bar), (start, 8))
    for step, value in enumerate((low, middle, high)):
        text = f"{('≤ ', '', '≥ ')[step] * clipped}{value:.3g}".replace("-", "−")
        pen.text((start + step * length // 2, 30), text, "black", font(SMALL_TEXT_PX), "ma")
    return panel
