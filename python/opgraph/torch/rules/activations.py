"""Activations and their gradients. The rarer ones are decomposed into these and into arithmetic."""

from __future__ import annotations

from ... import lowering as lw
from ...lowering import Value
from ...lowering.value import real
from .table import Call, Formula, enter, rule


def _activation(function: Formula, call: Call, x: Value) -> Value:
    return function(lw.cast(x, call.dtype))


_ACTIVATIONS: dict[str, Formula] = {
    "relu": lw.relu,
    "tanh": lw.tanh,
    "sigmoid": lw.sigmoid,
    "silu": lw.silu,
    "hardsigmoid": lw.hard_sigmoid,
    "hardswish": lw.hard_swish,
}

enter(_ACTIVATIONS, _activation)


@rule("leaky_relu")
def leaky_relu(call: Call, x: Value, slope: float = 0.01) -> Value:
    return lw.leaky_relu(x, slope)


@rule("hardtanh")
def hardtanh(call: Call, x: Value, low: float = -1, high: float = 1) -> Value:
    return lw.clip(x, low, high)


@rule("gelu")
def gelu(call: Call, x: Value, *, approximate: str = "none") -> Value:
    return lw.gelu(x, approximate == "tanh")


@rule("elu")
def elu(call: Call, x: Value, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Value:
    if scale == input_scale == 1:
        return lw.elu(x, alpha)
    wide = lw.widen(x)
    return lw.where(x > 0, wide, lw.elu(wide * input_scale, alpha)) * scale


@rule("softplus")
def softplus(call: Call, x: Value, beta: float = 1, threshold: float = 20) -> Value:
    return lw.where(x * beta > threshold, x, lw.softplus(x, beta))


@rule("mish")
def mish(call: Call, x: Value) -> Value:
    return x * lw.tanh(lw.softplus(lw.widen(x)))


@rule("threshold_backward")
def threshold_backward(call: Call, gradient: Value, x: Value, threshold: float) -> Value:
    return lw.where(x <= threshold, 0, gradient)


@rule("gelu_backward")
def gelu_backward(call: Call, gradient: Value, x: Value, *, approximate: str = "none") -> Value:
    return real("gelu_approx_tanh_backward" if approximate == "tanh" else "gelu_backward", gradient, x)


@rule("silu_backward")
def silu_backward(call: Call, gradient: Value, x: Value) -> Value:
    return real("swish_backward", gradient, x)


@rule("tanh_backward")
def tanh_backward(call: Call, gradient: Value, y: Value) -> Value:
    return gradient * (1 - lw.widen(y) * y)


@rule("sigmoid_backward")
def sigmoid_backward(call: Call, gradient: Value, y: Value) -> Value:
    return gradient * (y * (1 - lw.widen(y)))
