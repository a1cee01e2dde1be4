"""From a graph of Dynamo's to a function that runs it."""

from __future__ import annotations

import functools
import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import fx
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.compile_utils import fx_graph_cse
from torch._functorch.partitioners import default_partition
from torch._guards import TracingContext

from ._attention import keep_attention_whole
from ._decompositions import decompositions
from ._options import Options
from ._partition import Partition, is_item
from ._report import Fallback, Report
from ._runner import Runner
from ._support import Support

_log = logging.getLogger("opgraph.torch")

_DRAW = "opgraph_draw"


def backend(
    module: fx.GraphModule,
    example_inputs: Sequence[Any],
    *,
    mode: str | None = None,
    options: Mapping[str, Any] | None = None,
) -> Any:
    """The back end of `torch.compile` that is registered as "opgraph"."""
    chosen = Options.of(mode, options or {})
    training = replace(chosen, freeze=False)
    keep_attention_whole(module)
    return aot_autograd(
        inference_compiler=functools.partial(_compile, options=chosen),
        fw_compiler=functools.partial(_compile, options=training),
        bw_compiler=functools.partial(_compile, options=training, is_backward=True),
        partition_fn=_split_joint_graph,
        decompositions=decompositions(),
        keep_inference_input_mutations=True,
    )(module, example_inputs)


def _split_joint_graph(joint: fx.GraphModule, *arguments: Any, **settings: Any) -> Any:
    """Autocast casts an input anew for each layer that reads it. Unless merged, every copy would be saved."""
    # PyTorch's pass knows only some random ops, and would merge two draws of the others. A mark keeps them apart.
    for position, node in enumerate(joint.graph.nodes):
        if torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ()):
            node.update_kwarg(_DRAW, position)
    joint.graph = fx_graph_cse(joint.graph)
    for node in joint.graph.nodes:
        node.kwargs = {name: value for name, value in node.kwargs.items() if name != _DRAW}
    return default_partition(joint, *arguments, **settings)


def partition(module: fx.GraphModule, options: Options) -> Partition:
    """Cut an ATen graph up, and tell of what falls back as the options ask."""
    module.graph.eliminate_dead_code()
    support = Support(module.graph)
    cut = Partition(module.graph, support.lowered, support.free)
    fallbacks = [Fallback.of(node, reason) for node, reason in support.refused.items()]
    report = Report(sum(not is_item(node) for node in support.lowered), len(cut.regions), fallbacks)
    if fallbacks and options.strict:
        raise NotImplementedError(f"opgraph cannot run the whole graph: {report}")
    _log.info("%s", report)
    if options.report is not None:
        options.report.add(report)
    return cut


def _weights(module: fx.GraphModule) -> set[fx.Node]:
    """The inputs of a forward graph that are parameters or buffers."""
    metadata = getattr(TracingContext.try_get(), "fw_metadata", None)
    inputs = module.graph.find_nodes(op="placeholder")
    return {inputs[position] for position in getattr(metadata, "static_input_indices", ()) if position < len(inputs)}


def _compile(
    module: fx.GraphModule, example_inputs: Sequence[Any], options: Options, is_backward: bool = False
) -> Callable[[list[Any]], Any]:
    weights = set() if is_backward else _weights(module)
    outer = partition(module, options).outer_module(module, lambda region: Runner(region, weights, options))

    def run(arguments: list[Any]) -> Any:
        return outer.forward(*arguments)

    run._boxed_call = True  # type: ignore[attr-defined]
    return run
