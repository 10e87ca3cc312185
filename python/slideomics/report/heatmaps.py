"""A slide's patch scores as a picture, and as GeoJSON for QuPath."""

import json
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from slideomics.report.sheets import LINE_PX, blank, colour_scale, heading, key, sheet
from slideomics.report.style import HALF_PX, SHEET_PX, SMALL_TEXT_PX, Pixels, blue_to_red, fitted, font
from slideomics.slides.feature_file import SlideFeatures

REGIONS_A_SIDE = 3
REGION_PX = 256
_MAP_PX = HALF_PX - 12, 700
"""The greatest width and height."""
_ABOVE_PX, _BELOW_PX = 8, 56 + LINE_PX
_OPACITY = 0.75


@dataclass(frozen=True, eq=False)
class Heatmap:
    slide: SlideFeatures
    target: str
    log_odds: NDArray[np.floating]
    """One for each patch."""
    limit: float
    """The log odds at either end of the colour scale. A model has one, so its slides can be compared."""
    classes: tuple[str, str] = "negative", "positive"

    @cached_property
    def side_px(self) -> float:
        """A patch's side; in a file that does not state it, the commonest step to the nearest patch."""
        if self.slide.patch_side_px:
            return self.slide.patch_side_px
        from scipy.spatial import KDTree

        # Not the least step along an axis: each piece of tissue may have a grid of its own.
        corners = np.unique(self.slide.coords, axis=0)
        if len(corners) < 2:
            return 1.0
        nearest = KDTree(corners).query(corners, [2], p=np.inf)[0]
        steps, counts = np.unique(nearest, return_counts=True)
        return float(steps[counts.argmax()])

    @property
    def bounds_px(self) -> tuple[float, float, float, float]:
        if self.slide.bounds_px:
            return self.slide.bounds_px
        x, y = self.slide.coords.min(0)
        width, height = np.ptp(self.slide.coords, 0) + self.side_px
        return x, y, width, height

    @cached_property
    def colours(self) -> Pixels:
        return blue_to_red(self.log_odds, -self.limit, 0, self.limit)

    def telling_patches(self) -> NDArray[np.intp]:
        """Return the highest-scoring patches and the lowest, from high to low."""
        order = np.argsort(-self.log_odds, kind="stable")
        return (
            order
            if len(order) <= 2 * REGIONS_A_SIDE
            else np.r_[order[:REGIONS_A_SIDE], order[-REGIONS_A_SIDE:]]
        )

    def geojson(self) -> str:
        """Return a tile for each patch. QuPath counts from the corner of the slide's bounds."""
        corners = self.slide.coords - np.array(self.slide.bounds_px or (0, 0))[:2]
        edges = (map(str, column.tolist()) for column in (*corners.T, *(corners + round(self.side_px, 2)).T))
        name = json.dumps(f"{self.target} log odds")
        # As text, which takes a fraction of the time and memory of a tree of objects.
        tiles = ",".join(
            '{"type":"Feature","geometry":{"type":"Polygon","coordinates":'
            f"[[[{x0},{y0}],[{x1},{y0}],[{x1},{y1}],[{x0},{y1}],[{x0},{y0}]]]}},"
            f'"properties":{{"objectType":"tile","color":[{red},{green},{blue}],'
            f'"measurements":{{{name}:{score:.4f}}}}}}}'
            for x0, y0, x1, y1, red, green, blue, score in zip(
                *edges, *self.colours.T.tolist(), self.log_odds.tolist(), strict=True
            )
        )
        return f'{{"type":"FeatureCollection","features":[{tiles}]}}'

    def picture(self, title: str, overview: Pixels | None, regions: list[Pixels] | None) -> bytes:
        """Draw the slide, its heatmap, and below them the `telling_patches`: `regions`, or else crops."""
        telling = self.telling_patches()
        if regions is None and overview is not None:
            regions = [self._crop(overview, corner) for corner in self.slide.coords[telling]]
        left, top, width, height = self.bounds_px
        zoom = min(_MAP_PX[0] / width, _MAP_PX[1] / height)
        size = max(1, round(width * zoom)), max(1, round(height * zoom))
        tissue = (
            Image.new("RGB", size, "#f0f0f0")
            if overview is None
            else Image.fromarray(overview).resize(size, Image.Resampling.BILINEAR)
        )
        corners = self.slide.coords - (left, top)
        boxes = np.rint(np.hstack([corners, corners + self.side_px]) * zoom).astype(int)
        # Pillow counts both ends.
        boxes[:, 2:] = np.maximum(boxes[:, :2], boxes[:, 2:] - 1)
        maps = [blank(HALF_PX, size[1] + _ABOVE_PX + _BELOW_PX)[0] for _ in range(2)]
        corner = (HALF_PX - size[0]) // 2, _ABOVE_PX
        maps[0].paste(tissue, corner)
        maps[1].paste(_painted(tissue, boxes, self.colours), corner)
        _number(maps[0], boxes[telling] + corner * 2)
        if self.slide.slide_mpp:
            _add_scale_bar(maps[0], self.slide.slide_mpp / zoom)
        self._add_legend(maps[1])
        enlarged = [
            _framed(pixels, f"{number}: {self.log_odds[patch]:+z.1f}", self.colours[patch])
            for number, (patch, pixels) in enumerate(zip(telling, regions or (), strict=False), 1)
        ]
        return sheet([part for line in title.splitlines() for part in heading(line)], maps, enlarged)

    def _add_legend(self, panel: Image.Image) -> None:
        scale = colour_scale("Patch log odds", -self.limit, 0, self.limit, clipped=True)
        panel.paste(scale, (HALF_PX - scale.width, panel.height - _BELOW_PX))
        blue, red = (
            key("■", f"#{colour.tobytes().hex()}", f"for “{fitted(name, 180, SMALL_TEXT_PX)}”")
            for colour, name in zip(blue_to_red([-1, 1], -1, 0, 1), self.classes, strict=True)
        )
        right = HALF_PX - red.width
        panel.paste(red, (right, panel.height - LINE_PX))
        panel.paste(blue, (min(right - blue.width, HALF_PX // 3), panel.height - LINE_PX))

    def _crop(self, overview: Pixels, corner: NDArray[np.int64]) -> Pixels:
        left, top, width, _ = self.bounds_px
        x, y = corner - (left, top)
        box = np.array([x, y, x + self.side_px, y + self.side_px]) * overview.shape[1] / width
        return np.asarray(
            Image.fromarray(overview).transform(
                (REGION_PX,) * 2, Image.Transform.EXTENT, tuple(box), Image.Resampling.BICUBIC
            )
        )


def _painted(tissue: Image.Image, boxes: NDArray[np.int64], colours: Pixels) -> Image.Image:
    # On grey, so that the stain's pink is not taken for a score.
    grey = tissue.convert("L").convert("RGB")
    painted = grey.copy()
    pen = ImageDraw.Draw(painted)
    for box, colour in zip(boxes.tolist(), colours.tolist(), strict=True):
        pen.rectangle(box, tuple(colour))
    return Image.blend(grey, painted, _OPACITY)


def _number(panel: Image.Image, boxes: NDArray[np.int64]) -> None:
    """Outline and number the boxes. The numbers of small ones step aside, so that none hides another."""
    pen, step = ImageDraw.Draw(panel), SMALL_TEXT_PX + 4
    middles = (boxes[:, :2] + boxes[:, 2:]) // 2
    small = boxes[0, 2] - boxes[0, 0] < 1.3 * step
    around = step * np.array([(x, y) for y in (-1, 1, -2, 2, 0) for x in (0, 1, -1, 2, -2)])
    places = middles[:0] if small else middles
    for middle in middles if small else ():
        near = (middle + around).clip(step // 2, np.subtract(panel.size, step // 2))
        room = np.abs(near[:, None] - np.r_[middles, places]).max(2).min(1)
        places = np.r_[places, near[None, room.clip(max=step).argmax()]]
    for box, middle, place in zip(boxes.tolist(), middles.tolist(), places.tolist(), strict=True):
        pen.rectangle(np.add(box, (-1, -1, 1, 1)).tolist(), outline="black", width=2)
        pen.line(middle + place, "black")
    for number, (x, y) in enumerate(places.tolist(), 1):
        pen.rectangle((x - 8, y - 10, x + 8, y + 9), "white")
        pen.text((x, y), str(number), "black", font(SMALL_TEXT_PX), "mm")


def _add_scale_bar(panel: Image.Image, mpp: float) -> None:
    pen, y = ImageDraw.Draw(panel), panel.height - _BELOW_PX + 16
    length_um = 10 ** np.floor(np.log10(panel.width * mpp / 3))
    text = f"{length_um / 1000:g} mm" if length_um >= 1000 else f"{length_um:g} µm"
    pen.line((6, y, 6 + length_um / mpp, y), "black", 4)
    pen.text((14 + length_um / mpp, y), text, "black", font(SMALL_TEXT_PX), "lm")


def _framed(pixels: Pixels, title: str, colour: Pixels) -> Image.Image:
    side = SHEET_PX // (2 * REGIONS_A_SIDE)
    panel, pen = blank(side, side + LINE_PX)
    pen.text((side // 2, 8), title.replace("-", "−"), "black", font(), "ma")
    pen.rectangle((4, LINE_PX + 4, side - 5, LINE_PX + side - 5), tuple(colour.tolist()))
    inner = Image.fromarray(pixels).resize((side - 20,) * 2, Image.Resampling.BILINEAR)
    panel.paste(inner, (10, LINE_PX + 10))
    return panel
