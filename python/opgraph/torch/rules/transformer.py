"""The fused ops that `nn.MultiheadAttention` and `nn.TransformerEncoderLayer` call in inference."""

from __future__ import annotations

from ... import lowering as lw
from ...lowering import Value
from .attention import attention_bias
from .table import Call, Unsupported, rule

_KEY_PADDING = 1  # the type of a mask that is [batch, keys]


@rule("_native_multi_head_attention")
def multi_head_attention(
    call: Call,
    query: Value,
    key: Value,
    value: Value,
    width: int,
    head_count: int,
    qkv_weight: Value,
    qkv_bias: Value,
    out_weight: Value,
    out_bias: Value,
    mask: Value | None = None,
    are_weights_wanted: bool = True,
    are_weights_averaged: bool = True,
    mask_type: int | None = None,
) -> list[Value]:
    if call.is_used(1):
        raise Unsupported("the model reads its attention weights")
    projections = qkv_weight, qkv_bias, out_weight, out_bias
    return [_attend(call, (query, key, value), head_count, projections, mask, mask_type)]


def _attend(
    call: Call,
    inputs: tuple[Value, ...],
    head_count: int,
    projections: tuple[Value, Value, Value, Value],
    mask: Value | None,
    mask_type: int | None,
) -> Value:
    """The mask hides a key wherever it is not zero."""
    *stacked, out_weight, out_bias = projections
    weights, biases = (lw.split(each, [each.shape[0] // 3] * 3) for each in stacked)
    q, k, v = (
        lw.transpose(lw.reshape(lw.linear(x, weight, bias), (*x.shape[:2], head_count, -1)), 1, 2)
        for x, weight, bias in zip(inputs, weights, biases, strict=True)
    )
    if mask is not None:
        mask = lw.equal(lw.unsqueeze(mask, (1, 2)) if mask_type == _KEY_PADDING else mask, 0)
    heads = lw.attention(q, k, v, attention_bias(call, mask, q))
    return lw.linear(lw.reshape(lw.transpose(heads, 1, 2), inputs[0].shape), out_weight, out_bias)


@rule("_transformer_encoder_layer_fwd")
def encoder_layer(
    call: Call,
    x: Value,
    width: int,
    head_count: int,
    qkv_weight: Value,
    qkv_bias: Value,
    out_weight: Value,
    out_bias: Value,
    is_gelu: bool,
    is_norm_first: bool,
    epsilon: float,
    first_scale: Value,
    first_shift: Value,
    second_scale: Value,
    second_shift: Value,
    up_weight: Value,
    up_bias: Value,
    down_weight: Value,
    down_bias: Value,
    mask: Value | None = None,
    mask_type: int | None = None,
) -> Value:
    def attend(x: Value) -> Value:
        return _attend(call, (x, x, x), head_count, (qkv_weight, qkv_bias, out_weight, out_bias), mask, mask_type)

    def feed_forward(x: Value) -> Value:
        hidden = lw.linear(x, up_weight, up_bias)
        return lw.linear(lw.gelu(hidden) if is_gelu else lw.relu(hidden), down_weight, down_bias)

    for block, scale, shift in (attend, first_scale, first_shift), (feed_forward, second_scale, second_shift):
        if is_norm_first:
            x = block(lw.layer_norm(x, -1, scale, shift, epsilon)[0]) + x
        else:
            x = lw.layer_norm(block(x) + x, -1, scale, shift, epsilon)[0]
    return x
