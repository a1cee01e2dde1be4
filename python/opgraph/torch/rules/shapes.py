"""Views, joins, and tensors that are made from nothing."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from ... import lowering as lw
from ...lowering import Value
from ...lowering.types import as_element, is_float
from .._examples import axis_order, is_packed, packed_strides
from .table import Call, Unsupported, rule

Sizes = Sequence[int]


@rule("sym_size.int")
def size(call: Call, x: Value, axis: int) -> int:
    return x.shape[axis]


@rule("sym_numel")
def element_count(call: Call, x: Value) -> int:
    return x.size


@rule("alias detach")
def alias(call: Call, x: Value) -> Value:
    return x


@rule("view _unsafe_view")
def view(call: Call, x: Value, shape: Sizes) -> Value:
    if (result := lw.reshape(x, shape)) is not x:
        call.context.reshaped_from[result] = x
    return result


def _stored_order(shape: Sizes, strides: Sizes) -> list[int]:
    """The order in memory of the axes that `squeeze` leaves, for a layout with no gaps and no repeats."""
    axes = [(stride, size) for size, stride in zip(shape, strides, strict=True) if size != 1]
    order = sorted(range(len(axes)), key=axes.__getitem__, reverse=True)
    if [stride for stride, _ in axes] != packed_strides([size for _, size in axes], order):
        raise Unsupported("it leaves out or repeats elements")
    return order


def _restrided(x: Value, strides: Sizes, new_shape: Sizes, new_strides: Sizes, offset: int | None) -> Value:
    """The memory of `x`, read through other strides. PyTorch does so to mark a tensor as channels-last."""
    if offset or math.prod(new_shape) != x.size:
        raise Unsupported("it leaves out or repeats elements")
    order, sizes = _stored_order(new_shape, new_strides), [size for size in new_shape if size != 1]
    stored = lw.reshape(lw.permute(lw.squeeze(x), _stored_order(x.shape, strides)), [sizes[axis] for axis in order])
    return lw.reshape(lw.permute(stored, [order.index(axis) for axis in range(len(order))]), new_shape)


def _base_strides(call: Call, x: Value) -> list[int]:
    example = call.node.args[0].meta["val"]
    if not is_packed(example):
        raise Unsupported("its operand has gaps")
    return packed_strides(x.shape, axis_order(example))


@rule("as_strided")
def as_strided(call: Call, x: Value, shape: Sizes, strides: Sizes, offset: int | None = None) -> Value:
    return _restrided(x, _base_strides(call, x), shape, strides, offset)


@rule("as_strided_scatter")
def as_strided_scatter(
    call: Call, x: Value, updates: Value, shape: Sizes, strides: Sizes, offset: int | None = None
) -> Value:
    return _restrided(updates, strides, x.shape, _base_strides(call, x), offset)


@rule("expand")
def expand(call: Call, x: Value, shape: Sizes, *, implicit: bool = False) -> Value:
    if (result := lw.expand(x, [1 if each == -1 else each for each in shape])) is not x:
        call.context.expanded_from[result] = x
    return result


@rule("squeeze squeeze.dim squeeze.dims")
def squeeze(call: Call, x: Value, axes: int | Sizes | None = None) -> Value:
    return lw.squeeze(x, axes)


@rule("unsqueeze")
def unsqueeze(call: Call, x: Value, axis: int) -> Value:
    return lw.unsqueeze(x, axis)


@rule("t transpose.int")
def transpose(call: Call, x: Value, first: int = 0, second: int = -1) -> Value:
    return lw.transpose(x, first, second)


@rule("permute")
def permute(call: Call, x: Value, order: Sizes) -> Value:
    return lw.permute(x, order)


@rule("slice.Tensor")
def slice_(call: Call, x: Value, axis: int = 0, *bounds: Any) -> Value:
    return lw.slice(x, axis, *bounds)


@rule("select.int")
def select(call: Call, x: Value, axis: int, index: int) -> Value:
    return lw.select(x, axis, index)


@rule("split_with_sizes")
def split_with_sizes(call: Call, x: Value, sizes: Sizes, axis: int = 0) -> list[Value]:
    return lw.split(x, sizes, axis)


@rule("split.Tensor")
def split(call: Call, x: Value, size: int, axis: int = 0) -> list[Value]:
    return [lw.slice(x, axis, start, start + size) for start in range(0, x.shape[axis] or 1, size or 1)]


@rule("unbind.int")
def unbind(call: Call, x: Value, axis: int = 0) -> list[Value]:
    return [lw.select(x, axis, index) for index in range(x.shape[axis])]


@rule("cat")
def cat(call: Call, parts: Sequence[Value], axis: int = 0) -> Value:
    return lw.concat([lw.cast(part, call.dtype) for part in parts], axis)


@rule("stack")
def stack(call: Call, parts: Sequence[Value], axis: int = 0) -> Value:
    return lw.stack([lw.cast(part, call.dtype) for part in parts], axis)


@rule("repeat")
def repeat(call: Call, x: Value, repeats: Sizes) -> Value:
    return lw.tile(x, repeats)


@rule("flip")
def flip(call: Call, x: Value, axes: Sizes) -> Value:
    return lw.flip(x, axes)


def _pad(x: Value, counts: Sizes, fill: float, mode: str) -> Value:
    """PyTorch lists both ends of the last axis first."""
    if mode != "constant" and min(counts) < 0 < max(counts):  # what is cut off may be repeated on the other side
        extended = _pad(x, [max(count, 0) for count in counts], fill, mode)
        return _pad(extended, [min(count, 0) for count in counts], fill, mode)
    counts = [*counts, *[0] * (2 * x.rank - len(counts))]
    return lw.pad(x, counts[-2::-2], counts[::-2], fill, mode)


@rule("constant_pad_nd")
def constant_pad(call: Call, x: Value, counts: Sizes, fill: float = 0) -> Value:
    return _pad(x, counts, as_element(fill, x.dtype), "constant")


@rule("reflection_pad1d reflection_pad2d reflection_pad3d")
def reflection_pad(call: Call, x: Value, counts: Sizes) -> Value:
    return _pad(x, counts, 0, "reflect")


@rule("replication_pad1d replication_pad2d replication_pad3d")
def replication_pad(call: Call, x: Value, counts: Sizes) -> Value:
    return _pad(x, counts, 0, "edge")


@rule("tril")
def tril(call: Call, x: Value, diagonal: int = 0) -> Value:
    return lw.tril(x, diagonal)


@rule("triu")
def triu(call: Call, x: Value, diagonal: int = 0) -> Value:
    return lw.triu(x, diagonal)


@rule("arange arange.start arange.start_step")
def arange(call: Call, *bounds: float, **_: Any) -> Value:
    start, stop, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    if not is_float(call.dtype) and (start % 1 or step % 1):
        raise Unsupported("it counts integers in fractions")
    return lw.arange(call.builder, start, stop, step, call.dtype)


@rule("full")
def full(call: Call, shape: Sizes, number: float, **_: Any) -> Value:
    return call.full(shape, number)


@rule("scalar_tensor")
def scalar_tensor(call: Call, number: float, **_: Any) -> Value:
    return full(call, (), number)


@rule("zeros empty.memory_format empty_strided empty_permuted")
def zeros(call: Call, shape: Sizes, *_: Any, **__: Any) -> Value:
    return full(call, shape, 0)


@rule("ones")
def ones(call: Call, shape: Sizes, **_: Any) -> Value:
    return full(call, shape, 1)


@rule("full_like fill.Scalar zeros_like empty_like zero")
def full_like(call: Call, x: Value, number: float = 0, **_: Any) -> Value:
    return full(call, x.shape, number)


@rule("ones_like")
def ones_like(call: Call, x: Value, **_: Any) -> Value:
    return full(call, x.shape, 1)


@rule("new_full new_zeros new_empty")
def new_full(call: Call, x: Value, shape: Sizes, number: float = 0, **_: Any) -> Value:
    return full(call, shape, number)


@rule("new_empty_strided")
def new_empty_strided(call: Call, x: Value, shape: Sizes, strides: Sizes, **_: Any) -> Value:
    return full(call, shape, 0)


@rule("new_ones")
def new_ones(call: Call, x: Value, shape: Sizes, **_: Any) -> Value:
    return full(call, shape, 1)
