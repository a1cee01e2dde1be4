"""Causal depthwise convolution on raw addresses: x [batch, dim, seq_len], weight [dim, kernel_size], bias [dim]."""

from __future__ import annotations

from typing import Any

from ._compiled_module import CausalConv1d, Handle, data_type, pointwise_mode
from ._handles import open_device

_TYPE_CODES = {0: data_type.FLOAT, 2: data_type.HALF, 9: data_type.BFLOAT16}  # cudnnDataType_t
_ACTIVATION_CODES = {0: pointwise_mode.IDENTITY, 1: pointwise_mode.SWISH_FWD}


def _decode(codes: dict[int, Any], code: int, role: str) -> Any:
    if code not in codes:
        raise ValueError(f"{role} must be one of {sorted(codes)}, not {code}")
    return codes[code]


def _prepare(
    stream: int, sizes: tuple[int, int, int, int], type_code: int, activation_code: int
) -> tuple[CausalConv1d, Handle]:
    handle = open_device()
    handle.stream = stream
    element_type = _decode(_TYPE_CODES, type_code, "data_type")
    return CausalConv1d(*sizes, element_type, _decode(_ACTIVATION_CODES, activation_code, "activation")), handle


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
    convolution, handle = _prepare(stream, (batch, dim, seq_len, kernel_size), data_type, activation)
    convolution.forward(handle, [x, weight, bias, out])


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
    convolution, handle = _prepare(stream, (batch, dim, seq_len, kernel_size), data_type, activation)
    gradient_type = _decode(_TYPE_CODES, dw_data_type, "dw_data_type")
    convolution.backward(handle, [x, weight, bias, dy, dx, dweight, dbias], gradient_type)
