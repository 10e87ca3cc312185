"""The leading drivers: each one's mixture against the normals, and its methylation against expression."""

from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from numpy.typing import NDArray
from PIL import Image
from scipy.special import betaln

from slideomics.errors import count
from slideomics.files.matrices import Matrix
from slideomics.methylation.drivers import Drivers, symbol_of
from slideomics.report.charts import chart
from slideomics.report.page import Block, Picture, Section
from slideomics.report.sheets import heading, key, sheet
from slideomics.report.style import BLUE, GREEN, GREY, HALF_PX, ORANGE, PALE, PINK, RED, SKY

MOST_LISTED = 25
MOST_DRAWN = 8
TITLE = "Leading drivers"
_BINS = np.linspace(0, 1, 51)
_BETA_AXIS: dict[str, Any] = {"xlabel": "Beta", "xlim": (-0.02, 1.02), "xticks": [0, 0.5, 1]}
# By the sign of the DM value. Components of one sign take these in turn.
_COLOURS = {-1: (BLUE, SKY, "#002b49"), 0: (GREY, "#3d444d", "#b4bcc6"), 1: (RED, ORANGE, PINK)}


def driver_section(
    drivers: Drivers,
    tumours: Matrix,
    normals: Matrix | None,
    expression: Matrix,
    expression_column: NDArray[np.intp],
) -> Section:
    """List and draw the drivers that follow expression most closely. Give what `find_drivers` was given."""
    if not drivers.dm_values.features:
        return Section(TITLE, ["No driver was found."])
    leading = _leading(drivers)
    meaning = (
        "With no normals, a DM value is the component's mean beta."
        if normals is None
        else "A DM value is the component's mean beta less the normals', or 0 where they do not differ."
    )
    blocks: list[Block] = [
        f"{len(leading)} of {count(len(drivers.labels), 'driver')}, by the correlation r of methylation with "
        f"expression, and one probe cluster a gene. {meaning}",
        _table(leading),
    ]
    paired = expression_column >= 0
    for rank, (name, r) in enumerate(leading.head(MOST_DRAWN).select("gene", "r").rows(), 1):
        row = tumours.features.index(name)
        betas, labels = tumours.values[row], drivers.labels[drivers.dm_values.features.index(name)]
        levels = expression.values[expression.features.index(symbol_of(name)), expression_column[paired]]
        components = drivers.components.filter(gene=name)
        colours = _colours(components["dm_value"])
        panels: list[Image.Image] = []
        with chart(panels, HALF_PX, 340) as axes:
            keys = _draw_mixture(
                axes, betas, None if normals is None else normals.values[row], components, colours
            )
        with chart(panels, HALF_PX, 340) as axes:
            axes.scatter(betas[paired], levels, s=10, c=colours[labels[paired] - 1], alpha=0.7, linewidths=0)
            axes.locator_params("y", nbins=4)
            axes.set(ylabel="Expression", **_BETA_AXIS)
        caption = f"{name}: the tumours' mixture, and expression with each tumour in its component's colour."
        figure = sheet(heading(f"{name}: r = {r:.2f}".replace("= -", "= −")), keys, panels)
        blocks.append(Picture(f"driver_{rank}", caption, figure))
    return Section(TITLE, blocks)


def _leading(drivers: Drivers) -> pl.DataFrame:
    """Return the best row of each leading gene, with its r and lists of its components' values."""
    found = drivers.components.filter("driver", pl.col("samples") > 0).sort("mean")
    rows = found.group_by("gene").agg("dm_value", "samples").join(drivers.filter, on="gene").sort("r", "gene")
    symbols = pl.Series([symbol_of(name) for name in rows["gene"]])
    return rows.filter(symbols.is_first_distinct()).head(MOST_LISTED)


def _table(leading: pl.DataFrame) -> pl.DataFrame:
    return pl.DataFrame(
        {
            "Gene": leading["gene"],
            "r": leading["r"],
            "DM values": [" / ".join(map(_signed, values)) for values in leading["dm_value"]],
            "Tumours with each": [" / ".join(f"{n:,}" for n in sizes) for sizes in leading["samples"]],
        }
    )


def _signed(dm_value: float) -> str:
    return f"{dm_value:+.2f}".replace("-", "−") if dm_value else "0"


def _colours(dm_values: pl.Series) -> NDArray[np.str_]:
    unused = {sign: iter(colours) for sign, colours in _COLOURS.items()}
    return np.array([next(unused[int(sign)]) for sign in dm_values.sign()])


def _draw_mixture(
    axes: Axes,
    betas: NDArray[np.floating],
    normals: NDArray[np.floating] | None,
    components: pl.DataFrame,
    colours: NDArray[np.str_],
) -> list[Image.Image]:
    """Return the legend."""
    heights, _ = np.histogram(betas.clip(0, 1), _BINS, density=True)
    axes.stairs(heights, _BINS, fill=True, color=PALE)
    keys = [key("■", PALE, count(len(betas), "tumour"))]
    grid, top = np.linspace(0.002, 0.998, 499), 1.15 * heights.max()
    for (weight, a, b, dm_value, samples), colour in zip(
        components.select("weight", "a", "b", "dm_value", "samples").rows(), colours, strict=True
    ):
        density = np.exp((a - 1) * np.log(grid) + (b - 1) * np.log1p(-grid) - betaln(a, b))
        axes.plot(grid, weight * density, color=colour, linewidth=2)
        # A density can be infinite at an edge, so the histogram bounds the scale.
        top = max(top, min(1.05 * weight * density.max(), 1.6 * heights.max()))
        keys.append(key("━━", colour, f"DM {_signed(dm_value)} ({samples:,})"))
    if normals is not None:
        # A rug shows two normals as truly as two hundred.
        rug = np.full(len(normals), -0.05 * top)
        axes.plot(normals, rug, "|", color=GREEN, markersize=9)
        keys.append(key("┃", GREEN, count(len(normals), "normal")))
        axes.axvline(float(normals.mean()), color=GREEN, linestyle="--", linewidth=1)
    axes.locator_params("y", nbins=4)
    axes.set(ylabel="Density", ylim=(0 if normals is None else -0.1 * top, top), **_BETA_AXIS)
    return keys
