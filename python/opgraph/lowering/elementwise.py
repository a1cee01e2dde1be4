"""Functions of single elements. Operands broadcast, and all but one may be Python numbers.

`Value` has the operators + - * / < <= > >=.
"""

from __future__ import annotations

from .._compiled_module import data_type
from .types import BOOLEAN, INT32, INT64, compute_type, holds, is_float
from .value import Operand, Value, arithmetic, exact, pointwise, predicate, real, result_type, wrap_round


def convert(x: Value, dtype: data_type) -> Value:
    """The nearest value of `dtype`: ties go to even, and integers and 8-bit floats saturate."""
    return x if x.dtype is dtype else pointwise("identity", [x], compute_type(x.dtype), dtype)


def cast(x: Value, dtype: data_type) -> Value:
    """A conversion as in C: a float becomes an integer by dropping its fraction, and integers wrap round."""
    if is_float(dtype) or dtype is BOOLEAN:
        return convert(x, dtype)
    if is_float(x.dtype):
        x = convert(trunc(x), dtype if holds(dtype, INT32) else INT64)
    return convert(x, dtype) if holds(dtype, x.dtype) else wrap_round(x, dtype)


def widen(x: Value) -> Value:
    """`x` in the type of its arithmetic, for a formula whose steps must not round."""
    return convert(x, compute_type(x.dtype))


def where(condition: Value, a: Operand, b: Operand) -> Value:
    dtype = result_type(a, b)
    return pointwise("binary_select", [a, b, convert(condition, BOOLEAN)], compute_type(dtype), dtype)


def maximum(a: Operand, b: Operand) -> Value:
    return exact("max", a, b)


def minimum(a: Operand, b: Operand) -> Value:
    return exact("min", a, b)


def clip(x: Value, low: Operand | None = None, high: Operand | None = None) -> Value:
    x = x if low is None else maximum(x, low)
    return x if high is None else minimum(x, high)


def abs(x: Value) -> Value:
    return arithmetic("abs", x)


def sign(x: Value) -> Value:
    """-1, 0 or 1; NaN stays."""
    return where(x > 0, 1, where(x < 0, -1, x))


def power(base: Operand, exponent: Operand) -> Value:
    number = exponent.number if isinstance(exponent, Value) and exponent.rank == 0 else exponent
    if isinstance(base, Value) and base.dtype is result_type(base, exponent) and number in (2, 3):
        return base * base if number == 2 else base * base * base
    return arithmetic("pow", base, exponent)


def truncate_divide(a: Operand, b: Operand) -> Value:
    """The quotient, rounded towards zero."""
    return trunc(arithmetic("div", a, b))


def fmod(a: Operand, b: Operand) -> Value:
    """The remainder, with the sign of `a`."""
    return exact("mod", a, b)


def _has_other_sign(rest: Value, divisor: Operand) -> Value:
    return logical_and(not_equal(rest, 0), not_equal(rest < 0, divisor < 0))


def remainder(a: Operand, b: Operand) -> Value:
    """The remainder, with the sign of `b`."""
    rest = fmod(a, b)
    return where(_has_other_sign(rest, b), rest + b, rest)


def floor_divide(a: Operand, b: Operand) -> Value:
    """The quotient, rounded down. A float over zero gives what `/` does."""
    rest = fmod(a, b)
    quotient = round(arithmetic("div", arithmetic("sub", a, rest), b))
    floored = where(_has_other_sign(rest, b), quotient - 1, quotient)
    if not is_float(floored.dtype) or (not isinstance(b, Value) and b != 0):
        return floored
    return where(equal(b, 0), real("div", a, b), floored) if isinstance(b, Value) else real("div", a, b)


def floor(x: Value) -> Value:
    return exact("floor", x) if is_float(x.dtype) else x


def ceil(x: Value) -> Value:
    return exact("ceil", x) if is_float(x.dtype) else x


def trunc(x: Value) -> Value:
    return exact("trunc", x) if is_float(x.dtype) else x


def round(x: Value) -> Value:
    """To the nearest whole number; ties go to even."""
    return exact("round", x) if is_float(x.dtype) else x


def reciprocal(x: Value) -> Value:
    return real("reciprocal", x)


def sqrt(x: Value) -> Value:
    return real("sqrt", x)


def rsqrt(x: Value) -> Value:
    return real("rsqrt", x)


def exp(x: Value) -> Value:
    return real("exp", x)


def log(x: Value) -> Value:
    return real("log", x)


def expm1(x: Value) -> Value:
    return real("expm1", x)


def log1p(x: Value) -> Value:
    return real("log1p", x)


def erf(x: Value) -> Value:
    return real("erf", x)


def equal(a: Operand, b: Operand) -> Value:
    return predicate("cmp_eq", a, b)


def not_equal(a: Operand, b: Operand) -> Value:
    return predicate("cmp_neq", a, b)


def isnan(x: Value) -> Value:
    return not_equal(x, x)


def isinf(x: Value) -> Value:
    return equal(real("abs", x), float("inf"))


def logical_not(x: Value) -> Value:
    return predicate("logical_not", x)


def logical_and(a: Operand, b: Operand) -> Value:
    return predicate("logical_and", a, b)


def logical_or(a: Operand, b: Operand) -> Value:
    return predicate("logical_or", a, b)


def logical_xor(a: Value, b: Value) -> Value:
    return not_equal(convert(a, BOOLEAN), convert(b, BOOLEAN))
