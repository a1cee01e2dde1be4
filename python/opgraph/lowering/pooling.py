"""Pools over images [N, C, ...]. With `ceil_mode` a last, partial window is kept."""

from __future__ import annotations

import math
from dataclasses import replace

from .._compiled_module import resample_mode
from .creation import iota
from .elementwise import convert, fmod, maximum, truncate_divide, widen
from .reductions import amax, argmax, sum
from .shapes import row_major_strides
from .types import INT32, INT64, compute_type, is_float, limits
from .value import Value
from .views import gather, pad, permute, reshape, unsqueeze
from .window import Window


def _is_native(x: Value, window: Window) -> bool:
    """Whether the graph's `resample` takes this pool."""
    return is_float(x.dtype) and len(window.sizes) <= 3 and set(window.dilations) == {1}


def _resample(x: Value, window: Window, mode: resample_mode, has_index: bool = False) -> list[Value]:
    made = x.builder.graph.resample(
        x.tensor,
        mode,
        window.sizes,
        window.strides,
        window.before,
        window.after,
        generate_index=has_index,
        compute_data_type=compute_type(x.dtype),
    )
    shape = x.shape[:2] + window.counts(x.shape)
    return [x.builder.result(each, shape, dtype) for each, dtype in zip(made, (x.dtype, INT32), strict=True) if each]


def unfold(x: Value, window: Window, fill: float = 0) -> Value:
    """The elements of every window, as [N, C, windows..., elements]."""
    counts, rank = window.counts(x.shape), len(window.sizes)
    x = pad(x, (0, 0, *window.before), (0, 0, *window.after), fill)
    for spatial, (count, size) in enumerate(zip(counts, window.sizes, strict=True)):
        axis = 2 + 2 * spatial
        starts = iota(x.builder, count, axis, x.rank + 1) * window.strides[spatial]
        taps = iota(x.builder, size, axis + 1, x.rank + 1) * window.dilations[spatial]
        x = gather(unsqueeze(x, axis + 1), starts + taps, axis)
    x = permute(x, [0, 1, *range(2, x.rank, 2), *range(3, x.rank, 2)])
    return reshape(x, (*x.shape[: 2 + rank], math.prod(window.sizes)))


def max_pool(x: Value, window: Window, ceil_mode: bool = False) -> Value:
    window = window.rounded_up(x.shape) if ceil_mode else window
    if _is_native(x, window):
        return _resample(x, window, resample_mode.MAXPOOL)[0]
    return amax(unfold(x, window, limits(x.dtype)[0]), -1)


def max_pool_with_indices(
    x: Value, window: Window, ceil_mode: bool = False, is_column_major: bool = False
) -> tuple[Value, Value]:
    """The maxima, and the INT64 position of each within its channel."""
    window = window.rounded_up(x.shape) if ceil_mode else window
    if _is_native(x, window):
        y, place = _resample(x, window, resample_mode.MAXPOOL, has_index=True)
    else:
        wide = widen(x)  # so that the padding is below every element
        elements = unfold(wide, window, limits(wide.dtype)[0])
        y, place = convert(amax(elements, -1), x.dtype), argmax(elements, -1)
    strides = row_major_strides(x.shape[:1:-1])[::-1] if is_column_major else row_major_strides(x.shape[2:])
    index = x.builder.full((), 0, INT64)
    for spatial, place_stride in enumerate(row_major_strides(window.sizes)):
        tap = fmod(truncate_divide(place, place_stride), window.sizes[spatial])
        start = iota(x.builder, y.shape[2 + spatial], 2 + spatial, x.rank) * window.strides[spatial]
        position = maximum(start + tap * window.dilations[spatial] - window.before[spatial], 0)
        index = index + convert(position, INT64) * strides[spatial]
    return y, index


def sum_pool(x: Value, window: Window, ceil_mode: bool = False) -> Value:
    window = window.rounded_up(x.shape) if ceil_mode else window
    return sum(unfold(x, window), -1)


def avg_pool(x: Value, window: Window, ceil_mode: bool = False, should_count_padding: bool = True) -> Value:
    """The means. What `ceil_mode` adds to the padding never counts."""
    whole = window.rounded_up(x.shape) if ceil_mode else window
    if _is_native(x, whole) and not should_count_padding:
        return _resample(x, whole, resample_mode.AVGPOOL_EXCLUDE_PADDING)[0]
    if _is_native(x, whole) and whole == window:
        return _resample(x, whole, resample_mode.AVGPOOL_INCLUDE_PADDING)[0]
    counted = x.builder.full((1, 1, *x.shape[2:]), 1, compute_type(x.dtype))
    counted = pad(counted, (0, 0, *window.before), (0, 0, *window.after), int(should_count_padding))
    added = tuple(more - post for more, post in zip(whole.after, window.after, strict=True))
    counts = sum_pool(counted, replace(window, before=(0,) * len(added), after=added))
    return convert(sum_pool(widen(x), whole) / counts, x.dtype)
