"""`pygraph.run`: execution that allocates what the caller did not bring."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ._arrays import Arrays, arrays_like
from ._compiled_module import Argument, Graph, Handle, data_type, describe_array, tensor

_WIDE_INTEGERS = (data_type.INT32, data_type.INT64)
_COMMON_TYPES = (*_WIDE_INTEGERS, data_type.HALF, data_type.FLOAT, data_type.DOUBLE, data_type.BOOLEAN)


class Results(dict[Any, Any]):
    """Arrays by output tensor. A uid or a name finds them too."""

    def __missing__(self, key: object) -> Any:
        if isinstance(key, tensor):
            raise KeyError(f'tensor "{key.get_name()}" is not an output; call set_output(True) on it before building')
        matches = [array for output, array in self.items() if key in (output.get_uid(), output.get_name())]
        if len(matches) != 1:
            raise KeyError(f"{len(matches)} outputs have the uid or name {key!r}")
        return matches[0]


def _long_axes(dims: list[int], strides: list[int]) -> list[tuple[int, int]]:
    return [(dim, stride) for dim, stride in zip(dims, strides, strict=True) if dim != 1]


def _would_be_misread(argument: Argument, dims: list[int], element_type: data_type) -> bool:
    """An integer array may hold bits. With the declared dims, for a type that every library has, it holds numbers."""
    is_other = element_type in (*_WIDE_INTEGERS, data_type.NOT_SET) and element_type != argument.storage_type
    return is_other and argument.storage_type in _COMMON_TYPES and dims == argument.tensor.get_dim()


def _check_layout(argument: Argument, array: object) -> None:
    """An array must be laid out as declared, unless it is flat or holds another type's bits."""
    declared = argument.tensor
    label = f'tensor "{declared.get_name()}" (uid {declared.get_uid()})'
    if not hasattr(array, "__dlpack__"):
        raise ValueError(f"{label} needs an array, but was given this {type(array).__name__}")
    dims, strides, element_type, _ = describe_array(array)
    if _would_be_misread(argument, dims, element_type):
        held = getattr(array, "dtype", "another type") if element_type == data_type.NOT_SET else element_type.name
        raise ValueError(f"{label} is declared {argument.storage_type.name}, but its array holds {held}")
    has_same_elements = element_type == argument.storage_type != data_type.FP4_E2M1
    if argument.is_size_exempt or not has_same_elements or strides == [1] or 0 in dims:
        return
    needed_dims, needed_strides = declared.get_dim(), declared.get_stride()
    if _long_axes(dims, strides) != _long_axes(needed_dims, needed_strides):
        raise ValueError(
            f"{label} has dims {needed_dims} and strides {needed_strides}, but its array has {dims} and {strides}"
        )


def complete(graph: Graph, handle: Handle, buffers: Mapping[Any, Any]) -> tuple[Arrays, dict[Any, Any], list[Argument]]:
    """The buffers' array library, a pack with them and new arrays for the outputs that they lack, and those outputs."""
    if not isinstance(buffers, Mapping):
        raise TypeError(f"the inputs must map tensors, uids or names to arrays, not be this {type(buffers).__name__}")
    given = graph.given_buffers(dict(buffers))
    for argument, array in given:
        _check_layout(argument, array)
    arrays = arrays_like((array for _, array in sorted(given, key=lambda entry: entry[0].is_on_host)), handle)
    pack = {argument.tensor: array for argument, array in given}
    missing = [argument for argument in graph.arguments() if argument.is_output and argument.tensor not in pack]
    pack |= {argument.tensor: arrays.output(argument) for argument in missing}
    return arrays, pack, missing


def run(graph: Graph, handle: Handle, buffers: Mapping[Any, Any]) -> Results:
    arrays, pack, missing = complete(graph, handle, buffers)
    arrays.execute(graph, pack)
    pack |= {argument.tensor: arrays.finish(argument, pack[argument.tensor]) for argument in missing}
    return Results((argument.tensor, pack[argument.tensor]) for argument in graph.arguments() if argument.is_output)
