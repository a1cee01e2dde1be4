"""A model as one graph that holds for all inputs of some shapes, which `opgraph.deploy` needs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from .._handles import shared_handle
from .._pygraph import pygraph
from .errors import UnsupportedModelError
from .importer import Lowered
from .model import lower_for_examples
from .reading import Source, read_model


def export(model: Source, examples: Mapping[str, Any] | Sequence[Any]) -> Lowered:
    """The examples go by name, or in the model's order. An input whose shape the model fixes needs none."""
    read = read_model(model)
    if not isinstance(examples, Mapping):
        if len(examples) > len(read.required_ports):
            raise ValueError(f"{len(examples)} examples are given, but the model's inputs are {[*read.required_ports]}")
        examples = dict(zip(read.required_ports, examples, strict=False))
    lowered = lower_for_examples(read, pygraph(handle=shared_handle("cpu")), examples, {})
    if lowered.deciding_inputs:
        raise UnsupportedModelError(
            f"the graph depends on the elements of the inputs {sorted(lowered.deciding_inputs)}; make them initializers"
        )
    return lowered
