"""Operators across axes."""

from __future__ import annotations

import math
from collections.abc import Callable

from ... import lowering as L
from ..._compiled_module import reduction_mode
from ...lowering import Value
from ...lowering.shapes import Axes, wrap_axis
from ...lowering.types import DOUBLE, is_float
from .registry import Call, operator


def _real(x: Value) -> Value:
    return L.widen(x) if is_float(x.dtype) else L.convert(x, DOUBLE)


_REDUCTIONS: dict[str, Callable[[Value, Axes, bool], Value]] = {
    "ReduceL1": lambda x, axes, keeps: L.reduce(x, reduction_mode.NORM1, axes, keeps),
    "ReduceL2": lambda x, axes, keeps: L.reduce(_real(x), reduction_mode.NORM2, axes, keeps),
    "ReduceLogSum": lambda x, axes, keeps: L.log(L.sum(_real(x), axes, keeps)),
    "ReduceLogSumExp": lambda x, axes, keeps: L.logsumexp(_real(x), axes, keeps),
    "ReduceMax": L.amax,
    "ReduceMean": lambda x, axes, keeps: L.mean(x, axes, keeps, x.dtype if is_float(x.dtype) else DOUBLE),
    "ReduceMin": L.amin,
    "ReduceProd": L.prod,
    "ReduceSum": L.sum,
    "ReduceSumSquare": lambda x, axes, keeps: L.sum(L.power(L.widen(x), 2), axes, keeps),
}


@operator(*_REDUCTIONS)
def _reduce(call: Call) -> Value:
    axes = call.numbers(1, "axes") or ([] if call.attributes.get("noop_with_empty_axes") else None)
    return L.cast(_REDUCTIONS[call.node.op](call[0], axes, bool(call.attributes["keepdims"])), call[0].dtype)


@operator("ArgMax", "ArgMin")
def _position(call: Call) -> Value:
    find = L.argmax if call.node.op == "ArgMax" else L.argmin
    is_last = bool(call.attributes.get("select_last_index"))
    return find(call[0], call.attributes["axis"], bool(call.attributes["keepdims"]), is_last)


@operator("CumSum", "CumProd")
def _cumulative(call: Call) -> Value:
    scan = L.cumsum if call.node.op == "CumSum" else L.cumprod
    [axis] = call.numbers(1)
    flipped = [axis] if call.attributes["reverse"] else []
    return L.flip(scan(L.flip(call[0], flipped), axis, bool(call.attributes["exclusive"])), flipped)


def _hardmax(x: Value, axis: int) -> Value:
    return L.convert(L.equal(L.argmax(x, axis, True), L.iota(x.builder, x.shape[axis], axis, x.rank)), x.dtype)


_ROW_FUNCTIONS: dict[str, Callable[[Value, int], Value]] = {
    "Hardmax": _hardmax,
    "LogSoftmax": L.log_softmax,
    "Softmax": L.softmax,
}


@operator(*_ROW_FUNCTIONS)
def _along_rows(call: Call) -> Value:
    x = call[0]
    axis = wrap_axis(call.attributes["axis"], x.rank)
    rows = x if call.version >= 13 else L.reshape(x, (*x.shape[:axis], math.prod(x.shape[axis:])))
    return L.reshape(_ROW_FUNCTIONS[call.node.op](rows, axis), x.shape)
