"""ONNX's element types, and its tensors as NumPy arrays."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from .._compiled_module import data_type
from .errors import UnsupportedModelError

Array: TypeAlias = NDArray[Any]

_TYPES = {
    TensorProto.BOOL: data_type.BOOLEAN,
    TensorProto.INT4: data_type.INT4,
    TensorProto.INT8: data_type.INT8,
    TensorProto.INT16: data_type.INT16,
    TensorProto.INT32: data_type.INT32,
    TensorProto.INT64: data_type.INT64,
    TensorProto.UINT8: data_type.UINT8,
    TensorProto.UINT16: data_type.UINT16,
    TensorProto.UINT32: data_type.UINT32,
    TensorProto.FLOAT4E2M1: data_type.FP4_E2M1,
    TensorProto.FLOAT8E4M3FN: data_type.FP8_E4M3,
    TensorProto.FLOAT8E5M2: data_type.FP8_E5M2,
    TensorProto.FLOAT8E8M0: data_type.FP8_E8M0,
    TensorProto.FLOAT16: data_type.HALF,
    TensorProto.BFLOAT16: data_type.BFLOAT16,
    TensorProto.FLOAT: data_type.FLOAT,
    TensorProto.DOUBLE: data_type.DOUBLE,
}
ONNX_TYPES = {dtype: code for code, dtype in _TYPES.items()}
NUMPY_TYPES = {dtype: helper.tensor_dtype_to_np_dtype(code) for code, dtype in _TYPES.items()}
_TYPES_OF_ARRAYS = {numpy_type: dtype for dtype, numpy_type in NUMPY_TYPES.items()}

# NumPy gives each element of these a byte, where ONNX's files and opgraph's buffers hold two in one.
PACKED_TYPES = (data_type.INT4, data_type.FP4_E2M1)


def element_type(code: int) -> data_type:
    """The type that a `TensorProto.DataType` stands for."""
    if code not in _TYPES:
        name = TensorProto.DataType.Name(code) if code in TensorProto.DataType.values() else code
        raise UnsupportedModelError(f"the type {name}")
    return _TYPES[code]  # type: ignore[index]


def type_of(array: Array) -> data_type:
    return _TYPES_OF_ARRAYS[array.dtype]


def host_copy(array: Any, dtype: data_type) -> Array:
    """A small array of any library, on any device."""
    return np.array(array.tolist(), NUMPY_TYPES[dtype]).reshape(array.shape)


def to_buffer(array: Array) -> Array:
    """The elements as an aligned, row-major buffer: the array itself, if it is one."""
    array = np.asarray(array, order="C") if array.flags.aligned else array.copy(order="C")
    if type_of(array) not in PACKED_TYPES:
        return array
    codes = np.pad(array.reshape(-1).view(np.uint8) & 0xF, (0, array.size % 2))
    packed: Array = codes[0::2] | codes[1::2] << 4
    return packed


def from_buffer(buffer: Array, shape: tuple[int, ...], dtype: data_type) -> Array:
    """The reverse of `to_buffer`, also for a buffer of plain bytes."""
    if dtype in PACKED_TYPES:
        buffer = np.stack([buffer & 0xF, buffer >> 4], axis=-1).reshape(-1)[: math.prod(shape)]
    return buffer.view(NUMPY_TYPES[dtype]).reshape(shape)


def read_tensor(tensor: TensorProto, model_path: Path | None) -> Array:
    dtype = element_type(tensor.data_type)
    try:
        if tensor.data_location != TensorProto.EXTERNAL:
            return numpy_helper.to_array(tensor)
        return _read_external(tensor, dtype, model_path)
    except (OSError, ValueError) as error:
        raise ValueError(f'the tensor "{tensor.name}" cannot be read: {error}') from None


def _read_external(tensor: TensorProto, dtype: data_type, model_path: Path | None) -> Array:
    fields = {entry.key: entry.value for entry in tensor.external_data}
    path = _external_file(fields.get("location", ""), model_path)
    count = math.prod(tensor.dims)
    byte_size = (count + 1) // 2 if dtype in PACKED_TYPES else count * NUMPY_TYPES[dtype].itemsize
    offset, length = int(fields.get("offset", 0)), int(fields.get("length", byte_size))
    if length != byte_size or min(offset, *tensor.dims, 0) < 0 or offset + byte_size > path.stat().st_size:
        raise ValueError(
            f"it needs {byte_size} bytes, but has {length} from byte {offset} of {path}, of {path.stat().st_size} bytes"
        )
    return from_buffer(np.fromfile(path, np.uint8, byte_size, offset=offset), tuple(tensor.dims), dtype)


def _external_file(location: str, model_path: Path | None) -> Path:
    """A model may name no file outside its folder. A link may also lead beside the model's own link, as in a cache."""
    if model_path is None:
        raise ValueError(f'its data is in "{location}": pass the path of the model, so that the file can be found')
    path = (model_path.parent / location).resolve()
    is_inside = path.is_relative_to(model_path.parent.resolve()) or path.parent == model_path.resolve().parent
    if Path(location).is_absolute() or ".." in Path(location).parts or not is_inside:
        raise ValueError(f'its data is in "{location}", which is outside the folder of the model')
    if not path.is_file():
        raise ValueError(f"its data is in {path}, which is not a file")
    return path
