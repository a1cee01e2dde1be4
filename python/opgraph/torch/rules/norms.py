"""Normalisations. Batch norm in training and the rarer gradients are decomposed."""

from __future__ import annotations

from collections.abc import Sequence

import torch

from ... import lowering as lw
from ...lowering import Value
from ...lowering.types import DOUBLE
from .table import Call, rule


def _last_axes(x: Value, shape: Sequence[int]) -> range:
    return range(x.rank - len(shape), x.rank)


@rule("native_layer_norm")
def layer_norm(
    call: Call, x: Value, shape: Sequence[int], weight: Value | None, bias: Value | None, epsilon: float
) -> tuple[Value, ...]:
    return lw.layer_norm(x, _last_axes(x, shape), weight, bias, epsilon)


@rule("native_layer_norm_backward")
def layer_norm_backward(
    call: Call,
    gradient: Value,
    x: Value,
    shape: Sequence[int],
    centre: Value,
    inverse_deviation: Value,
    weight: Value | None,
    bias: Value | None,
    are_wanted: Sequence[bool],
) -> tuple[Value, ...]:
    inner = _last_axes(x, shape)
    outer, gradient = range(inner.start), lw.widen(gradient)
    normal = (lw.widen(x) - centre) * inverse_deviation
    scaled = gradient if weight is None else gradient * weight
    along_x = scaled - lw.mean(scaled, inner, True) - normal * lw.mean(scaled * normal, inner, True)
    return along_x * inverse_deviation, lw.sum(gradient * normal, outer), lw.sum(gradient, outer)


@rule("_fused_rms_norm")
def rms_norm(
    call: Call, x: Value, shape: Sequence[int], weight: Value | None, epsilon: float | None
) -> tuple[Value, Value]:
    if epsilon is None:
        epsilon = torch.finfo(torch.float64 if x.dtype is DOUBLE else torch.float32).eps
    return lw.rms_norm(x, _last_axes(x, shape), weight, epsilon)


@rule("native_group_norm")
def group_norm(
    call: Call,
    x: Value,
    weight: Value | None,
    bias: Value | None,
    batch_size: int,
    channel_size: int,
    pixel_count: int,
    groups: int,
    epsilon: float,
) -> tuple[Value, ...]:
    y, *statistics = lw.group_norm(x, groups, weight, bias, epsilon)
    return y, *(lw.reshape(each, (batch_size, groups)) for each in statistics)


@rule("_native_batch_norm_legit_no_training")
def batch_norm(
    call: Call,
    x: Value,
    weight: Value | None,
    bias: Value | None,
    centre: Value,
    variance: Value,
    momentum: float,
    epsilon: float,
) -> tuple[Value, ...]:
    y = lw.batch_norm(x, centre, variance, weight, bias, epsilon)
    if call.node.meta["val"][1].numel() == 0:  # as on a CPU, which saves no statistics
        return y, *[call.builder.full((0,), 0.0, x.dtype)] * 2
    return y, centre, lw.rsqrt(lw.widen(variance) + epsilon)
