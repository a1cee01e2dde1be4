"""Random numbers. Each call of a graph takes one seed from PyTorch's generator, and each op a stream of its own."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ... import lowering as lw
from ..._compiled_module import data_type, rng_distribution
from ...lowering import Value
from ...lowering.shapes import row_major_strides
from ...lowering.types import BOOLEAN, FLOAT, INT64
from .table import Call, Unsupported, rule

_UNIFORM_STEPS = 2**24  # a uniform number is a multiple of one over this
_LARGEST_RANGE = 2**32  # two such numbers then choose evenly to one part in 65,536


def _draw(call: Call, shape: Sequence[int], dtype: data_type, kind: rng_distribution, **settings: Any) -> Value:
    context, builder = call.context, call.builder
    if context.seed is None:
        context.seed = builder.input((1,), INT64, name="seed").tensor
    context.draw_count += 1
    offset = builder.graph.tensor_scalar(context.draw_count, data_type=INT64)
    dims = shape or [1]
    made = builder.graph.rng(
        context.seed, offset, dims, row_major_strides(dims), kind, compute_data_type=FLOAT, **settings
    )
    return builder.result(made, shape, dtype)


def _uniform(call: Call, shape: Sequence[int]) -> Value:
    return _draw(call, shape, FLOAT, rng_distribution.UNIFORM, uniform_minimum=0.0, uniform_maximum=1.0)


@rule("native_dropout")
def dropout(call: Call, x: Value, probability: float, is_training: bool | None) -> tuple[Value, Value]:
    if is_training is False or probability == 0:
        return x, call.builder.full(x.shape, True, BOOLEAN)
    is_kept = _draw(call, x.shape, BOOLEAN, rng_distribution.BERNOULLI, bernoulli_probability=1 - probability)
    return dropout_backward(call, x, is_kept, 1 / (1 - probability) if probability < 1 else 0), is_kept


@rule("native_dropout_backward")
def dropout_backward(call: Call, gradient: Value, is_kept: Value, scale: float) -> Value:
    return lw.widen(gradient) * is_kept * scale


@rule("rand")
def rand(call: Call, shape: Sequence[int], **_: Any) -> Value:
    if call.dtype is not FLOAT:
        raise Unsupported("opgraph draws uniform numbers of 24 bits")
    return _uniform(call, shape)


@rule("rand_like")
def rand_like(call: Call, x: Value, **_: Any) -> Value:
    return rand(call, x.shape)


@rule("randn")
def randn(call: Call, shape: Sequence[int], **_: Any) -> Value:
    return _draw(call, shape, FLOAT, rng_distribution.NORMAL, normal_mean=0.0, normal_standard_deviation=1.0)


@rule("randn_like")
def randn_like(call: Call, x: Value, **_: Any) -> Value:
    return randn(call, x.shape)


@rule("randint.low")
def randint(call: Call, low: int, high: int, shape: Sequence[int], **_: Any) -> Value:
    if high - low > _LARGEST_RANGE:
        raise Unsupported("its range is over 2^32")
    upper, lower = (lw.convert(_uniform(call, shape) * _UNIFORM_STEPS, INT64) for _ in range(2))
    return lw.fmod(upper * _UNIFORM_STEPS + lower, high - low) + low


@rule("randint")
def randint_from_zero(call: Call, high: int, shape: Sequence[int], **_: Any) -> Value:
    return randint(call, 0, high, shape)
