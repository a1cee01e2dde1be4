"""The gathers and scatters."""

from __future__ import annotations

from collections.abc import Callable

from ... import lowering as lw
from ..._compiled_module import scatter_mode
from ...lowering import Value
from ...lowering.shapes import along, wrap_axis
from ...lowering.types import INT32, INT64, compute_type, is_float
from .registry import Call, operator

_MODES = {
    "none": scatter_mode.REPLACE,
    "add": scatter_mode.ADD,
    "mul": scatter_mode.MUL,
    "min": scatter_mode.MIN,
    "max": scatter_mode.MAX,
}


def _coordinates(indices: Value) -> list[Value]:
    """An empty tuple selects the whole, which is entry 0 on the axis that `_indexed` adds."""
    coordinates = [lw.select(indices, -1, position) for position in range(indices.shape[-1])]
    return coordinates or [indices.builder.full(indices.shape[:-1], 0, INT32)]


def _indexed(x: Value, indices: Value, batch_rank: int = 0) -> Value:
    return x if indices.shape[-1] else lw.unsqueeze(x, batch_rank)


def _scattered(call: Call, write: Callable[[Value, Value, scatter_mode], Value]) -> Value:
    """`write` puts updates into a tensor. A mean counts the old element too, and one of integers is rounded down."""
    x, updates = call[0], call[2]
    if call.attributes.get("reduction") != "mean":
        return write(x, updates, call.choice("reduction", _MODES, "none"))
    wide = compute_type(x.dtype) if is_float(x.dtype) else INT64
    total = write(lw.convert(x, wide), updates, scatter_mode.ADD)
    count = write(call.builder.full(x.shape, 1, INT32), call.builder.full(updates.shape, 1, INT32), scatter_mode.ADD)
    return lw.convert(total / count if is_float(wide) else lw.floor_divide(total, count), x.dtype)


@operator("Gather")
def _gather(call: Call) -> Value:
    return lw.take(call[0], call[1], call.attributes["axis"])


@operator("GatherElements")
def _gather_elements(call: Call) -> Value:
    return lw.take_along_axis(call[0], call[1], call.attributes["axis"])


@operator("GatherND")
def _gather_nd(call: Call) -> Value:
    x, indices = call.values()
    batch = x.shape[: call.attributes.get("batch_dims", 0)]
    entries = [lw.iota(call.builder, size, axis, indices.rank - 1) for axis, size in enumerate(batch)]
    return lw.index(_indexed(x, indices, len(batch)), entries + _coordinates(indices))


@operator("Scatter", "ScatterElements")
def _scatter_elements(call: Call) -> Value:
    return _scattered(call, lambda x, updates, mode: lw.scatter(x, call[1], updates, call.attributes["axis"], mode))


@operator("ScatterND")
def _scatter_nd(call: Call) -> Value:
    coordinates = _coordinates(call[1])

    def write(x: Value, updates: Value, mode: scatter_mode) -> Value:
        return lw.reshape(lw.index_put(_indexed(x, call[1]), coordinates, updates, mode), x.shape)

    return _scattered(call, write)


@operator("TensorScatter")
def _tensor_scatter(call: Call) -> Value:
    cache, update = call[0], call[1]
    axis = wrap_axis(call.attributes["axis"], cache.rank)
    index = lw.iota(call.builder, update.shape[axis], axis, cache.rank)
    if starts := call.optional(2):
        index = index + lw.reshape(starts, along(0, starts.size, cache.rank))
    if call.choice("mode", {"linear": False, "circular": True}):
        index = lw.fmod(index, cache.shape[axis])
    return lw.scatter(cache, lw.expand(index, update.shape), update, axis)


@operator("OneHot")
def _one_hot(call: Call) -> Value:
    [depth], axis = map(int, call.numbers(1)), call.attributes["axis"]
    index = lw.unsqueeze(lw.cast(call[0], INT64), axis)
    classes = lw.iota(call.builder, depth, axis, index.rank)
    is_hot = lw.equal(lw.where(index < 0, index + depth, index), classes)
    return lw.where(is_hot, lw.select(call[2], 0, 1), lw.select(call[2], 0, 0))


@operator("ReverseSequence")
def _reverse_sequence(call: Call) -> Value:
    x, axis = call[0], call.attributes["time_axis"]
    lengths = lw.reshape(call[1], along(call.attributes["batch_axis"], call[1].size, x.rank))
    time = lw.iota(call.builder, x.shape[axis], axis, x.rank)
    return lw.gather(x, lw.where(time < lengths, lengths - 1 - time, time), axis)
