"""Functions across axes. For `axes`, None is all of them and an empty list is none."""

from __future__ import annotations

import math

from .._compiled_module import data_type, reduction_mode
from .creation import iota
from .elementwise import cast, convert, equal, exp, isinf, isnan, log, log1p, logical_or, where, widen
from .shapes import Axes, with_size, wrap_axes, wrap_axis
from .types import BOOLEAN, INT64, compute_type, float_type, is_float
from .value import Value
from .views import pad, reshape, slice, squeeze, unsqueeze

_SCAN_BLOCK = 32


def reduce(
    x: Value, mode: reduction_mode, axes: Axes = None, keepdims: bool = False, dtype: data_type | None = None
) -> Value:
    """Any of the graph's reductions. The result has `dtype`, by default that of `x`."""
    dtype, reduced = dtype or x.dtype, wrap_axes(axes, x.rank)
    compute = compute_type(dtype)
    shape = [1 if axis in reduced else size for axis, size in enumerate(x.shape)]
    made = x.builder.graph.reduction(x.tensor, mode, compute)
    may_overflow = not is_float(dtype) and mode not in (reduction_mode.MIN, reduction_mode.MAX)
    result = cast(x.builder.result(made, shape, compute if may_overflow else dtype), dtype)
    return result if keepdims else squeeze(result, reduced)


def sum(x: Value, axes: Axes = None, keepdims: bool = False, dtype: data_type | None = None) -> Value:
    return reduce(x, reduction_mode.ADD, axes, keepdims, dtype)


def prod(x: Value, axes: Axes = None, keepdims: bool = False, dtype: data_type | None = None) -> Value:
    return reduce(x, reduction_mode.MUL, axes, keepdims, dtype)


def mean(x: Value, axes: Axes = None, keepdims: bool = False, dtype: data_type | None = None) -> Value:
    return reduce(x, reduction_mode.AVG, axes, keepdims, dtype or float_type(x.dtype))


def amax(x: Value, axes: Axes = None, keepdims: bool = False) -> Value:
    return any(x, axes, keepdims) if x.dtype is BOOLEAN else reduce(x, reduction_mode.MAX, axes, keepdims)


def amin(x: Value, axes: Axes = None, keepdims: bool = False) -> Value:
    return reduce(x, reduction_mode.MIN, axes, keepdims)


def any(x: Value, axes: Axes = None, keepdims: bool = False) -> Value:
    return reduce(convert(x, BOOLEAN), reduction_mode.AMAX, axes, keepdims)


def all(x: Value, axes: Axes = None, keepdims: bool = False) -> Value:
    return amin(convert(x, BOOLEAN), axes, keepdims)


def var_mean(x: Value, axes: Axes = None, keepdims: bool = False, correction: float = 0) -> tuple[Value, Value]:
    """The variance and the mean, in the type of the arithmetic."""
    reduced = wrap_axes(axes, x.rank)
    centre = mean(x, reduced, True, compute_type(float_type(x.dtype)))
    centred = x - centre
    variance = mean(centred * centred, reduced, keepdims)
    if correction:
        count = math.prod(x.shape[axis] for axis in reduced)
        variance = variance * (count / (count - correction) if count > correction else math.inf)
    return variance, centre if keepdims else squeeze(centre, reduced)


def argmax(x: Value, axis: int, keepdims: bool = False, is_last: bool = False) -> Value:
    """The INT64 position of the first (or last) maximum, or NaN."""
    return _position_of(amax(x, axis, True), x, axis, keepdims, is_last)


def argmin(x: Value, axis: int, keepdims: bool = False, is_last: bool = False) -> Value:
    """The INT64 position of the first (or last) minimum, or NaN."""
    return _position_of(amin(x, axis, True), x, axis, keepdims, is_last)


