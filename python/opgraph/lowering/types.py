"""Element types: their kinds, their limits, and how they combine."""

from __future__ import annotations

from .._compiled_module import data_type

BOOLEAN = data_type.BOOLEAN
INT8, UINT8, INT32, INT64 = data_type.INT8, data_type.UINT8, data_type.INT32, data_type.INT64
HALF, BFLOAT16, FLOAT, DOUBLE = data_type.HALF, data_type.BFLOAT16, data_type.FLOAT, data_type.DOUBLE

# The least and greatest value of each integer type, from the narrowest to the widest.
INTEGER_RANGES = {
    BOOLEAN: (0, 1),
    data_type.INT4: (-8, 7),
    UINT8: (0, 2**8 - 1),
    INT8: (-(2**7), 2**7 - 1),
    data_type.UINT16: (0, 2**16 - 1),
    data_type.INT16: (-(2**15), 2**15 - 1),
    data_type.UINT32: (0, 2**32 - 1),
    INT32: (-(2**31), 2**31 - 1),
    INT64: (-(2**63), 2**63 - 1),
}


def is_float(dtype: data_type) -> bool:
    return dtype not in INTEGER_RANGES


def holds(wide: data_type, narrow: data_type) -> bool:
    """Whether one integer type has every value of another."""
    (low, high), (narrow_low, narrow_high) = INTEGER_RANGES[wide], INTEGER_RANGES[narrow]
    return low <= narrow_low and narrow_high <= high


def compute_type(dtype: data_type) -> data_type:
    """The type of the arithmetic on `dtype`: FLOAT, DOUBLE, INT32 or INT64."""
    if is_float(dtype):
        return DOUBLE if dtype is DOUBLE else FLOAT
    return INT32 if holds(INT32, dtype) else INT64


def float_type(dtype: data_type) -> data_type:
    """The type of a result that is not whole, such as a quotient or an exponential."""
    return dtype if is_float(dtype) else FLOAT


def promote(a: data_type, b: data_type) -> data_type:
    """The type in which two meet: a float beats any integer, and otherwise the result holds both."""
    if a is b:
        return a
    if is_float(a) != is_float(b):
        return a if is_float(a) else b
    if is_float(a):
        return DOUBLE if DOUBLE in (a, b) else FLOAT
    return next(dtype for dtype in INTEGER_RANGES if holds(dtype, a) and holds(dtype, b))


def as_element(number: float, dtype: data_type) -> float:
    """A Python number as C would convert it: an integer type drops the fraction, and wraps round."""
    if is_float(dtype):
        return float(number)
    if dtype is BOOLEAN:
        return bool(number)
    low, high = INTEGER_RANGES[dtype]
    return (int(number) - low) % (high - low + 1) + low


def limits(dtype: data_type) -> tuple[float, float]:
    """What no element is below, and what none is above."""
    return INTEGER_RANGES.get(dtype, (-float("inf"), float("inf")))
