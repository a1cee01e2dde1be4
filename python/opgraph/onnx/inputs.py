"""Checks a call's arrays against a model's inputs, and binds the named dims."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..datatypes import _dtype_name, _is_instance, _is_torch_tensor
from ..lowering.types import is_float
from .graph import Graph, Port, Signature
from .tensors import NUMPY_TYPES


class OpenShape(ValueError):
    """Neither the fixed dims nor the given arrays tell the shape of an input."""


class Inputs:
    """An input with an initializer need not be given, and is a constant unless it is."""

    def __init__(self, model: Graph, dims: Mapping[str, int]) -> None:
        self._ports, self._dims = model.ports, dict(dims)
        self.required = model.required_ports
        if untyped := [name for name, port in model.ports.items() if port.dtype not in NUMPY_TYPES]:
            raise ValueError(f'the model gives its input "{untyped[0]}" no type')
        names = {dim for port in model.ports.values() for dim in port.shape or () if isinstance(dim, str)}
        for name, size in dims.items():
            if name not in names:
                raise ValueError(f'the model has no dim "{name}"; its named dims are {sorted(names)}')
            if not isinstance(size, int | np.integer) or size < 0:
                raise ValueError(f'the dim "{name}" must be a whole number of 0 or more, not {size!r}')

    def arrays(self, given: Mapping[str, Any], may_lack: bool = False) -> dict[str, Any]:
        if not isinstance(given, Mapping):
            raise TypeError(
                f"the inputs must be a mapping from the names {list(self.required)}, not this {type(given).__name__}"
            )
        if unknown := [name for name in given if name not in self._ports]:
            raise ValueError(f"the model has no input {unknown[0]!r}; its inputs are {list(self.required)}")
        if not may_lack and (missing := [name for name in self.required if name not in given]):
            raise ValueError(f"the inputs {missing} are missing")
        return {name: _as_array(name, given[name], port) for name, port in self._ports.items() if name in given}

    def signature(self, arrays: Mapping[str, Any], open_size: int | None = None) -> Signature:
        """The shapes and types of a call. For an input with no array, a dim that nothing binds has `open_size`."""
        sizes: dict[Any, int] = {name: int(size) for name, size in self._dims.items()}
        for name, array in arrays.items():
            _bind(name, self._ports[name], tuple(array.shape), sizes)
        return {
            name: (tuple(arrays[name].shape) if name in arrays else _shape(name, port, sizes, open_size), port.dtype)
            for name, port in self._ports.items()
            if name in arrays or name in self.required
        }


def _from_numbers(name: str, numbers: Any, port: Port) -> Any:
    """Floats are rounded to the declared type, but an integer must fit it."""
    needed = NUMPY_TYPES[port.dtype]
    try:
        array = np.asarray(numbers)
    except ValueError:
        raise ValueError(f'the input "{name}" has rows of different lengths') from None
    if array.size and array.dtype.kind not in ("biuf" if is_float(port.dtype) else "biu"):
        return array
    converted = array.astype(needed)
    if not is_float(port.dtype) and converted.tolist() != array.tolist():
        raise ValueError(f'the input "{name}" is {needed.name}, which cannot hold all of its numbers')
    return converted


def _as_array(name: str, given: Any, port: Port) -> Any:
    """Python's numbers and lists take the declared type; an array must have it."""
    needed = NUMPY_TYPES[port.dtype]
    if not hasattr(given, "dtype"):
        given = _from_numbers(name, given, port)
    if _is_torch_tensor(given) or _is_instance(given, "cupy", "ndarray"):
        is_fit = _dtype_name(given.dtype) == needed.name
    else:
        given = np.asarray(given)
        given = given if given.dtype.isnative else given.astype(given.dtype.newbyteorder("="))
        is_fit = given.dtype == needed
    if not is_fit:
        raise ValueError(f'the input "{name}" has the type {_dtype_name(given.dtype)}, but needs {needed.name}')
    return given


def _bind(name: str, port: Port, shape: tuple[int, ...], sizes: dict[Any, int]) -> None:
    if port.shape is None:
        return
    if len(port.shape) == len(shape) and all(
        dim in (None, size) or (isinstance(dim, str) and sizes.setdefault(dim, size) == size)
        for dim, size in zip(port.shape, shape, strict=True)
    ):
        return
    dims = (f"{dim} = {sizes[dim]}" if dim in sizes else "any" if dim is None else str(dim) for dim in port.shape)
    raise ValueError(f'the input "{name}" has the shape {list(shape)}, but needs [{", ".join(dims)}]')


def _shape(name: str, port: Port, sizes: Mapping[Any, int], open_size: int | None) -> tuple[int, ...]:
    if port.shape is None:
        raise OpenShape(f'the model gives its input "{name}" no shape, so it needs an example')
    shape = []
    for dim in port.shape:
        if (size := dim if isinstance(dim, int) else sizes.get(dim, open_size)) is None:
            raise OpenShape(
                f'the input "{name}" needs an example' + (f', or a size for its dim "{dim}"' if dim else "")
            )
        shape.append(size)
    return tuple(shape)
