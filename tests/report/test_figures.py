"""Sheets of panels, and what is drawn on them without matplotlib."""

import io
import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from scipy.cluster.hierarchy import dendrogram, ward

from feature_cohorts import planted_slide
from slideomics.report.cluster_maps import Side, cluster_map
from slideomics.report.heatmaps import Heatmap
from slideomics.report.page import Page, Picture, Section
from slideomics.report.sheets import colour_scale, heading, panels_of, sheet
from slideomics.report.style import HALF_PX, SHEET_PX, WIDEST_PANEL_PX, fitted, text_width

DEEP_BLUE, DEEP_RED = (58, 76, 192), (179, 3, 38)


def cut_up(png):
    image = Image.open(io.BytesIO(png))
    return [[np.asarray(image)[y : y + h, x : x + w] for x, y, w, h in group] for group in panels_of(image)]


def test_a_sheet_gives_back_every_panel():
    random = np.random.default_rng(0)
    groups = [
        [random.integers(0, 255, (*random.integers(1, (40, 700)), 3), np.uint8) for _ in range(size)]
        for size in (1, 0, 9, 3)
    ]
    png = sheet(*(map(Image.fromarray, group) for group in groups))
    np.testing.assert_equal(cut_up(png), groups)
    assert Image.open(io.BytesIO(png)).width <= SHEET_PX


def test_a_photograph_is_compressed_in_the_page_but_not_in_its_file(tmp_path):
    png = sheet([Image.fromarray(np.random.default_rng(0).integers(100, 130, (500, 500, 3), np.uint8))])
    Page("", [], [Section("", [Picture("noise", "", png)])]).write(tmp_path)
    assert (tmp_path / "figures/noise.png").read_bytes() == png
    assert (tmp_path / "report.html").stat().st_size < len(png) / 2


def test_a_long_name_keeps_both_ends():
    short = fitted("TCGA-" + "x" * 5000 + "\n-DX2", 200)
    assert short.startswith("TCGA-") and short.endswith("-DX2") and text_width(short) <= 200
    assert fitted("TP53", 200) == "TP53"


def test_a_tcga_slide_name_is_drawn_whole_in_panels_that_fit_a_phone():
    name = "TCGA-A3-3322-01Z-00-DX1.b53a9d8a-2374-643c-0433-05819c0b942c"
    widths = [part.width for part in heading(name)]
    assert sum(widths) > text_width(name) and max(widths) <= WIDEST_PANEL_PX


@pytest.mark.parametrize("limit", [0.00123, 7.06, 1234])
def test_the_ends_of_a_colour_scale_fit_under_a_heatmap(limit):
    scale = colour_scale("Patch log odds", -limit, 0, limit, clipped=True)
    assert scale.width <= HALF_PX and (np.asarray(scale)[:, [0, -1]] == 255).all()


def test_a_tree_is_scipys_dendrogram():
    tree = ward(np.random.default_rng(0).normal(size=(30, 4)))
    reference, links = dendrogram(tree, no_plot=True), Side(tree).links(300)
    by_height = np.argsort(np.array(reference["dcoord"])[:, 1])
    np.testing.assert_allclose(links[..., 0], np.array(reference["icoord"])[by_height])
    assert (
        np.corrcoef(links[..., 1].ravel(), np.ravel(np.array(reference["dcoord"])[by_height]))[0, 1] < -0.9999
    )


def test_the_strips_of_a_cluster_map_lie_beside_their_own_cells():
    high_rows, high_columns = np.arange(40) % 4 == 1, np.arange(3000) % 3 == 0
    values = np.where(np.outer(high_rows, high_columns), 1.0, -1.0)
    rows, columns = (
        Side(ward(high[:, None] * 1.0), np.where(high, marked, "#888888").tolist())
        for high, marked in ((high_rows, "#00ff00"), (high_columns, "#ffff00"))
    )
    pixels = np.asarray(cluster_map(values, (-1, 0, 1), rows, columns, ["a"] * 40, "b", 200))
    red, green, yellow = ((pixels == colour).all(2) for colour in (DEEP_RED, (0, 255, 0), (255, 255, 0)))
    assert red.sum() / (pixels == DEEP_BLUE).all(2).sum() == pytest.approx(1 / 11, rel=0.03)
    assert (red.any(1) != green.any(1)).sum() <= 1 and (red.any(0) != yellow.any(0)).sum() <= 1


@pytest.mark.parametrize(("across", "down"), [(2, 1), (9, 6), (250, 200), (3000, 1), (2, 900)])
def test_a_heatmap_is_red_where_the_scores_are_high(across, down):
    cells = np.stack(np.divmod(np.arange(across * down), down), 1)
    slide = replace(planted_slide("s", 0, np.random.default_rng(0))[0], coords=5000 + 1024 * cells)
    heatmap = Heatmap(slide, "t", np.where(cells[:, 0] < across / 2, 9.0, -9.0), 3)
    _, (_, painted), _ = cut_up(heatmap.picture("s", None, None))
    # The colour scale is below.
    redness = painted[:-88, :, 0].astype(int) - painted[:-88, :, 2]
    red, blue = (np.flatnonzero(found.any(0)) for found in (redness > 50, redness < -50))
    assert len(red) and len(blue) and red.max() < blue.min()


def test_geojson_takes_any_target_name_and_counts_from_the_bounds():
    slide = replace(planted_slide("s", 0, np.random.default_rng(0), 3)[0], bounds_px=(0, -0.5, 9000, 9000))
    name = '"{a}\\ é'
    tiles = json.loads(Heatmap(slide, name, np.array([-9, 1e-9, 3.14159]), 3).geojson())["features"]
    assert len(tiles) == 3 and tiles[2] == {
        "type": "Feature",
        "geometry": {
            "type": "Polygon",
            "coordinates": [[[0, 2048.5], [1024, 2048.5], [1024, 3072.5], [0, 3072.5], [0, 2048.5]]],
        },
        "properties": {
            "objectType": "tile",
            "color": [*DEEP_RED],
            "measurements": {f"{name} log odds": 3.1416},
        },
    }
