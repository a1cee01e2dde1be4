"""Arithmetic, comparisons, logic and casts."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

from ... import lowering as lw
from ..._compiled_module import data_type
from ...lowering import Operand, Value
from ...lowering.types import BOOLEAN, compute_type, is_float
from ...lowering.value import real
from .table import Call, Unsupported, rule


def _common_type(*operands: Operand) -> data_type:
    """As PyTorch promotes: a tensor of rank 0, like a number, counts only if it is of a higher kind than the rest."""
    values = [each for each in operands if isinstance(each, Value)]
    dtype = lw.result_type(*[each for each in values if each.rank] or values)
    whole = lw.result_type(*operands)
    return whole if is_float(whole) != is_float(dtype) or dtype is BOOLEAN else dtype


def _in_result_type(call: Call, operand: Operand) -> Any:
    """An operand of arithmetic. Floats of 16 bits meet the others in FLOAT, so nothing is rounded to them."""
    if not isinstance(operand, Value) or operand.dtype is call.dtype:
        return operand
    return lw.cast(operand, compute_type(call.dtype) if is_float(call.dtype) else call.dtype)


def _arithmetic(names: str, function: Callable[..., Value]) -> None:
    @rule(names)
    def lower(call: Call, *operands: Operand, **options: Any) -> Value:
        return function(*(_in_result_type(call, each) for each in operands), **options)


def _comparison(name: str, function: Callable[[Value, Value], Value]) -> None:
    @rule(f"{name}.Tensor {name}.Scalar")
    def lower(call: Call, a: Value, b: Operand) -> Value:
        dtype = _common_type(a, b)
        b = b if isinstance(b, Value) else call.builder.full((), b, dtype if is_float(dtype) else data_type.INT64)
        return function(lw.cast(a, dtype), lw.cast(b, dtype))


def _logic(name: str, function: Callable[..., Value]) -> None:
    @rule(f"logical_{name}")
    def logical(call: Call, *operands: Value) -> Value:
        return function(*operands)

    @rule("bitwise_not" if name == "not" else f"bitwise_{name}.Tensor")
    def bitwise(call: Call, *operands: Value) -> Value:
        if call.dtype is not BOOLEAN:
            raise Unsupported("opgraph has no bitwise operations on integers")
        return function(*operands)


def _scaled(x: Any, factor: float) -> Any:
    return x if factor == 1 else x * factor


def _divide(a: Any, b: Any, rounding_mode: str | None = None) -> Value:
    if rounding_mode is None:
        return real("div", a, b)
    return lw.floor_divide(a, b) if rounding_mode == "floor" else lw.truncate_divide(a, b)


for _names, _function in {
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
    "log2": lambda x: lw.log(lw.widen(x)) / math.log(2),
    "log10": lambda x: lw.log(lw.widen(x)) / math.log(10),
    "sin": lw.sin,
    "cos": lw.cos,
    "tan": lw.tan,
    "erf": lw.erf,
    "floor": lw.floor,
    "ceil": lw.ceil,
    "trunc": lw.trunc,
    "round": lw.round,
}.items():
    _arithmetic(_names, _function)

for _name, _function in {
    "eq": lw.equal,
    "ne": lw.not_equal,
    "lt": operator.lt,
    "le": operator.le,
    "gt": operator.gt,
    "ge": operator.ge,
}.items():
    _comparison(_name, _function)

for _name, _function in {
    "and": lw.logical_and,
    "or": lw.logical_or,
    "xor": lw.logical_xor,
    "not": lw.logical_not,
}.items():
    _logic(_name, _function)


@rule("isnan")
def isnan(call: Call, x: Value) -> Value:
    return lw.isnan(x)


@rule("isinf")
def isinf(call: Call, x: Value) -> Value:
    return lw.isinf(x)


@rule("where.self")
def where(call: Call, condition: Value, a: Value, b: Value) -> Value:
    return lw.where(condition, lw.cast(a, call.dtype), lw.cast(b, call.dtype))


@rule("masked_fill.Scalar masked_fill.Tensor")
def masked_fill(call: Call, x: Value, mask: Value, fill: Operand) -> Value:
    return where(call, mask, fill if isinstance(fill, Value) else call.builder.full((), fill, x.dtype), x)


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
