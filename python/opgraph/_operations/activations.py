"""Activations. Each backward method gives `loss` times the derivative at `input`, the input of the forward one."""

from __future__ import annotations

from .._compiled_module import data_type, tensor
from .base import NOT_SET
from .pointwise import Pointwise


def _clips(
    negative_slope: float | None, lower_clip: float | None = None, upper_clip: float | None = None
) -> dict[str, float | None]:
    return {"relu_lower_clip_slope": negative_slope, "relu_lower_clip": lower_clip, "relu_upper_clip": upper_clip}


class Activations(Pointwise):
    def relu(
        self,
        input: tensor,
        negative_slope: float | None = None,
        lower_clip: float | None = None,
        upper_clip: float | None = None,
        compute_data_type: data_type = NOT_SET,
        name: str = "",
    ) -> tensor:
        """The input clamped to the clips (by default 0 and none), with a slope (by default 0) below the lower one."""
        return self._pointwise(
            "RELU_FWD", [input], compute_data_type, name, **_clips(negative_slope, lower_clip, upper_clip)
        )

    def relu_backward(
        self,
        loss: tensor,
        input: tensor,
        negative_slope: float | None = None,
        lower_clip: float | None = None,
        upper_clip: float | None = None,
        compute_data_type: data_type = NOT_SET,
        name: str = "",
    ) -> tensor:
        """The gradient of `relu`."""
        return self._pointwise(
            "RELU_BWD", [loss, input], compute_data_type, name, **_clips(negative_slope, lower_clip, upper_clip)
        )

    def leaky_relu(
        self, input: tensor, negative_slope: float, compute_data_type: data_type = NOT_SET, name: str = ""
    ) -> tensor:
        """The input, times `negative_slope` where it is negative."""
        return self._pointwise("RELU_FWD", [input], compute_data_type, name, **_clips(negative_slope))

    def leaky_relu_backward(
        self, loss: tensor, input: tensor, negative_slope: float, compute_data_type: data_type = NOT_SET, name: str = ""
    ) -> tensor:
        """The gradient of `leaky_relu`."""
        return self._pointwise("RELU_BWD", [loss, input], compute_data_type, name, **_clips(negative_slope))

    def tanh(self, input: tensor, compute_data_type: data_type = NOT_SET, name: str = "") -> tensor:
        """The hyperbolic tangent."""
        return self._pointwise("TANH_FWD", [input], compute_data_type, name)

    def tanh_backward(
        self, loss: tensor, input: tensor, compute_data_type: data_type = NOT_SET, name: str = ""
    ) -> tensor:
        """The gradient of `tanh`."""
        return self._pointwise("TANH_BWD", [loss, input], compute_data_type, name)

    def sigmoid(self, input: tensor, compute_data_type: data_type = NOT_SET, name: str = "") -> tensor:
        """1 / (1 + exp(-input))."""
        return self._pointwise("SIGMOID_FWD", [input], compute_data_type, name)

    def sigmoid_backward(
        self, loss: tensor, input: tensor, compute_data_type: data_type = NOT_SET, name: str = ""
    ) -> tensor:
        """The gradient of `sigmoid`."""
        return self._pointwise("SIGMOID_BWD", [loss, input], compute_data_type, name)

    def gelu(self, input: tensor, compute_data_type: data_type = NOT_SET, name: str = "") -> tensor:
        """The input times its normal distribution function."""
        return self._pointwise("GELU_FWD", [input], compute_data_type, name)

    def gelu_backward(
        self, loss: tensor, input: tensor, compute_data_type: data_type = NOT_SET, name: str = ""
    ) -> tensor:
        """The gradient of `gelu`."""
        return self._pointwise("GELU_BWD", [loss, input], compute_data_type, name)

    def gelu_approx_tanh(self, input: tensor, compute_data_type: data_type = NOT_SET, name: str = "") -> tensor:
        """GELU, approximated with tanh."""
        return self._pointwise("GELU_APPROX_TANH_FWD", [input], compute_data_type, name)

    def gelu_approx_tanh_backward(
        self, loss: tensor, input: tensor, compute_data_type: data_type = NOT_SET, name: str = ""
    ) -> tensor:
        """The gradient of `gelu_approx_tanh`."""
        return self._pointwise("GELU_APPROX_TANH_BWD", [loss, input], compute_data_type, name)

    def elu(
        self, input: tensor, compute_data_type: data_type = NOT_SET, name: str = "", *, alpha: float | None = None
    ) -> tensor:
        """The input where it is positive, else alpha * (exp(input) - 1). By default alpha is 1."""
        return self._pointwise("ELU_FWD", [input], compute_data_type, name, elu_alpha=alpha)

    def elu_backward(
        self,
        loss: tensor,
        input: tensor,
        compute_data_type: data_type = NOT_SET,
        name: str = "",
        *,
        alpha: float | None = None,
    ) -> tensor:
        """The gradient of `elu`."""
        return self._pointwise("ELU_BWD", [loss, input], compute_data_type, name, elu_alpha=alpha)

    def softplus(
        self, input: tensor, compute_data_type: data_type = NOT_SET, name: str = "", *, beta: float | None = None
    ) -> tensor:
        """log(1 + exp(beta * input)) / beta. By default beta is 1."""
        return self._pointwise("SOFTPLUS_FWD", [input], compute_data_type, name, softplus_beta=beta)

    def softplus_backward(
        self,
        loss: tensor,
        input: tensor,
        compute_data_type: data_type = NOT_SET,
        name: str = "",
        *,
        beta: float | None = None,
    ) -> tensor:
        """The gradient of `softplus`."""
        return self._pointwise("SOFTPLUS_BWD", [loss, input], compute_data_type, name, softplus_beta=beta)

    def swish(
        self, input: tensor, swish_beta: float | None = None, compute_data_type: data_type = NOT_SET, name: str = ""
    ) -> tensor:
        """input * sigmoid(swish_beta * input). By default swish_beta is 1."""
        return self._pointwise("SWISH_FWD", [input], compute_data_type, name, swish_beta=swish_beta)

    def swish_backward(
        self,
        loss: tensor,
        input: tensor,
        compute_data_type: data_type = NOT_SET,
        swish_beta: float | None = None,
        name: str = "",
    ) -> tensor:
        """The gradient of `swish`."""
        return self._pointwise("SWISH_BWD", [loss, input], compute_data_type, name, swish_beta=swish_beta)

    def hard_sigmoid(
        self,
        input: tensor,
        alpha: float | None = None,
        beta: float | None = None,
        compute_data_type: data_type = NOT_SET,
        name: str = "",
    ) -> tensor:
        """clamp(alpha * input + beta, 0, 1). By default alpha is 1/6 and beta 1/2."""
        return self._pointwise(
            "HARD_SIGMOID_FWD", [input], compute_data_type, name, hard_sigmoid_alpha=alpha, hard_sigmoid_beta=beta
        )

    def hard_swish(self, input: tensor, compute_data_type: data_type = NOT_SET, name: str = "") -> tensor:
        """input * hard_sigmoid(input)."""
        return self._pointwise("HARD_SWISH_FWD", [input], compute_data_type, name)
