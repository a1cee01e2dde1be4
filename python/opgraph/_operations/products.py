"""Matrix products, convolutions, and the block scales of their operands."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

from .._compiled_module import convolution_mode, data_type, moe_grouped_matmul_mode, pointwise_mode, tensor
from .base import NOT_SET, Nodes, Tensors, expect

_Method = TypeVar("_Method", bound=Callable[..., Any])
_ACTIVATIONS = {"identity": pointwise_mode.IDENTITY, "silu": pointwise_mode.SWISH_FWD}


def _window(
    padding: Sequence[int],
    pre_padding: Sequence[int] | None,
    post_padding: Sequence[int] | None,
    stride: Sequence[int],
    dilation: Sequence[int],
    mode: convolution_mode,
) -> dict[str, Any]:
    if len(padding) and (pre_padding is not None or post_padding is not None):
        raise TypeError("a convolution takes padding, or pre_padding and post_padding, but not both")
    return {
        "pre_padding": padding if pre_padding is None else pre_padding,
        "post_padding": padding if post_padding is None else post_padding,
        "stride": stride,
        "dilation": dilation,
        "math_mode": expect(convolution_mode, mode, "convolution_mode"),
    }


def _with_two_forms(method: _Method) -> _Method:
    """Lets a convolution also take `pre_padding, post_padding` by position, in the place of `padding`."""

    @functools.wraps(method)
    def either_form(*args: Any, **kwargs: Any) -> Any:
        operands, rest = args[:3], args[3:]
        list_count = sum(hasattr(value, "__len__") for value in rest[:4])
        if list_count + ("stride" in kwargs) + ("dilation" in kwargs) == 4:
            return method(*operands, (), *rest[2:], pre_padding=rest[0], post_padding=rest[1], **kwargs)
        return method(*args, **kwargs)

    return cast(_Method, either_form)


def _activation(name: str) -> pointwise_mode:
    if name not in _ACTIVATIONS:
        raise ValueError(f'activation must be "identity" or "silu", not {name!r}')
    return _ACTIVATIONS[name]


class Products(Nodes):
    def matmul(
        self,
        A: tensor,
        B: tensor,
        compute_data_type: data_type = NOT_SET,
        padding: float = 0.0,
        name: str = "",
        *,
        m_override: tensor | None = None,
        n_override: tensor | None = None,
        k_override: tensor | None = None,
    ) -> tensor:
        """A [..., M, K] times B [..., K, N]. The overrides give each batch smaller sizes, beyond which is `padding`."""
        overrides = {"M_override": m_override, "N_override": n_override, "K_override": k_override}
        return self._add_one("matmul", [A, B], compute_data_type, name, inputs=overrides, padding=padding)

    def moe_grouped_matmul(
        self,
        token: tensor,
        weight: tensor,
        first_token_offset: tensor,
        token_index: tensor | None = None,
        token_ks: tensor | None = None,
        mode: moe_grouped_matmul_mode = moe_grouped_matmul_mode.NONE,
        compute_data_type: data_type = data_type.FLOAT,
        top_k: int = 0,
        name: str = "",
    ) -> tensor:
        """Multiply each group of the rows of token [1, T, K] by its expert's matrix in weight [E, K, N]."""
        operands = [token, weight, first_token_offset, token_index, token_ks]
        expect(moe_grouped_matmul_mode, mode, "moe_grouped_matmul: mode")
        return self._add_one("moe_grouped_matmul", operands, compute_data_type, name, mode=mode, top_k=top_k)

    def moe_grouped_matmul_bwd(
        self,
        doutput: tensor,
        token: tensor,
        first_token_offset: tensor,
        compute_data_type: data_type = data_type.FLOAT,
        name: str = "",
    ) -> tensor:
        """The gradient of `moe_grouped_matmul` for its weight."""
        return self._add_one("moe_grouped_matmul_bwd", [doutput, token, first_token_offset], compute_data_type, name)

    @_with_two_forms
    def conv_fprop(
        self,
        image: tensor,
        weight: tensor,
        padding: Sequence[int] = (),
        stride: Sequence[int] = (),
        dilation: Sequence[int] = (),
        convolution_mode: convolution_mode = convolution_mode.CROSS_CORRELATION,
        compute_data_type: data_type = NOT_SET,
        name: str = "",
        *,
        pre_padding: Sequence[int] | None = None,
        post_padding: Sequence[int] | None = None,
    ) -> tensor:
        """Convolve image [N, C, ...] with weight [K, C / groups, ...]. Each list has an entry for each spatial dim."""
        window = _window(padding, pre_padding, post_padding, stride, dilation, convolution_mode)
        return self._add_one("conv_fprop", [image, weight], compute_data_type, name, **window)

    @_with_two_forms
    def conv_dgrad(
        self,
        loss: tensor,
        filter: tensor,
        padding: Sequence[int] = (),
        stride: Sequence[int] = (),
        dilation: Sequence[int] = (),
        convolution_mode: convolution_mode = convolution_mode.CROSS_CORRELATION,
        compute_data_type: data_type = NOT_SET,
        name: str = "",
        *,
        pre_padding: Sequence[int] | None = None,
        post_padding: Sequence[int] | None = None,
    ) -> tensor:
        """The gradient of `conv_fprop` for its image. The caller sets its dims."""
        window = _window(padding, pre_padding, post_padding, stride, dilation, convolution_mode)
        return self._add_one("conv_dgrad", [loss, filter], compute_data_type, name, **window)

    @_with_two_forms
    def conv_wgrad(
        self,
        image: tensor,
        loss: tensor,
        padding: Sequence[int] = (),
        stride: Sequence[int] = (),
        dilation: Sequence[int] = (),
        convolution_mode: convolution_mode = convolution_mode.CROSS_CORRELATION,
        compute_data_type: data_type = NOT_SET,
        name: str = "",
        *,
        pre_padding: Sequence[int] | None = None,
        post_padding: Sequence[int] | None = None,
    ) -> tensor:
        """The gradient of `conv_fprop` for its weight. The caller sets its dims."""
        window = _window(padding, pre_padding, post_padding, stride, dilation, convolution_mode)
        return self._add_one("conv_wgrad", [loss, image], compute_data_type, name, **window)

    def causal_conv1d(
        self,
        input: tensor,
        weight: tensor,
        bias: tensor | None = None,
        activation: str = "identity",
        compute_data_type: data_type = NOT_SET,
        name: str = "",
    ) -> tensor:
        """Filter each channel of input [B, D, L] over its past with weight [D, K]; then "identity" or "silu"."""
        return self._add_one(
            "causal_conv1d", [input, weight, bias], compute_data_type, name, activation=_activation(activation)
        )

    def causal_conv1d_backward(
        self,
        loss: tensor,
        input: tensor,
        weight: tensor,
        bias: tensor | None = None,
        activation: str = "identity",
        compute_data_type: data_type = NOT_SET,
        name: str = "",
    ) -> Tensors:
        """[dx, dweight, dbias] of `causal_conv1d`."""
        operands = [loss, input, weight, bias]
        return self._add(
            "causal_conv1d_backward", operands, compute_data_type, name, activation=_activation(activation)
        )

    def block_scale_quantize(
        self,
        input: tensor,
        block_size: int,
        axis: int | None = None,
        transpose: bool = False,
        compute_data_type: data_type = NOT_SET,
        name: str = "",
    ) -> Tensors:
        """[y, scale]: the input divided by one scale for each block along `axis`, by default the last."""
        return self._add(
            "block_scale_quantize",
            [input],
            compute_data_type,
            name,
            block_size=block_size,
            axis=axis,
            transpose=transpose,
        )

    def block_scale_dequantize(
        self,
        input: tensor,
        descale: tensor,
        block_size: Sequence[int],
        is_negative_scale: bool = False,
        compute_data_type: data_type = NOT_SET,
        name: str = "",
    ) -> tensor:
        """The input times the scale of its block. `block_size` is for the trailing dims."""
        return self._add_one(
            "block_scale_dequantize",
            [input, descale],
            compute_data_type,
            name,
            block_size=block_size,
            is_negative_scale=is_negative_scale,
        )
