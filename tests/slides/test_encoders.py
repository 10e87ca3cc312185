"""The encoders' networks, and the weights that fill them."""

import csv
import dataclasses
import json

import numpy as np
import pytest
import timm
import torch
import torchvision
from huggingface_hub.errors import LocalEntryNotFoundError
from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn import functional

from encoder_checks import PATCHES, SMALL, assert_same_features, features_in_float32
from slideomics import InputError
from slideomics.slides.encoders import load_encoder
from slideomics.slides.encoding import building, weights
from slideomics.slides.encoding.catalogue import ENCODERS, build
from slideomics.slides.encoding.ctranspath import ConvStem
from tiny_encoder import MeanColour

pytestmark = pytest.mark.usefixtures("encoder_cache")


@pytest.fixture
def in_torch(monkeypatch):
    """Saves the seconds of compiling, where a test is about something else."""
    monkeypatch.setattr(building, "MAX_COMPILED_PARAMETERS", 0)


@pytest.fixture(scope="module")
def ctranspath():
    torch.manual_seed(0)
    return timm.create_model(ENCODERS["ctranspath"].architecture, num_classes=0, embed_layer=ConvStem)


def authors_layout(network):
    """Patch merging ends a stage where timm's begins the next, and fixed buffers are stored."""
    state = {}
    for key, value in (dict(network.named_buffers()) | network.state_dict()).items():
        for stage in (1, 2, 3):
            key = key.replace(f"layers.{stage}.downsample", f"layers.{stage - 1}.downsample")
        state[key] = value
    return state


def test_ctranspath_is_the_same_from_either_source(tmp_path, ctranspath, monkeypatch):
    torch.save({"model": authors_layout(ctranspath)}, tmp_path / "ctranspath.pth")
    save_file(ctranspath.state_dict(), hub_file := tmp_path / "model.safetensors")
    cache = {(ENCODERS["ctranspath"].config["hf_hub_id"], hub_file.name): str(hub_file)}
    monkeypatch.setattr(weights, "try_to_load_from_cache", lambda *key: cache.get(key))
    monkeypatch.setattr(weights, "hf_hub_download", None)
    from_file, from_hub = load_encoder("ctranspath", tmp_path / "ctranspath.pth"), load_encoder("ctranspath")
    assert from_file.weights_sha256 == from_hub.weights_sha256
    assert from_file.width == 768
    assert_same_features(from_file, ctranspath)


def test_ctranspath_takes_the_published_keys(tmp_path, data, in_torch):
    with (data / "encoders" / "ctranspath_keys.tsv").open() as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    # One stored value stands for each whole tensor, which keeps the file small.
    state = {
        row["key"]: torch.tensor(0.01).to(getattr(torch, row["dtype"])).expand(json.loads(row["shape"]))
        for row in rows
    }
    torch.save({"model": state}, tmp_path / "ctranspath.pth")
    assert len(state) == 200
    assert load_encoder("ctranspath", tmp_path / "ctranspath.pth")(PATCHES).shape == (2, 768)


def test_stem_follows_its_description():
    stem, images = ConvStem(16, 96).eval(), torch.randn(1, 3, 16, 16)
    expected = images
    for index in (0, 3):
        expected = functional.conv2d(expected, stem.proj[index].weight, stride=2, padding=1).relu()
    expected = functional.layer_norm(stem.proj[6](expected).movedim(1, -1), [96])
    torch.testing.assert_close(stem(images), expected, atol=1e-3, rtol=0)


def test_timm_checkpoint_with_a_classifier(tmp_path, small):
    save_file(small.state_dict(), tmp_path / "w.safetensors")
    encoder = load_encoder(f"timm:{SMALL}", tmp_path / "w.safetensors", input_px=224)
    assert_same_features(encoder, nn.Sequential(*list(small.children())[:-1]))


def test_licence_is_told(tmp_path, small, caplog, in_torch):
    torch.save(small.state_dict(), tmp_path / "w.pth")
    with caplog.at_level("INFO", "slideomics"):
        load_encoder(f"timm:{SMALL}", tmp_path / "w.pth")
    assert "apache-2.0" in caplog.text


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda state: state.pop("bn1.weight"), "lacks bn1.weight"),
        (lambda state: state.update({"layer1.1.conv1.weight": torch.ones(1)}), "also has layer1.1"),
        (lambda state: state.update({"bn1.weight": torch.ones(1)}), "other shapes"),
    ],
)
def test_a_checkpoint_must_fit_whole(tmp_path, small, change, message):
    change(state := small.state_dict())
    torch.save(state, tmp_path / "w.pth")
    with pytest.raises(InputError, match=message):
        load_encoder(f"timm:{SMALL}", tmp_path / "w.pth")


def test_pickled_code_is_not_run(tmp_path):
    marker = tmp_path / "ran"

    class Touch:
        def __reduce__(self):
            return marker.touch, ()

    torch.save({"model": Touch()}, tmp_path / "w.pth")
    with pytest.raises(InputError, match="holds more than tensors"):
        load_encoder(f"timm:{SMALL}", tmp_path / "w.pth")
    assert not marker.exists()


def test_unavailable_weights_are_an_error(monkeypatch):
    def refuse(*_):
        raise LocalEntryNotFoundError("no connection")

    monkeypatch.setattr(weights, "try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr(weights, "hf_hub_download", refuse)
    with pytest.raises(InputError, match=r"could not be downloaded \(no connection\).*--weights"):
        load_encoder(f"timm:{SMALL}")


def test_a_module_is_copied_and_identified_by_its_weights():
    torch.manual_seed(0)
    module = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), MeanColour(), nn.Linear(8, 4))
    encoder = load_encoder(module)
    assert module.training
    assert {parameter.dtype for parameter in module.parameters()} == {torch.float32}
    assert_same_features(encoder, module)
    assert load_encoder(module).weights_sha256 == encoder.weights_sha256
    module[1].running_mean += 1
    assert load_encoder(module).weights_sha256 != encoder.weights_sha256


