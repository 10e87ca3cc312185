"""Every page, in Chromium with no network, from a cohort whose names look like markup and formulas."""

import html
import json
import re
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from PIL import Image

from feature_cohorts import planted_slide
from fusion_cohorts import fusion_cohort
from slide_files import scene, write_slide
from slideomics.files.tables import write_table
from slideomics.methylation.synthetic import simulate_omics
from slideomics.report.sheets import panels_of
from slideomics.report.style import SMALL_TEXT_PX
from slideomics.slides.feature_file import write_features
from slideomics.studies.extract import extract
from slideomics.studies.fuse import fuse
from slideomics.studies.groups import groups
from slideomics.studies.methylmix import methylmix
from slideomics.studies.panel import panel
from slideomics.studies.predict import predict
from slideomics.studies.train import train
from tiny_encoder import MeanColour

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
MARKUP = "<BLINK>$X^$"
"""A tag to a browser, and a broken formula to matplotlib."""
FORMULA = "=1+1"
STUDIES = ["panel", "fuse", "train", "train_table"]
PAGES = ["methylmix", "groups", "extract", *STUDIES, *(f"{name}_predict" for name in STUDIES)]
LOOK = """<body><script>
const look = (src, width) => new Promise(resolve => {
  const frame = Object.assign(document.createElement("iframe"), {src, width, height: 4000});
  frame.onload = async () => {
    const page = frame.contentDocument, all = selector => [...page.querySelectorAll(selector)];
    const pictures = all("image").map(each => Object.assign(new Image(), {src: each.href.baseVal}));
    await new Promise(done => setTimeout(done, 2000));  // virtual time, for pictures that load lazily
    resolve({
      overflow: Math.max(...all("html, .table").map(each => each.scrollWidth - each.clientWidth)),
      pictures: [...pictures, ...page.images].map(image => image.naturalWidth),
      zooms: all(".panels svg").map(each => each.querySelector("use").getScreenCTM().a),
      unlinked: all("use, nav a").filter(each => !page.querySelector(each.getAttribute("href"))).length,
      remote: all("script, link, [src^=http], [src^='//'], [href^=http], [href^='//']").length,
      injected: all("blink").length,
      lead: page.querySelector("h1 + .result").innerText,
      text: page.body.innerText,
    });
  };
  document.body.append(frame);
});
Promise.all(%s.map(src => Promise.all([390, 1280].map(width => look(src, width)))))
  .then(found => { document.title = JSON.stringify(found); });
</script>"""


def write_methylation_pages(folder, labels):
    states = np.array([np.arange(32) % 2, np.arange(32) // 2 % 2], bool)
    omics = simulate_omics(labels["patient"].to_list(), states, np.random.default_rng(0))
    write_table(omics.annotation.with_columns(gene=MARKUP + pl.col("gene")), genes := folder / "genes.tsv")
    tpm = replace(omics.tpm, features=[MARKUP + gene for gene in omics.tpm.features])
    methylmix(
        tumour=omics.tumours, normal=omics.normals, expression=tpm, annotation=genes, out=folder / "methylmix"
    )
    (sets := folder / "sets.gmt").write_text("\t".join([MARKUP, "", *tpm.features[:40]]))
    groups(folder / "methylmix/dm_values.tsv", gene_sets=sets, out=folder / "groups")
    panel(omics.tumours, labels=labels, positive=FORMULA, folds=2, out=folder / "panel")
    predict(folder / "panel/model", omics.tumours, out=folder / "panel_predict")


def write_table_pages(folder, labels):
    cohort, named = fusion_cohort(32, 30, gap=3), {"labels": labels, "positive": FORMULA, "folds": 2}
    tpm = replace(
        cohort.tpm,
        features=[MARKUP + gene for gene in cohort.tpm.features],
        samples=labels["patient"].to_list(),
    )
    fuse(tpm=tpm, forests=2, out=folder / "fuse", **named)
    predict(folder / "fuse/model", tpm=tpm, out=folder / "fuse_predict")
    ages = labels.select("patient", age=cohort.clinical["age"])
    train(features=ages, out=folder / "train_table", **named)
    ages, labels = (table.with_columns(pl.col("patient") + "new") for table in (ages, labels))
    predict(folder / "train_table/model", ages, labels=labels, out=folder / "train_table_predict")


def write_slide_pages(folder, labels):
    random = np.random.default_rng(0)
    for patient, kind in labels.rows():
        write_features(folder / f"features/{patient}.h5", planted_slide(patient, kind == FORMULA, random)[0])
    train(
        features=folder / "features", labels=labels, positive=FORMULA, folds=2, epochs=1, out=folder / "train"
    )
    predict(folder / "train/model", *sorted(folder.glob("features/*.h5"))[:2], out=folder / "train_predict")
    slide = write_slide(folder / f"{MARKUP}.svs", scene(512, 512, (0, 0, 512, 256)))
    extract(slide, out=folder / "extract", encoder=MeanColour(), patch_px=256)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, patients = tmp_path_factory.mktemp("pages"), [f"{MARKUP}{number:02}" for number in range(32)]
    labels = pl.DataFrame({"patient": patients, f"{MARKUP}_distant_metastasis": [MARKUP, FORMULA] * 16})
    for write in (write_methylation_pages, write_table_pages, write_slide_pages):
        write(folder, labels)
    return folder


@pytest.fixture(scope="module")
def views(folder):
    pages = [next((folder / name).glob("*.html")).as_uri() for name in PAGES]
    (looker := folder / "look.html").write_text(LOOK % json.dumps(pages))
    flags = "--headless --no-sandbox --allow-file-access-from-files --virtual-time-budget=20000 --dump-dom"
    offline = ["--host-resolver-rules=MAP * ~NOTFOUND", "--disable-background-networking"]
    command = ["chromium", *flags.split(), *offline, f"--user-data-dir={folder}/browser", looker.as_uri()]
    shown = subprocess.run(command, capture_output=True, text=True, check=True, timeout=240).stdout
    found = json.loads(html.unescape(re.search("<title>(.*?)</title>", shown, re.DOTALL)[1]))
    return dict(zip(PAGES, found, strict=True))


@pytest.mark.parametrize("page", PAGES)
def test_a_page_fits_a_phone_and_a_laptop_and_names_stay_text(views, page):
    for view in views[page]:
        assert view["overflow"] == view["remote"] == view["injected"] == view["unlinked"] == 0
        assert re.search(r"\d", view["lead"]) and MARKUP in view["text"]
        assert all(view["pictures"]) and (view["pictures"] or page in ("panel_predict", "fuse_predict"))
        assert all(zoom * SMALL_TEXT_PX >= 9 for zoom in view["zooms"])


def test_nothing_runs_off_the_edge_of_a_panel(folder):
    files = list(folder.glob("*/figures/*.png"))
    assert len(files) > 25
    for file in files:
        image = Image.open(file)
        for x, y, width, height in (box for group in panels_of(image) for box in group):
            ink = np.asarray(image)[y : y + height, x : x + width] < 250
            assert ink.any() and not ink[[0, -1]].any() and not ink[:, [0, -1]].any(), (file, x, y)
