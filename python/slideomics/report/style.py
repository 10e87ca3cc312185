"""One look for all figures: colours that colour-blind readers can tell apart, one font, a few widths."""

from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import ImageFont

# Okabe and Ito's palette.
BLUE, RED, GREEN, ORANGE, PINK, SKY = COLOURS = (
    "#0072b2",
    "#d55e00",
    "#009e73",
    "#e69f00",
    "#cc79a7",
    "#56b4e9",
)
GREY, PALE = "#7a8490", "#d9dde2"

TEXT_PX, SMALL_TEXT_PX = 20, 18
SHEET_PX = 1170
HALF_PX, THIRD_PX = SHEET_PX // 2, SHEET_PX // 3
WIDEST_PANEL_PX = 680
"""On a phone, the text of a wider panel would be too small to read."""

Pixels = NDArray[np.uint8]


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def blue_to_red(values: ArrayLike, low: float, middle: float, high: float) -> Pixels:
    """Return an RGB colour for each value: blue up to `low`, grey at `middle`, and red from `high`."""
    from matplotlib import colormaps

    shares = np.interp(np.asarray(values), (low, middle, high), (0, 0.5, 1))
    return colormaps["coolwarm"](shares, bytes=True)[..., :3]


@cache
def font(size_px: int = TEXT_PX) -> ImageFont.FreeTypeFont:
    """Return the charts' font, for Pillow."""
    from matplotlib import get_data_path

    file = Path(get_data_path(), "fonts/ttf/DejaVuSans.ttf")
    return ImageFont.truetype(file, size_px, layout_engine=ImageFont.Layout.BASIC)


def text_width(text: str, size_px: int = TEXT_PX) -> int:
    return round(font(size_px).getlength(text))


def fitted(text: str, width_px: int, size_px: int = TEXT_PX) -> str:
    """Put a text on one line, and cut out its middle if it is too wide: names differ at either end."""
    shown = text = " ".join(text.split())
    kept = min(len(text), width_px // 5) // 2
    while kept and text_width(shown, size_px) > width_px:
        shown, kept = f"{text[:kept]}…{text[-kept:]}", kept - 1
    return shown
