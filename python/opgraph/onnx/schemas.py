"""What the `onnx` package knows of each operator: its versions, attributes and body."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from onnx import AttributeProto, TypeProto, defs, helper
from onnx.shape_inference import InferenceError

from .._compiled_module import data_type
from .errors import UnsupportedModelError
from .graph import Node, Port
from .tensors import ONNX_TYPES

OLDEST_OPSET, NEWEST_OPSET = 9, 29

Attributes = Mapping[str, AttributeProto]
Ports = Sequence[Port | None]


class Schema:
    """An operator's definition in a supported opset, or in an older one if it had not changed by the oldest."""

    def __init__(self, op: str, domain: str, opset: int) -> None:
        self.label, self._opset = f"{domain}.{op}" if domain else op, opset
        if not defs.has(op, opset, domain):
            raise UnsupportedModelError(self.label)
        self._schema: Any = defs.get_schema(op, opset, domain)
        self.version: int = self._schema.since_version
        is_known = opset <= defs.onnx_opset_version() and self.version <= NEWEST_OPSET
        if not domain and (not is_known or defs.get_schema(op, max(opset, OLDEST_OPSET)).since_version > opset):
            raise UnsupportedModelError(f"{op} of opset {opset}")
        self._inputs = self._schema.inputs
        self.whole_inputs = {
            position: formal.name
            for position, formal in enumerate(self._inputs)
            if not any("float" in kind or "double" in kind for kind in formal.types)
        }
        self._attributes: dict[str, Any] = self._schema.attributes
        self.defaults = {name: each.default_value for name, each in self._attributes.items() if each.default_value.type}

    def check(self, node: Node, attributes: Attributes) -> None:
        least, most = self._schema.min_input, self._schema.max_input
        if not least <= len(node.inputs) <= most:
            raise ValueError(f"{node} has {len(node.inputs)} inputs, but needs {least} to {most}")
        for name, formal in zip(node.inputs, self._inputs, strict=False):
            if not name and formal.option != defs.OpSchema.FormalParameterOption.Optional:
                raise ValueError(f"{node} lacks its input {formal.name}")
        for name, attribute in attributes.items():
            if name not in self._attributes:
                raise ValueError(f"{node} has the attribute {name}, which the operator lacks in this opset")
            if attribute.type != (needed := self._attributes[name].type).value:
                given = AttributeProto.AttributeType.Name(attribute.type)
                raise ValueError(f"{node} has an attribute {name} of type {given}, but needs {needed.name}")
        if missing := [name for name, each in self._attributes.items() if each.required and name not in attributes]:
            raise ValueError(f"{node} lacks the attribute {missing[0]}")

    def body(self) -> bytes | None:
        """The serialized function, if the operator has one for all inputs."""
        opset = self._body_opset(self._schema.function_opset_versions)
        return self._schema.get_function_with_opset_version(opset) if opset else None

    def body_writer(self, node: Node, attributes: Attributes) -> Callable[[Ports], bytes] | None:
        """What writes the node's serialized function, if that depends on the types and shapes of its inputs."""
        if not (opset := self._body_opset(self._schema.context_dependent_function_opset_versions)):
            return None
        proto = helper.make_node(node.op, node.inputs, node.outputs, domain=self._schema.domain)
        proto.attribute.extend(attributes.values())

        def write(operands: Ports) -> bytes:
            types = [_type_proto(operand).SerializeToString() for operand in operands]
            try:
                function: bytes = self._schema.get_context_dependent_function_with_opset_version(
                    opset, proto.SerializeToString(), types
                )
            except InferenceError as error:
                raise ValueError(str(error)) from None
            if not function:
                raise ValueError("ONNX has no body for these inputs")
            return function

        return write

    def likely_operands(self, node: Node) -> Ports:
        types = (data_type.FLOAT if "tensor(float)" in formal.types else data_type.INT64 for formal in self._inputs)
        return [Port(dtype, None) if name else None for name, dtype in zip(node.inputs, types, strict=False)]

    def _body_opset(self, opsets: Sequence[int]) -> int:
        """A body brings its own opset, so a later one serves too. 0 if there is none."""
        return max((opset for opset in opsets if opset <= self._opset), default=min(opsets, default=0))


def _type_proto(port: Port | None) -> TypeProto:
    return helper.make_tensor_type_proto(ONNX_TYPES[port.dtype], port.shape) if port else TypeProto()


find_schema = functools.cache(Schema)
