"""Normalisations. Statistics are never kept in fewer than 32 bits, whatever `stash_type` allows."""

from __future__ import annotations

import functools
import operator as python

from ... import lowering as L
from ..._compiled_module import reduction_mode
from ...lowering import Value
from ...lowering.shapes import with_size, wrap_axis
from ..tensors import element_type
from .registry import Call, operator


def _trailing_axes(call: Call) -> range:
    return range(wrap_axis(call.attributes["axis"], call[0].rank), call[0].rank)


@operator("LayerNormalization")
def _layer_norm(call: Call) -> list[Value]:
    y, *statistics = L.layer_norm(call[0], _trailing_axes(call), call[1], call.optional(2), call.attributes["epsilon"])
    return [y, *(L.convert(each, element_type(call.attributes["stash_type"])) for each in statistics)]


@operator("RMSNormalization")
def _rms_norm(call: Call) -> Value:
    y, _ = L.rms_norm(call[0], _trailing_axes(call), call[1], call.attributes["epsilon"])
    return L.convert(y, call[1].dtype)


@operator("GroupNormalization", "InstanceNormalization")
def _group_norm(call: Call) -> Value:
    groups = call.attributes.get("num_groups", call[0].shape[1])
    return L.group_norm(call[0], groups, call[1], call[2], call.attributes["epsilon"])[0]


@operator("BatchNormalization")
def _batch_norm(call: Call) -> Value | list[Value]:
    x, weight, bias, *running = call.values()
    image = x if x.rank > 1 else L.unsqueeze(x, 1)
    is_training = call.attributes.get("training_mode")
    mean, variance = L.batch_statistics(image) if is_training else running
    y = L.reshape(L.batch_norm(image, mean, variance, weight, bias, call.attributes["epsilon"]), x.shape)
    if not is_training:
        return y
    kept = call.attributes["momentum"]
    pairs = zip(running, (mean, variance), strict=True)
    return [y, *(L.convert(old * kept + L.reshape(new, old.shape) * (1 - kept), old.dtype) for old, new in pairs)]


@operator("LpNormalization")
def _lp_norm(call: Call) -> Value:
    x, mode = call[0], call.choice("p", {1: reduction_mode.NORM1, 2: reduction_mode.NORM2})
    norm = L.reduce(L.widen(x), mode, call.attributes["axis"], keepdims=True)
    return L.convert(L.where(L.equal(norm, 0), 0, x / norm), x.dtype)


@operator("LRN")
def _local_response_norm(call: Call) -> Value:
    x, size, nothing = call[0], call.attributes["size"], (0,) * call[0].rank
    padded = L.pad(L.widen(x), with_size(nothing, 1, (size - 1) // 2), with_size(nothing, 1, size // 2))
    squares = (L.power(L.slice(padded, 1, start, start + x.shape[1]), 2) for start in range(size))
    energy = functools.reduce(python.add, squares) * (call.attributes["alpha"] / size) + call.attributes["bias"]
    return L.convert(x * L.exp(L.log(energy) * -call.attributes["beta"]), x.dtype)
