"""Build an encoder in torch, from its name or from the caller's module, and choose its runtime."""

import copy
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import nn

from slideomics.errors import InputError
from slideomics.slides.device import choose_device, fast_dtype
from slideomics.slides.encoding.catalogue import Pretrained, build, look_up
from slideomics.slides.encoding.encoder import USUAL_INPUT_PX, Encoder, batch_size, tell_licence
from slideomics.slides.encoding.shortcut import HAS_OPENVINO, Checkpoint, Note, Shortcut
from slideomics.slides.encoding.torch_runner import Scaled, TorchRunner
from slideomics.slides.encoding.weights import (
    HUB_FILES,
    fetch_url,
    fetch_weights,
    load_weights,
    weights_sha256,
)

# Larger networks spend their time in matrix products, and a compiled copy would take gigabytes.
MAX_COMPILED_PARAMETERS = 100_000_000


def from_module(module: object, weights: Path | None, input_px: int | None, device: str | None) -> Encoder:
    """Nothing identifies a module's code, so it is never compiled and kept."""
    chosen = choose_device(device)
    if not isinstance(module, nn.Module):
        raise InputError(f"The encoder must be a name or a torch module, not {type(module).__name__}.")
    if weights is not None:
        raise InputError("`weights` is for named encoders. Load the module's weights before passing it.")
    scaled = Scaled(copy.deepcopy(module), IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD)
    runner = TorchRunner(scaled, chosen, fast_dtype(chosen))
    return Encoder(
        f"module:{type(module).__name__}", weights_sha256(module), input_px or USUAL_INPUT_PX, runner
    )


def from_name(name: str, weights: Path | None, input_px: int | None, device: str | None) -> Encoder:
    chosen, row = choose_device(device), look_up(name)
    network, config = build(row)
    path = weights or _download(name, row, config)
    if not path.is_file():
        raise InputError(f"{path} is not a file. Give --weights a .safetensors or .pth checkpoint.")
    checkpoint = Checkpoint.at(path, hub_id=None if weights else config.get("hf_hub_id"))
    classifier = config.get("classifier") or ()
    load_weights(network, path, [classifier] if isinstance(classifier, str) else classifier, row.translate)
    licence = row.licence or config.get("license") or "see its model card"
    tell_licence(name, str(chosen), licence)

    digest, side_px, dtype = weights_sha256(network), input_px or config["input_size"][-1], fast_dtype(chosen)
    scaled = Scaled(network, config["mean"], config["std"])
    small = sum(parameter.numel() for parameter in network.parameters()) <= MAX_COMPILED_PARAMETERS
    if HAS_OPENVINO and chosen.type == "cpu" and small:
        from slideomics.slides.encoding.openvino_graph import compile_network

        shape = (batch_size("cpu", side_px), side_px, side_px, 3)
        if runner := compile_network(scaled, f"{name} {digest}", shape, dtype):
            note = Note(checkpoint, digest, int(side_px), licence, runner.files)
            Shortcut(name, weights, input_px, device).leave(note)
            return Encoder(name, digest, side_px, runner)
    return Encoder(name, digest, side_px, TorchRunner(scaled, chosen, dtype))


def _download(name: str, row: Pretrained, config: Mapping[str, Any]) -> Path:
    if hub_id := config.get("hf_hub_id"):
        file = config.get("hf_hub_filename")
        return fetch_weights(hub_id, [file] if file else HUB_FILES, row.gated)
    if url := row.config.get("url"):
        return fetch_url(url)
    raise InputError(
        f"The hub has no weights for {name}. Get its authors' checkpoint, and give it with --weights."
    )
