"""`compile`, and the `Model` that it gives."""

from __future__ import annotations

import contextlib
import threading
from collections import OrderedDict
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from .._compiled_module import cuda_device_count
from .._pygraph import pygraph
from ..datatypes import _dtype_name, _is_instance, _is_torch_tensor
from .folding import MissingElements
from .graph import Port
from .importer import Lowered, Signature, lower_model
from .program import Device, Program
from .reading import Source, read_model
from .tensors import NUMPY_TYPES, host_copy

_MOST_PROGRAMS = 32


def compile(
    model: Source,
    device: object = None,
    *,
    dims: Mapping[str, int] | None = None,
    inputs: Mapping[str, Any] | None = None,
    allow_tf32: bool = False,
) -> Model:
    """Read a model (a path, bytes or a `ModelProto`) for "cpu", "cuda" or "cuda:N"; by default a GPU if there is one.

    `dims` fixes named dims, and the inputs of each call bind the others. The graph is built now if that leaves no size
    open, or for the example `inputs`; otherwise on the first call.
    """
    compiled = Model(model, device, dims or {}, allow_tf32)
    if inputs is not None:
        compiled.lowered(inputs)
    elif not compiled.open_dims:
        with contextlib.suppress(MissingElements):
            compiled.lowered()
    return compiled


class Model:
    """A model on one device. It keeps a built graph for each of the latest sets of shapes, and threads may share it."""

    def __init__(self, model: Source, device: object, dims: Mapping[str, int], allow_tf32: bool) -> None:
        self._device = Device(("cuda" if cuda_device_count() else "cpu") if device is None else str(device))
        self._model, self._ports = read_model(model)
        self._dims, self._allow_tf32 = dict(dims), allow_tf32
        self._programs: OrderedDict[Hashable, Program] = OrderedDict()
        self._deciding_inputs: set[str] = set()
        self._lock = threading.Lock()
        self.inputs = {name: port for name, port in self._ports.items() if name not in self._model.initializers}
        self.outputs = list(self._model.outputs)
        names = {dim for port in self._ports.values() for dim in port.shape or () if isinstance(dim, str)}
        for name, size in dims.items():
            if name not in names:
                raise ValueError(f'the model has no dim "{name}"; its named dims are {sorted(names)}')
            if not isinstance(size, int | np.integer) or size < 0:
                raise ValueError(f'the dim "{name}" must be a whole number of 0 or more, not {size!r}')

    @property
    def open_dims(self) -> list[str]:
        """What only a call's inputs tell: the named dims that are not fixed, and the inputs with unnamed ones."""
        dims = (
            dim or f'the shape of "{name}"'
            for name, port in self.inputs.items()
            for dim in ([None] if port.shape is None else port.shape)
            if not isinstance(dim, int) and dim not in self._dims
        )
        return list(dict.fromkeys(dims))

    def run(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """The outputs by name, as arrays of the inputs' library: NumPy, PyTorch or CuPy.

        On a GPU, NumPy arrays are copied there and back, and the others' work goes on their current stream.
        """
        arrays = self._arrays(inputs)
        return self._program(self._signature(arrays), arrays).run(arrays)

    def lowered(self, inputs: Mapping[str, Any] | None = None) -> Lowered:
        """The built graph with its tensors and constants, for these inputs or for the fixed dims."""
        if inputs is not None:
            arrays = self._arrays(inputs)
            return self._program(self._signature(arrays), arrays).lowered
        if self.open_dims:
            raise ValueError(f"without inputs, the model does not know {', '.join(self.open_dims)}")
        return self._program(self._declared_signature(), {}).lowered

    def explain(self, inputs: Mapping[str, Any] | None = None) -> str:
        """The kernels of that graph, as `pygraph.explain` gives them."""
        return self.lowered(inputs).graph.explain()

    def _arrays(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        if unknown := [name for name in inputs if name not in self._ports]:
            raise ValueError(f"the model has no input {unknown[0]!r}; its inputs are {list(self.inputs)}")
        if missing := [name for name in self.inputs if name not in inputs]:
            raise ValueError(f"the inputs {missing} are missing")
        return {name: _as_array(name, inputs[name], port) for name, port in self._ports.items() if name in inputs}

    def _declared_signature(self) -> Signature:
        sizes: Mapping[Any, int] = self._dims
        return {
            name: (tuple(dim if isinstance(dim, int) else int(sizes[dim]) for dim in port.shape or ()), port.dtype)
            for name, port in self.inputs.items()
        }

    def _signature(self, arrays: Mapping[str, Any]) -> Signature:
        sizes = dict(self._dims)
        for name, array in arrays.items():
            declared, shape = self._ports[name].shape, tuple(array.shape)
            if declared is None:
                continue
            pairs = zip(declared, shape, strict=False)
            needed = [
                sizes.setdefault(dim, size) if isinstance(dim, str) else size if dim is None else dim
                for dim, size in pairs
            ]
            if len(declared) != len(shape) or tuple(needed) != shape:
                dims = (
                    f"{dim} = {sizes[dim]}" if dim in sizes else "any" if dim is None else str(dim) for dim in declared
                )
                raise ValueError(f'the input "{name}" has the shape {list(shape)}, but needs [{", ".join(dims)}]')
        return {name: (tuple(array.shape), self._ports[name].dtype) for name, array in arrays.items()}

    def _key(self, signature: Signature, arrays: Mapping[str, Any]) -> Hashable:
        deciding = [name for name in arrays if name in self._deciding_inputs]
        return *signature.items(), *((name, host_copy(arrays[name], signature[name][1]).tobytes()) for name in deciding)

    def _program(self, signature: Signature, arrays: Mapping[str, Any]) -> Program:
        with self._lock:
            if (key := self._key(signature, arrays)) in self._programs:
                self._programs.move_to_end(key)
                return self._programs[key]
            # Once shapes are seen to change, kernels take their sizes as arguments, and so serve the next ones too.
            graph = pygraph("onnx", handle=self._device.number, is_dynamic_shape_enabled=bool(self._programs))
            if self._allow_tf32:
                graph.set_allow_tf32(True)
            program = Program(lower_model(self._model, graph, signature, arrays), self._device)
            self._deciding_inputs |= program.lowered.deciding_inputs
            self._programs[self._key(signature, arrays)] = program
            if len(self._programs) > _MOST_PROGRAMS:
                self._programs.popitem(last=False)
            return program


def _as_array(name: str, given: Any, port: Port) -> Any:
    """Python's numbers and lists take the declared type; an array must have it."""
    if port.dtype not in NUMPY_TYPES:
        raise ValueError(f'the model gives its input "{name}" no type')
    needed = NUMPY_TYPES[port.dtype]
    if not hasattr(given, "dtype"):
        given = np.asarray(given)
        given = given.astype(needed) if np.can_cast(given.dtype, needed, "same_kind") else given
    if not _is_torch_tensor(given) and not _is_instance(given, "cupy", "ndarray"):
        given = np.asarray(given)
    if given.dtype != needed and _dtype_name(given.dtype) != needed.name:
        raise ValueError(f'the input "{name}" has the type {_dtype_name(given.dtype)}, but needs {needed.name}')
    return given
