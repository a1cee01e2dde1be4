"""Reductions, scans, softmax and the loss that follows it."""

from __future__ import annotations

from collections.abc import Sequence

from ... import lowering as lw
from ...lowering import Value
from ...lowering.shapes import Axes
from .table import Call, rule

_MEAN = 1  # among the reductions of a loss


def _axes(axes: Axes) -> Axes:
    """To most of PyTorch's reductions, an empty list is every axis."""
    return None if isinstance(axes, Sequence) and not axes else axes


@rule("sum sum.dim_IntList")
def sum_(call: Call, x: Value, axes: Axes = None, keepdims: bool = False, *, dtype: object = None) -> Value:
    if axes == [0] and (whole := call.context.unflattened(x)) is not x:  # the gradient of a bias
        return lw.with_rank(lw.sum(lw.cast(whole, call.dtype), range(whole.rank - 1)), 1 + keepdims)
    return lw.sum(lw.cast(x, call.dtype), _axes(axes), keepdims)


@rule("mean mean.dim")
def mean(call: Call, x: Value, axes: Axes = None, keepdims: bool = False, *, dtype: object = None) -> Value:
    return lw.mean(lw.cast(x, call.dtype), _axes(axes), keepdims)


@rule("prod prod.dim_int")
def prod(call: Call, x: Value, axes: Axes = None, keepdims: bool = False, *, dtype: object = None) -> Value:
    return lw.prod(lw.cast(x, call.dtype), axes, keepdims)


@rule("amax max")
def amax(call: Call, x: Value, axes: Axes = None, keepdims: bool = False) -> Value:
    return lw.amax(x, _axes(axes), keepdims)


@rule("amin min")
def amin(call: Call, x: Value, axes: Axes = None, keepdims: bool = False) -> Value:
    return lw.amin(x, _axes(axes), keepdims)


@rule("any any.dim any.dims")
def any_(call: Call, x: Value, axes: Axes = None, keepdims: bool = False) -> Value:
    return lw.any(x, axes, keepdims)


@rule("all all.dim all.dims")
def all_(call: Call, x: Value, axes: Axes = None, keepdims: bool = False) -> Value:
    return lw.all(x, axes, keepdims)


@rule("argmax")
def argmax(call: Call, x: Value, axis: int | None = None, keepdims: bool = False) -> Value:
    if axis is None:
        return lw.with_rank(lw.argmax(lw.reshape(x, [-1]), 0), x.rank * keepdims)
    return lw.argmax(x, axis, keepdims)


@rule("argmin")
def argmin(call: Call, x: Value, axis: int | None = None, keepdims: bool = False) -> Value:
    if axis is None:
        return lw.with_rank(lw.argmin(lw.reshape(x, [-1]), 0), x.rank * keepdims)
    return lw.argmin(x, axis, keepdims)


@rule("max.dim")
def max_with_index(call: Call, x: Value, axis: int, keepdims: bool = False) -> tuple[Value, Value]:
    return lw.amax(x, axis, keepdims), lw.argmax(x, axis, keepdims)


@rule("min.dim")
def min_with_index(call: Call, x: Value, axis: int, keepdims: bool = False) -> tuple[Value, Value]:
    return lw.amin(x, axis, keepdims), lw.argmin(x, axis, keepdims)


@rule("var_mean.correction")
def var_mean(
    call: Call, x: Value, axes: Axes = None, *, correction: float | None = None, keepdim: bool = False
) -> tuple[Value, Value]:
    return lw.var_mean(x, _axes(axes), keepdim, 1 if correction is None else correction)


@rule("var.correction")
def var(call: Call, x: Value, axes: Axes = None, *, correction: float | None = None, keepdim: bool = False) -> Value:
    return var_mean(call, x, axes, correction=correction, keepdim=keepdim)[0]


@rule("std.correction")
def std(call: Call, x: Value, axes: Axes = None, *, correction: float | None = None, keepdim: bool = False) -> Value:
    return lw.sqrt(var(call, x, axes, correction=correction, keepdim=keepdim))


@rule("logsumexp")
def logsumexp(call: Call, x: Value, axes: Axes, keepdims: bool = False) -> Value:
    return lw.logsumexp(x, _axes(axes), keepdims)


@rule("cumsum")
def cumsum(call: Call, x: Value, axis: int, *, dtype: object = None) -> Value:
    return lw.cumsum(lw.cast(x, call.dtype), axis)


@rule("cumprod")
def cumprod(call: Call, x: Value, axis: int, *, dtype: object = None) -> Value:
    return lw.cumprod(lw.cast(x, call.dtype), axis)


@rule("_softmax")
def softmax(call: Call, x: Value, axis: int, is_widened: bool) -> Value:
    return lw.softmax(x, axis, call.dtype)


@rule("_safe_softmax")
def safe_softmax(call: Call, x: Value, axis: int, dtype: object = None) -> Value:
    return lw.where(lw.equal(lw.amax(x, axis, True), -float("inf")), 0, lw.softmax(x, axis, call.dtype))


@rule("_log_softmax")
def log_softmax(call: Call, x: Value, axis: int, is_widened: bool) -> Value:
    return lw.log_softmax(x, axis, call.dtype)


@rule("_softmax_backward_data")
def softmax_backward(call: Call, gradient: Value, y: Value, axis: int, dtype: object) -> Value:
    weighted = lw.widen(gradient) * y
    return weighted - y * lw.sum(weighted, axis, True)


@rule("_log_softmax_backward_data")
def log_softmax_backward(call: Call, gradient: Value, y: Value, axis: int, dtype: object) -> Value:
    return gradient - lw.exp(lw.widen(y)) * lw.sum(lw.widen(gradient), axis, True)


@rule("nll_loss_backward nll_loss2d_backward")
def nll_loss_backward(
    call: Call,
    gradient: Value,
    x: Value,
    target: Value,
    weight: Value | None,
    reduction: int,
    ignored: int,
    total_weight: Value,
) -> Value:
    """A selection rather than a scatter, so that it joins the loop of the softmax's gradient."""
    axis = min(x.rank - 1, 1)
    scale = -lw.widen(gradient) / total_weight if reduction == _MEAN else -gradient
    scale = scale if weight is None else scale * lw.take(weight, target)
    scale = lw.where(lw.equal(target, ignored), 0, scale)
    is_target = lw.equal(lw.iota(call.builder, x.shape[axis], axis, x.rank), lw.unsqueeze(target, axis))
    return lw.where(is_target, lw.unsqueeze(scale, axis), 0)
