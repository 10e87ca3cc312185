import json
import re
import shutil
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote

import h5py
import numpy as np
import polars as pl
import pytest
import timm
import torch
from PIL import Image

from slide_files import GLASS, damage_tile, scene, write_slide
from slideomics import InputError
from slideomics.cli import main
from slideomics.slides.feature_file import read_features, read_overview
from slideomics.studies.extract import extract
from tiny_encoder import MeanColour

# Tissue fills 4 x 3 patches of 256 px.
IMAGE = scene(1536, 1280, tissue=(256, 256, 1024, 768))


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def run(out):
    usual = {"out": out, "encoder": MeanColour(), "patch_px": 256}
    return lambda *slides, **options: extract(*slides, **usual | options)


@pytest.fixture
def slide(tmp_path):
    return write_slide(tmp_path / "a.svs", IMAGE)


def saved_status(out):
    return pl.read_csv(out / "status.tsv", separator="\t", schema_overrides={"slide": pl.String})


def test_features_belong_to_their_patches(run, slide):
    result = run(slide, max_edge_um=130)
    graph = read_features(*result.files)
    assert graph.coords.tolist() == [[x, y] for y in (256, 512, 768) for x in (256, 512, 768, 1024)]
    colours = np.array([IMAGE[y : y + 256, x : x + 256].mean((0, 1)) for x, y in graph.coords])
    expected = (colours / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    np.testing.assert_allclose(graph.features, expected, atol=0.01)
    # Patches are 128 µm apart, so the cutoff leaves the grid's 17 sides and no diagonal.
    assert graph.edge_index.shape == (2, 2 * 17)
    assert (graph.recipe, graph.patch_side_px, graph.source) == (result.recipe, 256, slide)
    assert read_overview(*result.files).shape[2] == 3
    assert result.status["tissue_mm2"].item() == pytest.approx(0.512 * 0.384, rel=0.05)


def test_workers_change_nothing(run, slide, tmp_path):
    threads = torch.get_num_threads()
    one, five = (read_features(*run(slide, out=tmp_path / str(n), workers=n).files) for n in (1, 5))
    np.testing.assert_array_equal(one.features, five.features)
    assert torch.get_num_threads() == threads


def test_every_input_ends_with_a_status(run, tmp_path, out):
    folder = tmp_path / "slides"
    (folder / "uuid").mkdir(parents=True)
    write_slide(folder / "uuid" / "007.svs", IMAGE)
    write_slide(folder / "one.patch.svs", scene(768, 768, tissue=(256, 256, 256, 256)))
    write_slide(folder / "blank.svs", np.full((600, 600, 3), GLASS, np.uint8))
    write_slide(folder / "unscaled.svs", IMAGE, mpp=None)
    torn = write_slide(folder / "torn.svs", IMAGE)
    for tile in (16, 18):
        damage_tile(torn, tile)
    (folder / "uuid" / "007.jpg").write_text("a thumbnail")
    (folder / "text.svs").write_text("no slide")
    (folder / "gone.svs").symlink_to(tmp_path / "nowhere")
    result = run(folder)
    status = saved_status(out)
    assert status.select("slide", "status", "patches").rows() == [
        ("007", "done", 12),
        ("blank", "empty", 0),
        ("gone", "failed", 0),
        ("one.patch", "done", 1),
        ("text", "failed", 0),
        ("torn", "failed", 0),
        ("unscaled", "failed", 0),
    ]
    assert (status["reason"].is_null() == (status["status"] == "done")).all()
    assert "--slide-mpp" in status["reason"][-1]
    assert result.failed == ["gone", "text", "torn", "unscaled"]
    assert result.files == sorted(out.glob("*.h5")) == [out / "007.h5", out / "one.patch.h5"]
    assert {path.stem for path in (out / "qc").iterdir()} == set(status["slide"])


def test_features_that_are_not_finite_fail_the_slide(run, slide):
    network = torch.nn.Sequential(MeanColour(), torch.nn.Threshold(99, torch.nan))
    assert "not finite" in run(slide, encoder=network).status["reason"].item()


def test_rerun_skips_and_keeps_earlier_rows(run, slide, tmp_path, out):
    (tmp_path / "NA.svs").touch()
    first = run(slide, tmp_path / "NA.svs")
    inode = (out / "a.h5").stat().st_ino
    assert run(slide).status.equals(first.status.filter(slide="a"))
    (tmp_path / "moved").mkdir()
    run(shutil.copy(slide, tmp_path / "moved"), write_slide(tmp_path / "b.svs", IMAGE))
    assert (out / "a.h5").stat().st_ino == inode
    assert saved_status(out).select("slide", "status").rows() == [
        ("NA", "failed"),
        ("a", "done"),
        ("b", "done"),
    ]


def test_results_are_neither_mixed_nor_replaced_unasked(run, slide, tmp_path, out):
    run(slide)
    before = (out / "a.h5").read_bytes()
    with pytest.raises(InputError, match=r"other settings \(mpp 0.5, not 1.0\).*--overwrite"):
        run(slide, mpp=1)
    with pytest.raises(InputError, match="other settings"):
        run(write_slide(tmp_path / "b.svs", IMAGE), mpp=1, overwrite=True)
    (tmp_path / "other").mkdir()
    other = write_slide(tmp_path / "other/a.svs", np.full((600, 600, 3), GLASS, np.uint8))
    with pytest.raises(InputError, match="is another slide"):
        run(other)
    assert (out / "a.h5").read_bytes() == before
    assert run(other, overwrite=True).status["status"].item() == "empty"
    assert not (out / "a.h5").exists() and (out / "a.h5.old").read_bytes() == before


def test_a_rerun_does_again_exactly_what_changed(run, slide, tmp_path, out):
    slides = [slide, *(write_slide(tmp_path / f"{name}.svs", IMAGE) for name in "bcd")]
    slides.append(write_slide(tmp_path / "blank.svs", np.full((600, 600, 3), GLASS, np.uint8)))

    def redone(**options):
        before = {path: path.stat().st_mtime_ns for path in out.glob("qc/*")}
        run(*slides, **options)
        return sorted(path.stem for path in out.glob("qc/*") if path.stat().st_mtime_ns != before.get(path))

    assert redone() == ["a", "b", "blank", "c", "d"]
    slide.touch()
    write_slide(slides[1], IMAGE[::-1])
    (out / "c.h5").unlink()
    (tmp_path / "scales.csv").write_text("slide,mpp\nd,1\n")
    assert redone(slide_mpp=tmp_path / "scales.csv") == ["b", "c", "d"]
    assert redone(slide_mpp=tmp_path / "scales.csv") == []
    with pytest.raises(InputError, match="was made with --slide-mpp 1; give that again"):
        redone()


def test_patches_on_a_damaged_tile_are_dropped_and_listed(run, slide, out):
    whole = read_features(*run(slide).files)
    damage_tile(slide, 17)
    result = run(slide)
    graph, lost = read_features(*result.files), [[512, 256], [768, 256], [512, 512], [768, 512]]
    assert result.status.select("status", "patches", "damaged_patches").row(0) == ("done", 8, 4)
    assert "(512, 256)" in result.status["reason"].item()
    kept = [corner not in lost for corner in whole.coords.tolist()]
    np.testing.assert_array_equal(graph.features, whole.features[kept])
    with h5py.File(out / "a.h5") as file:
        assert file["damaged_coords"][()].tolist() == lost
    assert run(write_slide(slide, IMAGE)).status["patches"].item() == 12


def test_regions_and_flat_pictures(run, slide, tmp_path, out):
    def mark(right):
        ring = [[0, 0], [right, 0], [right, 1280], [0, 1280], [0, 0]]
        (tmp_path / "marks/a.svs.geojson").write_text(json.dumps({"type": "Polygon", "coordinates": [ring]}))
        return run(slide, tmp_path / "b.png", regions=tmp_path / "marks", slide_mpp=0.5).status

    (tmp_path / "marks").mkdir()
    Image.fromarray(IMAGE).save(tmp_path / "b.png")
    assert mark(768).select("status", "patches").rows() == [("done", 6), ("failed", 0)]
    assert mark(512)["patches"].to_list() == [3, 0]
    with pytest.raises(InputError, match="in_regions True, not False"):
        run(slide)
    assert run(tmp_path / "b.png", out=tmp_path / "flat", slide_mpp=0.5).status["patches"].item() == 12


def test_images_that_a_folder_search_leaves_out_are_named(run, slide, tmp_path, caplog):
    Image.fromarray(IMAGE).save(tmp_path / "b.png")
    for name in ("c.isyntax", "notes.txt"):
        (tmp_path / name).touch()
    assert run(tmp_path).status["slide"].to_list() == ["a"]
    assert re.search(r"Passing over 2 other images: \S+b.png, \S+c.isyntax\.", caplog.text)
    caplog.clear()
    assert run(tmp_path, tmp_path / "b.png", slide_mpp=0.5).status["slide"].to_list() == ["a", "b"]
    assert re.search(r"Passing over 1 other image: \S+c.isyntax\.", caplog.text)


def test_a_rerun_does_not_take_its_own_pictures_for_slides(run, tmp_path):
    Image.fromarray(IMAGE).save(tmp_path / "b.png")
    for _ in range(2):
        assert run(tmp_path, slide_mpp=0.5).status.select("slide", "status").rows() == [("b", "done")]


def test_a_closed_folder_stops_the_run_unless_it_is_the_disks_own(run, slide, tmp_path, monkeypatch):
    def iterdir(folder, original=Path.iterdir):
        if folder.name in ("lost+found", "batch 2"):
            raise PermissionError(13, "Permission denied", str(folder))
        return original(folder)

    (tmp_path / "lost+found").mkdir()
    monkeypatch.setattr(Path, "iterdir", iterdir)
    assert run(tmp_path).status["status"].to_list() == ["done"]
    (tmp_path / "batch 2").mkdir()
    with pytest.raises(PermissionError, match="batch 2"):
        run(tmp_path)


def test_millions_of_patches_are_refused_before_any_is_read(run, tmp_path):
    slide = write_slide(tmp_path / "a.svs", scene(5120, 5120, tissue=(0, 0, 5120, 4608)), mpp=2)
    [(status, reason)] = run(slide, patch_px=16).status.select("status", "reason").rows()
    assert status == "failed"
    assert re.search(r"about 1,4\d\d,\d+ patches of 8 µm, and the limit is 1,000,000", reason)


def test_the_contact_sheet_links_every_picture_with_failures_first(run, slide, tmp_path, out):
    (tmp_path / "<b>z #1.svs").touch()
    run(slide, tmp_path / "<b>z #1.svs")
    page = (out / "contact_sheet.html").read_text()
    assert [unquote(link) for link in re.findall('img src="([^"]*)"', page)] == ["qc/<b>z #1.jpg", "qc/a.jpg"]
    assert "<b>z" not in page


@pytest.mark.parametrize("name", ["a.h5", "other.h5", "status.tsv"])
def test_files_of_others_are_left_alone(run, slide, out, name):
    out.mkdir()
    (out / name).write_text("slide\tnote\na\tmine\n")
    with pytest.raises(InputError, match=name):
        run(slide)
    assert [path.read_text() for path in out.iterdir()] == ["slide\tnote\na\tmine\n"]


def test_interrupted_run_resumes(run, slide, tmp_path, monkeypatch):
    slides = [shutil.copy(slide, tmp_path / f"{number}.svs") for number in range(6)]

    @contextmanager
    def interrupting(*_):
        yield lambda _: signal.raise_signal(signal.SIGINT)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("slideomics.studies.extract.task", interrupting)
        run(*slides)
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("slideomics-batch")]
    assert run(*slides).status["patches"].to_list() == [12] * 6


