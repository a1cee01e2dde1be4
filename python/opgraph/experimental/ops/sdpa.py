"""Attention as a PyTorch operator."""

from __future__ import annotations

from typing import Any

import torch

from ..._compiled_module import diagonal_alignment as Alignment
from ..._compiled_module import tensor
from ..._pygraph import pygraph
from ..._torch_graphs import Cache, check_devices, run_cached

_fprop_cache: Cache = {}
_bprop_cache: Cache = {}


def _keywords(t: dict[str, tensor], scale: float, alignment: int, left_bound: int, right_bound: int) -> dict[str, Any]:
    return {
        "attn_scale": scale,
        "use_padding_mask": "seq_len_q" in t,
        "seq_len_q": t.get("seq_len_q"),
        "seq_len_kv": t.get("seq_len_kv"),
        "diagonal_alignment": Alignment(alignment),
        "diagonal_band_left_bound": None if left_bound < 0 else left_bound,
        "diagonal_band_right_bound": None if right_bound < 0 else right_bound,
    }


def _set_offsets(t: dict[str, tensor], **results: tensor) -> None:
    for name, declared in (t | results).items():
        declared.set_ragged_offset(t.get(f"{name}_offsets"))


def _declare_forward(graph: pygraph, t: dict[str, tensor], *options: Any) -> list[tensor]:
    o, stats = graph.sdpa(t["q"], t["k"], t["v"], generate_stats=True, **_keywords(t, *options))
    _set_offsets(t, o=o)
    return [o, stats]


def _declare_backward(graph: pygraph, t: dict[str, tensor], *options: Any) -> list[tensor]:
    dq, dk, dv = graph.sdpa_backward(t["q"], t["k"], t["v"], t["o"], t["do"], t["stats"], **_keywords(t, *options))
    _set_offsets(t, dq=dq, dk=dk, dv=dv)
    return [dq, dk, dv]


def _new_like(x: torch.Tensor, col_size: int, is_ragged: bool) -> torch.Tensor:
    """A packed tensor with its axes in the order of x's. What a ragged one lacks is never written, so it is zeroed."""
    order = [0, 2, 1, 3] if x.stride(2) > x.stride(1) else [0, 1, 2, 3]
    result = torch.empty_permuted([*x.shape[:3], col_size], order, dtype=x.dtype, device=x.device)
    return result.zero_() if is_ragged else result


def _offsets(offsets: torch.Tensor | None, owner: torch.Tensor, **tensors: torch.Tensor) -> dict[str, torch.Tensor]:
    """The ragged offsets, in their own elements, of tensors that hold the same tokens as `owner`."""
    if offsets is None:
        return {}
    return {
        f"{name}_offsets": offsets if x.stride(2) == owner.stride(2) else offsets // owner.stride(2) * x.stride(2)
        for name, x in tensors.items()
    }


def _new_outputs(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, *rest: Any) -> tuple[torch.Tensor, torch.Tensor]:
    _, _, q_offsets, *_ = rest
    stats = q.new_empty(*q.shape[:3], 1, dtype=torch.promote_types(q.dtype, torch.float32))
    return _new_like(q, v.shape[3], q_offsets is not None), stats


def _new_gradients(do: torch.Tensor, o: torch.Tensor, stats: torch.Tensor, *rest: Any) -> tuple[torch.Tensor, ...]:
    q, k, v, _, _, q_offsets, kv_offsets, *_ = rest
    pairs = (q, q_offsets), (k, kv_offsets), (v, kv_offsets)
    return tuple(_new_like(x, x.shape[3], offsets is not None) for x, offsets in pairs)


def _forward(*operands: Any) -> tuple[torch.Tensor, torch.Tensor]:
    q, k, v, seq_len_q, seq_len_kv, q_offsets, kv_offsets, *options = operands
    o, stats = _new_outputs(*operands)
    inputs = {"q": q, "k": k, "v": v, "seq_len_q": seq_len_q, "seq_len_kv": seq_len_kv}
    inputs |= _offsets(q_offsets, q, q=q, o=o) | _offsets(kv_offsets, k, k=k, v=v)
    run_cached(_fprop_cache, _declare_forward, options, inputs, {"o": o, "stats": stats})
    return o, stats


