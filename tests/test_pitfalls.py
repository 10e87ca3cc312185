"""The pitfalls of docs/pitfalls.md that no other test holds, and that page's references."""

import logging
import re
from pathlib import Path

import numpy as np
import openslide
import polars as pl
import pytest
import tifffile
import torch
from PIL import Image, ImageCms

from clinical_files import Case, write_portal, write_rows
from feature_cohorts import planted_slide
from slide_files import GLASS, scene, texture, write_slide
from slideomics import InputError
from slideomics.cohort.cohort import Cohort
from slideomics.cohort.labels import Target, read_targets
from slideomics.files.tables import read_table
from slideomics.models.bags import Bag, Batch
from slideomics.models.clam import Clam
from slideomics.models.patients import StoredSlide
from slideomics.models.presets import Attention
from slideomics.slides import Slide
from slideomics.slides.feature_file import read_features
from slideomics.slides.tissue import tissue_mask
from slideomics.studies.clinical import clinical
from slideomics.studies.extract import extract
from slideomics.studies.fuse_inputs import choose_clinical, shared_patients
from tiny_encoder import MeanColour

ROOT = Path(__file__).parents[1]


def test_every_test_on_the_page_exists():
    page = (ROOT / "docs/pitfalls.md").read_text(encoding="utf-8")
    named = re.findall(r"`([\w/]+\.py)::(\w+)`", page)
    assert len(named) == page.count("::") > 0
    for file, name in named:
        assert f"\ndef {name}(" in (ROOT / "tests" / file).read_text(encoding="utf-8"), (file, name)


def test_halves_equal_the_whole_on_a_level_of_inexact_downsample(tmp_path):
    image = np.tile(texture(1001, 751), (2, 2, 1))[:1027, :1027]
    path = write_slide(tmp_path / "a.svs", image, mpp=0.125)
    with openslide.OpenSlide(path) as theirs:
        assert theirs.level_downsamples[1] > 4.01
        level = np.asarray(theirs.read_region((0, 0), 1, (256, 256)).convert("RGB"))
    slide = Slide(path)
    parts = slide.read_patches([(0, 0), (512, 0), (0, 512), (512, 512)], 128, 0.5, 128)
    assert np.array_equal(slide.read_patches([(0, 0)], 256, 0.5, 256)[0], level)
    assert np.array_equal(np.vstack([np.hstack(parts[:2]), np.hstack(parts[2:])]), level)


@pytest.mark.parametrize("name", ["jpeg.tif", "zlib.tif", "strips.tif", "a.png", "a.jpg"])
def test_a_colour_profile_changes_neither_mask_nor_patches(tmp_path, name):
    image = scene(512, 512, tissue=(256, 0, 256, 256))
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB"))
    # With its red and green primaries swapped, this profile turns pink to green.
    swapped = re.sub(rb"[rg]XYZ", lambda tag: b"gXYZ" if tag[0] == b"rXYZ" else b"rXYZ", srgb.tobytes())
    (tmp_path / "swapped.icc").write_bytes(swapped)
    applied = ImageCms.profileToProfile(Image.fromarray(image), str(tmp_path / "swapped.icc"), srgb)
    assert np.abs(np.asarray(applied).astype(int) - image).max() > 50

    def seen(path, profile):
        if path.suffix != ".tif":
            Image.fromarray(image).save(path, icc_profile=profile)
        elif name == "strips.tif":
            tifffile.imwrite(path, image, iccprofile=profile)
        else:
            tifffile.imwrite(path, image, iccprofile=profile, tile=(256, 256), compression=name[:4])
        with Slide(path, 0.5) as slide:
            assert slide.patch_grid(256).tolist() == [[256, 0]]
            return slide.overview(), slide.tissue().mask, slide.read_patches([(256, 0)], 256)

    np.testing.assert_equal(seen(tmp_path / name, swapped), seen(tmp_path / f"plain-{name}", None))


def test_the_area_of_ink_is_reported_and_gives_no_patch(tmp_path):
    image = scene(1536, 1024, tissue=(256, 256, 256, 256))
    image[:, 1024:1280] = (30, 70, 190)
    slide = write_slide(tmp_path / "a.svs", image)
    result = extract(slide, out=tmp_path / "out", encoder=MeanColour(), patch_px=256)
    assert read_features(*result.files).coords.tolist() == [[256, 256]]
    assert result.status["ink_mm2"].item() == pytest.approx(0.128 * 0.512, rel=0.1)
    assert (tmp_path / "out/qc/a.jpg").exists()


def test_pale_tissue_and_fat_are_kept_beside_dark_tissue():
    image = np.full((120, 360, 3), GLASS, np.uint8)
    dark, pale, fat = (np.s_[20:101, x : x + 81] for x in (20, 140, 260))
    image[dark], image[pale] = (60, 25, 90), (234, 226, 235)
    image[fat][::5] = image[fat][:, ::5] = (228, 210, 224)
    mask = tissue_mask(image)
    assert min(mask[piece].mean() for piece in (dark, pale, fat)) > 0.99
    assert not mask[:, 105:135].any()


