"""Arithmetic, comparisons, activations and casts."""

from __future__ import annotations

import functools
import math
import operator as python
from collections.abc import Callable

from ... import lowering as lw
from ..._compiled_module import data_type
from ...lowering import Value
from ...lowering.types import DOUBLE, is_float
from .registry import Call, operator, refusal

_FUNCTIONS: dict[str, Callable[..., Value]] = {
    "Abs": lw.abs,
    "Acos": lw.acos,
    "Acosh": lw.acosh,
    "Add": python.add,
    "And": lw.logical_and,
    "Asin": lw.asin,
    "Asinh": lw.asinh,
    "Atan": lw.atan,
    "Atanh": lw.atanh,
    "BitwiseAnd": lw.bitwise_and,
    "BitwiseNot": lw.bitwise_not,
    "BitwiseOr": lw.bitwise_or,
    "BitwiseXor": lw.bitwise_xor,
    "Ceil": lw.ceil,
    "Cos": lw.cos,
    "Cosh": lw.cosh,
    "Div": lambda a, b: a / b if is_float(a.dtype) else lw.truncate_divide(a, b),
    "Equal": lw.equal,
    "Erf": lambda x: lw.cast(lw.erf(x), x.dtype),
    "Exp": lw.exp,
    "Expm1": lw.expm1,
    "Floor": lw.floor,
    "Greater": python.gt,
    "GreaterOrEqual": python.ge,
    "HardSwish": lw.hard_swish,
    "IsNaN": lw.isnan,
    "Less": python.lt,
    "LessOrEqual": python.le,
    "Log1p": lw.log1p,
    "Max": lambda *values: functools.reduce(lw.maximum, values),
    "Mean": lambda *values: functools.reduce(python.add, values) / len(values),
    "Min": lambda *values: functools.reduce(lw.minimum, values),
    "Mul": python.mul,
    "Neg": python.neg,
    "Not": lw.logical_not,
    "Or": lw.logical_or,
    "PRelu": lambda x, slope: lw.where(x < 0, x * slope, x),
    "Reciprocal": lw.reciprocal,
    "Relu": lw.relu,
    "Round": lw.round,
    "Sigmoid": lw.sigmoid,
    "Sign": lw.sign,
    "Sin": lw.sin,
    "Sinh": lw.sinh,
    "Softplus": lw.softplus,
    "Softsign": lambda x: x / (lw.abs(x) + 1),
    "Sqrt": lw.sqrt,
    "Sub": python.sub,
    "Sum": lambda *values: functools.reduce(python.add, values),
    "Tan": lw.tan,
    "Tanh": lw.tanh,
    "Where": lw.where,
    "Xor": lw.logical_xor,
}

# These take the node's attributes as keywords.
_ACTIVATIONS: dict[str, Callable[..., Value]] = {
    "Celu": lambda x, alpha: lw.where(x > 0, x, lw.expm1(x / alpha) * alpha),
    "Elu": lw.elu,
    "HardSigmoid": lw.hard_sigmoid,
    "LeakyRelu": lambda x, alpha: lw.leaky_relu(x, alpha),
    "Selu": lambda x, alpha, gamma: lw.elu(x, alpha) * gamma,
    "Shrink": lambda x, bias, lambd: lw.cast(lw.where(x < -lambd, x + bias, lw.where(x > lambd, x - bias, 0)), x.dtype),
    "Swish": lambda x, alpha: lw.silu(x, alpha),
    "ThresholdedRelu": lambda x, alpha: lw.where(x > alpha, x, 0),
}

# Halfway between the largest FP8_E4M3 and the number that its NaN displaces; the tie goes down.
_E4M3_OVERFLOW = 464


@operator(*_FUNCTIONS)
def _function(call: Call) -> Value:
    return _FUNCTIONS[call.node.op](*call.values())


@operator(*_ACTIVATIONS)
def _activation(call: Call) -> Value:
    return _ACTIVATIONS[call.node.op](call[0], **call.attributes)


@operator("Gelu")
def _gelu(call: Call) -> Value:
    return lw.gelu(call[0], is_tanh=call.choice("approximate", {"none": False, "tanh": True}))


@operator("Pow")
def _pow(call: Call) -> Value:
    base, exponent = call.values()
    if not is_float(base.dtype) and is_float(exponent.dtype):
        exponent = lw.convert(exponent, DOUBLE)
    return lw.cast(lw.power(base, exponent), base.dtype)


@operator("Mod")
def _mod(call: Call) -> Value:
    return (lw.fmod if call.attributes["fmod"] else lw.remainder)(*call.values())


@operator("BitShift")
def _bit_shift(call: Call) -> Value:
    return call.choice("direction", {"LEFT": lw.shift_left, "RIGHT": lw.shift_right})(*call.values())


@operator("IsInf")
def _is_inf(call: Call) -> Value:
    signs = [sign for sign, name in ((1, "detect_positive"), (-1, "detect_negative")) if call.attributes[name]]
    return lw.isinf(call[0]) if len(signs) == 2 else lw.equal(call[0], signs[0] * math.inf if signs else math.nan)


@operator("Clip")
def _clip(call: Call) -> Value:
    low, high = call.optional(1) or call.attributes.get("min"), call.optional(2) or call.attributes.get("max")
    return lw.reshape(lw.clip(call[0], low, high), call[0].shape)


@operator("Dropout")
def _dropout(call: Call) -> list[Value]:
    if any(call.numbers(2)) and call.numbers(1) != [0]:
        raise refusal("random dropout (training_mode with a ratio above 0)")
    x = call[0]
    return [x, call.builder.full(x.shape, 1, data_type.BOOLEAN if call.version >= 10 else x.dtype)]


@operator("Cast")
def _cast(call: Call) -> Value:
    dtype = call.attributes["to"]
    if dtype is data_type.INT4 and is_float(call[0].dtype):
        raise refusal(
            "a cast from a float to INT4, which ONNX leaves undefined for most values; QuantizeLinear has one"
        )
    return lw.cast(prepare_rounding(call, call[0], dtype), dtype)


def prepare_rounding(call: Call, x: Value, dtype: data_type) -> Value:
    """`x`, such that the graph's own conversion to an 8-bit float is the one that the node's attributes ask for."""
    if dtype is data_type.FP8_E8M0:
        call.choice("round_mode", {"up": None}, "up")
    if call.attributes.get("saturate", 1):
        return x
    if dtype in (data_type.FP8_E5M2, data_type.FP8_E8M0):
        raise refusal(f"saturate = 0 for {dtype.name}")
    return lw.where(lw.abs(lw.widen(x)) > _E4M3_OVERFLOW, math.nan, x) if dtype is data_type.FP8_E4M3 else x
