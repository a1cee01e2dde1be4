"""Tensor graphs that run fast on a GPU or a CPU, behind the interface of NVIDIA's cuDNN frontend.

>>> graph = opgraph.pygraph(io_data_type=opgraph.data_type.FLOAT, ...)
>>> a, b = graph.tensor_like(x), graph.tensor_like(w)
>>> y = graph.relu(graph.matmul(a, b)).set_output(True)
>>> graph.run({a: x, b: w})[y]
"""

from __future__ import annotations

import importlib
from types import ModuleType

from . import _compiled_module, datatypes, wrapper
from ._alias import install_as_cudnn
from ._causal_conv1d import causal_conv1d_backward, causal_conv1d_forward
from ._compiled_module import (
    attention_implementation,
    backend_version,
    backend_version_string,
    behavior_note,
    build_plan_policy,
    cache_info,
    convolution_mode,
    create_device_properties,
    create_kernel_cache,
    cuda_device_count,
    cudnnGraphNotSupportedError,
    data_type,
    diagonal_alignment,
    get_last_error_string,
    heur_mode,
    knob,
    knob_type,
    make_nccl_id,
    moe_grouped_matmul_mode,
    norm_forward_phase,
    numerical_note,
    padding_mode,
    pointwise_mode,
    reduction_mode,
    resample_mode,
    reshape_mode,
    rng_distribution,
    scalar_type,
    scatter_mode,
    set_cache_limit,
    tensor,
    tensor_reordering,
    versions,
)
from ._decorators import graph, graph_cache, jit
from ._deploy import c_flags, deploy
from ._handles import (
    create_handle,
    destroy_handle,
    get_communicator,
    get_stream,
    nccl_communicator,
    set_communicator,
    set_stream,
)
from ._optimize import optimize
from ._pygraph import load, pygraph
from .wrapper import Graph

__all__ = [
    "Graph",
    "attention_implementation",
    "backend_version",
    "backend_version_string",
    "behavior_note",
    "build_plan_policy",
    "c_flags",
    "cache_info",
    "causal_conv1d_backward",
    "causal_conv1d_forward",
    "convolution_mode",
    "create_device_properties",
    "create_handle",
    "create_kernel_cache",
    "cuda_device_count",
    "cudnnGraphNotSupportedError",
    "data_type",
    "datatypes",
    "deploy",
    "destroy_handle",
    "diagonal_alignment",
    "get_communicator",
    "get_last_error_string",
    "get_stream",
    "graph",
    "graph_cache",
    "heur_mode",
    "install_as_cudnn",
    "jit",
    "knob",
    "knob_type",
    "load",
    "make_nccl_id",
    "moe_grouped_matmul_mode",
    "nccl_communicator",
    "norm_forward_phase",
    "numerical_note",
    "optimize",
    "padding_mode",
    "pointwise_mode",
    "pygraph",
    "reduction_mode",
    "resample_mode",
    "reshape_mode",
    "rng_distribution",
    "scalar_type",
    "scatter_mode",
    "set_cache_limit",
    "set_communicator",
    "set_stream",
    "tensor",
    "tensor_reordering",
    "versions",
    "wrapper",
]

# The release of the frontend whose interface this is, which programs test for. `versions()` has opgraph's own.
__version__ = _compiled_module.frontend_version


def __getattr__(name: str) -> ModuleType:
    if name in ("ops", "experimental", "torch", "onnx"):  # they import PyTorch or ONNX
        return importlib.import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
