"""How `run` allocates, and orders its work, in each array library."""

from __future__ import annotations

import importlib
import math
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from ._compiled_module import Argument, Buffer, Graph, Handle, _get_data_ptr
from .datatypes import _NAMES, _is_instance

_ALIGNMENT = 256


def extent(dims: Sequence[int], strides: Sequence[int]) -> int:
    """The elements from the first to the last, with the gaps."""
    return 1 + sum((dim - 1) * stride for dim, stride in zip(dims, strides, strict=True)) if all(dims) else 0


def _numpy_dtype(name: str) -> Any:
    numpy = importlib.import_module("numpy")
    return numpy.dtype(getattr(numpy, name, None) or getattr(importlib.import_module("ml_dtypes"), name))


class Arrays(ABC):
    """One array library, on a handle's device."""

    def __init__(self, handle: Handle) -> None:
        self.handle = handle

    @abstractmethod
    def dtype(self, name: str) -> Any: ...

    @abstractmethod
    def empty(self, dims: Sequence[int], strides: Sequence[int], dtype: Any) -> Any: ...

    def raw_bytes(self, byte_size: int) -> Any:
        return self.empty([byte_size], [1], self.dtype("uint8"))

    def output(self, argument: Argument) -> Any:
        """An array laid out as declared; or plain bytes, where elements are packed or reordered."""
        dims, strides = argument.tensor.get_dim(), argument.tensor.get_stride()
        name = _NAMES.get(argument.storage_type)
        if name is not None and not name.endswith("_x2"):
            dtype = self.dtype(name)
            if extent(dims, strides) * dtype.itemsize >= argument.byte_size:
                return self.empty(dims, strides, dtype)
        return self.raw_bytes(argument.byte_size)

    def stream(self) -> int:
        """The CUDA stream on which the library queues its own work."""
        return self.handle.stream

    def ordered_handle(self) -> Handle:
        """A handle whose work is ordered with the library's own."""
        if not self.handle.is_cuda:
            return self.handle
        handle = Handle.cuda(self.handle.device_index)
        handle.stream, handle.communicator = self.stream(), self.handle.communicator
        return handle

    @contextmanager
    def on_device(self, graph: Graph, buffers: dict[Any, Any]) -> Iterator[tuple[Handle, dict[Any, Any]]]:
        """The handle and the pack with which to run the graph on these arrays."""
        yield self.ordered_handle(), buffers

    def execute(self, graph: Graph, buffers: dict[Any, Any]) -> None:
        handle = self.ordered_handle()
        graph.execute(handle, buffers, self.raw_bytes(graph.workspace_size(handle, None, None)), None, None)

    def finish(self, argument: Argument, output: Any) -> Any:
        """What the caller gets for an array from `output`, once the graph has run."""
        return output


class TorchArrays(Arrays):
    def __init__(self, handle: Handle) -> None:
        super().__init__(handle)
        self.torch = importlib.import_module("torch")
        self.device = handle.device_index if handle.is_cuda else "cpu"

    def dtype(self, name: str) -> Any:
        return getattr(self.torch, name)

    def empty(self, dims: Sequence[int], strides: Sequence[int], dtype: Any) -> Any:
        return self.torch.empty_strided(dims, strides, dtype=dtype, device=self.device)

    def stream(self) -> int:
        return int(self.torch.cuda.current_stream(self.device).cuda_stream)


