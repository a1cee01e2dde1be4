"""From a `ModelProto` to a `Graph`, finding on the way all that is not supported."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError
from onnx import AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto, ValueInfoProto, defs, helper

from .._compiled_module import data_type
from .errors import UnsupportedModelError
from .graph import Graph, Node, Port
from .operators import has_operator
from .tensors import ONNX_TYPES, element_type, read_tensor

OLDEST_OPSET, NEWEST_OPSET = 9, 28
_MOST_NESTED_CALLS = 40
_TYPE_ATTRIBUTES = ("to", "dtype", "output_dtype")

Source = ModelProto | bytes | str | os.PathLike[str]


def read_model(source: Source) -> Graph:
    """Nothing in the result keeps the proto alive."""
    path = None if isinstance(source, ModelProto | bytes) else Path(source).absolute()
    model = source if isinstance(source, ModelProto) else _parse(source)
    functions = {(each.domain, each.name, each.overload): each.SerializeToString() for each in model.functions}
    reader = _Reader(path, functions, _opsets(model))
    ports = {}
    for info in [*model.graph.output, *model.graph.input]:
        with reader.noting_refusals():
            ports[info.name] = _port(info)
    graph = reader.graph(model.graph)
    reader.raise_refusals()
    return replace(graph, ports={name: ports[name] for name in graph.inputs})


def _parse(source: bytes | str | os.PathLike[str]) -> ModelProto:
    label = "the data" if isinstance(source, bytes) else os.fspath(source)
    try:
        model = onnx.load_model_from_string(source if isinstance(source, bytes) else Path(source).read_bytes())
    except DecodeError as error:
        raise ValueError(f"{label} is not an ONNX model, or is cut short: {error}") from None
    if not model.graph.output:
        raise ValueError(f"{label} is not an ONNX model: it has no graph with outputs")
    return model


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


def _opsets(owner: ModelProto | FunctionProto) -> dict[str, int]:
    return {_domain(entry.domain): entry.version for entry in owner.opset_import}


def _port(info: ValueInfoProto) -> Port:
    if (kind := info.type.WhichOneof("value")) not in ("tensor_type", None):
        raise UnsupportedModelError(f"the {kind.replace('_', ' ')}")
    declared = info.type.tensor_type
    dims = [
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param.strip("?") or None
        for dim in declared.shape.dim
    ]
    dtype = element_type(declared.elem_type) if declared.elem_type else data_type.NOT_SET
    return Port(dtype, tuple(dims) if declared.HasField("shape") else None)


@functools.cache
def _schema(op: str, domain: str, opset: int) -> defs.OpSchema:
    """The operator's definition in an opset, if that is a supported one or was still in force in the oldest."""
    label = f"{domain}.{op}" if domain else op
    if not defs.has(op, opset, domain):
        raise UnsupportedModelError(label)
    schema = defs.get_schema(op, opset, domain)
    is_known = opset <= defs.onnx_opset_version() and schema.since_version <= NEWEST_OPSET
    is_outdated = opset < OLDEST_OPSET and defs.get_schema(op, OLDEST_OPSET, domain).since_version > opset
    if not domain and (is_outdated or not is_known):
        raise UnsupportedModelError(f"{label} of opset {opset}")
    return schema


@functools.cache
def _defaults(op: str, domain: str, opset: int) -> dict[str, AttributeProto]:
    attributes = _schema(op, domain, opset).attributes.items()
    return {name: each.default_value for name, each in attributes if each.default_value.type}


def _check(node: Node, schema: defs.OpSchema) -> None:
    if not schema.min_input <= len(node.inputs) <= schema.max_input:
        raise ValueError(f"{node} has {len(node.inputs)} inputs, but needs {schema.min_input} to {schema.max_input}")
    for name, formal in zip(node.inputs, schema.inputs, strict=False):
        if not name and formal.option != defs.OpSchema.FormalParameterOption.Optional:
            raise ValueError(f"{node} lacks its input {formal.name}")
    known = schema.attributes
    if unknown := sorted(node.attributes.keys() - known.keys()):
        raise ValueError(f"{node} has the attribute {unknown[0]}, which the operator lacks in this opset")
    if missing := [name for name, each in known.items() if each.required and name not in node.attributes]:
        raise ValueError(f"{node} lacks the attribute {missing[0]}")


def _likely_port(formal: defs.OpSchema.FormalParameter) -> Port:
    return Port(data_type.FLOAT if "tensor(float)" in formal.types else data_type.INT64, None)


def _fitting(versions: Sequence[int], opset: int) -> int:
    """A body brings its own opset, so a later one serves too."""
    return max((version for version in versions if version <= opset), default=min(versions))


