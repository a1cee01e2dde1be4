"""Causal depthwise convolution on raw addresses: x [batch, dim, seq_len], weight [dim, kernel_size], bias [dim]."""

from __future__ import annotations

import functools
import math
from typing import Any

from ._compiled_module import Buffer, data_type, heur_mode, tensor
from ._handles import open_device, shared_handle
from ._pygraph import pygraph

_TYPE_CODES = {0: data_type.FLOAT, 2: data_type.HALF, 9: data_type.BFLOAT16}  # cudnnDataType_t
_ACTIVATION_CODES = {0: "identity", 1: "silu"}


def _packed(declared: tensor, name: str, *dims: int) -> tensor:
    strides = [math.prod(dims[axis + 1 :]) for axis in range(len(dims))]
    return declared.set_name(name).set_output(True).set_dim(dims).set_stride(strides)


@functools.lru_cache(maxsize=256)
def _graph(
    device: str,
    sizes: tuple[int, int, int, int],
    element_type: data_type,
    activation: str,
    has_bias: bool,
    gradient_type: data_type | None = None,
) -> pygraph:
    """The forward graph (x, weight, bias -> y), or with `gradient_type` the backward (and dy -> dx, dweight, dbias)."""
    batch, dim, seq_len, kernel_size = sizes
    graph = pygraph("causal_conv1d", element_type, data_type.FLOAT, data_type.FLOAT, shared_handle(device))
    x = _packed(graph.tensor([], []), "x", batch, dim, seq_len)
    weight = _packed(graph.tensor([], []), "weight", dim, kernel_size)
    bias = _packed(graph.tensor([], []), "bias", dim) if has_bias else None
    if gradient_type is None:
        _packed(graph.causal_conv1d(x, weight, bias, activation), "y", batch, dim, seq_len)
    else:
        dx, dweight, dbias = graph.causal_conv1d_backward(graph.tensor_like(x, "dy"), x, weight, bias, activation)
        _packed(dx, "dx", batch, dim, seq_len)
        _packed(dweight, "dweight", dim, kernel_size).set_data_type(gradient_type)
        if has_bias:
            _packed(dbias, "dbias", dim).set_data_type(gradient_type)
    graph.build([heur_mode.A])
    return graph


def _decode(codes: dict[int, Any], code: int, role: str) -> Any:
    if code not in codes:
        raise ValueError(f"{role} must be one of {sorted(codes)}, not {code}")
    return codes[code]


def _launch(
    stream: int,
    addresses: dict[str, int],
    sizes: tuple[int, int, int, int],
    type_code: int,
    activation_code: int,
    gradient_type: data_type | None = None,
) -> None:
    handle = open_device()
    handle.stream = stream
    graph = _graph(
        f"cuda:{handle.device_index}" if handle.is_cuda else "cpu",
        sizes,
        _decode(_TYPE_CODES, type_code, "data_type"),
        _decode(_ACTIVATION_CODES, activation_code, "activation"),
        addresses["bias"] != 0,
        gradient_type,
    )
    workspace = Buffer(handle, graph.get_workspace_size())
    graph._graph.execute(handle, addresses, workspace.address, None, None)


def causal_conv1d_forward(
    stream: int,
    x: int,
    weight: int,
    bias: int,
    out: int,
    batch: int,
    dim: int,
    seq_len: int,
    kernel_size: int,
    data_type: int,
    activation: int,
) -> None:
    """Run on the current device. Types: 0 float32, 2 float16, 9 bfloat16. Activations: 0 identity, 1 SiLU."""
    addresses = {"x": x, "weight": weight, "bias": bias, "y": out}
    _launch(stream, addresses, (batch, dim, seq_len, kernel_size), data_type, activation)


def causal_conv1d_backward(
    stream: int,
    x: int,
    weight: int,
    bias: int,
    dy: int,
    dx: int,
    dweight: int,
    dbias: int,
    batch: int,
    dim: int,
    seq_len: int,
    kernel_size: int,
    data_type: int,
    dw_data_type: int,
    activation: int,
) -> None:
    """The gradients of `causal_conv1d_forward`; `dweight` and `dbias` are of `dw_data_type`."""
    addresses = {"x": x, "weight": weight, "bias": bias, "dy": dy, "dx": dx, "dweight": dweight, "dbias": dbias}
    gradient_type = _decode(_TYPE_CODES, dw_data_type, "dw_data_type")
    _launch(stream, addresses, (batch, dim, seq_len, kernel_size), data_type, activation, gradient_type)
