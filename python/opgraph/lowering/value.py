"""`Value` and `Builder`, through which every lowering reaches a graph."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

from .._compiled_module import data_type, scalar_type, tensor
from .._pygraph import pygraph
from .shapes import Shape, broadcast_shapes, row_major_strides
from .types import BOOLEAN, INT64, INTEGER_RANGES, compute_type, float_type, is_float, promote


class Value:
    """A tensor of a graph with its shape and type, or one `number` that fills a shape.

    The shape may have rank 0, for which the graph's tensor has dims [1].
    """

    __slots__ = ("_tensor", "builder", "dtype", "number", "shape")

    def __init__(self, builder: Builder, source: tensor | float, shape: Shape, dtype: data_type) -> None:
        self.builder, self.shape, self.dtype = builder, shape, dtype
        self._tensor: tensor | None = source if isinstance(source, tensor) else None
        self.number: float | None = None if isinstance(source, tensor) else source

    def __repr__(self) -> str:
        return f"{self.dtype.name}{list(self.shape)}"

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def tensor(self) -> tensor:
        """The graph's tensor, for a method of `pygraph`."""
        if self._tensor is None:
            filled = self.builder.graph.identity(_port(self.builder, self, self.dtype))
            self._tensor = self.builder.result(filled, self.shape, self.dtype).tensor
        return self._tensor

    def __add__(self, other: Operand) -> Value:
        return arithmetic("add", self, other)

    def __radd__(self, other: float) -> Value:
        return arithmetic("add", self, other)

    def __sub__(self, other: Operand) -> Value:
        return arithmetic("sub", self, other)

    def __rsub__(self, other: float) -> Value:
        return arithmetic("sub", other, self)

    def __mul__(self, other: Operand) -> Value:
        return arithmetic("mul", self, other)

    def __rmul__(self, other: float) -> Value:
        return arithmetic("mul", self, other)

    def __truediv__(self, other: Operand) -> Value:
        return real("div", self, other)

    def __rtruediv__(self, other: float) -> Value:
        return real("div", other, self)

    def __neg__(self) -> Value:
        return arithmetic("neg", self)

    def __lt__(self, other: Operand) -> Value:
        return predicate("cmp_lt", self, other)

    def __le__(self, other: Operand) -> Value:
        return predicate("cmp_le", self, other)

    def __gt__(self, other: Operand) -> Value:
        return predicate("cmp_gt", self, other)

    def __ge__(self, other: Operand) -> Value:
        return predicate("cmp_ge", self, other)


Operand: TypeAlias = Value | float


class Builder:
    """Declares the ends of a graph. Intermediates get no strides, so the planner chooses their layouts."""

    def __init__(self, graph: pygraph) -> None:
        self.graph = graph
        self.constants: dict[tensor, Any] = {}  # for `pygraph.prepare`

    def input(
        self, shape: Sequence[int], dtype: data_type, strides: Sequence[int] | None = None, name: str = ""
    ) -> Value:
        """An argument, row-major by default. Its `tensor` is the key of its buffer."""
        strides = row_major_strides(shape) if strides is None else strides
        return Value(self, self.graph.tensor(shape or [1], strides or [1], dtype, name=name), tuple(shape), dtype)

    def constant(
        self, data: Any, shape: Sequence[int], dtype: data_type, strides: Sequence[int] | None = None, name: str = ""
    ) -> Value:
        """An argument whose buffer never changes, and is noted in `constants`."""
        value = self.input(shape, dtype, strides, name)
        self.constants[value.tensor] = data
        return value

    def full(self, shape: Sequence[int], number: float, dtype: data_type) -> Value:
        """One number, repeated. It takes no memory."""
        return Value(self, number, tuple(shape), dtype)

    def output(self, value: Value, strides: Sequence[int] | None = None, name: str = "") -> tensor:
        """The tensor that a call writes `value` to, row-major by default. Each call gives another."""
        if not value.tensor.get_is_virtual():
            value = self.result(self.graph.identity(value.tensor), value.shape, value.dtype)
        strides = row_major_strides(value.shape) if strides is None else strides
        written = value.tensor.set_output(True).set_stride(strides or [1])
        return written.set_name(name) if name else written

    def result(self, made: tensor, shape: Sequence[int], dtype: data_type) -> Value:
        """What a method of `pygraph` returned, as a value."""
        return Value(self, made.set_dim(shape or [1]).set_data_type(dtype), tuple(shape), dtype)


def result_type(*operands: Operand) -> data_type:
    """The operands' types, promoted. A Python number counts only if it is of a higher kind than all values."""
    dtype = BOOLEAN
    for operand in operands:
        if isinstance(operand, Value):
            dtype = promote(dtype, operand.dtype) if dtype is not BOOLEAN else operand.dtype
    for operand in operands:
        if isinstance(operand, float):
            dtype = float_type(dtype)
        elif dtype is BOOLEAN and not isinstance(operand, bool | Value):
            dtype = INT64
    return dtype


def _port(builder: Builder, operand: Operand, literal_type: data_type) -> tensor:
    """A pointwise node's operand. A stored scalar takes the rank of its node, so no two nodes share one."""
    if isinstance(operand, Value):
        return operand.tensor if operand.number is None else _port(builder, operand.number, operand.dtype)
    return builder.graph.tensor_scalar(operand, scalar_type.COMPILE_TIME_CONST, data_type=literal_type)


def pointwise(
    method: str, operands: Sequence[Operand], compute: data_type, dtype: data_type, **settings: float | None
) -> Value:
    """A pointwise method of `pygraph` on operands that broadcast, of which at least one is a value."""
    values = [operand for operand in operands if isinstance(operand, Value)]
    builder = values[0].builder
    ports = [_port(builder, operand, compute) for operand in operands]
    made = getattr(builder.graph, method)(*ports, compute_data_type=compute, **settings)
    return builder.result(made, broadcast_shapes(*[value.shape for value in values]), dtype)


def exact(method: str, *operands: Operand, **settings: float | None) -> Value:
    """A pointwise method whose result has the operands' type and cannot leave its range."""
    dtype = result_type(*operands)
    return pointwise(method, operands, compute_type(dtype), dtype, **settings)


def arithmetic(method: str, *operands: Operand) -> Value:
    """A pointwise method whose result has the operands' type. Integers wrap round."""
    dtype = result_type(*operands)
    compute = compute_type(dtype)
    if is_float(dtype) or dtype in (compute, BOOLEAN):
        return pointwise(method, operands, compute, dtype)
    return wrap_round(pointwise(method, operands, compute, compute), dtype)


def real(method: str, *operands: Operand, **settings: float | None) -> Value:
    """A pointwise method whose result is a float, even for integers."""
    dtype = float_type(result_type(*operands))
    return pointwise(method, operands, compute_type(dtype), dtype, **settings)


def predicate(method: str, *operands: Operand) -> Value:
    """A pointwise method whose result is BOOLEAN."""
    return pointwise(method, operands, compute_type(result_type(*operands)), BOOLEAN)


def wrap_round(x: Value, dtype: data_type) -> Value:
    """The low bits of an integer, as `dtype`. The graph's own conversion would saturate."""
    low, high = INTEGER_RANGES[dtype]
    compute = compute_type(promote(x.dtype, dtype))
    if low == 0:
        return pointwise("bitwise_and", [x, high], compute, dtype)
    biased = pointwise(
        "bitwise_and", [pointwise("bitwise_xor", [x, -low], compute, compute), high - low], compute, compute
    )
    return pointwise("add", [biased, low], compute, dtype)
