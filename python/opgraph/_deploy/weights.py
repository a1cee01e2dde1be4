"""A model's weights as a safetensors file."""

from __future__ import annotations

import ctypes
import json
import math
import zlib
from collections.abc import Mapping
from typing import Any, BinaryIO

from .._arrays import extent
from .._compiled_module import _get_data_ptr, data_type, tensor
from ..datatypes import _is_torch_tensor
from .elements import BYTE, Element, element_of

METADATA_KEY = "__metadata__"
# How every file that `write_weights` makes begins, after the length of its header.
MARK = b'{"__metadata__":{"producer":"opgraph.deploy"'


def _stored_dims(weight: tensor) -> list[int]:
    """The dims of its memory, slowest first: its own if it is row-major, and one axis if it has gaps or repeats."""
    dims, strides = weight.get_dim(), weight.get_stride()
    long_axes = iter(sorted((axis for axis, dim in enumerate(dims) if dim != 1), key=lambda axis: -strides[axis]))
    order = [axis if dim == 1 else next(long_axes) for axis, dim in enumerate(dims)]
    stored = [dims[axis] for axis in order]
    is_dense = all(dims[axis] == 1 or strides[axis] == math.prod(stored[at + 1 :]) for at, axis in enumerate(order))
    return stored if is_dense else [extent(dims, strides)]


def _stored_form(weight: tensor) -> tuple[Element, list[int]]:
    """Elements of four bits are stored as the bytes that hold them."""
    if weight.get_data_type() in (data_type.INT4, data_type.FP4_E2M1):
        return BYTE, [(math.prod(_stored_dims(weight)) + 1) // 2]
    return element_of(weight), _stored_dims(weight)


def _bytes_of(weight: tensor, array: Any) -> bytes:
    """The memory that the graph would read."""
    element, dims = _stored_form(weight)
    if (count := math.prod(dims)) == 0:
        return b""
    if _is_torch_tensor(array):
        array = array.detach().as_strided([count], [1]).cpu()
    return bytes((ctypes.c_char * (count * element.byte_size)).from_address(_get_data_ptr(array)))


def write_weights(file: BinaryIO, weights: Mapping[str, tuple[tensor, Any]]) -> None:
    """Write each array under its key. The metadata has a checksum for each, which other readers ignore."""
    forms = {key: _stored_form(weight) for key, (weight, _) in weights.items()}
    widest_first = sorted(weights, key=lambda key: -forms[key][0].byte_size)  # so that all are aligned
    metadata = {"producer": "opgraph.deploy"}
    header: dict[str, Any] = {METADATA_KEY: metadata}
    end = 0
    for key in widest_first:
        (element, dims), data = forms[key], _bytes_of(*weights[key])
        start, end = end, end + len(data)
        header[key] = {"dtype": element.in_safetensors, "shape": dims, "data_offsets": [start, end]}
        metadata[f"adler32:{key}"] = str(zlib.adler32(data))
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    file.write(len(text).to_bytes(8, "little") + text)
    for key in widest_first:
        file.write(_bytes_of(*weights[key]))
