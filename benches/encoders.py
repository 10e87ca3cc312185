"""Patches a second of one encoder in each CPU runtime, on one thread, by CPU time.

The patches are a grid over the whole slide, glass included, and are compared with torch's float32.
"""

import argparse
import io
import os
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import timm
import torch

from slideomics.slides import Slide
from slideomics.slides.encoding.catalogue import look_up
from slideomics.slides.encoding.encoder import CPU_BATCH
from slideomics.slides.encoding.openvino_graph import compile_network, convert
from slideomics.slides.encoding.openvino_runner import ov
from slideomics.slides.encoding.torch_runner import Scaled, TorchRunner

Run = Callable[[np.ndarray], np.ndarray]
CPU = torch.device("cpu")


def eager_float32(network: Scaled, _: torch.Tensor) -> Run:
    return TorchRunner(network, CPU, torch.float32)


def eager(network: Scaled, _: torch.Tensor) -> Run:
    return TorchRunner(network, CPU, torch.bfloat16)


def torch_compile(network: Scaled, _: torch.Tensor) -> Run:
    run = TorchRunner(network, CPU, torch.bfloat16)
    torch._inductor.config.freezing = True
    network.compile()
    return run


def onnx_runtime(network: Scaled, example: torch.Tensor) -> Run:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # it is read on import
    import onnxruntime

    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(network, (example,), model := io.BytesIO(), input_names=["patches"], dynamo=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.getvalue(), options, ["CPUExecutionProvider"])
    return lambda patches: session.run(None, {"patches": patches})[0]


def plain_openvino(network: Scaled, example: torch.Tensor) -> Run:
    settings = {"INFERENCE_PRECISION_HINT": "bf16", "INFERENCE_NUM_THREADS": 1}
    model = ov.Core().compile_model(convert(network, example), "CPU", settings)
    return lambda patches: model(patches)[0]


def ours(network: Scaled, example: torch.Tensor) -> Run:
    with tempfile.TemporaryDirectory() as os.environ["XDG_CACHE_HOME"]:
        return compile_network(network, "", tuple(example.shape), torch.bfloat16)


RUNTIMES = {
    "float32": ("torch, float32", eager_float32),
    "eager": ("torch, bfloat16", eager),
    "compile": ("torch.compile, bfloat16", torch_compile),
    "onnx": ("ONNX Runtime, float32", onnx_runtime),
    "openvino": ("OpenVINO, all bfloat16", plain_openvino),
    "ours": ("OpenVINO, bfloat16 after a float32 stem", ours),
}


def cpu_seconds() -> float:
    return time.process_time() + sum(os.times()[2:4])  # torch.compile runs a C++ compiler


def measure(name: str, batches: list[np.ndarray], runtimes: list[str]) -> None:
    reference = None
    for label, prepare in (RUNTIMES[key] for key in ["float32", *runtimes]):
        network = timm.create_model(look_up(name).architecture, pretrained=True, num_classes=0)
        network = Scaled(network, network.pretrained_cfg["mean"], network.pretrained_cfg["std"])
        start = cpu_seconds()
        run = prepare(network, torch.from_numpy(batches[0]))
        run(batches[0])
        clock, features = [cpu_seconds()], []
        for batch in batches:
            features.append(torch.from_numpy(run(batch)))
            clock.append(cpu_seconds())
        reference = torch.cat(features) if reference is None else reference
        cosine = torch.cosine_similarity(torch.cat(features), reference)
        figures = f"{CPU_BATCH / np.median(np.diff(clock)):.1f} | {clock[0] - start:.1f}"
        print(f"| {name} | {label} | {figures} | {cosine.mean():.4f} | {cosine.min():.4f} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("slide", type=Path)
    parser.add_argument("--encoders", nargs="+", default=["swin-tiny", "densenet121"])
    parser.add_argument("--runtimes", nargs="+", choices=list(RUNTIMES)[1:], default=list(RUNTIMES)[1:])
    options = parser.parse_args()
    torch.set_num_threads(1)
    with Slide(options.slide) as slide:
        left, top, width, height = slide.bounds_px
        side = slide.patch_side_px(448, 0.5)
        xs, ys = np.linspace(left, left + width - side, CPU_BATCH), np.linspace(top, top + height - side, 8)
        rows = [slide.read_patches(np.array([(x, y) for x in xs], np.int64), 448, 0.5, 224) for y in ys]
    print("| Encoder | Runtime | Patches/s | Set-up, s | Mean cosine | Lowest |\n|---|---|--:|--:|--:|--:|")
    for name in options.encoders:
        measure(name, rows, options.runtimes)
