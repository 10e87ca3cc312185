"""Runs that are stopped, starved of disk, shared and robbed of workers end as a clean run does."""

import errno
import itertools
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from unittest.mock import ANY

import numpy as np
import psutil
import pytest
import timm
import torch
from distributed import LocalCluster

from slide_files import GLASS, scene, write_slide
from slideomics import InputError
from slideomics.cli import main
from slideomics.slides.batch import workers
from slideomics.slides.feature_file import read_features
from slideomics.studies import extract as study
from slideomics.studies.extract import extract
from tiny_encoder import DiesOnce, DiesOnRed, MeanColour

OPTIONS = {"encoder": MeanColour(), "patch_px": 256}


@pytest.fixture(scope="module")
def slides(tmp_path_factory):
    folder = tmp_path_factory.mktemp("slides")
    for number in range(1, 6):
        write_slide(folder / f"s{number}.svs", scene(1536, 768, (0, 256, 256 * number, 256), seed=number))
    write_slide(folder / "blank.svs", np.full((600, 600, 3), GLASS, np.uint8))
    (folder / "text.svs").write_text("no slide")
    return folder


@pytest.fixture(scope="module")
def clean(slides, tmp_path_factory):
    extract(slides, out=(out := tmp_path_factory.mktemp("clean")), **OPTIONS)
    return content(out)


@pytest.fixture(scope="module")
def killer(tmp_path_factory):
    image = scene(768, 768, (256, 256, 256, 256))
    image[..., 0], image[256:512, 256:512, 1] = 243, 20
    return write_slide(tmp_path_factory.mktemp("killer") / "red.svs", image)


@pytest.fixture(scope="module")
def cluster():
    path = {"PYTHONPATH": str(Path(__file__).parents[1])}
    options = {"n_workers": 1, "threads_per_worker": 2, "dashboard_address": None, "host": "127.0.0.1"}
    with LocalCluster(**options, env=path, scheduler_kwargs={"allowed_failures": 0}) as cluster:
        yield cluster.scheduler_address


def content(folder):
    """Every file, hidden ones too."""

    def read(path):
        if path.suffix != ".h5":
            return path.read_bytes()
        slide = read_features(path)
        return slide.features.tolist(), slide.coords.tolist(), slide.edge_index.tolist()

    return {str(path.relative_to(folder)): read(path) for path in folder.rglob("*") if path.is_file()}


def features_of(files):
    return {name: value for name, value in files.items() if name.endswith(".h5")}


