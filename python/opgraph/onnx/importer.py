"""Walks a model's nodes, and through its functions and branches, to fill one graph."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._compiled_module import data_type, tensor
from .._pygraph import pygraph
from ..lowering import Builder
from ..lowering.types import is_float
from .errors import UnsupportedModelError
from .folding import DEEPEST_FOLD, Input, Lowering, MissingElements, Step, Tensor
from .graph import Graph, Node, Port, Signature
from .operators import STRUCTURAL_RULES
from .tensors import Array

_LARGEST_SHARED_ARRAY = 16

# Both hold tensors, and None for an optional one that is left out.
Scope = Mapping[str, Any]
Operands = Sequence[Any]


@dataclass
class Lowered:
    """A model as one graph, for fixed shapes. Every tensor is row-major."""

    graph: pygraph
    inputs: dict[str, tensor]
    outputs: dict[str, tensor]
    constants: dict[tensor, Array]
    output_signature: Signature  # the shapes may have rank 0, where the tensors cannot
    deciding_inputs: set[str]  # the graph holds only for the elements that these had in the examples


def lower_model(model: Graph, graph: pygraph, signature: Signature, examples: Mapping[str, Any]) -> Lowered:
    builder = Builder(graph)
    importer = Importer(builder)
    inputs = {name: importer.input(name, *spec, examples.get(name)) for name, spec in signature.items()}
    outputs = dict(zip(model.outputs, map(importer.lowering.value, importer.graph(model, inputs)), strict=True))
    return Lowered(
        graph,
        {name: importer.lowering.value(each).tensor for name, each in inputs.items()},
        {name: builder.output(value, name=name) for name, value in outputs.items()},
        builder.constants,
        {name: (value.shape, value.dtype) for name, value in outputs.items()},
        {name for name, each in inputs.items() if each.array is not None},
    )


class Importer:
    def __init__(self, builder: Builder) -> None:
        self.lowering = Lowering(builder, should_fold_numbers=True)
        self._sketch = Lowering.on_cpu()  # gives the shapes of what is not in the graph; it is never built
        self._known: dict[Hashable, Sequence[Tensor]] = {}  # so that layers which repeat a computation share it

    def input(self, name: str, shape: tuple[int, ...], dtype: data_type, example: Any) -> Input:
        made = Input(shape, dtype, name, example=example)
        made.sources = frozenset([made])
        self.lowering.values[made] = self.lowering.builder.input(shape, dtype, name=name)
        return made

    def constant(self, array: Array, name: str = "") -> Tensor:
        if array.size > _LARGEST_SHARED_ARRAY:
            return Tensor.of(array, name)
        return self._known.setdefault((array.dtype, array.shape, array.tobytes()), [Tensor.of(array, name)])[0]

    def graph(self, graph: Graph, inputs: Scope, outer: Scope | None = None) -> list[Any]:
        """The outputs of a graph. A branch also sees the tensors around it."""
        initializers = {name: self.constant(array, name) for name, array in graph.initializers.items()}
        scope = {**(outer or {}), **initializers, **inputs, "": None}
        for node in graph.nodes:
            if unknown := [name for name in node.inputs if name not in scope]:
                raise ValueError(f'{node} reads "{unknown[0]}", which no earlier node makes')
            try:
                results = self._node(node, [scope[name] for name in node.inputs], scope)
            except (UnsupportedModelError, MissingElements) as error:
                raise type(error)(f"{node}: {error}") from None
            except (ValueError, IndexError, ZeroDivisionError) as error:
                raise ValueError(f"{node}: {error}") from error
            scope.update((name, result) for name, result in zip(node.outputs, results, strict=False) if name)
        if unknown := [name for name in graph.outputs if name not in scope]:
            raise ValueError(f'no node makes the output "{unknown[0]}"')
        return [scope[name] for name in graph.outputs]

    def _node(self, node: Node, operands: Operands, scope: Scope) -> Sequence[Tensor]:
        for position, operand in enumerate(operands):
            if operand and position in node.whole_inputs and is_float(operand.dtype):
                raise ValueError(
                    f"its input {node.whole_inputs[position]} is {operand.dtype.name}, but takes no floats"
                )
        if node.body:
            return self._call(node.body([each and Port(each.dtype, each.shape) for each in operands]), node, operands)
        if rule := STRUCTURAL_RULES.get(node.op):
            return rule(self, node, operands, scope)
        return self.step(node, operands)

    def _call(self, body: Graph, node: Node, operands: Operands) -> list[Tensor]:
        outputs = [formal if name else "" for formal, name in zip(body.outputs, node.outputs, strict=False)]
        nodes = [replace(each, name=node.label) for each in body.nodes]
        return self.graph(Graph(body.inputs, outputs, nodes), dict(itertools.zip_longest(body.inputs, operands)))

    def step(self, node: Node, operands: Operands) -> Sequence[Tensor]:
        """The results of an operator that is lowered."""
        if any(operand.sources for operand in operands if operand):
            return self._results(Step(node, operands), self.lowering)
        key = (node.op, node.version, *map(bool, node.outputs), *map(_hashable, node.attributes.items()), *operands)
        if key not in self._known:
            self._known[key] = self._results(Step(node, operands), self._sketch)
        return self._known[key]

    def _results(self, step: Step, lowering: Lowering) -> list[Tensor]:
        pending = [operand for operand in step.operands if operand and operand.array is None]
        sources = frozenset().union(*(operand.sources for operand in step.operands if operand))
        depth = 1 + max((operand.depth for operand in pending), default=0)
        values = lowering.results(step)
        if any(step.node.outputs[len(values) :]):
            raise UnsupportedModelError(f"opgraph does not support more than {len(values)} of its outputs")
        results = [
            Tensor(value.shape, value.dtype, name, None, step, port, sources, depth)
            for port, (value, name) in enumerate(zip(values, step.node.outputs, strict=False))
        ]
        if depth == DEEPEST_FOLD and not sources:
            for result in results:
                result.elements()
        return results


def _hashable(attribute: tuple[str, Any]) -> Hashable:
    name, value = attribute
    return name, (value.dtype, value.tobytes()) if isinstance(value, np.ndarray) else repr(value)
