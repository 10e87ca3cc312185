import numpy as np
import pytest
from PIL import Image, ImageColor

from slideomics.slides.batch import qc
from slideomics.slides.batch.cutting import Cut
from slideomics.slides.tissue import Tissue


def test_marks_lie_where_the_bounds_put_them(tmp_path):
    mask, ink = np.zeros((2, 500, 1000), bool)
    mask[100:300, 100:300], ink[400:450, 800:900] = True, True
    cut = Cut(Tissue(mask, ink), np.array([[8000, 10000]]), 1000, (3000, 9000, 10000, 5000), 0.5)
    qc.write_qc(tmp_path / "a.jpg", "a", None, np.zeros((500, 1000, 4), np.uint8), cut)
    page = np.asarray(Image.open(tmp_path / "a.jpg"))
    picture = page[-500:]
    np.testing.assert_allclose(picture[200, 100], ImageColor.getrgb(qc.TISSUE), atol=30)
    np.testing.assert_allclose(picture[150, 500], ImageColor.getrgb(qc.PATCHES), atol=30)
    tinted = 255 / 3 + np.multiply(ImageColor.getrgb(qc.INK), 2 / 3)
    np.testing.assert_allclose(picture[425, 850], tinted, atol=5)
    assert picture[200, 200].min() > 250
    # The scale bar is 1 mm long, at 5 µm a pixel.
    bar = page[qc.MARGIN_PX + qc.LINE_PX + 10, 785:].max(axis=1) < 100
    assert bar.sum() == pytest.approx(200, abs=2)


@pytest.mark.parametrize("shape", [(1, 1), (1, 4000), (4000, 1)])
def test_any_shape_gives_a_picture(tmp_path, shape):
    nothing = np.zeros(shape, bool)
    cut = Cut(Tissue(nothing, nothing), np.empty((0, 2), int), 9, (0, 0, *shape[::-1]), 0.5)
    qc.write_qc(tmp_path / "a.jpg", "é" * 200, "why", np.zeros((*shape, 3), np.uint8), cut)
    assert qc.MIN_WIDTH_PX <= Image.open(tmp_path / "a.jpg").width <= qc.PICTURE_PX
