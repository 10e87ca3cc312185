"""Fetch, load and identify a network's weights. No file's code is ever run."""

import hashlib
import inspect
from collections.abc import Callable, Sequence
from http.client import HTTPException
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from huggingface_hub.errors import GatedRepoError, RemoteEntryNotFoundError
from timm.models import load_state_dict
from torch import nn

from slideomics.errors import InputError, some
from slideomics.progress import log
from slideomics.slides.encoding.encoder import first_line

HUB_FILES = ("model.safetensors", "pytorch_model.bin")
State = dict[str, torch.Tensor]


def fetch_weights(hub_id: str, names: Sequence[str] = HUB_FILES, gated: bool = False) -> Path:
    """Return the first of these files that a hub model has. A cached one needs no network."""
    for name in names:
        if isinstance(cached := try_to_load_from_cache(hub_id, name), str):
            return Path(cached)
    log.info("Downloading %s from the Hugging Face hub", hub_id)
    cause = f"it has no {some(names)}"
    for name in names:
        try:
            return Path(hf_hub_download(hub_id, name))
        except RemoteEntryNotFoundError:
            continue
        except Exception as error:  # the hub's client lets its HTTP library's errors through
            # It writes "None" where the server gave no reason.
            cause = first_line(error.__cause__ or error).removesuffix(": None")
            gated |= isinstance(error, GatedRepoError)
            break
    advice = "Check the network and `hf auth login`"
    if gated:
        advice = f"They are gated: ask for access at https://huggingface.co/{hub_id} and run `hf auth login`"
    raise _not_downloaded(hub_id, cause, advice)


def fetch_url(url: str) -> Path:
    """Return a checkpoint of torchvision from torch's cache. Its name ends with the start of its hash."""
    path = Path(torch.hub.get_dir(), "checkpoints", url.rpartition("/")[2])
    if not path.is_file():
        log.info("Downloading %s", url)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            torch.hub.download_url_to_file(url, str(path), path.stem.rpartition("-")[2], progress=False)
        except (HTTPException, OSError, RuntimeError) as error:
            raise _not_downloaded(url, first_line(error), "Check the network") from error
    return path


def load_weights(
    network: nn.Module, path: Path, classifier: Sequence[str], translate: Callable[[State], State]
) -> None:
    """Fill every weight of a network from a checkpoint, which may hold a `classifier` too."""
    try:
        state = load_state_dict(str(path), weights_only=True)
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise InputError(
            f"{path} is damaged, or holds more than tensors. Give --weights a plain state dict."
        ) from error
    # timm keeps the translation of many authors' layouts beside each architecture.
    to_timm = getattr(inspect.getmodule(network), "checkpoint_filter_fn", lambda state, _: state)
    try:
        missing, spare = network.load_state_dict(to_timm(translate(state), network), strict=False)
    except (AttributeError, KeyError, RuntimeError, TypeError, ValueError) as error:
        raise _misfit(path, "its layers have other shapes") from error
    heads = tuple(name.split(".")[0] + "." for name in classifier)
    spare = [key for key in spare if not key.startswith(heads)]
    if missing or spare:
        raise _misfit(path, f"it lacks {some(missing, 2)}" if missing else f"it also has {some(spare, 2)}")


def weights_sha256(network: nn.Module) -> str:
    """Hash the loaded values, so that the same weights have one hash whatever file they came in."""
    digest = hashlib.sha256()
    for name, tensor in sorted(network.state_dict().items()):
        if torch.is_tensor(tensor) and not name.endswith("num_batches_tracked"):
            digest.update(f"{name}{tuple(tensor.shape)}".encode())
            digest.update(tensor.to("cpu", torch.float32).contiguous().numpy().data)
    return digest.hexdigest()


def _misfit(path: Path, cause: str) -> InputError:
    return InputError(f"{path} does not fit the encoder: {cause}. Name its architecture with --encoder.")


def _not_downloaded(source: str, cause: str, advice: str) -> InputError:
    other = (
        "another --encoder" if "densenet121" in source else "`--encoder densenet121`, which needs no login"
    )
    return InputError(
        f"The weights of {source} could not be downloaded ({cause}). {advice}, "
        f"give a checkpoint with --weights, or extract with {other}."
    )
