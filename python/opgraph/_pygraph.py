"""`pygraph`: a graph's settings and tensors.

Its other methods are in `_operations`, `_building`, `_executing` and `_inspecting`.
"""

from __future__ import annotations

import json
import numbers
import os
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from . import _compiled_module as compiled
from ._compiled_module import Graph, data_type, device_properties, kernel_cache, scalar_type, tensor_reordering
from ._compiled_module import tensor as Tensor
from ._handles import find_handle, open_device
from ._inspecting import Inspecting
from ._operations import Operations
from ._operations.base import NOT_SET, ScoreModifier, expect
from .datatypes import _library_type


def _literal_type(value: float) -> data_type:
    if isinstance(value, int):
        return data_type.INT32 if -(2**31) <= value < 2**31 else data_type.INT64
    return data_type.FLOAT


class pygraph(Operations, Inspecting):
    """A graph of tensors and operations: declare it, then `run` it, or `build` and `execute` it.

    The three types are those of the tensors and nodes that are given none; each is a `data_type` or a dtype. With no
    `handle` the graph is for the current GPU if there is one, else for the CPU. With `device_property` it is built for
    that device, present or not. `sm_version` names a GPU to build for where there is no handle and no GPU.
    """

    def __init__(
        self,
        name: str = "test_graph",
        io_data_type: Any = NOT_SET,
        intermediate_data_type: Any = NOT_SET,
        compute_data_type: Any = NOT_SET,
        handle: int | None = None,
        sm_count: int | None = None,
        sm_version: int | None = None,
        kernel_cache: kernel_cache | None = None,
        device_property: device_properties | None = None,
        is_dynamic_shape_enabled: bool = False,
        is_override_shape_enabled: bool = False,
    ) -> None:
        graph = Graph()
        self._attach(graph, open_device() if handle is None else find_handle(handle))
        graph.set_name(name)
        graph.set_io_data_type(_library_type(io_data_type))
        graph.set_intermediate_data_type(_library_type(intermediate_data_type))
        graph.set_compute_data_type(_library_type(compute_data_type))
        graph.set_dynamic_shape_enabled(is_dynamic_shape_enabled or kernel_cache is not None)
        graph.set_override_shape_enabled(is_override_shape_enabled)
        if sm_count is not None:
            graph.set_sm_count(sm_count)
        if sm_version is not None:
            graph.set_sm_version(sm_version)
            self._is_deviceless = handle is None and not self._handle.is_cuda
        if kernel_cache is not None:
            graph.set_kernel_cache(kernel_cache)
        if device_property is not None:
            graph.set_device_properties(device_property)
            self._is_deviceless = True

    def __repr__(self) -> str:
        """The description, as JSON."""
        return json.dumps(json.loads(self._graph.print()), indent=4)

    def set_engines(self, engines: str) -> pygraph:
        """Choose the engines to use ("cudnn,nvrtc") or to leave out ("-cudnn"), before the graph is built."""
        self._graph.set_engines(engines)
        return self

    @contextmanager
    def using_engines(self, engines: str) -> Iterator[None]:
        """As `set_engines`, for the nodes that are added inside the `with` block."""
        outer, self._node_engines = self._node_engines, expect(str, engines, "engines")
        try:
            yield
        finally:
            self._node_engines = outer

    @contextmanager
    def naming(self, name: str) -> Iterator[None]:
        """Give this name to the nodes that are added without one inside the `with` block."""
        outer, self._node_name = self._node_name, expect(str, name, "name")
        try:
            yield
        finally:
            self._node_name = outer

    def set_allow_tf32(self, is_allowed: bool) -> pygraph:
        """Let FLOAT matrix products round their operands to TF32."""
        self._graph.set_allow_tf32(is_allowed)
        return self

    def tensor(
        self,
        dim: Sequence[int],
        stride: Sequence[int],
        data_type: Any = NOT_SET,
        is_virtual: bool = False,
        is_pass_by_value: bool = False,
        ragged_offset: Tensor | None = None,
        reordering_type: tensor_reordering = tensor_reordering.NONE,
        name: str = "",
        uid: int = -1,
        ragged_offset_multiplier: int = 1,
    ) -> Tensor:
        """Declare a tensor. Strides count elements, `data_type` may be a dtype, and a uid of -1 is chosen later."""
        declared = Tensor().set_dim(dim).set_stride(stride).set_data_type(data_type).set_name(name)
        declared.set_is_virtual(is_virtual).set_is_pass_by_value(is_pass_by_value).set_reordering_type(reordering_type)
        declared.set_ragged_offset(ragged_offset).set_ragged_offset_multiplier(ragged_offset_multiplier)
        return self._graph.tensor(declared if uid == -1 else declared.set_uid(uid))

    _make_tensor = tensor

    def tensor_like(self, input: Any, name: str = "") -> Tensor:
        """Declare a tensor like another, or with the dims, strides and type of an array, whose data is not kept.

        In a graph for a GPU, a host array of one element gives a tensor that is passed by value.
        """
        if isinstance(input, Tensor):
            return self._graph.tensor_like(input, name)
        if not hasattr(input, "__dlpack__"):
            raise TypeError(f"tensor_like needs a graph tensor or an array, not this {type(input).__name__}")
        dims, strides, element_type, is_on_host = compiled.describe_array(input)
        if element_type == NOT_SET:
            raise TypeError(f"opgraph has no type like this array's {getattr(input, 'dtype', 'elements')}")
        if element_type == data_type.FP4_E2M1 and str(getattr(input, "dtype", "")).endswith("_x2"):
            dims = [dim * 2 if stride == 1 and dim > 1 else dim for dim, stride in zip(dims, strides, strict=True)]
            strides = [stride if stride == 1 else stride * 2 for stride in strides]
        is_scalar = is_on_host and (self._handle.is_cuda or self._is_deviceless) and set(dims) <= {1}
        return self.tensor(dims or [1], strides or [1], element_type, is_pass_by_value=is_scalar, name=name)

    def tensor_scalar(
        self, value: float, scalar_type: scalar_type = scalar_type.RUNTIME_PARAM, *, data_type: Any = None
    ) -> Tensor:
        """A tensor that stores its one value, and so needs no buffer. By default it is FLOAT, INT32 or INT64."""
        if not hasattr(value, "__float__"):
            raise TypeError(f"tensor_scalar needs a number, not this {type(value).__name__}")
        if isinstance(value, numbers.Integral):
            value = int(value)
        element_type = _literal_type(value) if data_type is None else _library_type(data_type)
        if element_type == compiled.data_type.INT64 and isinstance(value, int) and not -(2**63) <= value < 2**63:
            raise ValueError(f"INT64 cannot hold {value}")
        return self._graph.scalar(value, element_type, scalar_type)

    def query_tensor_attributes_of_uid(self, uid: int) -> Tensor:
        """A copy of the tensor with that uid."""
        return self._graph.query_tensor_attributes_of_uid(uid)

    def serialize(self, *, as_bytes: bool = False) -> Any:
        """The description with the selected plan and its compiled kernels, as a list of byte values or as bytes."""
        data = self._graph.serialize()
        return data if as_bytes else list(data)

    def deserialize(self, handle_: Any = None, pyobj: str | Sequence[int] | None = None) -> None:
        """Become a description (the JSON text of `repr`), or the built graph of `serialize`.

        The handle may be left out. Trust a built graph as you would a shared library: it holds native code.
        """
        if pyobj is None:
            handle_, pyobj = None, handle_
        if isinstance(pyobj, int) or pyobj is None:
            raise TypeError("deserialize needs JSON text or a sequence of byte values")
        handle = self._resolve(handle_)
        if isinstance(pyobj, str):
            self._graph.parse(pyobj)
        else:
            self._graph.deserialize(handle, bytes(pyobj))
        self._handle = handle

    def save(self, path: str | os.PathLike[str]) -> None:
        """Build the graph if need be, and write a plan file for `opgraph.load`. An old file is replaced atomically."""
        self._build_if_needed()
        self._graph.save(os.fsencode(path))

    def _attach(self, graph: Graph, handle: compiled.Handle) -> None:
        self._graph, self._handle = graph, handle
        self._build_lock = threading.Lock()
        self._modifiers: list[ScoreModifier] = []

    def _adopt(self, modifier: ScoreModifier) -> Callable[[Graph, Tensor], Tensor]:
        # A modifier often refers to this graph. The collector sees that cycle only if the library holds neither.
        if not callable(modifier):
            raise TypeError(f"a score modifier must be callable, not this {type(modifier).__name__}")
        owner, index = weakref.proxy(self), len(self._modifiers)
        self._modifiers.append(modifier)
        return lambda subgraph, score: owner._modify(index, subgraph, score)

    def _modify(self, index: int, subgraph: Graph, score: Tensor) -> Tensor:
        wrapped = pygraph.__new__(pygraph)
        wrapped._attach(subgraph, self._handle)
        try:
            return expect(Tensor, self._modifiers[index](wrapped, score), "the result of a score modifier")
        except BaseException as error:
            self._modifier_error = error
            raise


def load(path: str | os.PathLike[str], handle: int | None = None) -> pygraph:
    """The built graph of a plan file. On another device or library version it is planned again.

    Trust a plan file as you would a shared library: it holds native code.
    """
    graph = pygraph(handle=handle)
    graph._graph.load(graph._handle, os.fsencode(path))
    return graph
