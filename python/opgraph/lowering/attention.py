"""Attention."""

from __future__ import annotations

import functools
from typing import Any

from .._compiled_module import data_type, scalar_type, tensor
from .._pygraph import pygraph
from .shapes import broadcast_shapes
from .types import compute_type
from .value import Value
from .views import expand, reshape, with_rank


def attention(
    q: Value,
    k: Value,
    v: Value,
    mask: Value | None = None,
    scale: float | None = None,
    softcap: float = 0,
    **options: Any,
) -> Value:
    """softmax(q k' * scale + mask) v, for [..., heads, length, features] of rank 2 to 4.

    K and V may have fewer heads. A BOOLEAN mask keeps the keys where it is true, and a row with no key gives zeros.
    The scale is 1 / sqrt(features) by default. With a `softcap` c, a scaled score s becomes c tanh(s / c). `options`
    are those of `pygraph.sdpa`, such as `use_causal_mask`.
    """
    if softcap:
        options["score_mod"] = functools.partial(_capped, softcap, compute_type(q.dtype))
    y, _ = _sdpa(q, k, v, mask, scale, False, options)
    return y


def attention_with_stats(
    q: Value, k: Value, v: Value, mask: Value | None = None, scale: float | None = None, **options: Any
) -> tuple[Value, Value]:
    """`attention`, and the logarithm of the sum of each row's exponentials, as [B, H, length, 1]."""
    y, stats = _sdpa(q, k, v, mask, scale, True, options)
    return y, q.builder.result(stats, (*with_rank(y, 4).shape[:3], 1), compute_type(q.dtype))


def _capped(cap: float, dtype: data_type, graph: pygraph, scores: tensor) -> tensor:
    def scaled(x: tensor, factor: float) -> tensor:
        return graph.mul(x, graph.tensor_scalar(factor, scalar_type.COMPILE_TIME_CONST, data_type=dtype), dtype)

    return scaled(graph.tanh(scaled(scores, 1 / cap), dtype), cap)


def _sdpa(
    q: Value, k: Value, v: Value, mask: Value | None, scale: float | None, has_stats: bool, options: dict[str, Any]
) -> tuple[Value, Any]:
    rank = max(q.rank, k.rank, v.rank)
    q, k, v = (with_rank(each, 4) for each in (q, k, v))
    batch = broadcast_shapes(q.shape[:1], k.shape[:1], v.shape[:1])
    q, k, v = (expand(each, (*batch, 1, 1, 1)) for each in (q, k, v))
    y, stats = q.builder.graph.sdpa(
        q.tensor,
        k.tensor,
        v.tensor,
        attn_scale=max(q.shape[3], 1) ** -0.5 if scale is None else scale,
        bias=None if mask is None else with_rank(mask, 4).tensor,
        compute_data_type=compute_type(q.dtype),
        generate_stats=has_stats,
        **options,
    )
    shape = (*q.shape[:3], v.shape[3])
    return reshape(q.builder.result(y, shape, q.dtype), shape[4 - rank :]), stats
