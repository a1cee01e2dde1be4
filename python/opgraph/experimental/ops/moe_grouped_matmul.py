"""The grouped matrix product of a mixture of experts as a PyTorch operator."""

from __future__ import annotations

from typing import Any

import torch

from ..._compiled_module import moe_grouped_matmul_mode, tensor
from ..._pygraph import pygraph
from ..._torch_graphs import Cache, check_devices, run_cached

_moe_cache: Cache = {}
_weight_gradient_cache: Cache = {}


def _declare_product(graph: pygraph, t: dict[str, tensor], mode: str, top_k: int) -> list[tensor]:
    member = moe_grouped_matmul_mode[mode.upper()]
    return [
        graph.moe_grouped_matmul(t["token"], t["weight"], t["offset"], t.get("index"), t.get("ks"), member, top_k=top_k)
    ]


def _declare_weight_gradient(graph: pygraph, t: dict[str, tensor]) -> list[tensor]:
    return [graph.moe_grouped_matmul_bwd(t["doutput"], t["token"], t["offset"])]


def _new_output(
    token: torch.Tensor, weight: torch.Tensor, offset: torch.Tensor, index: Any, ks: Any, mode: str, top_k: int
) -> torch.Tensor:
    return token.new_empty(1, index.shape[1] if mode == "gather" else token.shape[1], weight.shape[2])


def _new_weight_gradient(doutput: torch.Tensor, token: torch.Tensor, offset: torch.Tensor) -> torch.Tensor:
    return token.new_empty(offset.shape[0], token.shape[2], doutput.shape[2])


def _product(
    token: torch.Tensor, weight: torch.Tensor, offset: torch.Tensor, index: Any, ks: Any, mode: str, top_k: int
) -> torch.Tensor:
    output = _new_output(token, weight, offset, index, ks, mode, top_k)
    inputs = {"token": token, "weight": weight, "offset": offset, "index": index, "ks": ks}
    run_cached(_moe_cache, _declare_product, [mode, top_k], inputs, {"output": output})
    return output


def _weight_gradient(doutput: torch.Tensor, token: torch.Tensor, offset: torch.Tensor) -> torch.Tensor:
    """One matrix for each group."""
    dweight = _new_weight_gradient(doutput, token, offset)
    inputs = {"doutput": doutput, "token": token, "offset": offset}
    run_cached(_weight_gradient_cache, _declare_weight_gradient, [], inputs, {"dweight": dweight})
    return dweight


def _save(ctx: Any, inputs: tuple[Any, ...], output: torch.Tensor) -> None:
    *tensors, ctx.mode, ctx.top_k = inputs
    ctx.save_for_backward(*tensors)


def _differentiate(ctx: Any, doutput: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
    """Undoes the routing, so that both gradients are those of the plain mode."""
    token, weight, offset, index, ks = ctx.saved_tensors
    if ctx.mode == "scatter":
        doutput = doutput.index_select(1, (index * ctx.top_k + ks).flatten())
    rows = token.index_select(1, index.flatten()) if ctx.mode == "gather" else token
    dtoken = _product_op(doutput, weight.transpose(1, 2), offset, None, None, "none", 1)
    if ctx.mode == "gather":
        dtoken = torch.zeros_like(token).index_add(1, index.flatten(), dtoken)
    dweight = _weight_gradient_op(doutput, rows, offset).unflatten(0, (-1, weight.shape[0])).sum(0)
    return dtoken, dweight, None, None, None, None, None


_product_op = torch.library.custom_op(
    "opgraph::moe_grouped_matmul",
    _product,
    mutates_args=(),
    schema="(Tensor token, Tensor weight, Tensor offset, Tensor? index, Tensor? ks, str mode, int top_k) -> Tensor",
)
_weight_gradient_op = torch.library.custom_op(
    "opgraph::moe_grouped_matmul_bwd",
    _weight_gradient,
    mutates_args=(),
    schema="(Tensor doutput, Tensor token, Tensor offset) -> Tensor",
)
_product_op.register_fake(_new_output)
_weight_gradient_op.register_fake(_new_weight_gradient)
_product_op.register_autograd(_differentiate, setup_context=_save)


def moe_grouped_matmul(
    token: torch.Tensor,
    weight: torch.Tensor,
    first_token_offset: torch.Tensor,
    token_index: torch.Tensor | None = None,
    token_ks: torch.Tensor | None = None,
    mode: str = "none",
    top_k: int = 1,
) -> torch.Tensor:
    """[1, M, N]: each group of the rows of token [1, T, K] times its expert's matrix in weight [E, K, N].

    Group g begins at row `first_token_offset[g]`. Mode "gather" reads the rows through `token_index`, and "scatter"
    writes row i to `token_index[i] * top_k + token_ks[i]`.
    """
    if mode not in ("none", "gather", "scatter"):
        raise ValueError(f'moe_grouped_matmul: mode must be "none", "gather" or "scatter", not {mode!r}')
    if mode != "none" and token_index is None:
        raise ValueError(f'moe_grouped_matmul: token_index is required in mode "{mode}"')
    if mode == "scatter" and token_ks is None:
        raise ValueError('moe_grouped_matmul: token_ks is required in mode "scatter"')
    if token.dim() != 3 or weight.dim() != 3:
        raise ValueError(f"moe_grouped_matmul: token {list(token.shape)} and weight {list(weight.shape)} need 3 dims")
    check_devices(
        "moe_grouped_matmul",
        token=token,
        weight=weight,
        first_token_offset=first_token_offset,
        token_index=token_index,
        token_ks=token_ks,
    )
    index = None if token_index is None or mode == "none" else token_index.reshape(1, -1, 1)
    ks = None if token_ks is None or mode != "scatter" else token_ks.reshape(1, -1, 1)
    return _product_op(token, weight, first_token_offset.reshape(-1, 1, 1), index, ks, mode, top_k)
