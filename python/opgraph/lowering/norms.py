"""Normalisations, written out: the planner fuses them as it does the graph's named ones.

Results have the type of `x`, and statistics that of its arithmetic, with size 1 on the normalised axes.
"""

from __future__ import annotations

from .convolution import per_channel
from .elementwise import convert, rsqrt, widen
from .reductions import mean, var_mean
from .shapes import Axes
from .value import Value
from .views import reshape


def _affine(normal: Value, weight: Value | None, bias: Value | None, like: Value) -> Value:
    normal = normal if weight is None else normal * weight
    return convert(normal if bias is None else normal + bias, like.dtype)


def layer_norm(
    x: Value, axes: Axes, weight: Value | None, bias: Value | None, epsilon: float
) -> tuple[Value, Value, Value]:
    """(y, mean, 1 / deviation). The weight and the bias broadcast against `x`."""
    variance, centre = var_mean(x, axes, keepdims=True)
    inverse_deviation = rsqrt(variance + epsilon)
    return _affine((x - centre) * inverse_deviation, weight, bias, x), centre, inverse_deviation


def rms_norm(x: Value, axes: Axes, weight: Value | None, epsilon: float) -> tuple[Value, Value]:
    """(y, 1 / root mean square)."""
    wide = widen(x)
    inverse_root = rsqrt(mean(wide * wide, axes, keepdims=True) + epsilon)
    return _affine(wide * inverse_root, weight, None, x), inverse_root


def group_norm(
    x: Value, groups: int, weight: Value | None, bias: Value | None, epsilon: float
) -> tuple[Value, Value, Value]:
    """As `layer_norm`, over each group of the channels of x [N, C, ...]. The statistics are [N, groups, 1, ...]."""
    if groups < 1 or x.shape[1] % groups:
        raise ValueError(f"the channels of {x} cannot form {groups} groups")
    grouped = reshape(x, (x.shape[0], groups, x.shape[1] // groups, *x.shape[2:]))
    shape = (groups, -1, *[1] * (x.rank - 2))
    weight, bias = (None if each is None else reshape(each, shape) for each in (weight, bias))
    y, centre, inverse_deviation = layer_norm(grouped, range(2, grouped.rank), weight, bias, epsilon)
    return reshape(y, x.shape), centre, inverse_deviation


def batch_statistics(x: Value) -> tuple[Value, Value]:
    """The mean and the biased variance of each channel of x [N, C, ...], as [1, C, 1, ...]."""
    variance, centre = var_mean(x, [0, *range(2, x.rank)], keepdims=True)
    return centre, variance


def batch_norm(
    x: Value, centre: Value, variance: Value, weight: Value | None, bias: Value | None, epsilon: float
) -> Value:
    """x [N, C, ...] normalised by given statistics. All the others have one entry for each channel."""
    scale = rsqrt(widen(per_channel(variance, x)) + epsilon)
    scale = scale if weight is None else scale * per_channel(weight, x)
    shift = per_channel(centre, x) * scale
    return _affine(x, scale, -shift if bias is None else per_channel(bias, x) - shift, x)