def _backward(do: torch.Tensor, o: torch.Tensor, stats: torch.Tensor, *operands: Any) -> tuple[torch.Tensor, ...]:
    q, k, v, seq_len_q, seq_len_kv, q_offsets, kv_offsets, *options = operands
    dq, dk, dv = _new_gradients(do, o, stats, *operands)
    if do.stride() != o.stride():
        do = torch.empty_like(o).copy_(do)
    inputs = {
        "q": q,
        "k": k,
        "v": v,
        "o": o,
        "do": do,
        "stats": stats,
        "seq_len_q": seq_len_q,
        "seq_len_kv": seq_len_kv,
    }
    inputs |= _offsets(q_offsets, q, q=q, o=o, do=do, dq=dq) | _offsets(kv_offsets, k, k=k, v=v, dk=dk, dv=dv)
    run_cached(_bprop_cache, _declare_backward, options, inputs, {"dq": dq, "dk": dk, "dv": dv})
    return dq, dk, dv


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[torch.Tensor, torch.Tensor]) -> None:
    ctx.options = inputs[-4:]
    ctx.save_for_backward(*output, *inputs[:-4])


def _differentiate(ctx: Any, do: torch.Tensor, _: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
    return *_backward_op(do, *ctx.saved_tensors, *ctx.options), *[None] * 8


_OPERANDS = (
    "Tensor q, Tensor k, Tensor v, Tensor? seq_len_q, Tensor? seq_len_kv, Tensor? q_offsets, Tensor? kv_offsets, "
    "float scale, int alignment, int left_bound, int right_bound"
)
_forward_op = torch.library.custom_op(
    "opgraph::sdpa", _forward, mutates_args=(), schema=f"({_OPERANDS}) -> (Tensor, Tensor)"
)
_backward_op = torch.library.custom_op(
    "opgraph::sdpa_backward",
    _backward,
    mutates_args=(),
    schema=f"(Tensor dout, Tensor o, Tensor stats, {_OPERANDS}) -> (Tensor, Tensor, Tensor)",
)
_forward_op.register_fake(_new_outputs)
_backward_op.register_fake(_new_gradients)
_forward_op.register_autograd(_differentiate, setup_context=_save)


def _column(values: torch.Tensor | None) -> torch.Tensor | None:
    return None if values is None else values.reshape(-1, 1, 1, 1)


def _lengths(given: torch.Tensor | None, x: torch.Tensor) -> torch.Tensor:
    return x.new_full([x.shape[0]], x.shape[2], dtype=torch.int32) if given is None else given


def scaled_dot_product_attention(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attn_mask: torch.Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
    *,
    diagonal_alignment: int = 0,
    left_bound: int = -1,
    right_bound: int = -1,
    seq_len_q: torch.Tensor | None = None,
    seq_len_kv: torch.Tensor | None = None,
    cumulative_seq_len_q: torch.Tensor | None = None,
    cumulative_seq_len_kv: torch.Tensor | None = None,
) -> torch.Tensor:
    """PyTorch's function of this name, on [B, H, S, D], with bands, lengths and packed sequences.

    The alignment is 0 for top-left and 1 for bottom-right, and a bound of -1 is none. `cumulative_seq_len_q` and
    `cumulative_seq_len_kv` are the ragged offsets of `query` and `key`, in elements.
    """
    if attn_mask is not None:
        raise NotImplementedError("attn_mask is not supported here; pygraph.sdpa takes a bias")
    if dropout_p != 0:
        raise NotImplementedError("dropout is not supported here; pygraph.sdpa takes it")
    if any(x.dim() != 4 for x in (query, key, value)):
        raise ValueError(f"query, key and value need 4 dims, but are {[list(x.shape) for x in (query, key, value)]}")
    if not enable_gqa and not query.shape[1] == key.shape[1] == value.shape[1]:
        raise ValueError(
            f"query has {query.shape[1]} heads, key {key.shape[1]}, value {value.shape[1]}: set enable_gqa"
        )
    check_devices("scaled_dot_product_attention", query=query, key=key, value=value)
    if seq_len_q is not None or seq_len_kv is not None:
        seq_len_q, seq_len_kv = _lengths(seq_len_q, query), _lengths(seq_len_kv, key)
    columns = [_column(each) for each in (seq_len_q, seq_len_kv, cumulative_seq_len_q, cumulative_seq_len_kv)]
    scale = query.shape[3] ** -0.5 if scale is None else scale
    right_bound = 0 if is_causal and right_bound < 0 else right_bound
    return _forward_op(query, key, value, *columns, scale, int(diagonal_alignment), left_bound, right_bound)[0]
