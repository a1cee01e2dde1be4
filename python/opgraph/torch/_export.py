"""A whole model as one graph with named ends, which needs PyTorch no longer."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import fx
from torch.export.graph_signature import InputKind, OutputKind
from torch.utils._pytree import keystr, tree_flatten_with_path, tree_map

from .._compiled_module import tensor
from .._handles import shared_handle
from .._names import unique
from .._pygraph import pygraph
from ..datatypes import _is_instance, _library_type
from ._attention import keep_attention_whole
from ._decompositions import decompositions
from ._report import Fallback, Report
from ._support import Support
from ._translation import Translation
from .rules import RULES


@dataclass(frozen=True)
class Exported:
    """The inputs and outputs are row-major, and in the model's order. Each tensor of the graph bears its name."""

    graph: pygraph
    inputs: dict[str, tensor]
    outputs: dict[str, tensor]
    constants: dict[tensor, torch.Tensor]  # the weights that the graph reads, with their strides


def _as_tensor(argument: Any) -> Any:
    return torch.from_numpy(argument.copy()) if _is_instance(argument, "numpy", "ndarray") else argument


def _trace(model: torch.nn.Module, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    if isinstance(model, torch._dynamo.OptimizedModule):  # its own parameters have no names
        model = model._orig_mod
    arguments = (args,) if hasattr(args, "shape") else tuple(args), dict(kwargs)
    with torch.no_grad():
        program = torch.export.export(model, *tree_map(_as_tensor, arguments), strict=False)
        keep_attention_whole(program.graph_module)
        standard = {op: each for op, each in torch.export.default_decompositions().items() if op not in RULES}
        program = program.run_decompositions(standard | decompositions())
    for check in program.graph.find_nodes(op="call_function", target=torch.ops.aten._assert_tensor_metadata.default):
        program.graph.erase_node(check)
    program.graph.eliminate_dead_code()
    return program


def _output_names(program: Any) -> list[str]:
    """The keys that lead to each result, such as "logits" or "hidden_states_0"; else "output_0" and so on."""
    layout = program.call_spec.out_spec
    paths, _ = tree_flatten_with_path(layout.unflatten(range(layout.num_leaves)))
    names: list[str] = []
    for path, _ in paths:
        name = "_".join(re.findall(r"\w+", keystr(path)))
        names.append(unique(name if name[:1].isalpha() else f"output_{name}".rstrip("_"), names))
    return names


def export(model: torch.nn.Module, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None) -> Exported:
    """The model's inference on inputs like these, as a graph for the device that they are on.

    `args` may be one tensor, and NumPy arrays stand for tensors on the CPU.

    Raises NotImplementedError if an op has no rule, or if the model changes its inputs or draws random numbers.
    """
    program = _trace(model, args, kwargs or {})
    signature, nodes = program.graph_signature, program.graph
    if changed := [spec.target for spec in signature.output_specs if spec.kind is not OutputKind.USER_OUTPUT]:
        raise NotImplementedError(f"the model changes {', '.join(changed)}; is it in eval mode?")
    support = Support(nodes)
    if support.refused:
        fallbacks = [Fallback.of(node, reason) for node, reason in support.refused.items()]
        raise NotImplementedError(f"opgraph cannot run the whole model: {Report(len(support.lowered), 1, fallbacks)}")
    devices = {str(device) for device in support.lowered.values()} or {"cpu"}
    if len(devices) > 1:
        raise NotImplementedError(f"the model runs on {' and '.join(sorted(devices))}; a graph is for one device")

    translation = Translation(pygraph(type(model).__name__, handle=shared_handle(*devices)))
    builder, weights, inputs = translation.builder, {**program.state_dict, **program.constants}, {}
    for node, spec in zip(nodes.find_nodes(op="placeholder"), signature.input_specs, strict=True):
        example = node.meta["val"]
        if spec.kind is not InputKind.USER_INPUT:
            builder.constants[translation.add_input(node, weights[spec.target], spec.target)] = weights[spec.target]
        elif isinstance(example, torch.Tensor):
            translation.values[node] = builder.input(example.shape, _library_type(example.dtype), name=node.name)
            inputs[node.name] = translation.values[node].tensor
    translation.add_nodes(node for node in nodes.nodes if node.op == "call_function")
    if translation.context.seed is not None:
        raise NotImplementedError("the model draws random numbers; is it in eval mode?")

    results = zip(_output_names(program), nodes.output_node().args[0], strict=True)
    outputs = {
        name: builder.output(translation.values[node], name=name) for name, node in results if isinstance(node, fx.Node)
    }
    builder.graph.build_operation_graph()
    constants = {port: builder.constants[port].detach() for port in builder.graph.inputs if port in builder.constants}
    return Exported(builder.graph, inputs, outputs, constants)
