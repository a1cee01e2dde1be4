"""Arithmetic on shapes and axes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

Shape: TypeAlias = tuple[int, ...]
Axes: TypeAlias = int | Sequence[int] | None


def wrap_axis(axis: int, rank: int) -> int:
    """An axis counted from the front. A value of rank 0 answers to 0 and -1."""
    count = rank or 1
    if not -count <= axis < count:
        raise ValueError(f"a tensor of rank {rank} has no axis {axis}")
    return axis % count


def wrap_axes(axes: Axes, rank: int) -> tuple[int, ...]:
    """Ascending axes counted from the front; all of them for None."""
    if axes is None:
        return tuple(range(rank))
    wrapped = {wrap_axis(axis, rank) for axis in ([axes] if isinstance(axes, int) else axes)}
    return tuple(sorted(wrapped)) if rank else ()


def with_size(shape: Shape, axis: int, size: int) -> Shape:
    return (*shape[:axis], size, *shape[axis:][1:])


def along(axis: int, size: int, rank: int) -> Shape:
    """The shape of a vector that lies along one axis."""
    return with_size((1,) * rank, axis, size)


def broadcast_shapes(*shapes: Shape) -> Shape:
    joint: Shape = ()
    for shape in shapes:
        if shape == joint or not shape:
            continue
        rank = max(len(joint), len(shape))
        pairs = list(zip((1,) * (rank - len(joint)) + joint, (1,) * (rank - len(shape)) + shape, strict=True))
        if any(a != b and a != 1 != b for a, b in pairs):
            raise ValueError(f"the shapes {' and '.join(str(list(each)) for each in shapes)} do not broadcast")
        joint = tuple(b if a == 1 else a for a, b in pairs)
    return joint


def row_major_strides(shape: Sequence[int]) -> list[int]:
    strides = [1] * len(shape)
    for axis in range(len(shape) - 1, 0, -1):
        strides[axis - 1] = strides[axis] * max(shape[axis], 1)
    return strides
