"""From a slide to Swin-T features. Every side loads its network on each run.

The hand-tuned pipeline and the usual loop are given their patch positions, and write nothing.
"""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benches.speed.inputs.slides import MEGAPIXELS, MPP, slide
from benches.speed.task import CORES, Command, Task

ARCHITECTURE = "swin_tiny_patch4_window7_224.ms_in1k"
PATCH_PX, INPUT_PX, BATCH = 1024, 224, 8
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

Features = NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class Extraction:
    path: Path
    coords: NDArray[np.int64]
    side_px: int
    openvino_model: Path


def _swin() -> Any:
    import timm

    return timm.create_model(ARCHITECTURE, pretrained=True, num_classes=0).eval()


def _shrunk(patch: Any) -> Any:
    from PIL import Image

    return patch.resize((INPUT_PX, INPUT_PX), Image.Resampling.BILINEAR)


def _tensor(patch: Any) -> Any:
    from torchvision.transforms.functional import normalize, to_tensor

    return normalize(to_tensor(_shrunk(patch)), MEAN, STD)


def extraction(folder: Path, size: int | Path) -> tuple[Extraction]:
    """Also fills the caches of compiled networks, ours and OpenVINO's, as any earlier run would have."""
    import torch

    from slideomics.slides import Slide
    from slideomics.slides.encoding.openvino_graph import convert
    from slideomics.slides.encoding.openvino_runner import ov
    from slideomics.slides.encoding.torch_runner import Scaled
    from slideomics.studies.extract import extract

    (path,) = slide(folder, size)
    model = folder.parent / "openvino" / "swin.xml"
    if not model.exists():
        example = torch.zeros((4, INPUT_PX, INPUT_PX, 3), dtype=torch.uint8)
        ov.save_model(convert(Scaled(_swin(), MEAN, STD), example), model, compress_to_fp16=False)
        _compiled(model)
        extract(*slide(folder, MEGAPIXELS[0]), out=folder / "first", encoder="swin-tiny", device="cpu")
    with Slide(path) as opened:
        side_px = round(opened.patch_side_px(PATCH_PX, MPP))
        return (Extraction(path, opened.patch_grid(PATCH_PX, MPP), side_px, model),)


def ours(job: Extraction) -> Features:
    from slideomics.slides.feature_file import read_features
    from slideomics.studies.extract import extract

    return read_features(*extract(job.path, out="out", encoder="swin-tiny", device="cpu").files).features


def usual_loop(job: Extraction) -> Features:
    """OpenSlide's level 0, Pillow and float32."""
    import openslide
    import torch

    network, features = _swin(), []
    with openslide.OpenSlide(job.path) as opened, torch.inference_mode():
        for start in range(0, len(job.coords), BATCH):
            corners = job.coords[start : start + BATCH].tolist()
            regions = (opened.read_region(xy, 0, (job.side_px,) * 2).convert("RGB") for xy in corners)
            features.append(network(torch.stack(list(map(_tensor, regions)))).numpy())
    return np.concatenate(features)


def _compiled(model: Path) -> Any:
    # Without its telemetry, as slideomics imports it.
    sys.modules.setdefault("openvino_telemetry", None)
    import openvino as ov

    settings = {"NUM_STREAMS": str(CORES), "INFERENCE_NUM_THREADS": CORES, "CACHE_DIR": str(model.parent)}
    return ov.Core().compile_model(model, "CPU", settings)


def hand_tuned(job: Extraction) -> Features:
    """A thread a core, each reading level 1 through fastslide's cache, and OpenVINO at its fastest."""
    import fastslide
    from PIL import Image

    network, own = _compiled(job.openvino_model), threading.local()
    opened = fastslide.FastSlide.from_file_path(job.path, cache=128 << 20)
    size, down = network.input().shape[0], round(opened.level_downsamples[1])

    def encode(start: int) -> Features:
        batch = np.zeros(network.input().shape, np.uint8)
        corners = (job.coords[start : start + size] // down).tolist()
        for patch, (x, y) in zip(batch, corners, strict=False):
            patch[:] = _shrunk(
                Image.fromarray(opened.read_region((x, y), 1, (job.side_px // down,) * 2).numpy())
            )
        if not hasattr(own, "request"):
            own.request = network.create_infer_request()
        own.request.start_async(batch)
        own.request.wait()
        return own.request.output_tensors[0].data[: len(corners)].copy()

    with ThreadPoolExecutor(CORES) as threads:
        return np.concatenate(list(threads.map(encode, range(0, len(job.coords), size))))


def with_tiatoolbox(job: Extraction) -> object:
    """Its feature extractor as its manual has it, with its own mask and a timm backbone."""
    from PIL import Image
    from tiatoolbox.models.architecture.vanilla import TimmBackbone
    from tiatoolbox.models.engine.deep_feature_extractor import DeepFeatureExtractor
    from tiatoolbox.models.engine.io_config import IOPatchPredictorConfig
    from tiatoolbox.models.models_abc import ModelABC

    class Swin(TimmBackbone):
        def __init__(self) -> None:
            ModelABC.__init__(self)  # TimmBackbone knows only a list of names
            self.feat_extract = _swin()

    model = Swin()
    model.preproc_func = lambda patch: _tensor(Image.fromarray(patch)).permute(1, 2, 0)
    size = [PATCH_PX, PATCH_PX]
    config = IOPatchPredictorConfig([{"units": "mpp", "resolution": MPP}], size, stride_shape=size)
    extractor = DeepFeatureExtractor(model=model, batch_size=BATCH, device="cpu", verbose=False)
    return extractor.run(
        [job.path], ioconfig=config, patch_mode=False, save_dir=Path("out"), output_type="zarr"
    )


TASKS = [
    Task(
        "`extract` in Python, Swin-T",
        "{} Mpx",
        MEGAPIXELS,
        extraction,
        ours,
        {"hand-tuned": hand_tuned, "tiatoolbox": with_tiatoolbox, "the usual loop": usual_loop},
        takes_slides=True,
    ),
    Task(
        "`slideomics extract`, Swin-T",
        "{} Mpx",
        MEGAPIXELS,
        extraction,
        Command(
            lambda job: ["extract", job.path, "--out", "out", "--encoder", "swin-tiny", "--device", "cpu"]
        ),
        {"hand-tuned": hand_tuned},
        takes_slides=True,
    ),
]
