"""Convolutions and pools."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from ... import lowering as lw
from ..._compiled_module import reduction_mode
from ...lowering import Value, Window
from ...lowering.types import INT64
from .registry import Call, operator, refusal


def _declared_window(call: Call, sizes: Sequence[int]) -> Window:
    is_explicit = call.choice("auto_pad", {"NOTSET": True, "VALID": False, "SAME_UPPER": False, "SAME_LOWER": False})
    pads = (is_explicit and call.attributes.get("pads")) or [0] * 2 * len(sizes)
    strides, dilations = call.attributes.get("strides") or [1], call.attributes.get("dilations") or [1]
    return Window.of(sizes, strides, dilations, pads[: len(sizes)], pads[len(sizes) :])


def _shared_out(call: Call, window: Window, totals: Sequence[int]) -> Window:
    """The window with each axis's padding split between its ends. SAME_UPPER puts an odd element at the far one."""
    halves, rests = tuple(total // 2 for total in totals), tuple(total - total // 2 for total in totals)
    before, after = (halves, rests) if call.attributes["auto_pad"] == "SAME_UPPER" else (rests, halves)
    return replace(window, before=before, after=after)


def _window(call: Call, image: Value, sizes: Sequence[int]) -> Window:
    window = _declared_window(call, sizes)
    if not call.attributes["auto_pad"].startswith("SAME"):
        return window
    axes = zip(image.shape[2:], window.strides, window.spans, strict=True)
    return _shared_out(call, window, [max((size - 1) // step * step + span - size, 0) for size, step, span in axes])


def _pool_window(call: Call) -> Window:
    return _window(call, call[0], call.attributes["kernel_shape"])


def _has_ceil_mode(call: Call) -> bool:
    return bool(call.attributes.get("ceil_mode")) and call.attributes["auto_pad"] == "NOTSET"


def _check_rank(x: Value) -> None:
    if x.rank > 5:
        raise refusal("more than 3 spatial axes")


def convolve(call: Call, x: Value, weight: Value, bias: Value | None) -> Value:
    _check_rank(x)
    if x.shape[1] != weight.shape[1] * call.attributes["group"]:
        raise ValueError(
            f"the channels of {x} are not those of the weight {weight} in {call.attributes['group']} groups"
        )
    return lw.conv(x, weight, bias, _window(call, x, weight.shape[2:]))


@operator("Conv")
def _conv(call: Call) -> Value:
    return convolve(call, call[0], call[1], call.optional(2))


@operator("ConvTranspose")
def _conv_transpose(call: Call) -> Value:
    x, weight = call[0], call[1]
    _check_rank(x)
    window = _declared_window(call, weight.shape[2:])
    extra = call.attributes.get("output_padding") or [0] * (x.rank - 2)
    sizes = call.attributes.get("output_shape", [])[2 - x.rank :]
    if not sizes and call.attributes["auto_pad"].startswith("SAME"):
        sizes = [size * stride for size, stride in zip(x.shape[2:], window.strides, strict=True)]
    if sizes:
        axes = zip(x.shape[2:], window.strides, window.spans, extra, sizes, strict=True)
        totals = [(size - 1) * stride + span + more - wanted for size, stride, span, more, wanted in axes]
        window = _shared_out(call, window, [max(total, 0) for total in totals])
        extra = [more - min(total, 0) for more, total in zip(extra, totals, strict=True)]
    return lw.conv_transpose(x, weight, call.optional(2), window, extra, call.attributes["group"])


@operator("MaxPool")
def _max_pool(call: Call) -> Value | list[Value]:
    x, window = call[0], _pool_window(call)
    if not call.wants(1):
        return lw.max_pool(x, window, _has_ceil_mode(call))
    y, index = lw.max_pool_with_indices(x, window, _has_ceil_mode(call), bool(call.attributes["storage_order"]))
    entry, channel = (lw.iota(call.builder, x.shape[axis], axis, x.rank, INT64) for axis in (0, 1))
    return [y, index + (entry * x.shape[1] + channel) * math.prod(x.shape[2:])]


@operator("AveragePool")
def _average_pool(call: Call) -> Value:
    return lw.avg_pool(call[0], _pool_window(call), _has_ceil_mode(call), bool(call.attributes["count_include_pad"]))


@operator("LpPool")
def _lp_pool(call: Call) -> Value:
    x, p = call[0], call.attributes["p"]
    sums = lw.sum_pool(lw.power(lw.abs(lw.widen(x)), p), _pool_window(call), _has_ceil_mode(call))
    return lw.convert(lw.power(sums, 1 / p), x.dtype)


@operator("GlobalAveragePool", "GlobalMaxPool")
def _global_pool(call: Call) -> Value:
    mode = reduction_mode.MAX if call.node.op == "GlobalMaxPool" else reduction_mode.AVG
    return lw.reduce(call[0], mode, range(2, call[0].rank), keepdims=True)


@operator("GlobalLpPool")
def _global_lp_pool(call: Call) -> Value:
    x, p = call[0], call.attributes["p"]
    return lw.convert(lw.power(lw.sum(lw.power(lw.abs(lw.widen(x)), p), range(2, x.rank), True), 1 / p), x.dtype)
