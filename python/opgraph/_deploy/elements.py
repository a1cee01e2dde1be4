"""The element types that a deployed model may have, as C and safetensors name them."""

from __future__ import annotations

from typing import NamedTuple

from .._compiled_module import data_type, tensor


class Element(NamedTuple):
    byte_size: int
    in_c: str  # for a float that C lacks, the integer that holds its bits
    in_safetensors: str


BYTE = Element(1, "uint8_t", "U8")
_ELEMENTS = {
    data_type.DOUBLE: Element(8, "double", "F64"),
    data_type.FLOAT: Element(4, "float", "F32"),
    data_type.HALF: Element(2, "uint16_t", "F16"),
    data_type.BFLOAT16: Element(2, "uint16_t", "BF16"),
    data_type.FP8_E4M3: Element(1, "uint8_t", "F8_E4M3"),
    data_type.FP8_E5M2: Element(1, "uint8_t", "F8_E5M2"),
    data_type.FP8_E8M0: Element(1, "uint8_t", "F8_E8M0"),
    data_type.INT64: Element(8, "int64_t", "I64"),
    data_type.INT32: Element(4, "int32_t", "I32"),
    data_type.INT16: Element(2, "int16_t", "I16"),
    data_type.INT8: Element(1, "int8_t", "I8"),
    data_type.UINT32: Element(4, "uint32_t", "U32"),
    data_type.UINT16: Element(2, "uint16_t", "U16"),
    data_type.UINT8: BYTE,
    data_type.BOOLEAN: Element(1, "uint8_t", "BOOL"),
}


def element_of(argument: tensor) -> Element:
    if (element := _ELEMENTS.get(argument.get_data_type())) is None:
        raise ValueError(
            f"{argument.get_name()!r} is of type {argument.get_data_type().name}, which cannot be deployed"
        )
    return element
