"""Attention and rotary embedding."""

from __future__ import annotations

import math
from typing import Any

from ... import lowering as lw
from ..._compiled_module import diagonal_alignment
from ...lowering import Value
from ...lowering.types import BOOLEAN, INT32
from .registry import Call, operator


def _by_head(x: Value, head_count: int) -> Value:
    """[B, H, S, D], which `x` is already or has as [B, S, H * D]."""
    if x.rank == 4:
        return x
    if head_count < 1:
        raise ValueError(f"{x} has rank 3, and so needs the number of its heads")
    return lw.transpose(lw.reshape(x, (*x.shape[:2], head_count, x.shape[2] // head_count)), 1, 2)


def _like(y: Value, x: Value) -> Value:
    """The reverse of `_by_head(x)`."""
    return y if x.rank == 4 else lw.reshape(lw.transpose(y, 1, 2), (*x.shape[:2], y.shape[1] * y.shape[3]))


def _hidden(mask: Value) -> float:
    return False if mask.dtype is BOOLEAN else -math.inf


def _mask(call: Call, key_count: int) -> Value | None:
    if (mask := call.optional(3)) is None:
        return None
    mask = lw.with_rank(mask, 4)
    return lw.pad(mask, [0] * 4, [0, 0, 0, key_count - mask.shape[3]], _hidden(mask))


# With the scores as an output there is nothing to fuse, and the function's body serves.
@operator("Attention", when=lambda node: not any(node.outputs[3:]))
def _attention(call: Call) -> list[Value]:
    q = _by_head(call[0], call.attributes.get("q_num_heads", 0))
    k, v = (_by_head(call[position], call.attributes.get("kv_num_heads", 0)) for position in (1, 2))
    past_count = call[4].shape[2] if call.optional(4) else 0
    if call.optional(4):
        k, v = lw.concat([call[4], k], 2), lw.concat([call[5], v], 2)
    mask, lengths = _mask(call, k.shape[2]), call.optional(6)
    left = call.attributes.get("left_window_size", -1)
    right = 0 if call.attributes["is_causal"] else call.attributes.get("right_window_size", -1)

    options: dict[str, Any] = {}
    if lengths:
        query_lengths = call.builder.full((q.shape[0], 1, 1, 1), q.shape[2], INT32)
        key_lengths = lw.reshape(lw.convert(lengths, INT32), query_lengths.shape)
        options.update(use_padding_mask=True, seq_len_q=query_lengths.tensor, seq_len_kv=key_lengths.tensor)
    if lengths or not past_count or past_count == k.shape[2] - q.shape[2]:
        is_at_end = (lengths or past_count) and max(left, right) >= 0
        options.update(
            diagonal_alignment=diagonal_alignment.BOTTOM_RIGHT if is_at_end else diagonal_alignment.TOP_LEFT,
            diagonal_band_left_bound=left + 1 if left >= 0 else None,
            diagonal_band_right_bound=right if right >= 0 else None,
        )
    elif max(left, right) >= 0:
        ahead = lw.iota(call.builder, k.shape[2], 1, 2) - lw.iota(call.builder, q.shape[2], 0, 2) - past_count
        is_near = lw.logical_and(ahead >= -left if left >= 0 else True, ahead <= right if right >= 0 else True)
        mask = lw.where(is_near, mask, _hidden(mask)) if mask else is_near
    softcap = max(call.attributes["softcap"], 0)
    y = lw.attention(q, k, v, mask, call.attributes.get("scale"), softcap=softcap, **options)
    return [_like(y, call[0]), k, v]


@operator("RotaryEmbedding")
def _rotary_embedding(call: Call) -> Value:
    x = _by_head(call[0], call.attributes.get("num_heads", 0))
    size = call.attributes.get("rotary_embedding_dim") or x.shape[3]
    cos, sin = (lw.take(call[each], call[3]) if call.optional(3) else call[each] for each in (1, 2))
    cos, sin = (lw.unsqueeze(lw.slice(each, -1, 0, size // 2), 1) for each in (cos, sin))
    turned, rest = lw.split(x, [size, x.shape[3] - size], 3)
    pair_axis = 4 if call.attributes.get("interleaved") else 3
    pairs = lw.reshape(turned, (*x.shape[:3], *((size // 2, 2) if pair_axis == 4 else (2, size // 2))))
    a, b = lw.select(pairs, pair_axis, 0), lw.select(pairs, pair_axis, 1)
    pairs = lw.stack([a * cos - b * sin, a * sin + b * cos], pair_axis)
    return _like(lw.concat([lw.reshape(pairs, turned.shape), rest], 3), call[0])
