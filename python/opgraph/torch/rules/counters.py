"""Shortcuts for masks that are built from `arange`.

Models make a padding mask by indexing with counters, and by comparisons that always hold. Knowing which values count
along one axis, these rules give it as a view of the input, with one row for all queries.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from ... import lowering as lw
from ...lowering import Operand, Value
from ...lowering.shapes import broadcast_shapes
from ...lowering.types import BOOLEAN, INT64
from . import elementwise, indexing  # noqa: F401 - they enter the general rules
from .shapes import expand
from .table import RULES, Call, overloads

Rule = Callable[..., Value]


def _around(names: str) -> Callable[[Rule], Rule]:
    """Have a function take the place of some rules. It gets the general rule ahead of its usual arguments."""

    def enter(function: Rule) -> Rule:
        for op in overloads(names):
            RULES[op] = functools.partial(function, RULES[op])
        return function

    return enter


@_around("arange arange.start arange.start_step")
def arange(general: Rule, call: Call, *bounds: float, **options: Any) -> Value:
    result = general(call, *bounds, **options)
    if result.dtype is INT64 and all(isinstance(each, int) for each in bounds):
        call.context.counters[result] = range(*map(int, bounds))
    return result


@_around("unsqueeze view")
def reshape(general: Rule, call: Call, x: Value, *arguments: Any) -> Value:
    result = general(call, x, *arguments)
    if x in call.context.counters and x.size in result.shape:
        call.context.counters[result] = call.context.counters[x]
    return result


@_around("add.Tensor")
def add(general: Rule, call: Call, x: Value, other: Operand, **options: Any) -> Value:
    result = general(call, x, other, **options)
    if (counter := call.context.counters.get(x)) and isinstance(other, int) and not options:
        call.context.counters[result] = range(counter.start + other, counter.stop + other, counter.step)
    return result


@_around("lt.Scalar le.Scalar gt.Scalar ge.Scalar")
def compare(general: Rule, call: Call, x: Value, bound: float) -> Value:
    holds = getattr(operator, call.node.target._opname)
    if (counter := call.context.counters.get(x)) and holds(counter[0], bound) == holds(counter[-1], bound):
        return call.builder.full(x.shape, holds(counter[0], bound), BOOLEAN)
    return general(call, x, bound)


@_around("bitwise_and.Tensor logical_and")
def conjoin(general: Rule, call: Call, a: Value, b: Value) -> Value:
    for known, other in (a, b), (b, a):
        if known.number and known.dtype is other.dtype is BOOLEAN:
            return expand(call, other, known.shape)
    return general(call, a, b)


@_around("index.Tensor")
def index(general: Rule, call: Call, x: Value, indices: Sequence[Value | None]) -> Value:
    """Counters over every axis of `x`, each along a later axis of the result than the last, select `x` itself."""
    given = [each for each in indices if each is not None]
    if [call.context.counters.get(each) for each in given] == [range(size) for size in x.shape]:
        places = [each.shape.index(each.size) - each.rank for each in given if each.size > 1]
        if places == sorted(set(places)):
            return lw.reshape(x, broadcast_shapes(*(each.shape for each in given)))
    return general(call, x, indices)
