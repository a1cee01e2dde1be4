"""Convolutions of images [N, C, ...]. The number of groups follows from the shapes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from .._compiled_module import data_type
from .shapes import Shape, along
from .types import compute_type
from .value import Value, result_type
from .views import pad, reshape
from .window import Window


def _settings(window: Window, dtype: data_type) -> dict[str, Any]:
    return {
        "pre_padding": window.before,
        "post_padding": window.after,
        "stride": window.strides,
        "dilation": window.dilations,
        "compute_data_type": compute_type(dtype),
    }


def per_channel(vector: Value, image: Value) -> Value:
    """A vector with an entry for each channel, shaped to broadcast against the image."""
    return reshape(vector, along(1, vector.size, image.rank))


def conv(x: Value, weight: Value, bias: Value | None, window: Window, dtype: data_type | None = None) -> Value:
    """The cross-correlation with weight [K, C / groups, ...]."""
    dtype = dtype or result_type(x, weight)
    made = x.builder.graph.conv_fprop(x.tensor, weight.tensor, **_settings(window, dtype))
    y = x.builder.result(made, (x.shape[0], weight.shape[0], *window.counts(x.shape)), dtype)
    return y if bias is None else y + per_channel(bias, y)


def conv_input_gradient(gradient: Value, weight: Value, shape: Shape, window: Window) -> Value:
    """The gradient of `conv` for an image of this shape."""
    dtype = result_type(gradient, weight)
    made = gradient.builder.graph.conv_dgrad(gradient.tensor, weight.tensor, **_settings(window, dtype))
    return gradient.builder.result(made, shape, dtype)


def conv_weight_gradient(gradient: Value, x: Value, shape: Shape, window: Window) -> Value:
    """The gradient of `conv` for a weight of this shape."""
    dtype = result_type(gradient, x)
    made = x.builder.graph.conv_wgrad(x.tensor, gradient.tensor, **_settings(window, dtype))
    return x.builder.result(made, shape, dtype)


def conv_transpose(
    x: Value, weight: Value, bias: Value | None, window: Window, output_padding: Sequence[int] = (), groups: int = 1
) -> Value:
    """The transposed convolution with weight [C, K / groups, ...]. The window's padding is cut from the result."""
    ends = [post - more for post, more in zip(window.after, output_padding or [0] * (x.rank - 2), strict=True)]
    inner = replace(
        window, before=tuple(max(pre, 0) for pre in window.before), after=tuple(max(end, 0) for end in ends)
    )
    axes = zip(x.shape[2:], inner.strides, inner.spans, inner.before, inner.after, strict=True)
    sizes = [(size - 1) * stride + span - pre - post for size, stride, span, pre, post in axes]
    y = conv_input_gradient(x, weight, (x.shape[0], weight.shape[1] * groups, *sizes), inner)
    y = pad(y, [0, 0, *(max(-pre, 0) for pre in window.before)], [0, 0, *(max(-end, 0) for end in ends)])
    return y if bias is None else y + per_channel(bias, y)
