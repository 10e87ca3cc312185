"""The named encoders: how each is built and pooled, and where its weights are."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import timm
import torch
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from timm.layers import SwiGLUPacked
from torch import nn
from torch.overrides import TorchFunctionMode
from torchvision.models import ShuffleNet_V2_X1_0_Weights, shufflenet_v2_x1_0

from slideomics.errors import InputError
from slideomics.slides.encoding.ctranspath import ConvStem
from slideomics.slides.encoding.encoder import first_line
from slideomics.slides.encoding.weights import State


@dataclass(frozen=True)
class Pretrained:
    """An architecture, by its name in timm or as a function, and its weights."""

    architecture: str | Callable[[], nn.Module]
    licence: str | None = None
    config: Mapping[str, Any] = field(default_factory=dict)
    """Replaces entries of timm's `pretrained_cfg`: the weights' source, the input and its scaling."""
    options: Mapping[str, Any] = field(default_factory=dict)
    gated: bool = False
    translate: Callable[[State], State] = dict
    """Takes the authors' checkpoint to the network's names."""
    pool: Callable[[Any], object] | None = None
    """Changes what the network returns, where its authors pool in another way than timm."""


def _from_transformers(state: State) -> State:
    """Rename the weights of transformers' DINOv2, which keeps query, key and value apart."""
    names = {
        "embeddings.cls_token": "cls_token",
        "embeddings.position_embeddings": "pos_embed",
        "embeddings.patch_embeddings.projection": "patch_embed.proj",
        "encoder.layer.": "blocks.",
        "attention.attention.query": "attn.qkv",
        "attention.output.dense": "attn.proj",
        "layer_scale": "ls",
        "lambda1": "gamma",
        "layernorm": "norm",
    }
    renamed = {}
    for key, value in state.items():
        if ".query." in key:
            value = torch.cat([state[key.replace("query", part)] for part in ("query", "key", "value")])
        if not re.search(r"\.(key|value)\.|mask_token", key):
            for theirs, ours in names.items():
                key = key.replace(theirs, ours)
            renamed[key] = value
    return renamed


def _from_kimianet(state: State) -> State:
    backbone = {key: value for key, value in state.items() if not key.startswith("fc_4.")}
    return {re.sub(r"^model\.0\.", "features.", key): value for key, value in backbone.items()}


def _without_last_relu(network: Any) -> None:
    network.features.norm5.act = nn.Identity()


def _class_token_and_patch_mean(network: Any) -> None:
    first = network.num_prefix_tokens
    network.register_forward_hook(
        lambda _, __, tokens: torch.cat([tokens[:, 0], tokens[:, first:].mean(1)], 1)
    )


def _shufflenet() -> nn.Module:
    network = shufflenet_v2_x1_0()
    network.fc = nn.Identity()
    return network


def _config(hub_id: str | None, input_px: int = 224, **others: Any) -> dict[str, Any]:
    usual = {"mean": IMAGENET_DEFAULT_MEAN, "std": IMAGENET_DEFAULT_STD, "hf_hub_filename": None, "url": None}
    return usual | {"hf_hub_id": hub_id, "input_size": (3, input_px, input_px)} | others


_SWIN_T = "swin_tiny_patch4_window7_224.ms_in1k"
_LAYER_SCALE = {"init_values": 1e-5}
_SWIGLU = _LAYER_SCALE | {"mlp_layer": SwiGLUPacked, "act_layer": nn.SiLU}

ENCODERS = {
    "ctranspath": Pretrained(
        _SWIN_T,
        "GPL-3.0, for non-commercial academic use only",
        _config("1aurent/swin_tiny_patch4_window7_224.CTransPath"),
        {"embed_layer": ConvStem},
    ),
    "uni": Pretrained(
        "vit_large_patch16_224", "CC BY-NC-ND 4.0", _config("MahmoodLab/UNI"), _LAYER_SCALE, gated=True
    ),
    "uni2": Pretrained(
        "vit_giant_patch14_224",
        "CC BY-NC-ND 4.0",
        _config("MahmoodLab/UNI2-h"),
        _SWIGLU
        | {"embed_dim": 1536, "depth": 24, "num_heads": 24, "mlp_ratio": 5.33334}
        | {"reg_tokens": 8, "no_embed_class": True},
        gated=True,
    ),
    "virchow2": Pretrained(
        "vit_huge_patch14_224",
        "CC BY-NC-ND 4.0",
        _config("paige-ai/Virchow2"),
        _SWIGLU | {"mlp_ratio": 5.3375, "reg_tokens": 4, "global_pool": ""},
        gated=True,
        pool=_class_token_and_patch_mean,
    ),
    "h-optimus-0": Pretrained(
        "vit_giant_patch14_reg4_dinov2",
        "Apache-2.0",
        _config(
            "bioptimus/H-optimus-0", mean=(0.707223, 0.578729, 0.703617), std=(0.211883, 0.230117, 0.177517)
        ),
        {"img_size": 224, "global_pool": "token"},
    ),
    "phikon-v2": Pretrained(
        "vit_large_patch16_224",
        "Owkin's non-commercial licence",
        _config("owkin/phikon-v2"),
        _LAYER_SCALE,
        translate=_from_transformers,
    ),
    "kimianet": Pretrained(
        "densenet121",
        "the authors' agreement, for non-commercial research only",
        _config(None, input_px=1000),
        translate=_from_kimianet,
        pool=_without_last_relu,
    ),
    "shufflenet": Pretrained(
        _shufflenet,
        "BSD-3-Clause, trained on ImageNet",
        _config(None, url=ShuffleNet_V2_X1_0_Weights.IMAGENET1K_V1.url, classifier="fc"),
    ),
    "swin-tiny": Pretrained(_SWIN_T, "MIT, trained on ImageNet"),
    "densenet121": Pretrained("densenet121.tv_in1k", "Apache-2.0, trained on ImageNet"),
}


def look_up(name: str) -> Pretrained:
    """Return a row of `ENCODERS`, or make one for "timm:<name>"."""
    if name in ENCODERS:
        return ENCODERS[name]
    if name.startswith("timm:"):
        return Pretrained(name.removeprefix("timm:"))
    if name.startswith("module:"):
        raise InputError(f"The encoder {name} came from Python. Pass that module to `extract` again.")
    raise InputError(f"There is no encoder {name!r}. Choose {', '.join(ENCODERS)} or timm:<name>.")


def build(row: Pretrained) -> tuple[nn.Module, dict[str, Any]]:
    """Return a network, whose parameters hold anything until they are loaded, and its whole config."""
    try:
        with _Uninitialised():
            if callable(row.architecture):
                network = row.architecture()
            else:
                network = timm.create_model(row.architecture, pretrained=False, num_classes=0, **row.options)
    except (AssertionError, KeyError, OSError, RuntimeError, ValueError) as error:
        raise InputError(
            f"timm cannot build {row.architecture!r} ({first_line(error)}). "
            "Give a name from timm.list_pretrained(), or hf-hub:<owner>/<model>."
        ) from error
    if row.pool:
        row.pool(network)
    return network, {**getattr(network, "pretrained_cfg", {}), **row.config}


class _Uninitialised(TorchFunctionMode):
    """Skips drawing random parameters, which takes longer than loading the real ones."""

    DRAWS = (
        "uniform_",
        "normal_",
        "kaiming_uniform_",
        "kaiming_normal_",
        "erfinv_",
        "mul_",
        "add_",
        "clamp_",
    )

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        target = args[0] if args else kwargs.get("tensor")
        if isinstance(target, nn.Parameter) and func.__name__ in self.DRAWS:
            return target
        return func(*args, **kwargs)
