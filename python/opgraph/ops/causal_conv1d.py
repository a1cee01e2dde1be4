"""Causal depthwise convolution as a PyTorch operator."""

from __future__ import annotations

from typing import Any

import torch

from .._compiled_module import tensor
from .._pygraph import pygraph
from .._torch_graphs import Cache, check_devices, run_cached

_forward_cache: Cache = {}
_backward_cache: Cache = {}


def _declare_forward(graph: pygraph, t: dict[str, tensor], activation: str) -> list[tensor]:
    return [graph.causal_conv1d(t["x"], t["weight"], t.get("bias"), activation)]


def _declare_backward(graph: pygraph, t: dict[str, tensor], activation: str) -> list[tensor]:
    return graph.causal_conv1d_backward(t["dy"], t["x"], t["weight"], t.get("bias"), activation)


def _new_output(x: torch.Tensor, *_: object) -> torch.Tensor:
    return x.new_empty(x.shape)


def _new_gradients(dy: torch.Tensor, x: torch.Tensor, weight: torch.Tensor, *_: object) -> tuple[torch.Tensor, ...]:
    return x.new_empty(x.shape), weight.new_empty(weight.shape), weight.new_empty(weight.shape[0])


def _forward(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None, activation: str) -> torch.Tensor:
    y = _new_output(x)
    run_cached(_forward_cache, _declare_forward, [activation], {"x": x, "weight": weight, "bias": bias}, {"y": y})
    return y


def _backward(
    dy: torch.Tensor, x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None, activation: str
) -> tuple[torch.Tensor, ...]:
    dx, dweight, dbias = _new_gradients(dy, x, weight)
    inputs = {"dy": dy, "x": x, "weight": weight, "bias": bias}
    outputs = {"dx": dx, "dweight": dweight, "dbias": None if bias is None else dbias}
    run_cached(_backward_cache, _declare_backward, [activation], inputs, outputs)
    return dx, dweight, dbias.zero_() if bias is None else dbias


def _save(ctx: Any, inputs: tuple[Any, ...], output: torch.Tensor) -> None:
    *tensors, ctx.activation = inputs
    ctx.save_for_backward(*tensors)


def _differentiate(ctx: Any, dy: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
    x, weight, bias = ctx.saved_tensors
    dx, dweight, dbias = _backward_op(dy, x, weight, bias, ctx.activation)
    return dx, dweight, None if bias is None else dbias, None


_OPERANDS = "Tensor x, Tensor weight, Tensor? bias, str activation"
_forward_op = torch.library.custom_op(
    "opgraph::causal_conv1d", _forward, mutates_args=(), schema=f"({_OPERANDS}) -> Tensor"
)
_backward_op = torch.library.custom_op(
    "opgraph::causal_conv1d_backward",
    _backward,
    mutates_args=(),
    schema=f"(Tensor dy, {_OPERANDS}) -> (Tensor, Tensor, Tensor)",
)
_forward_op.register_fake(_new_output)
_backward_op.register_fake(_new_gradients)
_forward_op.register_autograd(_differentiate, setup_context=_save)


def causal_conv1d(
    x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None, activation: str = "identity"
) -> torch.Tensor:
    """Filter each channel of x [B, D, L] over its past with weight [D, K], add bias [D], then "identity" or "silu"."""
    if activation not in ("identity", "silu"):
        raise ValueError(f'causal_conv1d: activation must be "identity" or "silu", not {activation!r}')
    if x.dim() != 3 or weight.dim() != 2 or weight.shape[0] != x.shape[1]:
        raise ValueError(f"causal_conv1d: x {list(x.shape)} must be [B, D, L], and weight {list(weight.shape)} [D, K]")
    if bias is not None and bias.shape != weight.shape[:1]:
        raise ValueError(f"causal_conv1d: bias {list(bias.shape)} must be [{weight.shape[0]}]")
    check_devices("causal_conv1d", x=x, weight=weight, bias=bias)
    dtypes = [each.dtype for each in (x, weight, bias) if each is not None]
    if not x.is_floating_point() or any(dtype != x.dtype for dtype in dtypes):
        raise TypeError(f"causal_conv1d: x, weight and bias must have one float dtype, but have {dtypes}")
    return _forward_op(x, weight, bias, activation)
