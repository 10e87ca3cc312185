"""Convert a torch network to OpenVINO's graphs. Import OpenVINO only from here: see `_import_quietly`."""

import importlib
import sys
import warnings
from typing import Any

import torch
from torch import nn

PRODUCTS = ("Convolution", "GroupConvolution", "MatMul")


def _import_quietly() -> Any:
    """Import OpenVINO with its telemetry package hidden, which makes it take its own silent stand-in.

    A plain import stores a client id in the home folder and reports itself to Google Analytics.
    """
    name, modules = "openvino_telemetry", vars(sys)["modules"]
    before = modules.get(name)
    modules[name] = None
    try:
        return importlib.import_module("openvino")
    finally:
        del modules[name]
        if before:
            modules[name] = before


ov = _import_quietly()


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