def test_scales_from_a_table(run, slide, tmp_path):
    unscaled = write_slide(tmp_path / "007.tiff", IMAGE, mpp=None)
    table = tmp_path / "scales.csv"
    table.write_text("wsi,MPP\nscans/007.tiff,1\na.svs,\n")
    status = run(slide, unscaled, slide_mpp=table).status
    assert status.select("patches", "slide_mpp", "mpp_source").rows() == [(48, 1, "user"), (12, 0.5, "file")]
    table.write_text("slide,mpp\n007,1\n007,2\n")
    with pytest.raises(InputError, match="several scales"):
        run(unscaled, slide_mpp=table)


@pytest.mark.parametrize(
    "option",
    [
        {"patch_px": 0},
        {"patch_px": 256.5},
        {"mpp": float("nan")},
        {"min_tissue": 40},
        {"max_edge_um": 2},
        {"slide_mpp": -1},
        {"workers": 0},
        {"input_px": 10**6},
        {"device": "tpu"},
    ],
    ids=str,
)
def test_bad_settings_are_refused_first(run, slide, out, option):
    with pytest.raises(InputError, match="--" + next(iter(option)).replace("_", "-")):
        run(slide, **option)
    assert not out.exists()


def test_bad_inputs_are_refused_first(run, slide, tmp_path):
    (tmp_path / "none").mkdir()
    for slides, message in [
        ([], "No slides"),
        ([tmp_path / "missing.svs"], "does not exist"),
        ([tmp_path / "none"], "holds no slide"),
        ([slide, shutil.copy(slide, tmp_path / "a.tiff")], "share the id"),
    ]:
        with pytest.raises(InputError, match=message):
            run(*slides)


