"""Operators across axes."""

from __future__ import annotations

import math
from collections.abc import Callable

from ... import lowering as lw
from ..._compiled_module import reduction_mode
from ...lowering import Value
from ...lowering.reductions import precise_logsumexp
from ...lowering.shapes import Axes, wrap_axis
from ...lowering.types import DOUBLE, is_float
from .registry import Call, operator


def _real(x: Value) -> Value:
    return lw.widen(x) if is_float(x.dtype) else lw.convert(x, DOUBLE)


_REDUCTIONS: dict[str, Callable[[Value, Axes, bool], Value]] = {
    "ReduceL1": lambda x, axes, keeps: lw.reduce(x, reduction_mode.NORM1, axes, keeps),
    "ReduceL2": lambda x, axes, keeps: lw.reduce(_real(x), reduction_mode.NORM2, axes, keeps),
    "ReduceLogSum": lambda x, axes, keeps: lw.log(lw.sum(_real(x), axes, keeps)),
    "ReduceLogSumExp": lambda x, axes, keeps: lw.logsumexp(_real(x), axes, keeps),
    "ReduceMax": lw.amax,
    "ReduceMean": lambda x, axes, keeps: lw.mean(x, axes, keeps, x.dtype if is_float(x.dtype) else DOUBLE),
    "ReduceMin": lw.amin,
    "ReduceProd": lw.prod,
    "ReduceSum": lw.sum,
    "ReduceSumSquare": lambda x, axes, keeps: lw.sum(lw.power(lw.widen(x), 2), axes, keeps),
}


def _axes(call: Call) -> Axes:
    return call.numbers(1, "axes") or ([] if call.attributes.get("noop_with_empty_axes") else None)


@operator(*_REDUCTIONS)
def _reduce(call: Call) -> Value:
    return lw.cast(_REDUCTIONS[call.node.op](call[0], _axes(call), bool(call.attributes["keepdims"])), call[0].dtype)


@operator("Log")
def _log(call: Call) -> Value:
    """A LogSoftmax that is written out is as precise as the operator."""
    if (
        (total := call.producer(0, "ReduceSum"))
        and (terms := total.producer(0, "Exp"))
        and (shift := terms.producer(0, "Sub"))
        and (peak := shift.producer(1, "ReduceMax"))
        and peak[0] is shift[0]
        and peak.attributes["keepdims"]
        and _axes(peak) == _axes(total)
    ):
        return precise_logsumexp(terms[0], _axes(total), bool(total.attributes["keepdims"]))
    return lw.log(call[0])


@operator("ArgMax", "ArgMin")
def _position(call: Call) -> Value:
    find = lw.argmax if call.node.op == "ArgMax" else lw.argmin
    is_last = bool(call.attributes.get("select_last_index"))
    return find(call[0], call.attributes["axis"], bool(call.attributes["keepdims"]), is_last)


@operator("CumSum", "CumProd")
def _cumulative(call: Call) -> Value:
    scan = lw.cumsum if call.node.op == "CumSum" else lw.cumprod
    [axis] = call.numbers(1)
    flipped = [axis] if call.attributes["reverse"] else []
    return lw.flip(scan(lw.flip(call[0], flipped), axis, bool(call.attributes["exclusive"])), flipped)


def _hardmax(x: Value, axis: int) -> Value:
    return lw.convert(lw.equal(lw.argmax(x, axis, True), lw.iota(x.builder, x.shape[axis], axis, x.rank)), x.dtype)


_ROW_FUNCTIONS: dict[str, Callable[[Value, int], Value]] = {
    "Hardmax": _hardmax,
    "LogSoftmax": lambda x, axis: lw.log_softmax(x, axis, is_precise=True),
    "Softmax": lw.softmax,
}


@operator(*_ROW_FUNCTIONS)
def _along_rows(call: Call) -> Value:
    x = call[0]
    axis = wrap_axis(call.attributes["axis"], x.rank)
    rows = x if call.version >= 13 else lw.reshape(x, (*x.shape[:axis], math.prod(x.shape[axis:])))
    return lw.reshape(_ROW_FUNCTIONS[call.node.op](rows, axis), x.shape)
