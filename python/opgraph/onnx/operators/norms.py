"""Normalisations. Statistics are never kept in fewer than 32 bits, whatever `stash_type` allows."""

from __future__ import annotations

import functools
import operator as python

from ... import lowering as lw
from ..._compiled_module import reduction_mode
from ...lowering import Value
from ...lowering.shapes import with_size, wrap_axis
from ..tensors import element_type
from .registry import Call, operator


def _trailing_axes(call: Call) -> range:
    return range(wrap_axis(call.attributes["axis"], call[0].rank), call[0].rank)


@operator("LayerNormalization")
def _layer_norm(call: Call) -> list[Value]:
    y, *statistics = lw.layer_norm(call[0], _trailing_axes(call), call[1], call.optional(2), call.attributes["epsilon"])
    return [y, *(lw.convert(each, element_type(call.attributes["stash_type"])) for each in statistics)]


@operator("RMSNormalization")
def _rms_norm(call: Call) -> Value:
    y, _ = lw.rms_norm(call[0], _trailing_axes(call), call[1], call.attributes["epsilon"])
    return lw.convert(y, call[1].dtype)


@operator("GroupNormalization", "InstanceNormalization")
def _group_norm(call: Call) -> Value:
    groups = call.attributes.get("num_groups", call[0].shape[1])
    return lw.group_norm(call[0], groups, call[1], call[2], call.attributes["epsilon"])[0]


@operator("BatchNormalization")
def _batch_norm(call: Call) -> Value | list[Value]:
    x, weight, bias, *running = call.values()
    image = x if x.rank > 1 else lw.unsqueeze(x, 1)
    is_training = call.attributes.get("training_mode")
    mean, variance = lw.batch_statistics(image) if is_training else running
    y = lw.reshape(lw.batch_norm(image, mean, variance, weight, bias, call.attributes["epsilon"]), x.shape)
    if not is_training:
        return y
    kept = call.attributes["momentum"]
    pairs = zip(running, (mean, variance), strict=True)
    return [y, *(lw.convert(old * kept + lw.reshape(new, old.shape) * (1 - kept), old.dtype) for old, new in pairs)]


@operator("LpNormalization")
def _lp_norm(call: Call) -> Value:
    x, mode = call[0], call.choice("p", {1: reduction_mode.NORM1, 2: reduction_mode.NORM2})
    norm = lw.reduce(lw.widen(x), mode, call.attributes["axis"], keepdims=True)
    return lw.convert(lw.where(lw.equal(norm, 0), 0, x / norm), x.dtype)


@operator("LRN")
def _local_response_norm(call: Call) -> Value:
    x, size, nothing = call[0], call.attributes["size"], (0,) * call[0].rank
    if size < 1:
        raise ValueError(f"its size is {size}, but must be 1 or more")
    padded = lw.pad(lw.widen(x), with_size(nothing, 1, (size - 1) // 2), with_size(nothing, 1, size // 2))
    squares = (lw.power(lw.slice(padded, 1, start, start + x.shape[1]), 2) for start in range(size))
    energy = functools.reduce(python.add, squares) * (call.attributes["alpha"] / size) + call.attributes["bias"]
    return lw.convert(x * lw.exp(lw.log(energy) * -call.attributes["beta"]), x.dtype)
