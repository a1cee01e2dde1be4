"""Values that are made from their own positions."""

from __future__ import annotations

import math

from .._compiled_module import data_type
from .elementwise import cast, convert, where
from .shapes import along
from .types import DOUBLE, INT32, INT64, is_float, limits
from .value import Builder, Value


def iota(builder: Builder, size: int, axis: int = 0, rank: int = 1, dtype: data_type | None = None) -> Value:
    """0 to size - 1 along one axis, with size 1 on the others; by default INT32 where that holds sums of a few."""
    dtype = dtype or (INT32 if size < 2**29 else INT64)
    shape = along(axis, size, rank)
    return builder.result(builder.graph.gen_index(builder.full(shape, 0, INT32).tensor, axis % rank), shape, dtype)


def arange(builder: Builder, start: float, stop: float, step: float, dtype: data_type) -> Value:
    if step == 0:
        raise ValueError("the step of a range must not be 0")
    is_whole = all(isinstance(number, int) for number in (start, stop, step))
    count = int(-((start - stop) // step)) if is_whole else math.ceil((stop - start) / step)
    positions = iota(builder, max(count, 0), dtype=INT64 if is_whole or not is_float(dtype) else DOUBLE)
    low, high = limits(dtype)
    fits = all(low <= end <= high for end in (start, start + step * (count - 1)))
    return (convert if fits else cast)(positions * step + start, dtype)


def diagonals(x: Value) -> Value:
    """Column less row, for the matrices of `x`."""
    return iota(x.builder, x.shape[-1], 1, 2) - iota(x.builder, x.shape[-2], 0, 2)


def tril(x: Value, diagonal: int | Value = 0) -> Value:
    return where(diagonals(x) <= diagonal, x, False)


def triu(x: Value, diagonal: int | Value = 0) -> Value:
    return where(diagonals(x) >= diagonal, x, False)
