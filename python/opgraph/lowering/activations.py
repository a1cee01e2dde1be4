"""Activations. Each is one node, which a product takes as its epilogue."""

from __future__ import annotations

from .value import Value, exact, real


def relu(x: Value) -> Value:
    return exact("relu", x)


def leaky_relu(x: Value, slope: float) -> Value:
    return real("leaky_relu", x, negative_slope=slope)


def sigmoid(x: Value) -> Value:
    return real("sigmoid", x)


def gelu(x: Value, is_tanh: bool = False) -> Value:
    return real("gelu_approx_tanh" if is_tanh else "gelu", x)


def silu(x: Value, beta: float = 1.0) -> Value:
    return real("swish", x, swish_beta=beta)


def elu(x: Value, alpha: float = 1.0) -> Value:
    return real("elu", x, alpha=alpha)


def softplus(x: Value, beta: float = 1.0) -> Value:
    return real("softplus", x, beta=beta)


def hard_sigmoid(x: Value, alpha: float = 1 / 6, beta: float = 0.5) -> Value:
    return real("hard_sigmoid", x, alpha=alpha, beta=beta)


def hard_swish(x: Value) -> Value:
    return real("hard_swish", x)
