"""Translation between `data_type` and the dtypes of array libraries. No library is imported until it is needed."""

from __future__ import annotations

import importlib.util
import sys
from typing import Any

from ._compiled_module import data_type

# NumPy (with ml_dtypes), PyTorch, CuPy and JAX agree on these names.
_TYPES = {
    "float16": data_type.HALF,
    "bfloat16": data_type.BFLOAT16,
    "float32": data_type.FLOAT,
    "float64": data_type.DOUBLE,
    "int8": data_type.INT8,
    "int16": data_type.INT16,
    "int32": data_type.INT32,
    "int64": data_type.INT64,
    "uint8": data_type.UINT8,
    "uint16": data_type.UINT16,
    "uint32": data_type.UINT32,
    "bool": data_type.BOOLEAN,
    "float8_e4m3fn": data_type.FP8_E4M3,
    "float8_e5m2": data_type.FP8_E5M2,
    "float8_e8m0fnu": data_type.FP8_E8M0,
    "float4_e2m1fn_x2": data_type.FP4_E2M1,
    "complex64": data_type.COMPLEX_FP32,
    "complex128": data_type.COMPLEX_FP64,
}
_NAMES = {member: name for name, member in _TYPES.items()}


def is_torch_available() -> bool:
    """Whether PyTorch is installed."""
    return "torch" in sys.modules or importlib.util.find_spec("torch") is not None


def _is_instance(value: object, library: str, class_name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(library), class_name, ()))


def _is_torch_tensor(value: object) -> bool:
    return _is_instance(value, "torch", "Tensor")


def _dtype_name(dtype: object) -> str:
    return dtype.__name__ if isinstance(dtype, type) else str(dtype).removeprefix("torch.")


def _element_type(dtype: object) -> data_type:
    """The type of an array library's dtype, or NOT_SET."""
    return _TYPES.get(_dtype_name(dtype), data_type.NOT_SET)


def _is_integral(dtype: object) -> bool:
    return _dtype_name(dtype).startswith(("int", "uint", "bool"))


def _torch_to_cudnn_data_type(dtype: object) -> data_type | None:
    return _TYPES.get(_dtype_name(dtype)) if _is_instance(dtype, "torch", "dtype") else None


def _cudnn_to_torch_data_type(member: data_type) -> Any:
    import torch

    return getattr(torch, _NAMES.get(member, ""), None)


def _library_type(dtype: object) -> data_type:
    """A `data_type` as it is, or the one that matches a dtype."""
    if isinstance(dtype, data_type):
        return dtype
    if (member := _element_type(dtype)) == data_type.NOT_SET:
        raise TypeError(f"{dtype!r} is not a data_type, nor a dtype that has one ({', '.join(_TYPES)})")
    return member
