"""Normalisations. `epsilon` and `momentum` are tensors of one element; inv_variance is 1 / sqrt(variance + epsilon).

The statistics are None unless the phase is TRAINING.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .._compiled_module import data_type, norm_forward_phase, tensor
from .base import NOT_SET, Nodes, Ports, Tensors, expect


def _forward(phase: norm_forward_phase, epsilon: tensor | None, **inputs: tensor | None) -> dict[str, Any]:
    return {
        "forward_phase": expect(norm_forward_phase, phase, "norm_forward_phase"),
        "inputs": {"EPSILON": expect(tensor, epsilon, "epsilon"), **inputs},
    }


def _saved(mean: tensor | None, inv_variance: tensor | None) -> Ports:
    return {"MEAN": mean, "INV_VARIANCE": inv_variance}


def _running(mean: tensor | None, variance: tensor | None, momentum: tensor | None) -> Ports:
    return {"PREV_RUNNING_MEAN": mean, "PREV_RUNNING_VAR": variance, "MOMENTUM": momentum}


class Norms(Nodes):
    def layernorm(
        self,
        norm_forward_phase: norm_forward_phase,
        input: tensor,
        scale: tensor,
        bias: tensor | None,
        epsilon: tensor,
        compute_data_type: data_type = NOT_SET,
        name: str = "",
    ) -> Tensors:
        """[y, mean, inv_variance], over the dims on which `scale` is not 1."""
        return self._add(
            "layernorm", [input, scale, bias], compute_data_type, name, **_forward(norm_forward_phase, epsilon)
        )

    def adalayernorm(
        self,
        norm_forward_phase: norm_forward_phase,
        input: tensor,
        scale: tensor,
        bias: tensor | None = None,
        epsilon: tensor | None = None,
        compute_data_type: data_type = NOT_SET,
        name: str = "",
    ) -> Tensors:
        """[y, mean, inv_variance]: a layer norm with a scale and bias for each batch. `epsilon` is required."""
        return self._add(
            "adalayernorm", [input, scale, bias], compute_data_type, name, **_forward(norm_forward_phase, epsilon)
        )

    def rmsnorm(
        self,
        norm_forward_phase: norm_forward_phase,
        input: tensor,
        scale: tensor,
        bias: tensor | None = None,
        epsilon: tensor | None = None,
        compute_data_type: data_type = NOT_SET,
        name: str = "",
    ) -> Tensors:
        """[y, inv_variance]: a layer norm that takes the mean to be 0. `epsilon` is required."""
        return self._add(
            "rmsnorm", [input, scale], compute_data_type, name, **_forward(norm_forward_phase, epsilon, BIAS=bias)
        )

    def instancenorm(
        self,
        norm_forward_phase: norm_forward_phase,
        input: tensor,
        scale: tensor | None,
        bias: tensor | None,
        epsilon: tensor,
        compute_data_type: data_type = NOT_SET,
        name: str = "",
    ) -> Tensors:
        """[y, mean, inv_variance], over the spatial dims of input [N, C, ...]."""
        return self._add(
            "instancenorm", [input, scale, bias], compute_data_type, name, **_forward(norm_forward_phase, epsilon)
        )

    def group_norm(
        self,
        norm_forward_phase: norm_forward_phase,
        input: tensor,
        scale: tensor | None,
        bias: tensor | None,
        epsilon: tensor,
        group_count: int,
        compute_data_type: data_type = NOT_SET,
        name: str = "",
    ) -> Tensors:
        """[y, mean, inv_variance], over the spatial dims and each group of channels of input [N, C, ...]."""
        return self._add(
            "group_norm",
            [input, scale, bias],
            compute_data_type,
            name,
            group_count=group_count,
            **_forward(norm_forward_phase, epsilon),
        )

    def layernorm_backward(
        self,
        grad: tensor,
        input: tensor,
        scale: tensor,
        mean: tensor,
        inv_variance: tensor,
        compute_data_type: data_type = NOT_SET,
        name: str = "",
    ) -> Tensors:
        """[dx, dscale, dbias] of `layernorm`."""
        return self._add(
            "layernorm_backward", [grad, input, scale], compute_data_type, name, inputs=_saved(mean, inv_variance)
        )

    def adalayernorm_backward(
        self,
        grad: tensor,
        input: tensor,
        scale: tensor,
        mean: tensor,
        inv_variance: tensor,
        compute_data_type: data_type = NOT_SET,
        name: str = "",
    ) -> Tensors:
        """[dx, dscale, dbias] of `adalayernorm`."""
        return self._add(
            "adalayernorm_backward", [grad, input, scale], compute_data_type, name, inputs=_saved(mean, inv_variance)
        )

    def rmsnorm_backward(
        self,
        grad: tensor,
        input: tensor,
        scale: tensor,
        inv_variance: tensor,
        has_dbias: bool,
        compute_data_type: data_type = NOT_SET,
        name: str = "",
    ) -> Tensors:
        """[dx, dscale, dbias] of `rmsnorm`."""
        return self._add(
            "rmsnorm_backward", [grad, input, scale, inv_variance], compute_data_type, name, has_dbias=has_dbias
        )

    def instancenorm_backward(
        self,
        grad: tensor,
        input: tensor,
        scale: tensor,
        mean: tensor | None = None,
        inv_variance: tensor | None = None,
        compute_data_type: data_type = NOT_SET,
        name: str = "",
    ) -> Tensors:
        """[dx, dscale, dbias] of `instancenorm`."""
        return self._add(
            "instancenorm_backward", [grad, input, scale], compute_data_type, name, inputs=_saved(mean, inv_variance)
        )

    def batchnorm(
        self,
        input: tensor,
        scale: tensor,
        bias: tensor,
        in_running_mean: tensor | None,
        in_running_var: tensor | None,
        epsilon: tensor,
        momentum: tensor | None,
        peer_stats: Sequence[tensor] = (),
        compute_data_type: data_type = NOT_SET,
        name: str = "",
    ) -> Tensors:
        """[y, mean, inv_variance, next_running_mean, next_running_var], over every dim but the channels."""
        inputs = {"EPSILON": epsilon, **_running(in_running_mean, in_running_var, momentum)}
        return self._add(
            "batchnorm", [input, scale, bias], compute_data_type, name, inputs=inputs, extra_inputs=peer_stats
        )

    def batchnorm_inference(
        self,
        input: tensor,
        mean: tensor,
        inv_variance: tensor,
        scale: tensor,
        bias: tensor,
        compute_data_type: data_type = NOT_SET,
        name: str = "",
    ) -> tensor:
        """(input - mean) * inv_variance * scale + bias."""
        return self._add_one("batchnorm_inference", [input, mean, inv_variance, scale, bias], compute_data_type, name)

    def batchnorm_backward(
        self,
        grad: tensor,
        input: tensor,
        scale: tensor,
        mean: tensor,
        inv_variance: tensor,
        peer_stats: Sequence[tensor] = (),
        compute_data_type: data_type = NOT_SET,
        name: str = "",
    ) -> Tensors:
        """[dx, dscale, dbias] of `batchnorm`."""
        saved = _saved(mean, inv_variance)
        return self._add(
            "batchnorm_backward", [grad, input, scale], compute_data_type, name, inputs=saved, extra_inputs=peer_stats
        )

    def genstats(self, input: tensor, compute_data_type: data_type = NOT_SET, name: str = "") -> Tensors:
        """[sum, sq_sum] of each channel: the first part of a batch norm."""
        return self._add("genstats", [input], compute_data_type, name)

    def bn_finalize(
        self,
        sum: tensor,
        sq_sum: tensor,
        scale: tensor,
        bias: tensor,
        epsilon: tensor,
        accum_count: tensor,
        in_running_mean: tensor | None = None,
        in_running_var: tensor | None = None,
        momentum: tensor | None = None,
        compute_data_type: data_type = NOT_SET,
        name: str = "",
    ) -> Tensors:
        """[eq_scale, eq_bias, mean, inv_variance, next_running_mean, next_running_var] from the sums of `genstats`."""
        operands = [sum, sq_sum, scale, bias, epsilon, accum_count]
        return self._add(
            "bn_finalize", operands, compute_data_type, name, inputs=_running(in_running_mean, in_running_var, momentum)
        )

    def dbn_weight(
        self,
        grad: tensor,
        input: tensor,
        mean: tensor,
        inv_variance: tensor,
        scale: tensor,
        compute_data_type: data_type = NOT_SET,
        name: str = "",
    ) -> Tensors:
        """[dscale, dbias, eq_scale_dy, eq_scale_x, eq_bias], so that dx = eq_scale_dy grad + eq_scale_x x + eq_bias."""
        return self._add("dbn_weight", [grad, input, mean, inv_variance, scale], compute_data_type, name)