class NumpyArrays(Arrays):
    """NumPy has no device memory, so for a graph on a GPU its arrays are copied there and back.

    An address among them is taken to be on the device already.
    """

    def dtype(self, name: str) -> Any:
        return _numpy_dtype(name)

    def empty(self, dims: Sequence[int], strides: Sequence[int], dtype: Any) -> Any:
        numpy = importlib.import_module("numpy")
        memory = numpy.empty(extent(dims, strides) * dtype.itemsize + _ALIGNMENT, numpy.uint8)
        offset = -_get_data_ptr(memory) % _ALIGNMENT
        return numpy.ndarray(dims, dtype, memory, offset, [stride * dtype.itemsize for stride in strides])

    @contextmanager
    def on_device(self, graph: Graph, buffers: dict[Any, Any]) -> Iterator[tuple[Handle, dict[Any, Any]]]:
        if not self.handle.is_cuda:
            yield self.handle, buffers
            return
        addresses, copies = {}, []
        for argument, (address, byte_size) in zip(graph.arguments(), graph.check_host_buffers(buffers), strict=True):
            addresses[argument.tensor] = address
            if not argument.is_on_host and not isinstance(buffers[argument.tensor], int):
                copy = Buffer(self.handle, byte_size)
                copy.copy_from_host(address)  # an output too, so that what the graph leaves alone comes back unchanged
                addresses[argument.tensor] = copy.address
                copies.append((argument, copy, address))
        yield self.handle, addresses
        for argument, copy, address in copies:
            if argument.is_output:
                copy.copy_to_host(address)

    def execute(self, graph: Graph, buffers: dict[Any, Any]) -> None:
        if not self.handle.is_cuda:
            super().execute(graph, buffers)
            return
        with self.on_device(graph, buffers) as (handle, addresses):
            workspace = Buffer(handle, graph.workspace_size(handle, None, None))
            graph.execute(handle, addresses, workspace.address, None, None)


class CupyArrays(Arrays):
    def dtype(self, name: str) -> Any:
        return _numpy_dtype(name)

    def empty(self, dims: Sequence[int], strides: Sequence[int], dtype: Any) -> Any:
        cupy = sys.modules["cupy"]
        with cupy.cuda.Device(self.handle.device_index):
            memory = cupy.cuda.alloc(extent(dims, strides) * dtype.itemsize)
            return cupy.ndarray(dims, dtype, memory, [stride * dtype.itemsize for stride in strides])

    def stream(self) -> int:
        return int(sys.modules["cupy"].cuda.get_current_stream(self.handle.device_index).ptr)


class JaxArrays(Arrays):
    """JAX has no strides and shares no stream: an output is written flat, waited for, and then given its shape."""

    def __init__(self, handle: Handle) -> None:
        super().__init__(handle)
        self.jax = sys.modules["jax"]
        self.device = self.jax.local_devices(backend="gpu" if handle.is_cuda else "cpu")[handle.device_index]

    def dtype(self, name: str) -> Any:
        return _numpy_dtype(name)

    def empty(self, dims: Sequence[int], strides: Sequence[int], dtype: Any) -> Any:
        return self.jax.numpy.zeros(extent(dims, strides), dtype, device=self.device)

    def execute(self, graph: Graph, buffers: dict[Any, Any]) -> None:
        workspace = self.raw_bytes(graph.workspace_size(self.handle, None, None))
        graph.execute(self.handle, buffers, workspace, None, None)
        self.handle.synchronize()

    def finish(self, argument: Argument, output: Any) -> Any:
        dims, strides = argument.tensor.get_dim(), argument.tensor.get_stride()
        if output.size != extent(dims, strides):
            return output
        if all(dim == 1 or strides[axis] == math.prod(dims[axis + 1 :]) for axis, dim in enumerate(dims)):
            return output.reshape(dims)
        positions = self.jax.numpy.indices(dims, sparse=True)
        return output[sum(position * stride for position, stride in zip(positions, strides, strict=True))]


_LIBRARIES: dict[tuple[str, str], type[Arrays]] = {
    ("torch", "Tensor"): TorchArrays,
    ("cupy", "ndarray"): CupyArrays,
    ("jax", "Array"): JaxArrays,
    ("numpy", "ndarray"): NumpyArrays,
}


def arrays_like(examples: Iterable[object], handle: Handle) -> Arrays:
    """The library of the first example that belongs to a known one; else NumPy."""
    for example in examples:
        for (library, class_name), arrays in _LIBRARIES.items():
            if _is_instance(example, library, class_name):
                return arrays(handle)
    return NumpyArrays(handle)
