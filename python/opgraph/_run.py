"""`pygraph.run`: execution that allocates what the caller did not bring."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ._arrays import arrays_like
from ._compiled_module import Argument, Graph, Handle, describe_array, tensor


class Results(dict[Any, Any]):
    """Arrays by output tensor. A uid or a name finds them too."""

    def __missing__(self, key: object) -> Any:
        matches = [array for output, array in self.items() if key in (output.get_uid(), output.get_name())]
        if len(matches) != 1:
            raise KeyError(key)
        return matches[0]


def _check_layout(declared: tensor, array: object) -> None:
    """An array with the tensor's own dims must have its strides, or it would be read as something else."""
    label = f'tensor "{declared.get_name()}" (uid {declared.get_uid()})'
    if not hasattr(array, "__dlpack__"):
        raise ValueError(f"{label} needs an array, but was given this {type(array).__name__}")
    dims, strides, *_ = describe_array(array)
    if dims != declared.get_dim() or 0 in dims:
        return
    if any(
        dim > 1 and given != needed for dim, given, needed in zip(dims, strides, declared.get_stride(), strict=True)
    ):
        raise ValueError(f"{label} is declared with strides {declared.get_stride()}, but its array has {strides}")


def run(graph: Graph, handle: Handle, buffers: Mapping[Any, Any]) -> Results:
    arguments = graph.arguments()
    given: list[tuple[Argument, Any]] = [
        (arguments[position], array)
        for key, array in buffers.items()
        if (position := graph.find_argument(key)) is not None
    ]
    for argument, array in given:
        if not argument.is_size_exempt:
            _check_layout(argument.tensor, array)
    arrays = arrays_like((array for _, array in sorted(given, key=lambda entry: entry[0].is_on_host)), handle)
    pack = {argument.tensor: array for argument, array in given}
    missing = [argument for argument in arguments if argument.is_output and argument.tensor not in pack]
    pack |= {argument.tensor: arrays.output(argument) for argument in missing}
    arrays.execute(graph, pack)
    pack |= {argument.tensor: arrays.finish(argument, pack[argument.tensor]) for argument in missing}
    return Results((argument.tensor, pack[argument.tensor]) for argument in arguments if argument.is_output)
