"""The parts of a slide that a user has drawn, read from QuPath's GeoJSON."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from slideomics.errors import InputError
from slideomics.files import PathLike
from slideomics.files.text import open_text

Polygon = tuple[NDArray[np.float64], ...]
"""An outline and then its holes, each as rows of x and y."""

_DETECTIONS = {"detection", "tile", "cell", "PathDetectionObject", "PathTileObject", "PathCellObject"}
_NO_AREA = {"Point", "MultiPoint", "LineString", "MultiLineString"}
_FARTHEST_PX = 1e8
_DRAWN_PX = 2**24
_REMEDY = "In QuPath, use File > Export objects as GeoJSON."


@dataclass(frozen=True, eq=False)
class Regions:
    """Polygons in level-0 pixels from the corner of the slide's bounds."""

    path: Path
    kept: tuple[Polygon, ...]
    """If there are none, the whole slide is kept."""
    ignored: tuple[Polygon, ...]

    @property
    def digest(self) -> str:
        """A hash that names, colours, the order of the objects and the file's format do not change."""
        shapes = [
            sorted({json.dumps([ring.tolist() for ring in polygon]) for polygon in polygons})
            for polygons in (self.kept, self.ignored)
        ]
        return hashlib.sha256(json.dumps(shapes).encode()).hexdigest()

    def mask(self, shape: Sequence[int], bounds_px: Sequence[float]) -> NDArray[np.bool_]:
        """Mark the regions on an overview of `shape` (height, width) of the bounds (x, y, width, height)."""
        size = np.array(bounds_px[2:], np.float64)
        self._check_inside(size)
        mask = np.full((shape[0], shape[1]), not self.kept)
        pixels = np.array(mask.shape[::-1])
        for polygons, value in ((self.kept, True), (self.ignored, False)):
            # Shares are added up, so that tiles smaller than a pixel still cover it together.
            covered = np.zeros(mask.shape, np.float32)
            for polygon in polygons:
                rings = [ring * pixels / size for ring in polygon]
                low = np.clip(np.floor(rings[0].min(0)), 0, pixels).astype(int)
                high = np.clip(np.ceil(rings[0].max(0)), 0, pixels).astype(int)
                if (high > low).all():
                    shares = _shares([ring - low for ring in rings], *(high - low).tolist())
                    covered[low[1] : high[1], low[0] : high[0]] += shares
            mask[covered >= 0.5] = value
        return mask

    def _check_inside(self, size: NDArray[np.float64]) -> None:
        polygons = self.kept or self.ignored
        areas = np.array([_area(polygon[0]) for polygon in polygons])
        if areas @ [_share_inside(polygon[0], size) for polygon in polygons] < areas.sum() / 2:
            corners = np.concatenate([polygon[0] for polygon in polygons])
            (left, top), (right, bottom) = corners.min(0), corners.max(0)
            raise InputError(
                f"{self.path}: the regions lie mostly outside the slide. They run from ({left:.0f}, "
                f"{top:.0f}) to ({right:.0f}, {bottom:.0f}), and the slide is {size[0]:.0f} × {size[1]:.0f} "
                "px. Give this slide's own regions, in full-resolution pixels."
            )


def read_regions(path: PathLike) -> Regions:
    """Read the annotations with an area or, if there are none, the detections and tiles."""
    path = Path(path)
    with open_text(path) as file:
        text = file.read()
    try:
        found = [
            (detection, ignored, polygon)
            for geometry, detection, ignored in _objects(json.loads(text))
            for polygon in _polygons(geometry)
            if _area(polygon[0]) > 0
        ]
    except (ValueError, TypeError, AttributeError, KeyError, OverflowError, RecursionError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise InputError(f"{path} is not valid GeoJSON ({cause}). {_REMEDY}") from error
    if not found:
        raise InputError(f"{path} holds no region with an area; lines and points have none. {_REMEDY}")
    found = [each for each in found if not each[0]] or found
    return Regions(
        path,
        kept=tuple(polygon for _, ignored, polygon in found if not ignored),
        ignored=tuple(polygon for _, ignored, polygon in found if ignored),
    )


def _objects(node: Any) -> Iterator[tuple[Any, bool, bool]]:
    """Yield each geometry, whether it is a detection, and whether its class is one to ignore."""
    if not isinstance(node, list | dict):
        raise ValueError(f"{node!r:.40} is no feature or geometry")
    if isinstance(node, list) or node["type"] == "FeatureCollection":
        for each in node if isinstance(node, list) else node["features"]:
            yield from _objects(each)
    elif node["type"] != "Feature":
        yield node, False, False
    else:
        properties = node.get("properties") or {}
        # Old versions of QuPath gave the type as the id.
        kind = properties.get("objectType") or properties.get("object_type") or node.get("id")
        if node["geometry"]:
            yield node["geometry"], kind in _DETECTIONS, _is_ignored(properties.get("classification") or {})
        yield from _objects(properties.get("childObjects", []))


def _is_ignored(classification: Any) -> bool:
    if isinstance(classification, dict):
        classification = ":".join(classification.get("names") or [classification.get("name") or ""])
    names = [name.strip() for name in str(classification).split(":")]
    return any(name.endswith("*") and name != "Region*" for name in names)


def _polygons(geometry: Any) -> Iterator[Polygon]:
    kind = geometry["type"]
    if kind == "GeometryCollection":
        for each in geometry["geometries"]:
            yield from _polygons(each)
    elif kind in ("Polygon", "MultiPolygon"):
        for rings in [geometry["coordinates"]] if kind == "Polygon" else geometry["coordinates"]:
            if rings and rings[0]:
                yield tuple(_ring(ring) for ring in rings if ring)
    elif kind not in _NO_AREA:
        raise ValueError(f"{kind!r:.40} is no type of geometry")


def _ring(points: Any) -> NDArray[np.float64]:
    ring = np.array(points, np.float64)
    if ring.ndim != 2 or ring.shape[1] < 2 or not (np.abs(ring[:, :2]) < _FARTHEST_PX).all():
        raise ValueError("a polygon's ring must be a list of x and y in pixels")
    return ring[:, :2]


def _area(ring: NDArray[np.float64]) -> float:
    x, y = (ring - ring[0]).T
    return abs(float(x[:-1] @ y[1:] - x[1:] @ y[:-1])) / 2


def _shares(rings: Sequence[NDArray[np.float64]], width: int, height: int) -> NDArray[np.floating]:
    """Return how much of each pixel a polygon covers."""
    # Pillow fills every pixel that an outline touches, so it draws on finer ones.
    fine = int(np.clip(np.sqrt(_DRAWN_PX / (width * height)), 1, 16))
    picture = Image.new("L", (width * fine, height * fine))
    brush = ImageDraw.Draw(picture)
    for number, ring in enumerate(rings):
        if len(ring) > 2:
            brush.polygon(np.floor(ring * fine).ravel().tolist(), fill=0 if number else 255)
    return np.asarray(picture.reduce(fine), np.float32) / 255


def _share_inside(outline: NDArray[np.float64], size: NDArray[np.float64], steps: int = 64) -> float:
    low, high = outline.min(0), outline.max(0)
    if (low >= 0).all() and (high <= size).all():
        return 1.0
    shares = _shares([(outline - low) * steps / (high - low)], steps, steps)
    centres = low + (np.arange(steps)[:, None] + 0.5) * (high - low) / steps
    across, down = ((centres >= 0) & (centres <= size)).T
    return float(shares[np.ix_(down, across)].sum() / shares.sum())
