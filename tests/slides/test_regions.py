import gzip
import json

import numpy as np
import pytest
from matplotlib.path import Path as Outline

from slideomics import InputError
from slideomics.slides.batch.regions import read_regions

SHAPE, BOUNDS = (40, 50), (3000, 9000, 5000, 4000)


def ring(x0, y0, x1, y1):
    return [[x0, y0], [x1, y0], [x1, y1], [x0, y1], [x0, y0]]


def polygon(*rings):
    return {"type": "Polygon", "coordinates": list(rings)}


def feature(geometry, name=None, **properties):
    properties["classification"] = name and {"name": name}
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def boxes(*corners):
    mask = np.zeros(SHAPE, bool)
    for x0, y0, x1, y1 in corners:
        mask[y0 // 100 : y1 // 100, x0 // 100 : x1 // 100] = True
    return mask


@pytest.fixture
def read(tmp_path):
    def read(document):
        content = document if isinstance(document, bytes) else json.dumps(document).encode()
        (tmp_path / "a.geojson").write_bytes(content)
        return read_regions(tmp_path / "a.geojson")

    return read


BOX = (100, 200, 2000, 1500)
SQUARE = polygon(ring(*BOX))
LINE = {"type": "LineString", "coordinates": [[0, 0], [900, 900]]}


@pytest.mark.parametrize(
    "document",
    [
        feature(SQUARE, "Region*"),
        [feature(SQUARE, "Tumor"), feature(LINE), feature(None)],
        {"type": "FeatureCollection", "features": [feature(SQUARE), feature(SQUARE)]},
        {"type": "GeometryCollection", "geometries": [LINE, SQUARE]},
        {"type": "MultiPolygon", "coordinates": [SQUARE["coordinates"]]},
        [feature(SQUARE), feature(polygon(ring(0, 0, 4000, 4000)), objectType="detection")],
        [feature(SQUARE, objectType="tile"), feature(LINE)],
        gzip.compress(json.dumps(SQUARE).encode(), mtime=0),
        json.dumps(SQUARE).encode("utf-8-sig"),
    ],
)
def test_every_form_gives_one_mask_from_the_corner_of_the_bounds(read, document):
    regions = read(document)
    np.testing.assert_array_equal(regions.mask(SHAPE, BOUNDS), boxes(BOX))
    assert regions.digest == read(SQUARE).digest != read(feature(SQUARE, "Ignore*")).digest


def test_holes_overlaps_and_ignored_classes(read):
    outer, hole, patch, ink = (0, 0, 3000, 3000), (500, 500, 2500, 2500), BOX, (0, 0, 300, 4000)
    objects = [feature(polygon(ring(*ink)), "Ignore*"), SQUARE, polygon(ring(*outer), ring(*hole))]
    expected = ((boxes(outer) & ~boxes(hole)) | boxes(patch)) & ~boxes(ink)
    np.testing.assert_array_equal(read(objects).mask(SHAPE, BOUNDS), expected)
    assert read(objects).digest == read(objects[::-1]).digest
    np.testing.assert_array_equal(read(objects[0]).mask(SHAPE, BOUNDS), ~boxes(ink))


def test_tiles_smaller_than_a_pixel_add_up(read):
    tiles = [polygon(ring(x, y, x + 50, y + 50)) for x in range(0, 400, 50) for y in range(0, 300, 50)]
    np.testing.assert_array_equal(read(tiles).mask(SHAPE, BOUNDS), boxes((0, 0, 400, 300)))


@pytest.mark.parametrize("seed", range(5))
def test_stars_that_cross_the_edge_agree_with_matplotlib(read, seed):
    angles = np.linspace(0, 2 * np.pi, 12, endpoint=False)
    radii = np.random.default_rng(seed).uniform(900, 2000, (12, 1))
    star = 1200 + radii * np.c_[np.cos(angles), np.sin(angles)]
    centres = (np.indices((400, 500)).reshape(2, -1).T[:, ::-1] + 0.5) * 10
    expected = Outline(star).contains_points(centres).reshape(400, 500)
    assert (read(polygon(star.tolist())).mask((400, 500), BOUNDS) != expected).sum() < 0.002 * expected.sum()


@pytest.mark.parametrize("box", [(3000, 9000, 4000, 9900), (4000, 0, 7000, 900), (-9e6, -9e6, 9e6, 9e6)])
def test_another_slides_regions_are_refused(read, box):
    with pytest.raises(InputError, match=r"mostly outside the slide.*5000 × 4000"):
        read(polygon(ring(*box))).mask(SHAPE, BOUNDS)


@pytest.mark.parametrize(
    ("document", "message"),
    [
        (b"<xml/>", "not valid GeoJSON"),
        (gzip.compress(b"[]" * 99, mtime=0)[:20], "cut off"),
        ({"features": []}, "'type' is missing"),
        ([3], "no feature or geometry"),
        ({"type": "Circle"}, "no type of geometry"),
        (polygon([[0, 0], [1, None], [2, 2]]), "list of x and y"),
        (polygon(*ring(*BOX)), "list of x and y"),
        ([], "no region with an area"),
        (feature(LINE), "no region with an area"),
    ],
)
def test_faults_are_named(read, document, message):
    with pytest.raises(InputError, match=f"a.geojson.*{message}"):
        read(document)
