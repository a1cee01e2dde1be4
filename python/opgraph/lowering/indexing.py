"""Reading and writing at positions that a tensor holds.

A negative index counts from the end. One that is out of range is clamped when reading, and skipped when writing.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from .._compiled_module import scatter_mode
from .creation import iota
from .elementwise import cast, clip, convert, equal, fmod, logical_and, logical_or, truncate_divide, where, widen
from .shapes import with_size, wrap_axis
from .types import BOOLEAN, INT64, compute_type, is_float
from .value import Value
from .views import concat, expand, gather, pad, permute, reshape, select, slice, with_rank


def take(x: Value, index: Value, axis: int = 0) -> Value:
    """As in NumPy: the axes of the index stand in the place of `axis`. With axis 0 it is an embedding."""
    axis = wrap_axis(axis, x.rank)
    if index.rank == 0 and index.number is not None and x.rank:
        return select(x, axis, int(index.number))
    outer, inner, spare = x.shape[:axis], x.shape[axis + 1 :], (1,) * (index.rank - 1)
    table = reshape(x, (*outer, *(x.shape[axis : axis + 1] or (1,)), *spare, *inner))
    spread = reshape(index, (1,) * axis + (index.shape or (1,)) + (1,) * len(inner))
    return reshape(gather(table, spread, axis), outer + index.shape + inner)


def take_along_axis(x: Value, index: Value, axis: int) -> Value:
    """result[.., i, ..] = x[.., index[.., i, ..], ..]. On the other axes the index may be the shorter."""
    axis = wrap_axis(axis, x.rank)
    for other, size in enumerate(index.shape):
        x = x if other == axis else slice(x, other, 0, size)
    return reshape(gather(with_rank(x, 1), with_rank(index, 1), axis), index.shape)


def _scatter(x: Value, index: Value, updates: Value, axis: int, mode: scatter_mode) -> Value:
    is_narrow = not is_float(x.dtype) and x.dtype not in (BOOLEAN, compute_type(x.dtype))
    if is_narrow and mode in (scatter_mode.ADD, scatter_mode.MUL):  # so as to wrap round, not saturate
        return cast(_scatter(widen(x), index, updates, axis, mode), x.dtype)
    made = x.builder.graph.scatter(x.tensor, index.tensor, convert(updates, x.dtype).tensor, axis, mode)
    return x.builder.result(made, x.shape, x.dtype)


def scatter(x: Value, index: Value, updates: Value, axis: int, mode: scatter_mode = scatter_mode.REPLACE) -> Value:
    """`x` with updates[.., i, ..] at [.., index[.., i, ..], ..]. The index may be shorter than both on any axis."""
    axis = wrap_axis(axis, x.rank)
    for each, size in enumerate(index.shape[: updates.rank]):
        updates = slice(updates, each, 0, size)
    missing = [0 if each == axis else size - index.shape[each] for each, size in enumerate(x.shape)]
    if any(missing):
        updates = pad(expand(updates, index.shape), [0] * x.rank, missing)
        index = pad(convert(index, INT64), [0] * x.rank, missing, x.shape[axis])
    return _scatter(x, index, updates, axis, mode)


class _Selection:
    """NumPy's indexing by integer tensors, as one index into the indexed axes of `x` made one."""

    def __init__(self, x: Value, indices: Sequence[Value | None]) -> None:
        self.given = {axis: index for axis, index in enumerate(indices) if index is not None}
        axes = list(self.given)
        rest = [axis for axis in range(x.rank) if axis not in self.given]
        self.axis = axes[0] if axes[-1] - axes[0] == len(axes) - 1 else 0
        self.order = [*rest[: self.axis], *axes, *rest[self.axis :]]
        self.sizes = [x.shape[axis] for axis in axes]
        self.moved = permute(x, self.order)
        self.outer, self.inner = self.moved.shape[: self.axis], self.moved.shape[self.axis + len(axes) :]
        self.merged = reshape(self.moved, (*self.outer, math.prod(self.sizes), *self.inner))

    def index(self, should_clamp: bool) -> Value:
        first, *others = self.given.values()
        if not others:
            return first
        merged, is_outside = first.builder.full((), 0, INT64), None
        for index, size in zip(self.given.values(), self.sizes, strict=True):
            position = where(index < 0, convert(index, INT64) + size, index)
            merged = merged * size + clip(position, 0, size - 1)
            is_past = logical_or(position < 0, position >= size)
            is_outside = is_past if is_outside is None else logical_or(is_outside, is_past)
        return merged if should_clamp or is_outside is None else where(is_outside, math.prod(self.sizes), merged)


def index(x: Value, indices: Sequence[Value | None]) -> Value:
    """x[indices] as in NumPy, for integer tensors that broadcast, and None for a whole axis."""
    selection = _Selection(x, indices)
    return take(selection.merged, selection.index(should_clamp=True), selection.axis)


def index_put(
    x: Value, indices: Sequence[Value | None], updates: Value, mode: scatter_mode = scatter_mode.REPLACE
) -> Value:
    """`x` after x[indices] = updates, or the mode's form of that."""
    selection = _Selection(x, indices)
    outer, inner, positions = selection.outer, selection.inner, selection.index(should_clamp=False)
    updates = expand(updates, outer + positions.shape + inner)
    updates = reshape(updates, (*outer, positions.size, *inner))
    positions = reshape(positions, (1,) * len(outer) + (positions.size,) + (1,) * len(inner))
    written = reshape(_scatter(selection.merged, positions, updates, selection.axis, mode), selection.moved.shape)
    return permute(written, [selection.order.index(axis) for axis in range(x.rank)])


def update_slice(
    x: Value, updates: Value, axis: int, start: int | None = None, stop: int | None = None, step: int = 1
) -> Value:
    """`x` after x[start:stop:step] = updates on one axis, for a positive step."""
    axis = wrap_axis(axis, x.rank)
    written = range(x.shape[axis])[start:stop:step]
    updates = expand(convert(updates, x.dtype), with_size(x.shape, axis, len(written)))
    if not written:
        return x
    if step == 1:
        return concat([slice(x, axis, 0, written.start), updates, slice(x, axis, written.stop)], axis)
    offset = iota(x.builder, x.shape[axis], axis, x.rank) - written.start
    is_written = logical_and(logical_and(offset >= 0, offset < len(written) * step), equal(fmod(offset, step), 0))
    return where(is_written, gather(updates, truncate_divide(offset, step), axis), x)