def test_a_run_killed_at_any_write_resumes(slides, clean, tmp_path):
    """A forked run is killed just before, or just after, its nth rename."""
    script = f"""
import itertools, os, pathlib, signal, sys
from slideomics.studies.extract import extract
from slideomics.slides.batch import pipeline
from tiny_encoder import MeanColour
import jinja2
for point in itertools.count():
    if not os.fork():
        calls, rename = itertools.count(), pathlib.Path.replace
        def replace(source, target):
            for step in (lambda: rename(source, target), lambda: None):
                if next(calls) == 3 * point:
                    os.kill(os.getpid(), signal.SIGKILL)
                step()
        pathlib.Path.replace = replace
        extract({str(slides)!r}, out={str(tmp_path)!r} + f"/{{point}}", encoder=MeanColour(), patch_px=256)
        os._exit(0)
    if not os.wait()[1] or point > 30:
        break
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=Path(__file__).parents[1], timeout=300)
    stopped = sorted(tmp_path.iterdir())
    assert 10 < len(stopped) < 30
    assert len({len(features_of(content(out))) for out in stopped}) >= 4
    for out in stopped:
        assert features_of(content(out)).items() <= clean.items()
        extract(slides, out=out, **OPTIONS)
        assert content(out) == clean


@pytest.mark.parametrize("room", [0, 3, 6, 9, 13])
def test_a_full_disk_stops_the_run_and_loses_nothing(slides, clean, tmp_path, monkeypatch, room):
    calls = itertools.count()

    def fsync(descriptor):
        if next(calls) >= room:
            os.ftruncate(descriptor, 100)
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match=f"No space left.*{tmp_path}"):
        patch.setattr(os, "fsync", fsync)
        extract(slides, out=tmp_path, **OPTIONS)
    assert features_of(content(tmp_path)).items() <= clean.items()
    extract(slides, out=tmp_path, **OPTIONS)
    assert content(tmp_path) == clean


def test_shards_at_once_make_one_folder(slides, clean, tmp_path):
    script = (
        "import sys; from slideomics.studies.extract import extract; from tiny_encoder import MeanColour;"
        "print(*extract(sys.argv[1], out=sys.argv[2], shard=sys.argv[3], encoder=MeanColour(), patch_px=256)"
        ".status['slide'])"
    )
    start = {"cwd": Path(__file__).parents[1], "stdout": subprocess.PIPE, "text": True}
    runs = [
        subprocess.Popen([sys.executable, "-c", script, slides, tmp_path, s], **start) for s in ("1/2", "2/2")
    ]
    shares = [run.communicate()[0].split() for run in runs]
    assert shares == [["s1", "s3", "s5"], ["blank", "s2", "s4", "text"]]
    assert content(tmp_path) == clean | {".slideomics/shards-of-2": ANY}
    assert extract(slides, out=tmp_path, shard="0/2", **OPTIONS).status["slide"].to_list() == shares[1]
    assert extract(slides, out=tmp_path, shard="8/9", **OPTIONS).status.is_empty()
    with pytest.raises(InputError, match="--shard must be"):
        extract(slides, out=tmp_path, shard="3/2", **OPTIONS)


def test_shards_that_see_other_slides_say_so(slides, tmp_path, caplog):
    extract(slides / "s1.svs", out=tmp_path, shard="1/2", **OPTIONS)
    extract(slides / "s1.svs", slides / "s2.svs", out=tmp_path, shard="2/2", **OPTIONS)
    assert "was given other slides" in caplog.text


def test_runs_that_start_together_cannot_mix_settings(slides, tmp_path):
    class Overtaken(MeanColour):
        def forward(self, images):
            if (tmp_path / ".slideomics").exists() and not (tmp_path / "s5.h5").exists():
                extract(slides / "s5.svs", out=tmp_path, encoder=MeanColour(), patch_px=128)
            return super().forward(images)

    with pytest.raises(InputError, match="Another run has begun"):
        extract(slides / "s1.svs", out=tmp_path, encoder=Overtaken(), patch_px=256)
    assert [path.name for path in tmp_path.glob("*.h5")] == ["s5.h5"]


def test_batches_are_filled_across_slides(slides, tmp_path):
    sizes = []

    class Counting(MeanColour):
        def forward(self, images):
            sizes.append(int((images.amax((1, 2, 3)) > images.amin((1, 2, 3)) + 1).sum()))
            return super().forward(images)

    extract(slides, out=tmp_path, encoder=Counting(), patch_px=256, workers=1)
    assert [size for size in sizes if size] == [4, 4, 4, 3]


def test_a_dask_worker_is_killed_and_a_slide_kills_its_own(slides, clean, killer, cluster, tmp_path):
    options = {"patch_px": 256, "scheduler": cluster}
    extract(slides, out=tmp_path / "a", encoder=DiesOnce(tmp_path / "died"), **options)
    assert (tmp_path / "died").exists()
    assert features_of(content(tmp_path / "a")) == features_of(clean)
    assert content(tmp_path / "a")["status.tsv"] == clean["status.tsv"]
    result = extract(killer, slides / "s1.svs", out=tmp_path / "b", encoder=DiesOnRed(), **options)
    assert result.failed == ["red"] and "worker died" in result.status["reason"][0]
    assert content(tmp_path / "b")["s1.h5"] == clean["s1.h5"]


def test_a_slide_that_kills_a_local_worker_does_not_stop_the_rest(
    slides, clean, killer, tmp_path, monkeypatch
):
    monkeypatch.setattr(study, "_workers", lambda *_, **__: workers.Children())
    result = extract(killer, slides, out=tmp_path, encoder=DiesOnRed(), patch_px=256)
    assert result.failed == ["red", "text"]
    assert features_of(content(tmp_path)) == features_of(clean)


def test_the_command_takes_its_worker_with_it_and_resumes(slides, tmp_path):
    torch.save(timm.create_model("resnet10t").state_dict(), tmp_path / "w.pth")
    many = tmp_path / "slides"
    many.mkdir()
    for number in range(12):
        shutil.copy(slides / "s5.svs", many / f"{number}.svs")
    arguments = [
        "extract",
        many,
        "--encoder",
        "timm:resnet10t",
        "--weights",
        tmp_path / "w.pth",
        "--patch-px",
        256,
    ]
    arguments = [*map(str, arguments), "--out", str(tmp_path / "out")]
    run = subprocess.Popen([sys.executable, "-m", "slideomics", *arguments], stderr=subprocess.DEVNULL)
    while not any(tmp_path.glob("out/*.h5")) and run.poll() is None:
        time.sleep(0.01)
    children = psutil.Process(run.pid).children()
    run.send_signal(signal.SIGKILL)
    run.wait()
    _, alive = psutil.wait_procs(children, timeout=20)
    assert children and all(child.status() == psutil.STATUS_ZOMBIE for child in alive)
    assert main(arguments) == 0
    features = [read_features(tmp_path / f"out/{number}.h5").features for number in range(12)]
    assert all(np.array_equal(each, features[0]) for each in features)