def test_command_line_and_a_recipe_passed_back(slide, tmp_path, out, capsys):
    weights = tmp_path / "w.pth"
    torch.save(timm.create_model("resnet10t").state_dict(), weights)
    options = ["--out", out, "--encoder", "timm:resnet10t", "--weights", weights, "--patch-px", 512]
    assert main(map(str, ["extract", slide, *options, "--slide-mpp", 0.5])) == 0
    (tmp_path / "bad.svs").touch()
    assert main(map(str, ["extract", tmp_path / "bad.svs", *options])) == 1
    assert "1 slide: 0 done, 0 empty, 1 failed" in capsys.readouterr().err

    first = read_features(out / "a.h5")
    again = extract(slide, out=tmp_path / "again", weights=weights, **first.recipe.options())
    assert again.recipe == first.recipe
    np.testing.assert_array_equal(read_features(*again.files).features, first.features)
    torch.save(timm.create_model("resnet10t").state_dict(), weights)
    with pytest.raises(InputError, match="have the hash"):
        extract(slide, out=tmp_path / "other", weights=weights, **first.recipe.options())


def test_importing_needs_no_torch():
    check = "import sys, slideomics.studies.extract; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0


def test_real_slides_give_features_or_a_reason(run, data):
    status = run(data / "slides").status
    assert len(status) == len(list((data / "slides").iterdir()))
    assert ((status["patches"] > 0) != status["reason"].is_not_null()).all()
    assert {"1065626", "CMU-1-Small-Region"} <= set(status.filter(status="done")["slide"])
