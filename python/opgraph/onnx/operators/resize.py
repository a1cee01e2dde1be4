"""Resize, and the Upsample of opset 9."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ... import lowering as lw
from ...lowering import Value
from ...lowering.shapes import wrap_axis
from ...lowering.types import DOUBLE, is_float
from .registry import Call, operator


@dataclass(frozen=True)
class _Axis:
    axis: int
    size: int
    new_size: int
    scale: float
    start: float = 0
    end: float = 1

    @property
    def width(self) -> float:
        """The new size before it was made whole."""
        return self.new_size if math.isclose(self.size * self.scale, self.new_size) else self.size * self.scale

    def unscaled(self, position: Value) -> Value:
        """Exact where the result is whole or half, which dividing by a rounded `scale` is not."""
        return position * self.size / self.width


def _half_pixel(i: Value, a: _Axis) -> Value:
    return a.unscaled(i + 0.5) - 0.5


def _between_corners(i: Value, a: _Axis) -> Value:
    last = a.size - 1
    if a.new_size == 1:
        return i + (a.start + a.end) / 2 * last
    return i * ((a.end - a.start) * last) / (a.new_size - 1) + a.start * last


# Where in the input each position `i` of the output lies.
_POSITIONS: dict[str, Callable[[Value, _Axis], Value]] = {
    "align_corners": lambda i, a: _between_corners(i, a) if a.new_size != 1 else i,
    "asymmetric": lambda i, a: a.unscaled(i),
    "half_pixel": _half_pixel,
    "half_pixel_symmetric": lambda i, a: _half_pixel(i, a) + a.size / 2 * (1 - a.new_size / a.width),
    "pytorch_half_pixel": lambda i, a: _half_pixel(i, a) if a.new_size > 1 else i,
    "tf_crop_and_resize": _between_corners,
    "tf_half_pixel_for_nn": lambda i, a: a.unscaled(i + 0.5),
}

_ROUNDINGS: dict[str, Callable[[Value], Value]] = {
    "ceil": lw.ceil,
    "floor": lw.floor,
    "round_prefer_ceil": lambda position: lw.floor(position + 0.5),
    "round_prefer_floor": lambda position: lw.ceil(position - 0.5),
}


def _is_cropping(call: Call) -> bool:
    return call.attributes.get("coordinate_transformation_mode") == "tf_crop_and_resize"


def _axes(call: Call) -> list[_Axis]:
    x = call[0]
    axes = [wrap_axis(axis, x.rank) for axis in call.attributes.get("axes", range(x.rank))]
    sizes = [x.shape[axis] for axis in axes]
    if wanted := call.numbers(3):
        scales = [new / old if old else 1 for new, old in zip(wanted, sizes, strict=True)]
        if pick := call.choice(
            "keep_aspect_ratio_policy", {"stretch": None, "not_larger": min, "not_smaller": max}, "stretch"
        ):
            scales = [pick(scales)] * len(axes)
        new_sizes = [math.floor(size * scale + 0.5) for size, scale in zip(sizes, scales, strict=True)]
    else:
        scales = call.numbers(2 if call.version >= 11 else 1)
        if len(scales) != len(axes) or min(scales) <= 0:
            raise ValueError(f"it needs sizes, or a positive scale for each of {len(axes)} axes, but has {scales}")
        new_sizes = [math.floor(np.float32(size * scale)) for size, scale in zip(sizes, scales, strict=True)]
    region = call.numbers(1) if _is_cropping(call) else [0] * len(axes) + [1] * len(axes)
    rows = zip(axes, sizes, new_sizes, scales, region[: len(axes)], region[len(axes) :], strict=True)
    return [_Axis(*row) for row in rows]


def _sample(call: Call, x: Value, along: _Axis, positions: Value) -> Value:
    mode = call.choice("mode", {"nearest": "nearest", "linear": "linear", "bilinear": "linear", "cubic": "cubic"})
    if mode == "nearest":
        # Before opset 11 there is no attribute, and this is what runtimes do.
        rounding = call.choice("nearest_mode", _ROUNDINGS, "floor" if along.scale >= 1 else "ceil")
        return lw.sample(x, along.axis, rounding(positions))
    return lw.interpolate(
        x if is_float(x.dtype) else lw.convert(x, DOUBLE),
        along.axis,
        positions,
        cubic_coefficient=call.attributes["cubic_coeff_a"] if mode == "cubic" else None,
        stretch=max(1 / along.scale, 1) if call.attributes.get("antialias") else 1,
        should_skip_outside=bool(call.attributes.get("exclude_outside")),
    )


@operator("Resize", "Upsample")
def _resize(call: Call) -> Value:
    y, outside = call[0], []
    place = call.choice("coordinate_transformation_mode", _POSITIONS, "asymmetric")
    for along in _axes(call):
        if (along.scale, along.start, along.end) != (1, 0, 1):
            positions = place(lw.iota(call.builder, along.new_size, along.axis, y.rank, DOUBLE), along)
            y = _sample(call, y, along, positions)
            outside += [positions < 0, positions > along.size - 1] if _is_cropping(call) else []
    if outside:
        y = lw.where(functools.reduce(lw.logical_or, outside), call.attributes["extrapolation_value"], y)
    return lw.convert(y, call[0].dtype)