@dataclass
class _Reader:
    path: Path | None
    functions: Mapping[tuple[str, str, str], bytes]
    opsets: Mapping[str, int]
    arguments: Mapping[str, AttributeProto] = field(default_factory=dict)  # of the function whose body is being read
    refusals: set[str] = field(default_factory=set)
    depth: int = 0

    @contextmanager
    def noting_refusals(self) -> Iterator[None]:
        try:
            yield
        except UnsupportedModelError as error:
            self.refusals.add(str(error))

    def raise_refusals(self) -> None:
        if self.refusals:
            raise UnsupportedModelError(f"opgraph does not support {', '.join(sorted(self.refusals))}")

    def graph(self, proto: GraphProto) -> Graph:
        graph = Graph([each.name for each in proto.input], [each.name for each in proto.output], self.nodes(proto.node))
        if proto.sparse_initializer:
            self.refusals.add("sparse initializers")
        for tensor in proto.initializer:
            with self.noting_refusals():
                element_type(tensor.data_type)
            if not self.refusals:
                graph.initializers[tensor.name] = read_tensor(tensor, self.path)
        return graph

    def nodes(self, protos: Sequence[NodeProto]) -> list[Node]:
        nodes = []
        for proto in protos:
            with self.noting_refusals():
                nodes.append(self.node(proto))
        return nodes

    def node(self, proto: NodeProto) -> Node:
        op, domain = proto.op_type, _domain(proto.domain)
        if not proto.output:
            raise ValueError(f'{op} "{proto.name}" has no outputs')
        node = Node(op, list(proto.input), list(proto.output), name=proto.name)
        given = {
            each.name: self.arguments.get(each.ref_attr_name) if each.ref_attr_name else each
            for each in proto.attribute
        }
        attributes = {name: each for name, each in given.items() if each is not None}
        if function := self.functions.get((proto.domain, op, proto.overload)):
            return replace(node, body=self.fixed_body(function, attributes))

        opset = self.opsets.get(domain, 0)
        if not domain and not opset:
            raise ValueError(f"{node} is a standard operator, but the model imports no standard opset")
        schema = _schema(op, domain, opset)
        attributes = _defaults(op, domain, opset) | attributes
        node.version = schema.since_version
        node.attributes = {name: self.attribute(name, each) for name, each in attributes.items()}
        _check(node, schema)
        if not domain and has_operator(node):
            return node
        if versions := schema.context_dependent_function_opset_versions:  # type: ignore[attr-defined]
            return replace(node, body=self.typed_body(schema, _fitting(versions, opset), node, attributes))
        if versions := schema.function_opset_versions:  # type: ignore[attr-defined]
            function = schema.get_function_with_opset_version(_fitting(versions, opset))  # type: ignore[attr-defined]
            return replace(node, body=self.fixed_body(function, attributes))
        raise UnsupportedModelError(f"{domain}.{op}" if domain else op)

    def attribute(self, name: str, proto: AttributeProto) -> Any:
        value = helper.get_attribute_value(proto)
        if proto.type == AttributeProto.TENSOR:
            return read_tensor(value, self.path)
        if proto.type == AttributeProto.GRAPH:
            return self.graph(value)
        if proto.type == AttributeProto.SPARSE_TENSOR:
            raise UnsupportedModelError("sparse constants")
        if name in _TYPE_ATTRIBUTES and proto.type == AttributeProto.INT:
            with self.noting_refusals():
                return element_type(value) if value else None
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    def body(self, serialized: bytes, arguments: Mapping[str, AttributeProto]) -> Graph:
        function = FunctionProto.FromString(serialized)
        if self.depth == _MOST_NESTED_CALLS:
            raise ValueError(f"the function {function.name} calls itself, or is more than {self.depth} calls deep")
        arguments = {each.name: each for each in function.attribute_proto} | dict(arguments)
        inner = replace(self, opsets={**self.opsets, **_opsets(function)}, arguments=arguments, depth=self.depth + 1)
        return Graph(list(function.input), list(function.output), inner.nodes(function.node))

    def fixed_body(self, function: bytes, arguments: Mapping[str, AttributeProto]) -> Callable[[object], Graph]:
        graph = self.body(function, arguments)
        return lambda _operands: graph

    def typed_body(
        self, schema: defs.OpSchema, opset: int, node: Node, attributes: Mapping[str, AttributeProto]
    ) -> Callable[[Sequence[Port | None]], Graph]:
        """A body that the schema writes for the types and shapes of the inputs."""
        proto = helper.make_node(node.op, node.inputs, node.outputs, domain=schema.domain)
        for name, attribute in attributes.items():
            proto.attribute.append(attribute)
            proto.attribute[-1].name = name
        write = schema.get_context_dependent_function_with_opset_version  # type: ignore[attr-defined]

        def body(operands: Sequence[Port | None]) -> Graph:
            reader = replace(self, arguments={}, refusals=set())
            protos = [
                helper.make_tensor_type_proto(ONNX_TYPES[each.dtype], each.shape) if each else onnx.TypeProto()
                for each in operands
            ]
            function = write(opset, proto.SerializeToString(), [each.SerializeToString() for each in protos])
            if not function:
                raise ValueError("ONNX has no body for these inputs")
            graph = reader.body(function, {each.name: each for each in proto.attribute})
            reader.raise_refusals()
            return graph

        try:  # on likely inputs, to name the operator now if its body is not supported
            body(
                [
                    _likely_port(formal) if name else None
                    for name, formal in zip(node.inputs, schema.inputs, strict=False)
                ]
            )
        except UnsupportedModelError:
            raise UnsupportedModelError(node.op) from None
        except (ValueError, RuntimeError):
            pass  # the body depends on the shapes
        return body
