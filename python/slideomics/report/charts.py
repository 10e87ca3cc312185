"""Panels with axes, which matplotlib draws."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from PIL import Image

from slideomics.report.style import GREY, SMALL_TEXT_PX, TEXT_PX, THIRD_PX, fitted, text_width

if TYPE_CHECKING:
    from matplotlib.axes import Axes

DPI = 130
POINTS_A_PX = 72 / DPI
DASHES: dict[str, Any] = {"linestyle": "--", "color": GREY, "linewidth": 1}
"""For a line of reference."""
BELOW_PX = 66
"""The room for the ticks and the name of the x axis."""
_RIGHT_PX = 34
_SETTINGS: dict[Any, Any] = {
    "font.family": "DejaVu Sans",
    **dict.fromkeys(["font.size", "axes.titlesize", "axes.labelsize"], TEXT_PX * POINTS_A_PX),
    **dict.fromkeys(["xtick.labelsize", "ytick.labelsize"], SMALL_TEXT_PX * POINTS_A_PX),
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "axes.titley": 1,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    # A user's "$" is no formula.
    "text.parse_math": False,
}


@contextmanager
def chart(
    panels: list[Image.Image], width_px: int = THIRD_PX, height_px: int = 380, title: str = ""
) -> Iterator["Axes"]:
    """Give axes to draw on, and add the finished chart to `panels`."""
    from matplotlib import rc_context
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    with rc_context(_SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure = Figure((width_px / DPI, height_px / DPI), DPI, facecolor="white")
        canvas, axes = FigureCanvasAgg(figure), figure.add_axes((0.2, 0.2, 0.7, 0.7))
        yield axes
        _lay_out(axes, width_px, height_px, title)
        canvas.draw()
    panels.append(Image.frombuffer("RGBA", canvas.get_width_height(), canvas.buffer_rgba()).convert("RGB"))


def _lay_out(axes: "Axes", width_px: int, height_px: int, title: str) -> None:
    """Leave room for the text around the axes. A layout engine would take longer than all the drawing."""
    ticks = axes.yaxis.get_major_formatter().format_ticks(list(axes.get_yticks()))
    left = max((text_width(tick, SMALL_TEXT_PX) for tick in ticks), default=0) + 22
    left += 28 if axes.get_ylabel() else 0
    across, up = width_px - left - _RIGHT_PX, height_px - BELOW_PX - (42 if title else 16)
    axes.set_position((left / width_px, BELOW_PX / height_px, across / width_px, up / height_px))
    axes.xaxis.set_label_coords(0.5, -36 / up)
    axes.yaxis.set_label_coords((28 - left) / across, 0.5)
    axes.set_title(fitted(title, across))


def name_rows(axes: "Axes", names: Sequence[str], width_px: int) -> None:
    """Name the rows at y = 0, 1, ..., from the top down."""
    axes.set_yticks(range(len(names)), [fitted(name, width_px, SMALL_TEXT_PX) for name in names])
    axes.set_ylim(len(names) - 0.5, -0.5)


def draw_boxes(axes: "Axes", values: Any, colour: str, **options: Any) -> dict[str, Any]:
    """Draw a horizontal box plot of each of `values`."""
    return axes.boxplot(
        values,
        orientation="horizontal",
        manage_ticks=False,
        patch_artist=True,
        showcaps=False,
        boxprops={"facecolor": colour},
        medianprops={"color": "black"},
        flierprops={"markersize": 2.5, "markerfacecolor": colour, "markeredgecolor": "none"},
        **options,
    )
