"""The ops that PyTorch rewrites, as it traces, into ops that have rules."""

from __future__ import annotations

import functools
from typing import Any

import torch
from torch._decomp import get_decompositions

from .rules import RULES

_NAMES = """
    addcdiv addcmul addr frac heaviside isneginf isposinf lerp logaddexp linalg_vector_norm nan_to_num nansum std_mean
    xlogy eye roll index_fill _unsafe_masked_index pixel_shuffle pixel_unshuffle channel_shuffle im2col

    celu glu glu_backward hardshrink softshrink threshold log_sigmoid_forward log_sigmoid_backward _prelu_kernel
    _prelu_kernel_backward elu_backward hardsigmoid_backward hardswish_backward hardtanh_backward leaky_relu_backward
    mish_backward softplus_backward softshrink_backward

    native_batch_norm native_batch_norm_backward cudnn_batch_norm cudnn_batch_norm_backward _native_batch_norm_legit
    _native_batch_norm_legit_functional native_group_norm_backward _fused_rms_norm_backward _weight_norm_interface

    nll_loss_forward nll_loss2d_forward mse_loss mse_loss_backward smooth_l1_loss smooth_l1_loss_backward huber_loss
    huber_loss_backward binary_cross_entropy binary_cross_entropy_backward binary_cross_entropy_with_logits

    upsample_nearest1d upsample_nearest2d upsample_nearest3d upsample_nearest2d_backward upsample_linear1d
    upsample_bilinear2d upsample_bicubic2d _adaptive_avg_pool2d reflection_pad1d_backward reflection_pad2d_backward
"""


@functools.cache
def decompositions() -> dict[Any, Any]:
    table = get_decompositions([getattr(torch.ops.aten, name) for name in _NAMES.split()])
    return {op: function for op, function in table.items() if op not in RULES}
