import shutil
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import timm
import torch

from slide_files import damage_tile, scene, write_slide
from slideomics import InputError
from slideomics.files.tables import write_table
from slideomics.slides import Slide, macenko, nuclei_mask, nuclei_weights_sha256
from slideomics.slides.batch import cellular
from slideomics.slides.encoders import load_encoder
from slideomics.slides.feature_file import read_features, read_header
from slideomics.studies.extract import extract
from slideomics.studies.predict import predict
from slideomics.studies.train import train
from tiny_encoder import MeanColour

OPTIONS = {"preset": "cellular", "encoder": MeanColour(), "patch_px": 64, "input_px": 64}


@pytest.fixture
def slide(tmp_path):
    """24 x 24 patches of tissue."""
    return write_slide(tmp_path / "a.svs", scene(2048, 2048, (256, 256, 1536, 1536)), tile=128)


def chosen(slide, out, **options):
    return read_features(*extract(slide, out=out, **OPTIONS | options).files)


def test_the_richest_of_the_drawn_patches_are_normalised_and_encoded(data, tmp_path):
    path = data / "slides" / "CMU-1-Small-Region.svs"
    result, slide = chosen(path, tmp_path, seed=3), Slide(path)
    grid = slide.patch_grid(64, 0.5, 0.8)
    drawn = grid[cellular.draw(len(grid), 3)]
    shares = nuclei_mask(slide.read_patches(drawn, 64, 0.5, 64), 0.5).mean((1, 2))
    kept = np.isin(drawn @ (1, 1j), result.coords @ (1, 1j))
    assert len(grid) > len(drawn) == 200 and kept.sum() == len(result.coords) == 60
    assert shares[kept].min() >= shares[~kept].max() > 0
    patches = macenko(slide.read_patches(result.coords, 64, 0.5, 64))
    np.testing.assert_allclose(result.features, load_encoder(MeanColour(), input_px=64)(patches), atol=1e-6)
    assert result.recipe.nuclei_sha256 == nuclei_weights_sha256()


def test_the_draw_depends_on_the_seed_and_not_on_name_place_or_threads(slide, tmp_path):
    first = chosen(slide, tmp_path / "f", workers=1)
    both = extract(slide, shutil.copy(slide, tmp_path / "b.svs"), out=tmp_path / "g", workers=3, **OPTIONS)
    assert len(both.files) == 2
    for again in map(read_features, both.files):
        np.testing.assert_array_equal(again.coords, first.coords)
        np.testing.assert_array_equal(again.features, first.features)
    assert not np.array_equal(chosen(slide, tmp_path / "h", seed=1).coords, first.coords)


def test_a_small_biopsy_on_much_glass_keeps_all_its_patches(tmp_path):
    path = write_slide(tmp_path / "a.svs", scene(4096, 4096, (1024, 1024, 256, 192)))
    assert len(chosen(path, tmp_path / "f").coords) == 12


def test_a_recipe_repeats_the_run_and_refuses_another(slide, tmp_path):
    first = chosen(slide, tmp_path / "f", seed=7, macenko=False, min_tissue=0.5)
    assert (first.recipe.macenko, first.recipe.min_tissue) == (False, 0.5)
    again = chosen(slide, tmp_path / "g", **first.recipe.options() | {"encoder": MeanColour()})
    assert again.recipe == first.recipe
    np.testing.assert_array_equal(again.features, first.features)
    with pytest.raises(InputError, match="seed 7, not 8"):
        chosen(slide, tmp_path / "f", seed=8, macenko=False, min_tissue=0.5)


def test_damaged_patches_are_listed_and_never_chosen(slide, tmp_path):
    x, y = chosen(slide, tmp_path / "before").coords[30] // 128
    damage_tile(slide, y * 16 + x)
    result = extract(slide, out=tmp_path / "f", **OPTIONS)
    assert result.status["patches"].item() == 60 and 0 < result.status["damaged_patches"].item() <= 4
    assert "damaged tiles" in result.status["reason"].item()
    Slide(slide).read_patches(read_features(*result.files).coords, 64, 0.5, 64)


def test_much_damage_fails_the_slide(slide, tmp_path):
    for tile in range(4 * 16, 8 * 16):
        damage_tile(slide, tile)
    result = extract(slide, out=tmp_path / "f", **OPTIONS)
    assert result.failed == ["a"] and "of its 200 patches lie on damaged" in result.status["reason"].item()


def test_macenko_alone_keeps_the_grid_and_counts_what_it_left(tmp_path):
    image = scene(1024, 1024, (256, 256, 512, 512))
    image[256:384, 256:768] = (200, 110, 170)
    image[384:768:4, 256:768] = (80, 80, 170)
    path = write_slide(tmp_path / "a.svs", image, codec="deflate")
    plain, stained = (
        chosen(path, tmp_path / str(on), preset=None, patch_px=128, input_px=128, macenko=on, seed=on)
        for on in (0, 1)
    )
    assert stained.recipe == replace(plain.recipe, macenko=True)
    same = (plain.features == stained.features).all(1)
    np.testing.assert_array_equal(same, plain.coords[:, 1] == 256)
    assert read_header(tmp_path / "1" / "a.h5")["macenko_unchanged"] == same.sum() == 4
    assert "macenko_unchanged" not in read_header(tmp_path / "0" / "a.h5")


@pytest.mark.parametrize("wrong", [{"preset": "dense"}, {"seed": -1}, {"mpp": 4.0}])
def test_wrong_options_are_refused_before_the_run(slide, tmp_path, wrong):
    with pytest.raises(InputError, match=f"--{next(iter(wrong))} must"):
        extract(slide, out=tmp_path / "f", **OPTIONS | wrong)
    assert not (tmp_path / "f").exists()


def test_predict_chooses_and_normalises_by_the_models_recipe(tmp_path):
    for number in range(8):
        write_slide(tmp_path / f"s{number}.svs", scene(640, 640, (0, 0, 576, 512), seed=number))
    torch.save(timm.create_model("resnet10t").state_dict(), weights := tmp_path / "w.pth")
    options = OPTIONS | {"encoder": "timm:resnet10t", "weights": weights, "input_px": 32, "seed": 5}
    extract(tmp_path, out=tmp_path / "f", **options)
    labels = pl.DataFrame({"slide": [f"s{n}" for n in range(8)], "dense": [1] * 4 + [0] * 4})
    write_table(labels, tmp_path / "l.csv")
    train(features=tmp_path / "f", labels=tmp_path / "l.csv", out=tmp_path / "t", folds=2, epochs=2)
    from_slide = predict(tmp_path / "t", tmp_path / "s1.svs", out=tmp_path / "p", weights=weights)
    from_file = predict(tmp_path / "t", tmp_path / "f" / "s1.h5", out=tmp_path / "q")
    assert from_slide.predictions["probability"].item() == pytest.approx(
        from_file.predictions["probability"].item()
    )
