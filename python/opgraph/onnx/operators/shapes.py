"""Operators that rearrange a tensor, or make one from a shape."""

from __future__ import annotations

import math

from ... import lowering as lw
from ...lowering import Value
from ...lowering.shapes import wrap_axis
from ...lowering.types import FLOAT
from ..tensors import type_of
from .registry import Call, operator


@operator("Reshape")
def _reshape(call: Call) -> Value:
    x, may_be_zero = call[0], call.attributes.get("allowzero")
    return lw.reshape(x, [size if size or may_be_zero else x.shape[axis] for axis, size in enumerate(call.numbers(1))])


@operator("Flatten")
def _flatten(call: Call) -> Value:
    x, axis = call[0], call.attributes["axis"]
    if abs(axis) > x.rank:
        raise ValueError(f"{x} cannot be cut at axis {axis}")
    return lw.reshape(x, [math.prod(x.shape[:axis]), math.prod(x.shape[axis:])])


@operator("Squeeze")
def _squeeze(call: Call) -> Value:
    x, axes = call[0], call.numbers(1, "axes")
    if any(x.shape[wrap_axis(axis, x.rank)] != 1 for axis in axes):
        raise ValueError(f"the axes {axes} of {x} must have size 1")
    return lw.squeeze(x, axes or None)


@operator("Unsqueeze")
def _unsqueeze(call: Call) -> Value:
    return lw.unsqueeze(call[0], call.numbers(1, "axes"))


@operator("Transpose")
def _transpose(call: Call) -> Value:
    return lw.permute(call[0], call.attributes.get("perm", range(call[0].rank)[::-1]))


@operator("Expand")
def _expand(call: Call) -> Value:
    return lw.expand(call[0], call.numbers(1))


@operator("Tile")
def _tile(call: Call) -> Value:
    return lw.tile(call[0], call.numbers(1))


@operator("Concat")
def _concat(call: Call) -> Value:
    return lw.concat(call.values(), call.attributes["axis"])


@operator("Split")
def _split(call: Call) -> list[Value]:
    x, axis, count = call[0], call.attributes["axis"], len(call.node.outputs)
    size = x.shape[wrap_axis(axis, x.rank)]
    share = math.ceil(size / count)
    equal_sizes = [min(share, max(size - part * share, 0)) for part in range(count)]
    return lw.split(x, call.numbers(1, "split") or equal_sizes, axis)


@operator("Slice")
def _slice(call: Call) -> Value:
    x, starts, ends = call[0], call.numbers(1, "starts"), call.numbers(2, "ends")
    axes, steps = call.numbers(3, "axes") or range(len(starts)), call.numbers(4) or [1] * len(starts)
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        # Going backwards, a start before the first element is the first element; in Python the slice would be empty.
        x = lw.slice(x, axis, max(start, -x.shape[wrap_axis(axis, x.rank)]), end, step)
    return x


@operator("Pad")
def _pad(call: Call) -> Value:
    x, pads = call[0], call.numbers(1, "pads")
    axes = call.numbers(3) if call.optional(3) else range(x.rank)
    if len(pads) != 2 * len(axes):
        raise ValueError(f"the pads {pads} need two entries for each of {len(axes)} axes")
    before, after = [0] * x.rank, [0] * x.rank
    for position, axis in enumerate(axes):
        before[axis], after[axis] = pads[position], pads[len(axes) + position]
    fill = lw.reshape(call[2], ()) if call.optional(2) else call.attributes.get("value", 0)
    return lw.pad(x, before, after, fill, call.attributes["mode"])


@operator("Trilu")
def _trilu(call: Call) -> Value:
    return (lw.triu if call.attributes["upper"] else lw.tril)(call[0], call.optional(1) or 0)


@operator("DepthToSpace")
def _depth_to_space(call: Call) -> Value:
    (batch, depth, height, width), block = call[0].shape, call.attributes["blocksize"]
    channels = depth // block**2
    is_depth_first = call.choice("mode", {"DCR": True, "CRD": False}, "DCR")
    blocks = lw.reshape(
        call[0], [batch, *([block, block, channels] if is_depth_first else [channels, block, block]), height, width]
    )
    blocks = lw.permute(blocks, [0, 3, 4, 1, 5, 2] if is_depth_first else [0, 1, 4, 2, 5, 3])
    return lw.reshape(blocks, [batch, channels, height * block, width * block])


@operator("SpaceToDepth")
def _space_to_depth(call: Call) -> Value:
    (batch, channels, height, width), block = call[0].shape, call.attributes["blocksize"]
    blocks = lw.reshape(call[0], [batch, channels, height // block, block, width // block, block])
    blocks = lw.permute(blocks, call.choice("mode", {"DCR": [0, 3, 5, 1, 2, 4], "CRD": [0, 1, 3, 5, 2, 4]}, "DCR"))
    return lw.reshape(blocks, [batch, channels * block**2, height // block, width // block])


@operator("ConstantOfShape")
def _constant_of_shape(call: Call) -> Value:
    shape, fill = call.numbers(0), call.attributes.get("value")
    if min(shape, default=0) < 0:
        raise ValueError(f"the shape {shape} has a negative size")
    return call.builder.full(shape, 0, FLOAT) if fill is None else call.builder.full(shape, fill.item(), type_of(fill))


@operator("Range")
def _range(call: Call) -> Value:
    [start], [stop], [step] = (call.numbers(position) for position in range(3))
    return lw.arange(call.builder, start, stop, step, call[0].dtype)


@operator("EyeLike")
def _eye_like(call: Call) -> Value:
    return lw.convert(
        lw.equal(lw.diagonals(call[0]), call.attributes["k"]), call.attributes.get("dtype") or call[0].dtype
    )
