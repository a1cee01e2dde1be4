"""Cuts an ATen graph into regions for opgraph, with the ops that it lacks between them."""

from __future__ import annotations

import operator
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import fx

from ._examples import is_packed, is_symbolic


@dataclass(eq=False)
class Region:
    """Nodes that become one opgraph graph."""

    device: torch.device
    nodes: list[fx.Node] = field(default_factory=list)
    inputs: list[fx.Node] = field(default_factory=list)
    outputs: list[fx.Node] = field(default_factory=list)


def is_item(node: fx.Node) -> bool:
    """Whether the node picks one result of an op that has several."""
    return node.target is operator.getitem


def _one_view(graph: fx.Graph, base: fx.Node, view: fx.Node) -> fx.Node:
    """One call for a chain of views, and Inductor's, which autograd does not track. A training step has hundreds."""
    example = view.meta["val"]
    layout = tuple(example.shape), example.stride(), example.storage_offset()
    return graph.call_function(torch._C._dynamo.guards._reinterpret_tensor, (base, *layout))


class Partition:
    """The steps of a graph, in its own order: regions, and nodes that run in PyTorch.

    A free node (a view, a constant or arithmetic on sizes) belongs to no step. Each region that needs it repeats it,
    and so does the outer graph. A view that the graph returns is therefore a real one, and no view is ever copied.
    """

    def __init__(self, graph: fx.Graph, lowered: Mapping[fx.Node, torch.device], free: Collection[fx.Node]) -> None:
        self._free = free
        self._order = {node: position for position, node in enumerate(graph.nodes)}
        self._region_of: dict[fx.Node, Region] = {}
        self.steps: list[Region | fx.Node] = []
        for node in graph.nodes:
            if node not in free and node.op != "get_attr":
                self._place(node, lowered.get(node))
        for step in self.steps:
            self._connect(step)

    @property
    def regions(self) -> list[Region]:
        return [step for step in self.steps if isinstance(step, Region)]

    def _place(self, node: fx.Node, device: torch.device | None) -> None:
        if device is None:
            self.steps.append(node)
            return
        if is_item(node):
            region = self._region_of[node.args[0]]
        elif self.steps and isinstance(self.steps[-1], Region) and self.steps[-1].device == device:
            region = self.steps[-1]
        else:
            self.steps.append(region := Region(device))
        region.nodes.append(node)
        self._region_of[node] = region

    def _connect(self, step: Region | fx.Node) -> None:
        """Find what a step reads, and have the regions that compute it write it."""
        own = step.nodes if isinstance(step, Region) else [step]
        needed = self._with_free_operands(own)
        foreign = self._sorted(needed.difference(own, self._free))
        for node in foreign:
            if (maker := self._region_of.get(node)) is not None and node not in maker.outputs:
                maker.outputs.append(node)
        if isinstance(step, Region):
            step.nodes, step.inputs = self._sorted(needed.difference(foreign)), foreign

    def _with_free_operands(self, nodes: list[fx.Node]) -> set[fx.Node]:
        found, pending = set(nodes), list(nodes)
        while pending:
            operands = [operand for operand in pending.pop().all_input_nodes if operand not in found]
            found.update(operands)
            pending += [operand for operand in operands if operand in self._free]
        return found

    def _sorted(self, nodes: Iterable[fx.Node]) -> list[fx.Node]:
        return sorted(nodes, key=self._order.__getitem__)

    def _fixed_base(self, node: fx.Node) -> fx.Node | None:
        """The result of a region that a free node is a view of, if the layouts of both are known now."""
        example, base = node.meta.get("val"), node
        while base in self._free and base.args and isinstance(base.args[0], fx.Node):
            base = base.args[0]
        if base not in self._region_of or not isinstance(example, torch.Tensor) or is_symbolic(example):
            return None
        return base if is_packed(base.meta["val"]) and not is_symbolic(base.meta["val"]) else None

    def outer_module(self, root: fx.GraphModule, runner: Callable[[Region], Callable[..., Any]]) -> fx.GraphModule:
        """The graph with a call of `runner(region)` in the place of each region."""
        outer = fx.Graph()
        copies: dict[fx.Node, fx.Node] = {}

        def copy(node: fx.Node) -> fx.Node:
            if node not in copies:
                base = self._fixed_base(node)
                copies[node] = outer.node_copy(node, copy) if base is None else _one_view(outer, copy(base), node)
            return copies[node]

        for step in self.steps:
            if not isinstance(step, Region):
                copy(step)
                continue
            results = outer.call_function(runner(step), tuple(map(copy, step.inputs)))
            for position, output in enumerate(step.outputs):
                copies[output] = outer.call_function(operator.getitem, (results, position))
        return fx.GraphModule(root, outer)
