"""Keeps `scaled_dot_product_attention` whole on its way through AOTAutograd.

Left to itself, PyTorch picks one of its own kernels, pads the mask to suit it, or spells attention out in float32. The
two ops here exist only in traced graphs, where their rules always take them.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import fx

from ._examples import axis_order, has_known_shape

_SEED_RANGE = 2**32
_FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
_OPERANDS = "Tensor q, Tensor k, Tensor v, Tensor? mask, Tensor? seed, float dropout_p, bool is_causal, float? scale"

torch.library.define("opgraph::attention", f"({_OPERANDS}, int[] axis_order) -> (Tensor, Tensor)")
torch.library.define(
    "opgraph::attention_backward",
    f"(Tensor gradient, Tensor y, Tensor stats, {_OPERANDS}) -> (Tensor, Tensor, Tensor, Tensor)",
)


def _new_results(q: Any, k: Any, v: Any, *rest: Any) -> tuple[Any, Any]:
    y = torch.empty_permuted([*q.shape[:3], v.shape[3]], rest[-1], dtype=q.dtype, device=q.device)
    return y, q.new_empty(*q.shape[:3], 1, dtype=torch.promote_types(q.dtype, torch.float32))


def _new_gradients(gradient: Any, y: Any, stats: Any, q: Any, k: Any, v: Any, mask: Any, *_: Any) -> tuple[Any, ...]:
    return *map(torch.empty_like, (q, k, v)), q.new_empty(0 if mask is None else mask.shape)


def _save(ctx: Any, inputs: Sequence[Any], output: Sequence[Any]) -> None:
    ctx.mark_non_differentiable(output[1])
    ctx.save_for_backward(*output, *inputs[:5])
    ctx.options = inputs[5:-1]


def _differentiate(ctx: Any, gradient: Any, _: Any) -> tuple[Any, ...]:
    *gradients, along_mask = torch.ops.opgraph.attention_backward(gradient, *ctx.saved_tensors, *ctx.options)
    return *gradients, along_mask if ctx.needs_input_grad[3] else None, *[None] * 5


torch.library.register_fake("opgraph::attention", _new_results)
torch.library.register_fake("opgraph::attention_backward", _new_gradients)
torch.library.register_autograd("opgraph::attention", _differentiate, setup_context=_save)


def _attend(
    dtype: torch.dtype,
    order: Sequence[int],
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    """PyTorch's function, given the type (which autocast may have chosen) and the layout of its result."""
    operands = [x.to(dtype) for x in (query, key, value)]
    if attn_mask is not None:
        attn_mask = attn_mask[(None,) * (4 - attn_mask.dim())]
        attn_mask = attn_mask.to(dtype) if attn_mask.is_floating_point() and attn_mask.requires_grad else attn_mask
    seed = torch.randint(_SEED_RANGE, (1,), device=query.device) if dropout_p else None
    return torch.ops.opgraph.attention(*operands, attn_mask, seed, dropout_p, is_causal, scale, order)[0]


def _example(node: fx.Node) -> Any:
    return node.meta.get("example_value", node.meta.get("val"))


def _is_plain(example: Any) -> bool:
    is_ordinary = type(example) is torch._subclasses.FakeTensor and example.device.type in ("cpu", "cuda")
    return is_ordinary and has_known_shape(example)


def _can_replace(node: fx.Node) -> bool:
    arguments = dict(zip(("query", "key", "value", "attn_mask", "dropout_p"), node.args, strict=False)) | node.kwargs
    y = _example(node)
    if not all(_is_plain(_example(each)) for each in (node, *node.all_input_nodes)) or y.dtype not in _FLOATS:
        return False
    q, k, v = (_example(arguments[name]) for name in ("query", "key", "value"))
    is_batched = all(x.dim() == 4 and x.shape[0] == y.shape[0] and x.numel() > 0 for x in (q, k, v))
    return bool(is_batched and q.shape[1] == y.shape[1] and arguments.get("dropout_p", 0) < 1)


def _traced_graphs(module: fx.GraphModule) -> Iterator[fx.GraphModule]:
    """The module, and the bodies that AOTAutograd will inline into it."""
    yield module
    for node in module.graph.nodes:
        if getattr(node.target, "__name__", "") in ("tag_activation_checkpoint", "wrap_with_set_grad_enabled"):
            bodies = (each for each in node.all_input_nodes if each.op == "get_attr")
            yield from _traced_graphs(getattr(module, next(bodies).target))


def keep_attention_whole(module: fx.GraphModule) -> None:
    """Have a graph from Dynamo or `torch.export` call our op in the place of PyTorch's function."""
    functions = torch.nn.functional.scaled_dot_product_attention, torch.ops.aten.scaled_dot_product_attention.default
    for each in _traced_graphs(module):
        for node in each.graph.nodes:
            if node.op == "call_function" and node.target in functions and _can_replace(node):
                node.args = _example(node).dtype, axis_order(_example(node)), *node.args
                node.target = _attend
        each.recompile()
