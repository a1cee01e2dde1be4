"""`compile` and the `Model` that it gives, and `lower` for those who want the graph itself."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

from .._handles import device_name
from .._pygraph import pygraph
from .._recent import Recent
from .folding import MissingElements
from .graph import Graph, Signature
from .importer import Lowered, lower_model
from .inputs import Inputs, OpenShape
from .program import Device, Program
from .reading import Source, read_model
from .tensors import host_copy, to_buffer

_MOST_PROGRAMS = 32
_MOST_PREPARED_PROGRAMS = 4  # each may hold a packed copy of every weight


def compile(
    model: Source,
    device: object = None,
    *,
    dims: Mapping[str, int] | None = None,
    inputs: Mapping[str, Any] | None = None,
    allow_tf32: bool = False,
) -> Model:
    """Read a model (a path, bytes or a `ModelProto`) for "cpu", "cuda" or "cuda:N"; by default a GPU if there is one.

    `dims` fixes named dims, and the inputs of each call bind the others. The graph is built now if `dims` and the
    example `inputs` leave nothing open; otherwise on the first call.
    """
    compiled = Model(model, device, dims or {}, allow_tf32)
    with contextlib.suppress(OpenShape, MissingElements):
        compiled.graph(inputs)
    return compiled


def lower(
    model: Source,
    graph: pygraph,
    inputs: Mapping[str, Any] | None = None,
    dims: Mapping[str, int] | None = None,
    open_size: int | None = None,
) -> Lowered:
    """Add a model's nodes to a graph, for the shapes of the example `inputs` and `dims`. Nothing is built.

    Examples of other names are ignored. A dim that neither binds has `open_size`, or is an error.
    """
    read = read_model(model)
    examples = {name: x for name, x in (inputs or {}).items() if name in read.ports}
    return lower_for_examples(read, graph, examples, dims or {}, open_size)


def lower_for_examples(
    model: Graph, graph: pygraph, examples: Mapping[str, Any], dims: Mapping[str, int], open_size: int | None = None
) -> Lowered:
    """`lower`, for a model that has been read. The constants are buffers that the graph can take."""
    ports = Inputs(model, dims)
    arrays = ports.arrays(examples, may_lack=True)
    lowered = lower_model(model, graph, ports.signature(arrays, open_size), arrays)
    return replace(lowered, constants={tensor: to_buffer(array) for tensor, array in lowered.constants.items()})


class Model:
    """A model on one device. It keeps a built graph for each of the latest sets of shapes, and threads may share it."""

    def __init__(self, model: Source, device: object, dims: Mapping[str, int], allow_tf32: bool) -> None:
        self._device = Device(device_name(device))
        self._model = read_model(model)
        self._inputs = Inputs(self._model, dims)
        self._allow_tf32 = allow_tf32
        self._programs: Recent[Hashable, Program] = Recent(_MOST_PROGRAMS)
        self._deciding_inputs: set[str] = set()
        self._lock = threading.Lock()
        self.inputs = self._inputs.required
        self.outputs = list(self._model.outputs)

    def run(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """The outputs by name, as arrays of the inputs' library: NumPy, PyTorch or CuPy.

        On a GPU, NumPy arrays are copied there and back, and the others' work goes on their current stream.
        """
        arrays = self._inputs.arrays(inputs)
        return self._program(arrays).run(arrays)

    def graph(self, inputs: Mapping[str, Any] | None = None) -> pygraph:
        """The built graph for these inputs and the fixed dims."""
        return self._program(self._inputs.arrays({} if inputs is None else inputs, may_lack=True)).lowered.graph

    def _key(self, signature: Signature, arrays: Mapping[str, Any]) -> Hashable:
        deciding = [name for name in arrays if name in self._deciding_inputs]
        return *signature.items(), *((name, host_copy(arrays[name], signature[name][1]).tobytes()) for name in deciding)

    def _program(self, arrays: Mapping[str, Any]) -> Program:
        signature = self._inputs.signature(arrays)
        with self._lock:
            if (program := self._programs.get(self._key(signature, arrays))) is not None:
                return program
            earlier = self._programs.values()
            # Once shapes are seen to change, kernels take their sizes as arguments, and so serve the next ones too.
            graph = pygraph("onnx", handle=self._device.number, is_dynamic_shape_enabled=bool(earlier))
            if self._allow_tf32:
                graph.set_allow_tf32(True)
            should_prepare = sum(each.is_prepared for each in earlier) < _MOST_PREPARED_PROGRAMS
            program = Program(lower_model(self._model, graph, signature, arrays), self._device, should_prepare)
            self._deciding_inputs |= program.lowered.deciding_inputs
            self._programs.put(self._key(signature, arrays), program)
            return program
