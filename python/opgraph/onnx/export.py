"""A model as one graph that holds for all inputs of some shapes, which `opgraph.deploy` needs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from .._handles import shared_handle
from .._pygraph import pygraph
from .errors import UnsupportedModelError
from .importer import Lowered, lower_model
from .inputs import Inputs
from .reading import Source, read_model
from .tensors import to_buffer


def export(model: Source, examples: Mapping[str, Any] | Sequence[Any]) -> Lowered:
    """The examples go by name, or in the model's order. An input whose shape the model fixes needs none."""
    read = read_model(model)
    ports = Inputs(read, {})
    if not isinstance(examples, Mapping):
        if len(examples) > len(ports.required):
            raise ValueError(f"{len(examples)} examples are given, but the model's inputs are {list(ports.required)}")
        examples = dict(zip(ports.required, examples, strict=False))
    arrays = ports.arrays(examples, may_lack=True)
    lowered = lower_model(read, pygraph(handle=shared_handle("cpu")), ports.signature(arrays), arrays)
    if lowered.deciding_inputs:
        raise UnsupportedModelError(
            f"the graph depends on the elements of the inputs {sorted(lowered.deciding_inputs)}; make them initializers"
        )
    return replace(lowered, constants={tensor: to_buffer(array) for tensor, array in lowered.constants.items()})
