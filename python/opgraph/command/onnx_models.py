"""An ONNX file as a model for the command. Its shapes follow the arrays on the command line."""

from __future__ import annotations

from typing import Any

from ..onnx.graph import Graph, Port
from ..onnx.model import lower_for_examples
from ..onnx.reading import read_model
from ..onnx.tensors import NUMPY_TYPES
from .arrays import converted
from .models import Model, Request


def _example(array: Any, port: Port, name: str) -> Any:
    """In the declared type, and without the leading axes of size 1 that the declared rank lacks, or with more."""
    array = converted(array, NUMPY_TYPES[port.dtype], name)
    if port.shape is None:
        return array
    extra = array.ndim - len(port.shape)
    if extra < 0:
        return array.reshape((1,) * -extra + array.shape)
    return array.reshape(array.shape[extra:]) if array.shape[:extra] == (1,) * extra else array


def _examples(request: Request, model: Graph) -> dict[str, Any]:
    examples, required = {}, list(model.required_ports)
    for given, array in request.arrays.items():
        is_for_the_only = given in request.bare_names and given not in model.ports and len(required) == 1
        name = required[0] if is_for_the_only else given
        if name in model.ports and model.ports[name].dtype in NUMPY_TYPES:
            examples[name] = _example(array, model.ports[name], given)
    return examples


def read_onnx(request: Request) -> Model:
    model = read_model(request.path)
    lowered = lower_for_examples(model, request.new_graph(), _examples(request, model), request.dims, open_size=1)
    request.finish(lowered.graph)
    read = set(lowered.graph.inputs)
    constants = {declared: array for declared, array in lowered.constants.items() if declared in read}
    inputs = {name: declared for name, declared in lowered.inputs.items() if declared in read}
    return Model("an ONNX model", lowered.graph, inputs, lowered.outputs, constants, lowered.inputs.keys() - inputs)
