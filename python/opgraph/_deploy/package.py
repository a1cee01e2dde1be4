"""From one graph with its weights to the three files of a deployed model."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol

from .._compiled_module import Graph, Handle, build_plan_policy, heur_mode, tensor
from .._names import unique
from .._pygraph import pygraph
from . import header, weights
from .folder import File, write_together

_GRAPH_NAME = "opgraph.deploy"
_WEIGHT_PREFIX = "weights:"  # the C interface knows the weights among a plan's arguments by it


class WholeGraph(Protocol):
    """What a front end makes of a model. Inputs and outputs are row-major, and in the order of the model's own."""

    @property
    def graph(self) -> pygraph: ...
    @property
    def inputs(self) -> Mapping[str, tensor]: ...
    @property
    def outputs(self) -> Mapping[str, tensor]: ...
    @property
    def constants(self) -> Mapping[tensor, Any]: ...


def _name_for_c(role: str, arguments: Mapping[str, tensor]) -> dict[str, tensor]:
    renamed: dict[str, tensor] = {}
    for name, argument in arguments.items():
        key = unique(header.identifier(role, name), renamed)
        renamed[key] = argument.set_name(key)
    return renamed


def _name_weights(constants: Mapping[tensor, Any]) -> dict[str, tuple[tensor, Any]]:
    named: dict[str, tuple[tensor, Any]] = {}
    for weight, array in constants.items():
        name = weight.get_name()
        key = unique("constant" if name in ("", weights.METADATA_KEY) else name, named)
        named[key] = weight.set_name(_WEIGHT_PREFIX + key), array
    return named


def _built_for(handle: Handle, declared: pygraph) -> Graph:
    graph = Graph()
    graph.parse(repr(declared))
    graph.set_name(_GRAPH_NAME)
    graph.build_operation_graph(handle)
    graph.create_execution_plans([heur_mode.A])
    graph.build_plans(build_plan_policy.HEURISTICS_CHOICE)
    return graph


def write_package(whole: WholeGraph, folder: Path, name: str, handle: Handle) -> None:
    """For the handle's device, whichever the graph was declared for. It renames the graph's arguments."""
    if not whole.outputs:
        raise ValueError("the model returns no tensor, so there is nothing to deploy")
    inputs, outputs = _name_for_c("in", whole.inputs), _name_for_c("out", whole.outputs)
    named_weights = _name_weights(whole.constants)
    graph = _built_for(handle, whole.graph)

    read = {argument.tensor.get_name() for argument in graph.arguments()}
    used_weights = {key: entry for key, entry in named_weights.items() if _WEIGHT_PREFIX + key in read}
    text = header.make_header(name, inputs, outputs, inputs.keys() - read)
    plan = graph.serialize()
    write_together(
        folder,
        [
            File(f"{name}.h", header.MARK, lambda file: file.write(text.encode())),
            File(f"{name}.safetensors", weights.MARK, lambda file: weights.write_weights(file, used_weights)),
            File(f"{name}.plan.json", f'"name":"{_GRAPH_NAME}"'.encode(), lambda file: file.write(plan)),
        ],
    )
