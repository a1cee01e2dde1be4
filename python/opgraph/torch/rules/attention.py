"""Attention: the back end's own op, and the forward passes of PyTorch's."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ... import lowering as lw
from ..._compiled_module import tensor
from ...lowering import Value
from ...lowering.shapes import row_major_strides
from ...lowering.types import BFLOAT16, BOOLEAN, HALF, INT64, compute_type
from .. import _attention  # noqa: F401 - it defines the ops
from .table import Call, Unsupported, rule


def attention_bias(call: Call, mask: Value | None, q: Value) -> Value | None:
    """A mask without its repeats, and None if it changes no score."""
    while mask in call.context.expanded_from:
        mask = call.context.expanded_from[mask]
    if mask is None or mask.number == (mask.dtype is BOOLEAN):
        return None
    if mask.dtype is BOOLEAN and q.dtype in (HALF, BFLOAT16):  # cuDNN takes these, but only with a mask that is added
        return lw.where(mask, call.builder.full((), 0.0, q.dtype), -float("inf"))
    return mask


def _dropout(call: Call, seed: Value | None, probability: float) -> tuple[float, tensor, tensor] | None:
    if seed is None:
        return None
    return probability, seed.tensor, call.builder.graph.tensor_scalar(0, data_type=INT64)


@rule("attention", library="opgraph")
def attention(
    call: Call,
    q: Value,
    k: Value,
    v: Value,
    mask: Value | None,
    seed: Value | None,
    probability: float,
    is_causal: bool,
    scale: float | None,
    axis_order: Sequence[int],
) -> Sequence[Value]:
    operands = q, k, v, attention_bias(call, mask, q), scale
    options: dict[str, Any] = {"use_causal_mask": is_causal, "dropout": _dropout(call, seed, probability)}
    return lw.attention_with_stats(*operands, **options) if call.is_used(1) else [lw.attention(*operands, **options)]


@rule("attention_backward", library="opgraph")
def attention_backward(
    call: Call,
    gradient: Value,
    y: Value,
    stats: Value,
    q: Value,
    k: Value,
    v: Value,
    mask: Value | None,
    seed: Value | None,
    probability: float,
    is_causal: bool,
    scale: float | None,
) -> list[Value]:
    builder, along_mask = call.builder, None
    if mask is not None and call.is_used(3):
        along_mask = builder.graph.tensor(mask.shape, row_major_strides(mask.shape), mask.dtype, is_virtual=True)
    else:
        mask = attention_bias(call, mask, q)
    made = builder.graph.sdpa_backward(
        q.tensor,
        k.tensor,
        v.tensor,
        y.tensor,
        gradient.tensor,
        stats.tensor,
        attn_scale=q.shape[-1] ** -0.5 if scale is None else scale,
        bias=None if mask is None else lw.with_rank(mask, 4).tensor,
        dBias=along_mask,
        use_causal_mask=is_causal,
        dropout=_dropout(call, seed, probability),
        compute_data_type=compute_type(q.dtype),
    )
    gradients = [builder.result(each, x.shape, x.dtype) for each, x in zip(made, (q, k, v), strict=True)]
    if mask is not None and along_mask is not None:
        gradients.append(builder.result(along_mask, mask.shape, mask.dtype))
    return gradients


@rule("_scaled_dot_product_flash_attention_for_cpu _scaled_dot_product_flash_attention")
@rule("_scaled_dot_product_efficient_attention _scaled_dot_product_cudnn_attention")
def pytorch_attention(call: Call, *arguments: Any, **keywords: Any) -> list[Value]:
    """What is left of attention that another function of PyTorch's calls, such as that of `nn.MultiheadAttention`."""
    names = [argument.name for argument in call.node.target._schema.arguments]
    given = dict(zip(names, arguments, strict=False)) | keywords
    if given.get("dropout_p") or any(user.args[1] > 0 for user in call.node.users):
        raise Unsupported("in training, opgraph takes only the model's own calls of scaled_dot_product_attention")
    q, k, v = arguments[:3]
    mask = attention_bias(call, given.get("attn_mask", given.get("attn_bias")), q)
    return [lw.attention(q, k, v, mask, given.get("scale"), use_causal_mask=given.get("is_causal", False))]
