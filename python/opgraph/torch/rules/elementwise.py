"""Arithmetic, comparisons, logic and casts."""

from __future__ import annotations

import math
import operator
from typing import Any

from ... import lowering as lw
from ..._compiled_module import data_type
from ...lowering import Operand, Value
from ...lowering.types import BOOLEAN, as_element, compute_type, is_float
from ...lowering.value import real
from .table import Call, Formula, Unsupported, enter, rule


def _common_type(*operands: Operand) -> data_type:
    """As PyTorch promotes: a tensor of rank 0, like a number, counts only if it is of a higher kind than the rest."""
    values = [each for each in operands if isinstance(each, Value)]
    dtype = lw.result_type(*[each for each in values if each.rank] or values)
    whole = lw.result_type(*operands)
    return whole if is_float(whole) != is_float(dtype) or dtype is BOOLEAN else dtype


def _in_result_type(call: Call, operand: Operand) -> Any:
    """An operand of arithmetic. Floats of 16 bits meet the others in FLOAT, so nothing is rounded to them."""
    if isinstance(operand, int) and not is_float(call.dtype):
        return as_element(operand, call.dtype)
    if not isinstance(operand, Value) or operand.dtype is call.dtype:
        return operand
    return lw.cast(operand, compute_type(call.dtype) if is_float(call.dtype) else call.dtype)


def _arithmetic(function: Formula, call: Call, *operands: Operand, **options: Any) -> Value:
    return function(*(_in_result_type(call, each) for each in operands), **options)


def _comparison(function: Formula, call: Call, a: Value, b: Operand) -> Value:
    dtype = _common_type(a, b)
    b = b if isinstance(b, Value) else call.builder.full((), b, dtype if is_float(dtype) else data_type.INT64)
    return function(lw.cast(a, dtype), lw.cast(b, dtype))


def _test(function: Formula, call: Call, *operands: Value) -> Value:
    return function(*operands)


def _scaled(x: Any, factor: float) -> Any:
    return x if factor == 1 else x * factor


def _divide(a: Any, b: Any, rounding_mode: str | None = None) -> Value:
    if rounding_mode is None:
        return real("div", a, b)
    return lw.floor_divide(a, b) if rounding_mode == "floor" else lw.truncate_divide(a, b)


_ARITHMETIC: dict[str, Formula] = {
    "add.Tensor add.Scalar": lambda a, b, alpha=1: a + _scaled(b, alpha),
    "sub.Tensor sub.Scalar": lambda a, b, alpha=1: a - _scaled(b, alpha),
    "rsub.Tensor rsub.Scalar": lambda a, b, alpha=1: b - _scaled(a, alpha),
    "mul.Tensor mul.Scalar": operator.mul,
    "div.Tensor div.Scalar div.Tensor_mode div.Scalar_mode": _divide,
    "floor_divide": lw.floor_divide,
    "remainder.Tensor remainder.Scalar": lw.remainder,
    "fmod.Tensor fmod.Scalar": lw.fmod,
    "pow.Tensor_Tensor pow.Tensor_Scalar pow.Scalar": lw.power,
    "maximum clamp_min clamp_min.Tensor": lw.maximum,
    "minimum clamp_max clamp_max.Tensor": lw.minimum,
    "clamp clamp.Tensor": lw.clip,
    "neg": operator.neg,
    "abs": lw.abs,
    "sign sgn": lambda x: lw.where(x > 0, 1, lw.where(x < 0, -1, x.builder.full((), 0, x.dtype))),
    "reciprocal": lw.reciprocal,
    "sqrt": lw.sqrt,
    "rsqrt": lw.rsqrt,
    "exp": lw.exp,
    "exp2": lambda x: lw.power(2.0, x),
    "log": lw.log,
    "expm1": lw.expm1,
    "log1p": lw.log1p,
    "log2": lambda x: lw.log(lw.widen(x)) / math.log(2),
    "log10": lambda x: lw.log(lw.widen(x)) / math.log(10),
    "erf": lw.erf,
    "floor": lw.floor,
    "ceil": lw.ceil,
    "trunc": lw.trunc,
    "round": lw.round,
    "bitwise_and.Tensor bitwise_and.Scalar": lw.bitwise_and,
    "bitwise_or.Tensor bitwise_or.Scalar": lw.bitwise_or,
    "bitwise_xor.Tensor bitwise_xor.Scalar": lw.bitwise_xor,
    "bitwise_not": lw.bitwise_not,
    "bitwise_left_shift.Tensor __lshift__.Tensor __lshift__.Scalar": lw.shift_left,
    "bitwise_right_shift.Tensor __rshift__.Tensor __rshift__.Scalar": lw.shift_right,
    "sin": lw.sin,
    "cos": lw.cos,
    "tan": lw.tan,
    "asin": lw.asin,
    "acos": lw.acos,
    "atan": lw.atan,
    "atan2": lw.atan2,
    "sinh": lw.sinh,
    "cosh": lw.cosh,
    "asinh": lw.asinh,
    "acosh": lw.acosh,
    "atanh": lw.atanh,
}
_COMPARISONS: dict[str, Formula] = {
    "eq.Tensor eq.Scalar": lw.equal,
    "ne.Tensor ne.Scalar": lw.not_equal,
    "lt.Tensor lt.Scalar": operator.lt,
    "le.Tensor le.Scalar": operator.le,
    "gt.Tensor gt.Scalar": operator.gt,
    "ge.Tensor ge.Scalar": operator.ge,
}
_TESTS: dict[str, Formula] = {
    "logical_and": lw.logical_and,
    "logical_or": lw.logical_or,
    "logical_xor": lw.logical_xor,
    "logical_not": lw.logical_not,
    "isnan": lw.isnan,
    "isinf": lw.isinf,
}

enter(_ARITHMETIC, _arithmetic)
enter(_COMPARISONS, _comparison)
enter(_TESTS, _test)


@rule("where.self")
def where(call: Call, condition: Value, a: Value, b: Value) -> Value:
    return lw.where(condition, lw.cast(a, call.dtype), lw.cast(b, call.dtype))


@rule("masked_fill.Scalar masked_fill.Tensor")
def masked_fill(call: Call, x: Value, mask: Value, fill: Operand) -> Value:
    return where(call, mask, fill if isinstance(fill, Value) else call.full((), fill), x)


@rule("clone _to_copy lift_fresh_copy")
@rule("convert_element_type", library="prims")
def duplicate(call: Call, x: Value, *_: Any, **options: Any) -> Value:
    """Layouts are the planner's, and every result is cast to its type, so nothing is left to do."""
    if options.get("pin_memory"):
        raise Unsupported("its result is in pinned memory")
    return x


@rule("copy copy_ fill.Tensor")
def copy(call: Call, target: Value, source: Value, is_non_blocking: bool = False) -> Value:
    return lw.expand(source, target.shape)
