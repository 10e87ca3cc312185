"""A matrix as a heatmap, with the trees of its rows and columns."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageColor
from scipy.cluster.hierarchy import leaves_list

from slideomics.report.sheets import LINE_PX, blank
from slideomics.report.style import SMALL_TEXT_PX, WIDEST_PANEL_PX, blue_to_red, fitted, font, text_width

_TREE_PX, _STRIP_PX, _NAME_PX = 70, 18, 190


@dataclass(frozen=True, eq=False)
class Side:
    """The rows or the columns of a matrix."""

    tree: NDArray[np.float64]
    """SciPy's linkage matrix."""
    colours: Sequence[str] = ()
    """One for each, shown as a strip beside the map."""

    @property
    def order(self) -> NDArray[np.intp]:
        return leaves_list(self.tree).astype(np.intp) if len(self.tree) else np.zeros(1, np.intp)

    def links(self, length_px: int) -> NDArray[np.float64]:
        """Return the four corners of each link, in pixels along the side and from the tree's root.

        SciPy's `dendrogram` recurses once for each level, which a tree of many equal genes overflows.
        """
        places = ((np.argsort(self.order) + 0.5) * length_px / (len(self.tree) + 1)).tolist()
        depths, links = [_TREE_PX - 3.0] * len(places), []
        tallest = self.tree[:, 2].max(initial=0) or 1
        for first, second, height, _ in self.tree.tolist():
            a, b, depth = int(first), int(second), _TREE_PX - 3 - (_TREE_PX - 8) * height / tallest
            links.append([places[a], depths[a], places[a], depth, places[b], depth, places[b], depths[b]])
            places.append((places[a] + places[b]) / 2)
            depths.append(depth)
        return np.reshape(links, (-1, 4, 2))

    def strip(self, length_px: int) -> Image.Image:
        colours = np.array([[ImageColor.getrgb(self.colours[at]) for at in self.order]], np.uint8)
        return Image.fromarray(colours).resize((length_px, _STRIP_PX - 3), Image.Resampling.BOX)


def cluster_map(
    values: NDArray[np.floating],
    scale: tuple[float, float, float],
    rows: Side,
    columns: Side,
    row_names: Sequence[str],
    columns_name: str,
    height_px: int,
) -> Image.Image:
    """`scale` is that of `blue_to_red`. Rows of one name, which must be neighbours, are named once."""
    names = {name: fitted(name, _NAME_PX, SMALL_TEXT_PX) for name in set(row_names)}
    beside = max(text_width(name, SMALL_TEXT_PX) for name in names.values()) + 12
    left, top = _TREE_PX + _STRIP_PX * bool(rows.colours), _TREE_PX + _STRIP_PX * bool(columns.colours)
    width = WIDEST_PANEL_PX - left - beside
    panel, pen = blank(WIDEST_PANEL_PX, top + height_px + LINE_PX)

    cells = Image.fromarray(values[np.ix_(rows.order, columns.order)].astype(np.float32))
    shown = np.asarray(cells.resize((width, height_px), Image.Resampling.BOX))
    panel.paste(Image.fromarray(blue_to_red(shown, *scale)), (left, top))
    links = np.r_[np.add(columns.links(width), (left, 0)), np.add(rows.links(height_px), (top, 0))[..., ::-1]]
    for link in links.reshape(-1, 8).tolist():
        pen.line(link, "#333333")
    if columns.colours:
        panel.paste(columns.strip(width), (left, _TREE_PX))
    if rows.colours:
        panel.paste(rows.strip(height_px).transpose(Image.Transpose.TRANSPOSE), (_TREE_PX, top))

    ordered, free_from = np.array(row_names)[rows.order], 0.0
    for name in dict.fromkeys(ordered):
        y = top + (np.flatnonzero(ordered == name).mean() + 0.5) * height_px / len(ordered)
        if y >= free_from:
            pen.text((left + width + 6, y), names[name], "black", font(SMALL_TEXT_PX), "lm")
            free_from = y + SMALL_TEXT_PX
    pen.text((left + width // 2, top + height_px + 4), columns_name, "black", font(), "ma")
    return panel
