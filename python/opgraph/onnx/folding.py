"""The tensors of a model, and how each becomes a value of a graph or, where a shape depends on it, an array.

Nodes that depend on no input's elements, such as those that compute shapes, stay out of the model's graph until a node
there reads them. When a node needs a tensor's elements, what makes that tensor runs as a small graph on the CPU.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from .._compiled_module import data_type, heur_mode
from .._handles import shared_handle
from .._pygraph import pygraph
from ..lowering import Builder, Value
from .errors import UnsupportedModelError
from .graph import Node
from .operators import Call, lower
from .tensors import Array, from_buffer, host_copy, to_buffer, type_of

LARGEST_DECIDING_INPUT = 64
DEEPEST_FOLD = 100


class MissingElements(ValueError):
    """The graph depends on the elements of an input, and only its shape was given."""


@dataclass(eq=False)
class Step:
    node: Node
    operands: Sequence[Tensor | None]


@dataclass(eq=False)
class Tensor:
    shape: tuple[int, ...]
    dtype: data_type
    name: str = ""
    array: Array | None = None  # its elements, once they are known to be the same in every call
    step: Step | None = None
    port: int = 0  # among the results of the step
    sources: frozenset[Input] = frozenset()  # the inputs on whose elements it depends
    depth: int = 0  # steps from the furthest input or array

    @classmethod
    def of(cls, array: Array, name: str = "") -> Tensor:
        return cls(array.shape, type_of(array), name, array)

    def elements(self) -> Array:
        if self.array is None:
            for source in self.sources:
                source.decide()
        if self.array is None:
            self.array = self._evaluate()
        return self.array

    def _evaluate(self) -> Array:
        if self.depth > DEEPEST_FOLD:
            raise UnsupportedModelError(f'it needs the elements of "{self.name}", which the model computes from data')
        lowering = Lowering.on_cpu()
        builder = lowering.builder
        output = builder.output(lowering.value(self))
        builder.graph.build([heur_mode.FALLBACK])
        buffers = {tensor: to_buffer(array) for tensor, array in builder.constants.items()}
        return from_buffer(builder.graph.run(buffers)[output], self.shape, self.dtype)


@dataclass(eq=False)
class Input(Tensor):
    """An input of the model. It is deciding once its `array` is set: the graph then holds for those elements alone."""

    example: Any = None

    def decide(self) -> None:
        if math.prod(self.shape) > LARGEST_DECIDING_INPUT:
            raise UnsupportedModelError(
                f'it depends on the elements of the input "{self.name}", which has more than {LARGEST_DECIDING_INPUT}'
            )
        if self.example is None:
            raise MissingElements(
                f'the graph depends on the elements of the input "{self.name}", so it needs an example'
            )
        self.array = host_copy(self.example, self.dtype)


class Lowering:
    """The values that tensors have in one graph."""

    def __init__(self, builder: Builder, should_fold_numbers: bool = False) -> None:
        self.builder = builder
        self.values: dict[Tensor, Value] = {}
        self._results: dict[Step, Sequence[Value]] = {}
        self._should_fold_numbers = should_fold_numbers

    @classmethod
    def on_cpu(cls) -> Lowering:
        return cls(Builder(pygraph(handle=shared_handle("cpu"))))

    def value(self, tensor: Tensor) -> Value:
        if tensor not in self.values:
            self.values[tensor] = self._make(tensor)
        return self.values[tensor]

    def results(self, step: Step) -> Sequence[Value]:
        if step not in self._results:
            with self.builder.graph.naming(step.node.label):
                self._results[step] = lower(Call(step.node, step.operands, self.builder, self.value))
        return self._results[step]

    def _make(self, tensor: Tensor) -> Value:
        is_number = math.prod(tensor.shape) == 1
        should_fold = is_number and self._should_fold_numbers and not tensor.sources
        if tensor.step and tensor.array is None and not should_fold:
            return self.results(tensor.step)[tensor.port]
        array = tensor.elements()
        if array.size <= 1:
            return self.builder.full(tensor.shape, array.item() if is_number else 0, tensor.dtype)
        return self.builder.constant(array, tensor.shape, tensor.dtype, name=tensor.name)
