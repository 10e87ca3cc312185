"""Run the docs' Python examples, parse their commands, and follow their links."""

import re
import shutil
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import polars as pl
import pytest
import timm
from safetensors.torch import save_file

from doc_pages import FENCE, PAGES, blocks, commands
from feature_cohorts import write_cohort
from fusion_cohorts import fusion_cohort
from slide_files import scene, texture, write_slide
from slideomics.cli import app
from slideomics.slides.encoding import building, catalogue
from tiny_encoder import MeanColour

EXAMPLES = [
    pytest.param(code, id=page.name)
    for page in PAGES
    for code in blocks(page, "python")
    if "SLURMCluster" not in code
]
COMMANDS = [pytest.param(line, id=f"{page.name} {line[0]}") for page in PAGES for line in commands(page)]


@pytest.fixture
def assumed(tmp_path, monkeypatch):
    """The files that the examples name, in the working folder, and their variables."""
    monkeypatch.chdir(tmp_path)
    Path("slides").mkdir()
    shutil.copy(write_slide(Path("case.svs"), scene(2048, 1024, (0, 0, 1024, 1024))), "slides")
    cohort, is_tumour = fusion_cohort(patients=30, genes=30), np.arange(60) % 2
    return {
        "rgb": texture(128, 128),
        "patches": texture(64, 64)[None],
        "overview": scene(390, 315),
        "my_module": MeanColour(),
        "betas": np.random.default_rng(0).beta(2 + 8 * is_tumour[:, None], 10, (60, 30)),
        "is_tumour": is_tumour,
        "patients": np.arange(60) // 2,
        "log_expression": np.log2(cohort.tpm.values.T),
        "has_metastasis": cohort.label,
    }


def stand_in_for_densenet(monkeypatch):
    """A small network with random weights takes its name, so that nothing is downloaded."""
    save_file(timm.create_model("resnet10t").state_dict(), "encoder.safetensors")
    monkeypatch.setitem(catalogue.ENCODERS, "densenet121", catalogue.Pretrained("resnet10t"))
    monkeypatch.setattr(building, "_download", lambda *_: Path("encoder.safetensors"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path("cache").absolute()))


def write_features_and_labels(monkeypatch):
    """With nothing to learn and no extra patience, training stops soonest."""
    monkeypatch.setattr("slideomics.models.training.PATIENCE_STEPS", 0)
    write_cohort(Path(), patients=20)
    pl.read_csv("labels.tsv", separator="\t").drop("planted").write_csv("labels.csv")
    write_cohort(Path("new"), patients=1, first=21)
    Path("new/features").rename("new_slides")


@pytest.mark.filterwarnings("error::sklearn.exceptions.FitFailedWarning", "error:Scoring failed")
@pytest.mark.parametrize("code", EXAMPLES)
def test_python_example_runs(code, assumed, monkeypatch):
    if "densenet121" in code:
        stand_in_for_densenet(monkeypatch)
    if "labels.csv" in code:
        write_features_and_labels(monkeypatch)
    exec(code, assumed)
    for folder in re.findall(r'out="(.+?)"', code):
        assert any(Path(folder).glob("*.tsv"))


@pytest.mark.parametrize("line", COMMANDS)
def test_command_parses(line):
    function, *_ = app.parse_args(line, exit_on_error=False)
    assert function.__module__ == f"slideomics.studies.{line[0]}"


def prose(page):
    return FENCE.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    """Name the headings as GitHub does."""
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(page)):
        name, _, anchor = unquote(link).partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_examples_are_found():
    text = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    assert len(EXAMPLES) == text.count("```py") - 1 > 0
    assert len(COMMANDS) >= len(re.findall(r"^slideomics [a-z]+ .*--out", text, re.MULTILINE)) > 0