def _position_of(extreme: Value, x: Value, axis: int, keepdims: bool, is_last: bool) -> Value:
    if x.rank == 0:
        return x.builder.full((), 0, INT64)
    size = x.shape[axis]
    is_found = logical_or(equal(x, extreme), isnan(x)) if is_float(x.dtype) else equal(x, extreme)
    positions = where(is_found, iota(x.builder, size, axis, x.rank), -1 if is_last else size)
    return convert((amax if is_last else amin)(positions, axis, keepdims), INT64)


def softmax(x: Value, axis: int = -1, dtype: data_type | None = None) -> Value:
    dtype = dtype or x.dtype
    made = x.builder.graph.softmax(x.tensor, wrap_axis(axis, x.rank), compute_type(dtype))
    return x.builder.result(made, x.shape, dtype)


def log_softmax(x: Value, axis: int = -1, dtype: data_type | None = None, is_precise: bool = False) -> Value:
    wide = widen(x)
    shifted = wide - amax(wide, axis, True)
    total = precise_logsumexp(shifted, axis, True) if is_precise else log(sum(exp(shifted), axis, True))
    return convert(shifted - total, dtype or x.dtype)


def precise_logsumexp(shifted: Value, axes: Axes, keepdims: bool) -> Value:
    """For values whose maximum is 0. A second sum keeps the digits of a result near 0, which its term would swamp."""
    wide = widen(shifted)
    is_peak = equal(wide, 0)
    other_peaks = sum(convert(is_peak, wide.dtype), axes, keepdims) - 1
    return convert(log1p(sum(where(is_peak, 0, exp(wide)), axes, keepdims) + other_peaks), shifted.dtype)


def logsumexp(x: Value, axes: Axes = None, keepdims: bool = False) -> Value:
    wide = convert(x, compute_type(float_type(x.dtype)))
    peak = amax(wide, axes, True)
    peak = where(isinf(peak), 0, peak)
    result = convert(log(sum(exp(wide - peak), axes, True)) + peak, float_type(x.dtype))
    return result if keepdims else squeeze(result, wrap_axes(axes, x.rank))


def cumsum(x: Value, axis: int, is_exclusive: bool = False) -> Value:
    """Running sums; if exclusive, each leaves out its own element."""
    return cast(_scan(widen(x), reduction_mode.ADD, wrap_axis(axis, x.rank), is_exclusive), x.dtype)


def cumprod(x: Value, axis: int, is_exclusive: bool = False) -> Value:
    """Running products; if exclusive, each leaves out its own element."""
    return cast(_scan(widen(x), reduction_mode.MUL, wrap_axis(axis, x.rank), is_exclusive), x.dtype)


def _scan(x: Value, mode: reduction_mode, axis: int, is_exclusive: bool) -> Value:
    """Each result reduces a masked copy of its block, and joins that to a scan of the blocks: linear work in all."""
    if x.rank == 0:
        return squeeze(_scan(unsqueeze(x, 0), mode, 0, is_exclusive))
    size, neutral = x.shape[axis], int(mode is reduction_mode.MUL)
    if size <= 4 * _SCAN_BLOCK:
        result, term = (iota(x.builder, size, each, x.rank + 1) for each in (axis, axis + 1))
        is_counted = term < result if is_exclusive else term <= result
        return reduce(where(is_counted, unsqueeze(x, axis), neutral), mode, axis + 1)
    padded = pad(x, [0] * x.rank, with_size((0,) * x.rank, axis, -size % _SCAN_BLOCK), neutral)
    blocks = reshape(padded, (*x.shape[:axis], math.ceil(size / _SCAN_BLOCK), _SCAN_BLOCK, *x.shape[axis + 1 :]))
    within = _scan(blocks, mode, axis + 1, is_exclusive)
    earlier = unsqueeze(_scan(reduce(blocks, mode, axis + 1), mode, axis, True), axis + 1)
    return slice(reshape(earlier * within if neutral else earlier + within, padded.shape), axis, 0, size)
