"""Convert a torch network to OpenVINO's graphs, and compile them."""

import warnings
from typing import Any

import numpy as np
import torch
from torch import nn

from slideomics.progress import log
from slideomics.slides.encoding.encoder import first_line
from slideomics.slides.encoding.openvino_runner import OpenVinoRunner, cache_key, ov
from slideomics.slides.encoding.torch_runner import Scaled

# Half precision stays well under this share of a feature vector's length, and a wrong conversion does not.
MAX_ERROR = 0.1
PRODUCTS = ("Convolution", "GroupConvolution", "MatMul")


def compile_network(
    network: Scaled, identity: str, shape: tuple[int, ...], dtype: torch.dtype
) -> OpenVinoRunner | None:
    """Return the runner for this network, or None where OpenVINO cannot reproduce its features."""
    # Half precision in the stem would lose the faint contrast of glass and pale tissue.
    precisions = ("f32", "bf16") if dtype == torch.bfloat16 else ("f32",)
    key = cache_key((identity, network.mean.tolist(), network.std.tolist(), shape, precisions))
    files = [f"{key}.{precision}" for precision in precisions]
    if kept := OpenVinoRunner.read(files):
        return kept

    log.info("Compiling the encoder for this CPU, once")
    probe = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    try:
        with torch.no_grad():
            expected = network(torch.from_numpy(probe[-1:])).numpy()[0]
        model = convert(network, torch.from_numpy(probe))
        runner = OpenVinoRunner.compile(split_stem(model) if len(files) == 2 else [model], files)
        error = np.linalg.norm(runner(probe)[-1] - expected)
        if expected.ndim != 1 or not error <= MAX_ERROR * np.linalg.norm(expected):
            raise ValueError("its features differ")
    except Exception as fault:  # tracing runs the network's code, and the front end has errors of its own
        log.info("OpenVINO cannot run this encoder (%s), so torch does", first_line(fault))
        return None
    try:
        runner.write()
    except OSError as fault:
        log.info("The compiled encoder cannot be kept (%s). Set XDG_CACHE_HOME to another folder", fault)
    return runner


def convert(network: nn.Module, example: torch.Tensor) -> Any:
    """Trace a network for uint8 batches of the example's shape.

    This uses the front end itself, because `convert_model` reports each call if the program had
    imported OpenVINO with its telemetry before.
    """
    from openvino.frontend.pytorch.ts_decoder import TorchScriptPythonDecoder

    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        traced = TorchScriptPythonDecoder(network, example_input=example, trace_kwargs={"check_trace": False})
    front_end = ov.frontend.FrontEndManager().load_by_framework("pytorch")
    model = front_end.convert(front_end.load(traced))
    model.get_parameters()[0].set_element_type(ov.Type.u8)
    model.reshape(list(example.shape))
    return model


def split_stem(model: Any) -> tuple[Any, Any]:
    """Cut a model before its second product. The stem's outputs are the body's inputs."""
    for node in model.get_ordered_ops():
        if node.get_type_name() == "ShapeOf":  # as constants, shapes do not cross the cut
            shape = ov.opset13.constant(list(node.get_input_shape(0)), node.get_element_type())
            node.output(0).replace(shape.output(0))
    stem, body = _before_second_product(model)
    outputs, inputs = [], []
    for output in (output for node in stem.values() for output in node.outputs()):
        if users := [user for user in output.get_target_inputs() if user.get_node().get_name() in body]:
            outputs.append(output)
            inputs.append(ov.opset13.parameter(output.get_partial_shape(), output.get_element_type()))
            for user in users:
                user.replace_source_output(inputs[-1].output(0))
    return ov.Model(outputs, model.get_parameters()), ov.Model(model.get_results(), inputs)


def _before_second_product(model: Any) -> tuple[dict[str, Any], set[str]]:
    """Return the nodes that the pixels reach through at most one product, and the names of those beyond."""
    stem: dict[str, Any] = {}
    passed: dict[str, int] = {}
    for node in model.get_ordered_ops():
        kind, name = node.get_type_name(), node.get_name()
        sources = [
            passed[key] for value in node.input_values() if (key := value.get_node().get_name()) in passed
        ]
        if sources or kind == "Parameter":
            passed[name] = max(sources, default=0) + (kind in PRODUCTS)
            if passed[name] <= 1:
                stem[name] = node
    return stem, passed.keys() - stem.keys()
