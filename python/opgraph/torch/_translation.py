"""Runs the rules over the nodes of an ATen graph."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from typing import Any

import torch
from torch import fx
from torch._subclasses.fake_tensor import unset_fake_temporarily

from .._compiled_module import tensor
from .._pygraph import pygraph
from ..datatypes import _library_type
from ..lowering import Builder, Value, cast
from ._examples import axis_order, is_packed, is_symbolic, packed_strides
from .rules import RULES, Call, Context


def attribute(node: fx.Node) -> Any:
    """What a `get_attr` node fetches."""
    return operator.attrgetter(node.target)(node.graph.owning_module)


def _typed(result: Any, example: Any) -> Any:
    if isinstance(example, (list, tuple)):
        return [_typed(*pair) for pair in zip(result, example, strict=False)]  # a rule may leave out unused results
    return cast(result, _library_type(example.dtype)) if isinstance(example, torch.Tensor) else result


class Translation:
    """One opgraph graph in the making. `values` has a `Value`, a number or a list of values for each node so far."""

    def __init__(self, graph: pygraph) -> None:
        self.builder = Builder(graph)
        self.context = Context(self.builder)
        self.values: dict[fx.Node, Any] = {}

    def add_input(self, node: fx.Node, x: torch.Tensor, name: str = "") -> tensor:
        """Let a node stand for an argument that is laid out as `x` is."""
        value = self.values[node] = self.builder.input(x.shape, _library_type(x.dtype), x.stride(), name or node.name)
        return value.tensor

    def add_nodes(self, nodes: Iterable[fx.Node]) -> None:
        for node in nodes:
            self.values[node] = self._constant(node) if node.op == "get_attr" else self._call(node)

    def output_layout(self, node: fx.Node) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The shape of a node's result, and the strides that PyTorch expects it to have."""
        shape, example = self.values[node].shape, node.meta["val"]
        is_exact = is_packed(example) and not is_symbolic(example)  # then even on the axes of size 1
        return shape, tuple(example.stride() if is_exact else packed_strides(shape, axis_order(example)))

    def _constant(self, node: fx.Node) -> Value:
        x = attribute(node)
        with unset_fake_temporarily():
            return self.builder.full(x.shape, x.item() if x.numel() else 0, _library_type(x.dtype))

    def _call(self, node: fx.Node) -> Any:
        args, kwargs = fx.node.map_arg((node.args, node.kwargs), self.values.__getitem__)
        if node.target not in RULES:  # an item of a list, or arithmetic on sizes
            return node.target(*args, **kwargs)
        return _typed(RULES[node.target](Call(self.context, node), *args, **kwargs), node.meta["val"])
