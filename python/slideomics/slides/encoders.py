"""The networks that turn a patch into a feature vector."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from slideomics.files import PathLike
from slideomics.slides.encoding.encoder import Encoder
from slideomics.slides.encoding.shortcut import Shortcut


def load_encoder(
    encoder: str | Callable[..., Any],
    weights: PathLike | None = None,
    input_px: int | None = None,
    device: str | None = None,
) -> Encoder:
    """Load a row of `ENCODERS` or "timm:<name>", or wrap a copy of a module that takes ImageNet's scaling."""
    checkpoint = None if weights is None else Path(weights).absolute()
    if isinstance(encoder, str) and (compiled := Shortcut(encoder, checkpoint, input_px, device).take()):
        return compiled
    from slideomics.slides.encoding.building import from_module, from_name  # Imports torch and timm.

    if isinstance(encoder, str):
        return from_name(encoder, checkpoint, input_px, device)
    return from_module(encoder, checkpoint, input_px, device)
