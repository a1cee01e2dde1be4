"""Circular and hyperbolic functions. The compositions neither cancel near 0 and 1 nor overflow before their results."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

from .elementwise import abs, convert, exp, expm1, log, log1p, sqrt, where
from .types import compute_type, float_type
from .value import Operand, Value, real

# Above this, x * x + 1 is x * x even in float64.
_HUGE = 2.0**28


def _composed(formula: Callable[[Value], Value]) -> Callable[[Value], Value]:
    """Rounds to a narrow type once, at the end."""

    @functools.wraps(formula)
    def function(x: Value) -> Value:
        dtype = float_type(x.dtype)
        return convert(formula(convert(x, compute_type(dtype))), dtype)

    return function


def sin(x: Value) -> Value:
    return real("sin", x)


def cos(x: Value) -> Value:
    return real("cos", x)


def tan(x: Value) -> Value:
    return real("tan", x)


def tanh(x: Value) -> Value:
    return real("tanh", x)


def atan2(y: Operand, x: Operand) -> Value:
    return real("atan2", y, x)


def atan(x: Value) -> Value:
    return atan2(x, 1)


@_composed
def asin(x: Value) -> Value:
    return atan2(x, sqrt((1 - x) * (1 + x)))


@_composed
def acos(x: Value) -> Value:
    return atan2(sqrt((1 - x) * (1 + x)), x)


@_composed
def sinh(x: Value) -> Value:
    half = x * 0.5
    up, down = expm1(half), expm1(-half)
    return (up - down) * 0.5 * (up + down + 2)


@_composed
def cosh(x: Value) -> Value:
    root = exp(abs(x) * 0.5)
    return root * 0.5 * root + 0.5 / root / root


@_composed
def asinh(x: Value) -> Value:
    size = abs(x)
    y = where(size > _HUGE, log(size) + math.log(2), log1p(size + x * x / (1 + sqrt(1 + x * x))))
    return where(x < 0, -y, y)


@_composed
def acosh(x: Value) -> Value:
    return where(x > _HUGE, log(x) + math.log(2), log1p(x - 1 + sqrt(x - 1) * sqrt(x + 1)))


@_composed
def atanh(x: Value) -> Value:
    return (log1p(x) - log1p(-x)) * 0.5