@pytest.mark.parametrize(
    ("encoder", "message"),
    [
        ("ctrans", "Choose ctranspath"),
        ("timm:nothing", "timm cannot build"),
        ("module:Mine", "Pass that module"),
        (nn.Identity(), "gave the shape"),
        (nn.Linear(7, 7), "does not map patches"),
    ],
)
def test_unusable_encoders(encoder, message):
    with pytest.raises(InputError, match=message):
        load_encoder(encoder)


@pytest.mark.parametrize(
    ("name", "width", "millions", "heads", "tokens"),
    [
        ("uni", 1024, 303, 16, 197),
        ("uni2", 1536, 681, 24, 256),
        ("virchow2", 2560, 631, 16, 261),
        ("h-optimus-0", 1536, 1135, 24, 256),
        ("phikon-v2", 1024, 303, 16, 197),
    ],
)
def test_foundation_encoders_have_their_published_sizes(name, width, millions, heads, tokens):
    with torch.device("meta"):
        network, config = build(ENCODERS[name])
    assert round(sum(parameter.numel() for parameter in network.parameters()) / 1e6) == millions
    assert (network.blocks[0].attn.num_heads, network.pos_embed.shape[1]) == (heads, tokens)
    assert network.global_pool in ("token", "")
    assert "blocks.0.ls1.gamma" in network.state_dict()
    assert config["mean"][0] == (0.707223 if name == "h-optimus-0" else 0.485)
    del network.blocks[1:]
    assert network(torch.empty(2, *config["input_size"], device="meta")).shape == (2, width)


def test_virchow2_joins_the_class_token_to_the_mean_of_the_patch_tokens(tmp_path, monkeypatch):
    row = ENCODERS["virchow2"]
    options = row.options | {"embed_dim": 160, "depth": 1, "init_values": 1.0}
    monkeypatch.setitem(ENCODERS, "virchow2", dataclasses.replace(row, options=options))
    torch.manual_seed(0)
    network = timm.create_model(row.architecture, num_classes=0, **options)
    torch.save(network.state_dict(), tmp_path / "w.bin")
    tokens = features_in_float32(network)
    expected = torch.cat([tokens[:, 0], tokens[:, 5:].mean(1)], 1)
    np.testing.assert_allclose(load_encoder("virchow2", tmp_path / "w.bin")(PATCHES), expected, atol=0.08)


def test_transformers_layout_gives_timms_own_copy_of_the_weights():
    theirs = load_file(weights.fetch_weights("facebook/dinov2-small"))
    expected = load_file(weights.fetch_weights("timm/vit_small_patch14_dinov2.lvd142m"))
    torch.testing.assert_close(ENCODERS["phikon-v2"].translate(theirs), expected, atol=0, rtol=0)


def test_kimianet_pools_before_the_last_relu(tmp_path, in_torch):
    torch.manual_seed(0)
    backbone = torchvision.models.densenet121().features
    state = {f"module.model.0.{key}": value for key, value in backbone.state_dict().items()}
    state |= {"module.fc_4.weight": torch.ones(30, 1024), "module.fc_4.bias": torch.ones(30)}
    torch.save(state, tmp_path / "w.pth")
    assert_same_features(
        load_encoder("kimianet", tmp_path / "w.pth", 224), nn.Sequential(backbone, MeanColour())
    )
    with pytest.raises(InputError, match=r"no weights for kimianet.*--weights"):
        load_encoder("kimianet")


def test_shufflenet_is_downloaded_once(tmp_path, monkeypatch):
    torch.manual_seed(0)
    network, asked = torchvision.models.shufflenet_v2_x1_0(), []

    def download(url, path, hash_prefix, progress):
        asked.append(hash_prefix)
        if len(asked) == 1:
            raise OSError("no connection")
        torch.save(network.state_dict(), path)

    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    monkeypatch.setattr(torch.hub, "download_url_to_file", download)
    with pytest.raises(InputError, match=r"could not be downloaded \(no connection\)"):
        load_encoder("shufflenet")
    load_encoder("shufflenet")
    network.fc = nn.Identity()
    assert_same_features(load_encoder("shufflenet"), network)
    assert asked == ["5666bf0f80"] * 2


@pytest.mark.parametrize(
    ("name", "other"), [("ctranspath", "`--encoder densenet121`"), ("densenet121", "another --encoder")]
)
def test_a_refused_download_names_another_encoder(monkeypatch, name, other):
    def refuse(*_):
        raise LocalEntryNotFoundError("403 Forbidden: None.\nCannot access content")

    monkeypatch.setattr(weights, "try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr(weights, "hf_hub_download", refuse)
    with pytest.raises(InputError, match=rf"\(403 Forbidden\)\. .* extract with {other}"):
        load_encoder(name)


def test_gated_weights_say_how_to_get_access(monkeypatch):
    def refuse(*_):
        raise LocalEntryNotFoundError("403 Forbidden")

    monkeypatch.setattr(weights, "try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr(weights, "hf_hub_download", refuse)
    with pytest.raises(
        InputError, match=r"gated: ask for access at \S+/MahmoodLab/UNI and run `hf auth login`"
    ):
        load_encoder("uni")