def test_every_piece_lies_on_one_grid(tmp_path):
    # The small piece is off the grid, and inside the bounding box of the L-shaped one.
    image = scene(1536, 1536, tissue=(1064, 296, 256, 256))
    image[256:1280, 256:512], image[1024:1280, 256:1280] = texture(256, 1024), texture(1024, 256)
    corners = Slide(write_slide(tmp_path / "a.svs", image)).patch_grid(256)
    assert (corners / 256).tolist() == [[1, 1], [4, 1], [1, 2], [1, 3], [1, 4], [2, 4], [3, 4], [4, 4]]


def test_dotted_names_stay_apart_and_equal_names_are_refused_first(tmp_path):
    image, options = texture(256, 256), {"encoder": MeanColour(), "patch_px": 256}
    for folder in "xy":
        (tmp_path / folder).mkdir()
    for name in ("x/a.1", "x/a.2", "x/007", "x/a", "y/a"):
        write_slide(tmp_path / f"{name}.svs", image)
    with pytest.raises(InputError, match="share the id 'a'"):
        extract(tmp_path, out=tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()
    files = extract(tmp_path / "x", out=tmp_path / "out", **options).files
    assert sorted(read_features(file).slide for file in files) == ["007", "a", "a.1", "a.2"]


@pytest.mark.parametrize("branches", [1, 2])
@pytest.mark.parametrize("patches", [4, 7, 15])
def test_clam_learns_from_a_bag_smaller_than_its_top_k(patches, branches):
    slide, _ = planted_slide("s", 1, np.random.default_rng(0), patches)
    graph = Batch.of([Bag([StoredSlide.of(slide)]).graph()], torch.device("cpu"))
    network = Clam(12, Attention(branches)).train()
    network.loss(graph, torch.tensor([[1]])).backward()
    for layer in (network.embed, network.classify, network.instances[1]):
        assert 0 < layer.weight.grad.abs().sum() < np.inf


def test_the_flag_alone_chooses_the_primary_diagnosis(tmp_path):
    rows = [
        {
            "cases.submitter_id": "TCGA-AA-0001",
            "diagnoses.diagnosis_id": stage,
            "diagnoses.diagnosis_is_primary_disease": flag,
            "diagnoses.ajcc_pathologic_t": stage,
        }
        for flag, stage in (("false", "T4"), ("true", "T2"), ("false", "T1"))
    ]
    result = clinical(write_rows(tmp_path / "clinical.tsv", rows, "'--"), out=tmp_path / "out.tsv")
    assert result.patients["t_stage"].to_list() == [2]


def test_a_clinical_column_that_moved_is_named(tmp_path, caplog):
    files = write_portal(tmp_path, [Case("TCGA-AA-0001")])
    files[0].write_text(files[0].read_text().replace("ajcc_pathologic_t", "moved"))
    with caplog.at_level(logging.WARNING, "slideomics"):
        assert clinical(files, out=tmp_path / "a.tsv").patients["t_stage"].to_list() == [None]
    assert "no t_stage for any patient" in caplog.text
    unknown = write_rows(tmp_path / "new.tsv", [{"cases.submitter_id": "TCGA-AA-0001", "moved": "T2"}], "")
    with pytest.raises(InputError, match=r"new\.tsv"):
        clinical(unknown, out=tmp_path / "b.tsv")


@pytest.mark.parametrize("column", ["empty", "absent"])
def test_a_needed_clinical_column_that_is_empty_or_absent_stops_the_study(column):
    table = read_table(pl.DataFrame({"patient": ["a", "b"], "empty": ["'--", "'--"]}))
    target = Target("y", "yes", "no", {"a": 1, "b": 0})
    with pytest.raises(InputError, match=column):
        choose_clinical(table, [column], target, Cohort.of(["a", "b"]).samples)


def test_barcodes_join_across_depths_and_the_unmatched_are_counted():
    cohorts = {
        "Slides": Cohort.of([f"TCGA-AB-000{n}-01Z-00-DX1" for n in (1, 2, 3)]),
        "TPM": Cohort.of([f"TCGA.AB.000{n}.01A" for n in (4, 2, 1)]),
    }
    table = read_table(pl.DataFrame({"patient": [f"TCGA-AB-000{n}" for n in (2, 1, 3)], "age": [50, 60, 70]}))
    joined = shared_patients(cohorts, table)
    assert list(joined.by_patient()) == ["TCGA-AB-0001", "TCGA-AB-0002"]
    assert joined.notes == ("Left out 2 patients not in every input: TCGA-AB-0003, TCGA-AB-0004.",)


@pytest.mark.parametrize(("positive", "reference"), [("treated", "untreated"), ("untreated", "treated")])
def test_the_positive_and_the_reference_class_are_printed(caplog, positive, reference):
    table = read_table(pl.DataFrame({"patient": ["a", "b"], "y": ["treated", "untreated"]}))
    with caplog.at_level(logging.INFO, "slideomics"):
        (target,) = read_targets(table, {"treated": [0], "untreated": [1]}, positive=[positive])
    assert target.labels == {positive: 1, reference: 0}
    assert f"y: {positive!r} is positive, {reference!r} is negative" in caplog.text
