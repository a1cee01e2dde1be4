"""Functions of the bits of integers and booleans. A shift by a negative count, or by the width, leaves no bit."""

from __future__ import annotations

from .elementwise import cast, logical_not
from .types import BOOLEAN, INT64, INTEGER_RANGES
from .value import Operand, Value, exact, pointwise, result_type


def bitwise_and(a: Operand, b: Operand) -> Value:
    return exact("bitwise_and", a, b)


def bitwise_or(a: Operand, b: Operand) -> Value:
    return exact("bitwise_or", a, b)


def bitwise_xor(a: Operand, b: Operand) -> Value:
    return exact("bitwise_xor", a, b)


def bitwise_not(x: Value) -> Value:
    return logical_not(x) if x.dtype is BOOLEAN else bitwise_xor(x, sum(INTEGER_RANGES[x.dtype]))


def shift_left(x: Operand, count: Operand) -> Value:
    return cast(pointwise("shift_left", [x, count], INT64, INT64), result_type(x, count))


def shift_right(x: Operand, count: Operand) -> Value:
    return pointwise("shift_right", [x, count], INT64, result_type(x, count))
