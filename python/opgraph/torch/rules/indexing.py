"""Reading and writing by index, and the gradients of both."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ... import lowering as lw
from ..._compiled_module import scatter_mode
from ...lowering import Operand, Value
from ...lowering.shapes import wrap_axis
from ...lowering.types import BOOLEAN, UINT8
from .table import Call, Unsupported, rule

Indices = Sequence[Value | None]
ADD, REPLACE = scatter_mode.ADD, scatter_mode.REPLACE


def _is_mask(index: Value | None) -> bool:
    return index is not None and index.dtype in (BOOLEAN, UINT8)


def _positions(indices: Indices) -> Indices:
    if any(map(_is_mask, indices)):
        raise Unsupported("it selects by a mask")
    return indices


def _on_axis(x: Value, axis: int, index: Value) -> Indices:
    return [*[None] * wrap_axis(axis, x.rank), lw.with_rank(index, 1)]


@rule("embedding")
def embedding(call: Call, table: Value, index: Value, *_: Any) -> Value:
    return lw.take(table, index)


@rule("embedding_dense_backward")
def embedding_backward(
    call: Call, gradient: Value, index: Value, row_count: int, padding_index: int, is_scaled_by_frequency: bool
) -> Value:
    if is_scaled_by_frequency:
        raise Unsupported("it scales by frequency")
    if padding_index >= 0:
        index = lw.where(lw.equal(index, padding_index), row_count, index)  # a row out of range is skipped
    return lw.index_put(call.builder.full((row_count, gradient.shape[-1]), 0.0, call.dtype), [index], gradient, ADD)


@rule("index_select")
def index_select(call: Call, x: Value, axis: int, index: Value) -> Value:
    return lw.take(x, lw.with_rank(index, 1), axis)


@rule("gather")
def gather(call: Call, x: Value, axis: int, index: Value, *, sparse_grad: bool = False) -> Value:
    return lw.take_along_axis(x, index, axis)


@rule("index.Tensor _unsafe_index.Tensor")
def index(call: Call, x: Value, indices: Indices) -> Value:
    return lw.index(x, _positions(indices))


@rule("index_put _unsafe_index_put")
def index_put(call: Call, x: Value, indices: Indices, updates: Value, should_add: bool = False) -> Value:
    if len(indices) == 1 and (mask := indices[0]) is not None and _is_mask(mask) and updates.size == 1:
        updates = lw.reshape(updates, ())
        mask = lw.reshape(mask, mask.shape + (1,) * (x.rank - mask.rank))
        return lw.where(mask, x + updates if should_add else updates, x)
    return lw.index_put(x, _positions(indices), updates, ADD if should_add else REPLACE)


@rule("index_copy")
def index_copy(call: Call, x: Value, axis: int, index: Value, updates: Value) -> Value:
    if index.size == 1 and updates.rank == x.rank > 0:
        # A step of decoding. As a selection it fuses with the sums that give the index, and with its sibling's update.
        position = lw.iota(call.builder, x.shape[axis], axis, x.rank)
        return lw.where(lw.equal(position, lw.reshape(index, ())), updates, x)
    return lw.index_put(x, _on_axis(x, axis, index), updates)


@rule("index_add")
def index_add(call: Call, x: Value, axis: int, index: Value, updates: Value, *, alpha: float = 1) -> Value:
    return lw.index_put(x, _on_axis(x, axis, index), updates * alpha, ADD)


@rule("scatter.src scatter.value")
def scatter(call: Call, x: Value, axis: int, index: Value, updates: Operand) -> Value:
    updates = updates if isinstance(updates, Value) else call.full(index.shape, updates)
    return lw.scatter(x, index, updates, axis)


@rule("scatter_add")
def scatter_add(call: Call, x: Value, axis: int, index: Value, updates: Value) -> Value:
    return lw.scatter(x, index, updates, axis, ADD)


@rule("slice_scatter")
def slice_scatter(call: Call, x: Value, updates: Value, axis: int = 0, *bounds: Any) -> Value:
    return lw.update_slice(x, updates, axis, *bounds)


@rule("select_scatter")
def select_scatter(call: Call, x: Value, updates: Value, axis: int, index: int) -> Value:
    position = lw.iota(call.builder, x.shape[axis], axis, x.rank)
    return lw.where(lw.equal(position, index % x.shape[axis]), lw.unsqueeze(lw.cast(updates, x.dtype), axis), x)


@rule("slice_backward")
def slice_backward(call: Call, gradient: Value, shape: Sequence[int], axis: int, *bounds: int) -> Value:
    return slice_scatter(call, call.builder.full(shape, 0.0, gradient.dtype), gradient, axis, *bounds)


@rule("select_backward")
def select_backward(call: Call, gradient: Value, shape: Sequence[int], axis: int, index: int) -> Value:
    return select_scatter(call, call.builder.full(shape, 0.0, gradient.dtype), gradient, axis, index)
