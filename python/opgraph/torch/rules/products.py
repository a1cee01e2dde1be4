"""Matrix products, convolutions and pools."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ... import lowering as lw
from ..._compiled_module import scatter_mode
from ...lowering import Value, Window
from ...lowering.types import is_float
from .table import Call, Unsupported, rule

Sizes = Sequence[int]


@rule("addmm baddbmm addmv")
def add_product(call: Call, addend: Value | None, a: Value, b: Value, *, beta: float = 1, alpha: float = 1) -> Value:
    rows = call.context.unflattened(a) if b.rank == 2 and (addend is None or addend.rank <= 1) else a
    if not is_float(call.dtype):
        alpha, beta = int(alpha), int(beta)
    result = lw.matmul(rows, b)
    result = result if alpha == 1 else result * alpha
    if addend is not None and beta != 0:
        result = result + (addend if beta == 1 else addend * beta)
    return result if rows is a else lw.reshape(result, (a.shape[0], b.shape[1]))


@rule("mm bmm mv dot")
def product(call: Call, a: Value, b: Value) -> Value:
    return add_product(call, None, a, b)


@rule("convolution")
def convolution(
    call: Call,
    x: Value,
    weight: Value,
    bias: Value | None,
    strides: Sizes,
    padding: Sizes,
    dilations: Sizes,
    is_transposed: bool,
    output_padding: Sizes,
    groups: int,
) -> Value:
    window = Window.of(weight.shape[2:], strides, dilations, padding)
    if is_transposed:
        return lw.conv_transpose(x, weight, bias, window, _for_each(output_padding, x.rank - 2), groups)
    return lw.conv(x, weight, bias, window)


@rule("convolution_backward")
def convolution_backward(
    call: Call,
    gradient: Value,
    x: Value,
    weight: Value,
    bias_shape: Sizes | None,
    strides: Sizes,
    padding: Sizes,
    dilations: Sizes,
    is_transposed: bool,
    output_padding: Sizes,
    groups: int,
    are_wanted: Sequence[bool],
) -> tuple[Value, ...]:
    window = Window.of(weight.shape[2:], strides, dilations, padding)
    along_bias = lw.sum(gradient, [0, *range(2, gradient.rank)])
    if is_transposed:
        along_weight = lw.conv_weight_gradient(x, gradient, weight.shape, window)
        return lw.conv(gradient, weight, None, window), along_weight, along_bias
    along_weight = lw.conv_weight_gradient(gradient, x, weight.shape, window)
    return lw.conv_input_gradient(gradient, weight, x.shape, window), along_weight, along_bias


def _for_each(sizes: Sizes, axis_count: int) -> Sizes:
    return [*sizes] * axis_count if len(sizes) == 1 else sizes


def _pool_window(call: Call, sizes: Sizes, strides: Sizes, padding: Sizes, dilations: Sizes = (1,)) -> Window:
    return Window.of(_for_each(sizes, 3 if "3d" in str(call.node.target) else 2), strides or sizes, dilations, padding)


@rule("max_pool2d_with_indices max_pool3d_with_indices")
def max_pool(
    call: Call,
    x: Value,
    sizes: Sizes,
    strides: Sizes = (),
    padding: Sizes = (0,),
    dilations: Sizes = (1,),
    ceil_mode: bool = False,
) -> list[Value]:
    window = _pool_window(call, sizes, strides, padding, dilations)
    images = lw.with_rank(x, len(window.sizes) + 2)
    results = (
        lw.max_pool_with_indices(images, window, ceil_mode)
        if call.is_used(1)
        else [lw.max_pool(images, window, ceil_mode)]
    )
    return [lw.reshape(each, each.shape[-x.rank :]) for each in results]


@rule("max_pool2d_with_indices_backward")
def max_pool_backward(call: Call, gradient: Value, x: Value, *settings_and_index: Value) -> Value:
    gradient, index = (lw.reshape(each, (*x.shape[:-2], -1)) for each in (gradient, settings_and_index[-1]))
    zeros = call.builder.full((*x.shape[:-2], x.shape[-2] * x.shape[-1]), 0.0, x.dtype)
    return lw.reshape(lw.scatter(zeros, index, gradient, -1, scatter_mode.ADD), x.shape)


@rule("avg_pool2d avg_pool3d")
def avg_pool(
    call: Call,
    x: Value,
    sizes: Sizes,
    strides: Sizes = (),
    padding: Sizes = (0,),
    ceil_mode: bool = False,
    should_count_padding: bool = True,
    divisor: int | None = None,
) -> Value:
    if not is_float(x.dtype):
        raise Unsupported("it averages integers")
    window = _pool_window(call, sizes, strides, padding)
    images = lw.with_rank(x, len(window.sizes) + 2)
    if divisor is None:
        y = lw.avg_pool(images, window, ceil_mode, should_count_padding)
    else:
        y = lw.sum_pool(lw.widen(images), window, ceil_mode) / divisor
    return lw.reshape(y, y.shape[-x.rank :])


@rule("avg_pool2d_backward")
def avg_pool_backward(
    call: Call,
    gradient: Value,
    x: Value,
    sizes: Sizes,
    strides: Sizes,
    padding: Sizes,
    ceil_mode: bool,
    should_count_padding: bool,
    divisor: int | None,
) -> Value:
    """The gradient of a depthwise convolution with a filter of ones."""
    window = _pool_window(call, sizes, strides, padding)
    if ceil_mode or (any(window.before) and not should_count_padding):
        raise Unsupported("its windows differ in size")
    images, shares = lw.with_rank(x, 4), lw.with_rank(gradient / (divisor or math.prod(window.sizes)), 4)
    ones = call.builder.full((images.shape[1], 1, *window.sizes), 1.0, x.dtype)
    return lw.reshape(lw.conv_input_gradient(shares, ones, images.shape, window), x.shape)
