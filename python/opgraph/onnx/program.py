"""A model's built graph for one set of shapes, and the memory that a model's graphs share."""

from __future__ import annotations

import math
import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from .._arrays import Arrays, NumpyArrays, arrays_like
from .._compiled_module import Buffer, _get_data_ptr, data_type, heur_mode
from .._handles import find_handle, shared_handle
from ..datatypes import _is_torch_tensor
from ..lowering.shapes import row_major_strides
from .importer import Lowered
from .tensors import NUMPY_TYPES, PACKED_TYPES, Array, from_buffer, to_buffer


class Weight:
    """An array's elements on a device. On the CPU they stay where they are."""

    def __init__(self, array: Array, device: Device) -> None:
        self._array = array  # whose id is this object's key
        self._memory: Array | Buffer = to_buffer(array)
        self.address = _get_data_ptr(self._memory)
        if device.handle.is_cuda:
            copy = Buffer(device.handle, self._memory.nbytes)
            copy.copy_from_host(self.address)
            self._memory, self.address = copy, copy.address


class Device:
    def __init__(self, name: str) -> None:
        self.number = shared_handle(name)
        self.handle = find_handle(self.number)
        self._weights: weakref.WeakValueDictionary[int, Weight] = weakref.WeakValueDictionary()
        self._workspaces: list[tuple[int, Buffer]] = []

    def weight(self, array: Array) -> Weight:
        """The one copy of an array, which lasts while a program holds it."""
        return self._weights.get(id(array)) or self._weights.setdefault(id(array), Weight(array, self))

    @contextmanager
    def workspace(self, byte_size: int) -> Iterator[int]:
        """Memory that no other thread is using. It is kept, since the CPU would have to fault new pages in."""
        try:
            size, buffer = self._workspaces.pop()
        except IndexError:
            size = -1
        if size < byte_size:
            size, buffer = byte_size, Buffer(self.handle, byte_size)
        yield buffer.address
        self._workspaces.append((size, buffer))


class Program:
    def __init__(self, lowered: Lowered, device: Device, should_prepare: bool) -> None:
        self.lowered, self._device, self.is_prepared = lowered, device, should_prepare
        lowered.graph.build([heur_mode.A])
        self._weights = {tensor: device.weight(array) for tensor, array in lowered.constants.items()}
        self._addresses = {tensor: weight.address for tensor, weight in self._weights.items()}
        if should_prepare:
            lowered.graph.prepare(self._addresses)
        device.handle.synchronize()  # calls may come on other streams

    def run(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        lowered, arrays = self.lowered, arrays_like(inputs.values(), self._device.handle)
        outputs = {name: _allocate(arrays, *spec) for name, spec in lowered.output_signature.items()}
        pack: dict[Any, Any] = self._addresses | {lowered.outputs[name]: array for name, array in outputs.items()}
        pack.update((lowered.inputs[name], _as_buffer(array)) for name, array in inputs.items())
        if self._device.handle.is_cuda:
            arrays.execute(lowered.graph._graph, pack)
        else:
            with self._device.workspace(lowered.graph.get_workspace_size()) as workspace:
                lowered.graph.execute(pack, workspace)
        for name, (shape, dtype) in lowered.output_signature.items():
            if dtype in PACKED_TYPES and isinstance(arrays, NumpyArrays):
                outputs[name] = from_buffer(outputs[name], shape, dtype)
        return outputs


def _as_buffer(array: Any) -> Any:
    if isinstance(array, np.ndarray):
        return to_buffer(array)
    if _is_torch_tensor(array):
        return array.detach().contiguous()
    return array if array.flags.c_contiguous else array.copy(order="C")


def _allocate(arrays: Arrays, shape: tuple[int, ...], dtype: data_type) -> Any:
    if dtype in PACKED_TYPES:
        return arrays.raw_bytes((math.prod(shape) + 1) // 2)
    return arrays.empty(shape, row_major_strides(shape), arrays.dtype(NUMPY_TYPES[dtype].name))
