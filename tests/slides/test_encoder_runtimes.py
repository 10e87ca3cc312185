"""Running an encoder: devices, precision, batches and OpenVINO."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file
from torch import nn

from encoder_checks import PATCHES, SMALL, assert_same_features
from slide_files import scene, texture, write_slide
from slideomics import InputError
from slideomics.slides.device import choose_device, fast_dtype
from slideomics.slides.encoders import load_encoder
from slideomics.slides.encoding import shortcut
from slideomics.slides.encoding.torch_runner import Scaled
from slideomics.slides.feature_file import read_features
from slideomics.studies.extract import extract
from tiny_encoder import MeanColour

pytestmark = pytest.mark.usefixtures("encoder_cache")
needs_openvino = pytest.mark.skipif(not find_spec("openvino"), reason="OpenVINO is for x86-64 Linux")


def test_faint_contrast_survives_half_precision():
    edges = nn.Conv2d(3, 1, (1, 2), bias=False)
    edges.weight.data = torch.tensor([-1.0, 1.0]).repeat(1, 3, 1, 1)
    glass = np.tile(np.array([242, 243], np.uint8)[:, None], (1, 224, 112, 3))
    step = load_encoder(nn.Sequential(edges, nn.Flatten()))(glass)[0, 0]
    assert step == pytest.approx(sum(1 / 255 / std for std in (0.229, 0.224, 0.225)), rel=1e-3)


def test_devices():
    assert choose_device("cpu") == torch.device("cpu")
    with pytest.raises(InputError, match=r"one of: .*cpu"):
        choose_device("cuda:99")


def test_a_smaller_batch_after_running_out_of_memory():
    sizes, room = [], 4

    class Cramped(MeanColour):
        def forward(self, images):
            sizes.append(len(images))
            if len(images) > room:
                raise torch.OutOfMemoryError
            return super().forward(images)

    encoder, patches = load_encoder(Cramped(), device="cpu"), np.concatenate([PATCHES, PATCHES[:1]])
    expected = encoder(patches)
    sizes.clear()
    room = 2
    for _ in range(2):
        np.testing.assert_allclose(encoder(patches), expected, rtol=1e-5)
    assert sizes == [4, 2, 2, 2, 2]
    room = 0
    with pytest.raises(InputError, match="too little free memory"):
        encoder(patches)
    with pytest.raises(InputError, match=r"^cpu has too little free memory"):
        load_encoder(Cramped(), device="cpu")


@pytest.fixture
def load_small(tmp_path, small):
    save_file(small.state_dict(), tmp_path / "w.safetensors")
    return lambda input_px=224: load_encoder(f"timm:{SMALL}", tmp_path / "w.safetensors", input_px, "cpu")


@pytest.mark.parametrize("named", [True, False])
def test_features_do_not_depend_on_the_batch_or_the_thread(load_small, small, named):
    encoder = load_small() if named else load_encoder(small)
    rng = np.random.default_rng(0)
    patches = np.stack([texture(224, 224, seed) for seed in range(6)])
    picks = [rng.choice(6, size) for size in (0, 1, 2, 3, 4, 4, 5)]
    expected = encoder(patches)
    with ThreadPoolExecutor(3) as threads:
        for pick, features in zip(
            picks, threads.map(lambda pick: encoder(patches[pick]), picks), strict=True
        ):
            np.testing.assert_array_equal(features, expected[pick])


@needs_openvino
def test_the_compiled_encoder_is_kept_and_mended(load_small, encoder_cache, caplog):
    def compiles(*options):
        caplog.clear()
        with caplog.at_level("INFO", "slideomics"):
            encoder = load_small(*options)
        assert encoder.runtime == "openvino"
        assert options or np.array_equal(encoder(PATCHES), expected)
        return "Compiling" in caplog.text

    expected = load_small()(PATCHES)
    assert not compiles()
    largest = max(encoder_cache.iterdir(), key=lambda path: path.stat().st_size)
    content = bytearray(largest.read_bytes())
    content[len(content) // 2] ^= 64
    largest.write_bytes(content)
    assert compiles()
    assert not compiles()
    assert compiles(192)


@needs_openvino
def test_other_weights_do_not_get_the_kept_encoder(load_small, tmp_path):
    load_small()
    save_file((other := timm.create_model(SMALL, num_classes=0)).state_dict(), tmp_path / "w.safetensors")
    assert_same_features(load_small(), other)


@needs_openvino
def test_a_second_run_gives_the_same_file_without_torch(load_small, tmp_path):
    slide = str(write_slide(tmp_path / "a.svs", scene(2048, 1024, (0, 0, 2048, 1024))))
    options = {"encoder": f"timm:{SMALL}", "weights": str(tmp_path / "w.safetensors"), "device": "cpu"}
    first = read_features(extract(slide, out=tmp_path / "first", **options).files[0])
    code = "import sys; from slideomics.studies.extract import extract\n"
    code += f"extract({slide!r}, out='second', **{options}); sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True, cwd=tmp_path)
    second = read_features(tmp_path / "second" / "a.h5")
    assert second.recipe == first.recipe
    np.testing.assert_array_equal(second.features, first.features)


@needs_openvino
def test_the_shortcut_is_taken_only_while_its_note_holds(load_small, tmp_path, encoder_cache, monkeypatch):
    snapshot = shutil.copy(tmp_path / "w.safetensors", tmp_path / "model.safetensors")
    for place in ("huggingface_hub", "slideomics.slides.encoding.weights"):
        monkeypatch.setattr(f"{place}.try_to_load_from_cache", lambda *_: str(snapshot))
    monkeypatch.setattr(shortcut, "GPU_DRIVERS", [tmp_path / "gpu"])
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    load_encoder(name := f"timm:{SMALL}.c3_in1k", input_px=64)
    take = shortcut.Shortcut(name, None, 64, None).take
    assert take()

    (tmp_path / "gpu").touch()
    assert not take()
    (tmp_path / "gpu").unlink()

    snapshot = tmp_path / "w.safetensors"
    assert not take()
    snapshot = tmp_path / "model.safetensors"
    assert take()

    [note] = encoder_cache.glob("*.json")
    for damage in (b"", b"[]", b"{}", b"1"):
        note.write_bytes(damage)
        assert not take()


@needs_openvino
def test_a_model_with_a_config_file_of_its_own_leaves_no_note(tmp_path, encoder_cache):
    note = shortcut.Note(shortcut.Checkpoint.at(tmp_path, None), "0", 64, "MIT", [])
    for name, notes in (("timm:local-dir:m", 0), ("timm:hf-hub:a/b", 0), ("timm:resnet18", 1)):
        shortcut.Shortcut(name, None, None, "cpu").leave(note)
        assert len(list(encoder_cache.rglob("*.json"))) == notes


def test_a_cache_that_cannot_be_written_is_no_obstacle(load_small, tmp_path):
    (tmp_path / "cache").touch()
    assert load_small().runtime == "openvino"


@needs_openvino
def test_torch_takes_over_from_a_wrong_conversion(load_small, small, monkeypatch, encoder_cache):
    from slideomics.slides.encoding.openvino_runner import OpenVinoRunner

    monkeypatch.setattr(OpenVinoRunner, "__call__", lambda self, batch: np.full((4, 512), np.nan))
    encoder = load_small()
    assert encoder.runtime == "torch"
    assert_same_features(encoder, nn.Sequential(*list(small.children())[:-1]))
    assert not encoder_cache.exists()


@needs_openvino
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
def test_faint_contrast_survives_openvino(dtype):
    from slideomics.slides.encoding.openvino_graph import compile_network

    if dtype == torch.bfloat16 and fast_dtype(torch.device("cpu")) != dtype:
        pytest.skip("this CPU has no bfloat16")
    edges, gain = nn.Conv2d(3, 1, (1, 2), bias=False), nn.Conv2d(1, 2, 3, bias=False)
    edges.weight.data = torch.tensor([-1.0, 1.0]).repeat(1, 3, 1, 1)
    nn.init.ones_(gain.weight)
    network = nn.Sequential(edges, nn.ReLU(), gain, nn.Flatten())
    glass = np.tile(np.array([242, 243], np.uint8)[:, None], (1, 224, 112, 3))
    scaled = Scaled(network, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    encoder = compile_network(scaled, "edges", glass.shape, dtype)
    step = sum(1 / 255 / std for std in (0.229, 0.224, 0.225))
    assert encoder(glass)[0, 0] == pytest.approx(6 * step, rel=0.01)


@needs_openvino
def test_openvinos_telemetry_is_never_loaded(tmp_path, load_small):
    # This stand-in comes before the real package, so a failure here sends nothing either.
    (tmp_path / "openvino_telemetry.py").write_text("raise SystemExit('telemetry was imported')")
    (home := tmp_path / "home").mkdir()
    code = "import sys; from slideomics.slides.encoders import load_encoder\n"
    code += "print(load_encoder(*sys.argv[1:], 64, 'cpu').runtime)"
    command = [sys.executable, "-c", code, f"timm:{SMALL}", tmp_path / "w.safetensors"]
    environment = os.environ | {"HOME": str(home), "PYTHONPATH": str(tmp_path)}
    run = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert run.stdout == "openvino\n", run.stderr
    assert not list(home.iterdir())
