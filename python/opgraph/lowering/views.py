"""Functions that move elements and compute nothing. Most cost no kernel."""

from __future__ import annotations

import builtins
import itertools
import math
from collections.abc import Sequence

from .._compiled_module import reshape_mode
from .creation import iota
from .elementwise import abs, clip, convert, remainder, where
from .shapes import Axes, broadcast_shapes, with_size, wrap_axes, wrap_axis
from .types import BOOLEAN, INT64
from .value import Operand, Value, result_type


def _refilled(x: Value, shape: Sequence[int]) -> Value:
    """A view of a value that has one number throughout, or no elements."""
    return x.builder.full(shape, 0 if x.number is None else x.number, x.dtype)


def reshape(x: Value, shape: Sequence[int]) -> Value:
    """The elements in row-major order, in another shape. One size may be -1."""
    sizes = tuple(shape)
    if -1 in sizes and (known := -math.prod(sizes)) > 0:
        sizes = with_size(sizes, sizes.index(-1), x.size // known)
    if sizes == x.shape:
        return x
    if math.prod(sizes) != x.size or min(sizes, default=0) < 0:
        raise ValueError(f"{x} cannot take the shape {list(shape)}")
    if x.number is not None or x.size == 0:
        return _refilled(x, sizes)
    return x.builder.result(x.builder.graph.reshape(x.tensor, "", reshape_mode.LOGICAL), sizes, x.dtype)


def with_rank(x: Value, rank: int) -> Value:
    """`x` behind as many axes of size 1 as give it that rank."""
    return reshape(x, (1,) * (rank - x.rank) + x.shape)


def unsqueeze(x: Value, axes: int | Sequence[int]) -> Value:
    """`x` with size 1 at these axes of the result."""
    rank = x.rank + (1 if isinstance(axes, int) else len(axes))
    new, sizes = wrap_axes(axes, rank), iter(x.shape)
    if len(new) != rank - x.rank:
        raise ValueError(f"the new axes {axes} must differ")
    return reshape(x, [1 if axis in new else next(sizes) for axis in range(rank)])


def squeeze(x: Value, axes: Axes = None) -> Value:
    """`x` without those of the axes that have size 1."""
    chosen = wrap_axes(axes, x.rank)
    return reshape(x, [size for axis, size in enumerate(x.shape) if size != 1 or axis not in chosen])


def permute(x: Value, order: Sequence[int]) -> Value:
    order = [wrap_axis(axis, x.rank) for axis in order]
    if sorted(order) != list(range(x.rank)):
        raise ValueError(f"the permutation {order} must list each axis of {x} once")
    if order == sorted(order):
        return x
    shape = [x.shape[axis] for axis in order]
    if x.number is not None:
        return _refilled(x, shape)
    return x.builder.result(x.builder.graph.transpose(x.tensor, order), shape, x.dtype)


def transpose(x: Value, first: int = -2, second: int = -1) -> Value:
    """`x` with two axes swapped."""
    first, second = wrap_axis(first, x.rank), wrap_axis(second, x.rank)
    return permute(x, [{first: second, second: first}.get(axis, axis) for axis in range(x.rank)])


def expand(x: Value, shape: Sequence[int]) -> Value:
    """`x` broadcast against a shape."""
    shape = broadcast_shapes(x.shape, tuple(shape))
    if math.prod(shape) == x.size:
        return reshape(x, shape)
    if x.number is not None or 0 in shape:
        return _refilled(x, shape)
    return x.builder.result(x.builder.graph.identity(x.tensor), shape, x.dtype)


def gather(x: Value, index: Value, axis: int) -> Value:
    """result[.., i, ..] = x[.., index[.., i, ..], ..], where both have one rank and broadcast on the other axes.

    A negative index counts from the end, and one that is out of range is clamped.
    """
    shape = broadcast_shapes(with_size(x.shape, axis, 1), index.shape)
    if x.number is not None or 0 in shape:
        return _refilled(x, shape)
    return x.builder.result(x.builder.graph.gather(x.tensor, index.tensor, axis), shape, x.dtype)


def slice(x: Value, axis: int, start: int | None = None, stop: int | None = None, step: int = 1) -> Value:
    """x[start:stop:step] on one axis, by Python's rules."""
    axis = wrap_axis(axis, x.rank)
    kept = range(x.shape[axis])[start:stop:step]
    if kept == range(x.shape[axis]):
        return x
    shape = with_size(x.shape, axis, len(kept))
    if x.number is not None or 0 in shape:
        return _refilled(x, shape)
    if len(kept) > 1 and step < 0:
        return gather(x, _positions(x, axis, kept), axis)
    parts = [builtins.slice(None)] * x.rank
    parts[axis] = builtins.slice(kept[0], kept[-1] + 1, step if len(kept) > 1 else 1)
    return x.builder.result(x.builder.graph.slice(x.tensor, parts), shape, x.dtype)


def _positions(x: Value, axis: int, positions: range) -> Value:
    counter = iota(x.builder, len(positions), axis, x.rank, None if x.shape[axis] < 2**29 else INT64)
    return counter * positions.step + positions.start


def select(x: Value, axis: int, index: int) -> Value:
    """One position of an axis, without that axis."""
    size = x.shape[wrap_axis(axis, x.rank)]
    if not -size <= index < size:
        raise ValueError(f"axis {axis} of {x} has no index {index}")
    return squeeze(slice(x, axis, index % size, index % size + 1), axis)


def flip(x: Value, axes: Axes = None) -> Value:
    for axis in wrap_axes(axes, x.rank):
        x = slice(x, axis, step=-1)
    return x


def split(x: Value, sizes: Sequence[int], axis: int = 0) -> list[Value]:
    if sum(sizes) != x.shape[wrap_axis(axis, x.rank)] or min(sizes, default=0) < 0:
        raise ValueError(f"the sizes {list(sizes)} do not add up to axis {axis} of {x}")
    return [slice(x, axis, start, stop) for start, stop in itertools.pairwise([0, *itertools.accumulate(sizes)])]


def concat(parts: Sequence[Value], axis: int = 0) -> Value:
    """The parts, joined. An empty vector fits any shape."""
    dtype = result_type(*parts)
    parts = [part for part in parts if part.shape != (0,)] or parts[:1]
    first = parts[0]
    axis = wrap_axis(axis, first.rank)
    if any(
        part.rank != first.rank or with_size(part.shape, axis, 0) != with_size(first.shape, axis, 0) for part in parts
    ):
        raise ValueError(f"{list(parts)} may differ only on axis {axis}")
    shape = with_size(first.shape, axis, sum(part.shape[axis] for part in parts))
    parts = [convert(part, dtype) for part in parts if part.size]
    if len(parts) <= 1:
        return parts[0] if parts else first.builder.full(shape, 0, dtype)
    return first.builder.result(first.builder.graph.concatenate([part.tensor for part in parts], axis), shape, dtype)


def stack(parts: Sequence[Value], axis: int = 0) -> Value:
    return concat([unsqueeze(part, axis) for part in parts], axis)


def tile(x: Value, repeats: Sequence[int]) -> Value:
    """Whole copies of `x`, one after another on each axis."""
    x = with_rank(x, max(x.rank, len(repeats)))
    for axis, count in enumerate(repeats, x.rank - len(repeats)):
        x = _repeated(x, axis, count, axis)
    return x


def repeat(x: Value, count: int, axis: int) -> Value:
    """Each position of an axis, `count` times in a row."""
    axis = wrap_axis(axis, x.rank)
    return _repeated(x, axis, count, axis + 1)


def _repeated(x: Value, axis: int, count: int, new_axis: int) -> Value:
    if count == 1:
        return x
    apart = unsqueeze(x, new_axis)
    return reshape(
        expand(apart, with_size(apart.shape, new_axis, count)), with_size(x.shape, axis, x.shape[axis] * count)
    )


def pad(x: Value, before: Sequence[int], after: Sequence[int], fill: Operand = 0, mode: str = "constant") -> Value:
    """`x` with elements added to both ends of each axis, or taken away for a negative count.

    The mode is "constant", "edge", "reflect" or "wrap".
    """
    if not len(before) == len(after) == x.rank:
        raise ValueError(f"the paddings {list(before)} and {list(after)} need an entry for each axis of {x}")
    shape = [pre + size + post for pre, size, post in zip(before, x.shape, after, strict=True)]
    if min(shape, default=0) < 0:
        raise ValueError(f"the paddings {list(before)} and {list(after)} take more from {x} than there is")
    for axis, (size, pre, post) in enumerate(zip(x.shape, before, after, strict=True)):
        x = slice(x, axis, max(-pre, 0), max(size + min(post, 0), 0))
    # A cut that goes past the other end of `x` takes from the padding there.
    before = [min(max(pre, 0), whole) for pre, whole in zip(before, shape, strict=True)]
    after = [whole - pre - size for whole, pre, size in zip(shape, before, x.shape, strict=True)]
    if not any(before + after):
        return x
    if mode == "constant":
        return _pad_with(x, before, after, fill)
    for axis, (size, pre, post) in enumerate(zip(x.shape, before, after, strict=True)):
        if pre or post:
            x = gather(x, _source(_positions(x, axis, range(-pre, size + post)), size, mode), axis)
    return x


def _pad_with(x: Value, before: list[int], after: list[int], fill: Operand) -> Value:
    number = fill.number if isinstance(fill, Value) else fill
    if number is None or (isinstance(number, int) and float(number) != number):  # the graph's own fill is a double
        is_inside = _pad_with(x.builder.full(x.shape, True, BOOLEAN), before, after, False)
        return convert(where(is_inside, _pad_with(x, before, after, 0), fill), x.dtype)
    shape = [pre + size + post for pre, size, post in zip(before, x.shape, after, strict=True)]
    return x.builder.result(x.builder.graph.pad(x.tensor, before, after, number), shape, x.dtype)


def _source(position: Value, size: int, mode: str) -> Value:
    """The position within `size` from which one outside it is filled."""
    if mode == "wrap":
        return remainder(position, size)
    if mode == "reflect" and size > 1:
        return abs(remainder(position + (size - 1), 2 * (size - 1)) - (size - 1))
    if mode in ("edge", "reflect"):
        return clip(position, 0, size - 1)
    raise ValueError(f'the padding mode must be "constant", "edge", "reflect" or "wrap", not {mode!r}')
