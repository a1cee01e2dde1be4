"""Operators on quantized tensors."""

from __future__ import annotations

from ... import lowering as lw
from ..._compiled_module import data_type
from ...lowering import Value
from ...lowering.shapes import along, wrap_axis
from ...lowering.types import FLOAT, INT32, UINT8, is_float
from .elementwise import prepare_rounding
from .registry import Call, operator
from .windows import convolve


def _spread(parameter: Value, x: Value, axis: int, block_size: int = 0) -> Value:
    """A scale or a zero point for the tensor, for each position of an axis or for each block, to broadcast to `x`."""
    if parameter.size == 1:
        return lw.reshape(parameter, ())
    axis = wrap_axis(axis, x.rank)
    if not block_size:
        return lw.reshape(parameter, along(axis, x.shape[axis], x.rank))
    return lw.slice(lw.repeat(parameter, block_size, axis), axis, 0, x.shape[axis])


def _parameters(call: Call) -> tuple[Value, Value | None]:
    granularity = call[0], call.attributes.get("axis", 1), call.attributes.get("block_size", 0)
    return _spread(call[1], *granularity), _spread(call[2], *granularity) if call.optional(2) else None


def _centred(x: Value, zero_point: Value | None) -> Value:
    return lw.widen(x) if zero_point is None else lw.widen(x) - lw.widen(zero_point)


def _quantized(call: Call, steps: Value, zero_point: Value | None, dtype: data_type) -> Value:
    steps = steps if is_float(dtype) else lw.round(steps)
    steps = steps if zero_point is None else steps + lw.widen(zero_point)
    return lw.convert(prepare_rounding(call, steps, dtype), dtype)


@operator("QuantizeLinear")
def _quantize(call: Call) -> Value:
    scale, zero_point = _parameters(call)
    dtype = call.attributes.get("output_dtype") or (zero_point.dtype if zero_point else UINT8)
    return _quantized(call, lw.widen(call[0]) / lw.widen(scale), zero_point, dtype)


@operator("DequantizeLinear")
def _dequantize(call: Call) -> Value:
    scale, zero_point = _parameters(call)
    return lw.convert(
        _centred(call[0], zero_point) * lw.widen(scale), call.attributes.get("output_dtype") or scale.dtype
    )


def _per_row(parameter: Value) -> Value:
    return lw.unsqueeze(parameter, 1) if parameter.rank == 1 and parameter.size > 1 else _plain(parameter)


def _plain(parameter: Value) -> Value:
    return lw.reshape(parameter, ()) if parameter.size == 1 else parameter


def _centred_product(a: Value, b: Value, a_zero: Value | None, b_zero: Value | None) -> Value:
    """(a - a_zero)(b - b_zero), multiplied out so that the product's operands keep their 8 bits."""
    a_zero, b_zero = a_zero and _per_row(a_zero), b_zero and _plain(b_zero)
    if is_float(a.dtype) or is_float(b.dtype) or min(a.rank, b.rank) < 2:
        return lw.matmul(_centred(a, a_zero), _centred(b, b_zero))
    y = lw.matmul(a, b, INT32)
    if b_zero and b_zero.number != 0:
        y = y - lw.sum(a, -1, True, INT32) * b_zero
    if a_zero and a_zero.number != 0:
        y = y - lw.sum(_centred(b, b_zero), -2, True) * a_zero
    return y


@operator("MatMulInteger")
def _matmul_integer(call: Call) -> Value:
    return _centred_product(call[0], call[1], call.optional(2), call.optional(3))


@operator("QLinearMatMul")
def _quantized_matmul(call: Call) -> Value:
    a, a_scale, a_zero, b, b_scale, b_zero, y_scale, y_zero = call.values()
    scale = lw.widen(_per_row(a_scale)) * _plain(b_scale) / _plain(y_scale)
    return _quantized(call, _centred_product(a, b, a_zero, b_zero) * scale, _plain(y_zero), y_zero.dtype)


def _centred_convolution(call: Call, x: Value, w: Value, x_zero: Value | None, w_zero: Value | None) -> Value:
    return convolve(call, _centred(x, x_zero and _plain(x_zero)), _centred(w, w_zero and _spread(w_zero, w, 0)), None)


@operator("ConvInteger")
def _conv_integer(call: Call) -> Value:
    return _centred_convolution(call, call[0], call[1], call.optional(2), call.optional(3))


@operator("QLinearConv")
def _quantized_conv(call: Call) -> Value:
    x, x_scale, x_zero, w, w_scale, w_zero, y_scale, y_zero = (call[position] for position in range(8))
    y = _centred_convolution(call, x, w, x_zero, w_zero)
    y = y + lw.per_channel(call[8], y) if call.optional(8) else y
    scale = _plain(x_scale) * _spread(w_scale, y, 1) / _plain(y_scale)
    return _quantized(call, lw.convert(y, FLOAT) * scale, _plain(y_zero), y_zero.dtype)
