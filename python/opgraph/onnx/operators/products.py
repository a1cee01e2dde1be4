"""Matrix products."""

from __future__ import annotations

from ... import lowering as lw
from ...lowering import Value
from ...lowering.types import is_float
from .registry import Call, operator


def _scaled(x: Value, factor: float) -> Value:
    if factor == 1:
        return x
    return x * (int(factor) if not is_float(x.dtype) and factor.is_integer() else factor)


@operator("MatMul")
def _matmul(call: Call) -> Value:
    return lw.matmul(call[0], call[1])


@operator("Gemm")
def _gemm(call: Call) -> Value:
    a = lw.transpose(call[0]) if call.attributes["transA"] and call[0].rank > 1 else call[0]
    b = lw.transpose(call[1]) if call.attributes["transB"] else call[1]
    y = _scaled(lw.matmul(a, b), call.attributes["alpha"])
    if call.optional(2) and call.attributes["beta"]:
        y = y + _scaled(call[2], call.attributes["beta"])
    return lw.cast(y, a.dtype)


@operator("Einsum")
def _einsum(call: Call) -> Value:
    return lw.einsum(call.attributes["equation"], *call.values())
