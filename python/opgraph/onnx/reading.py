"""From a `ModelProto` to a `Graph`, finding on the way all that is not supported."""

from __future__ import annotations

import copy
import itertools
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError
from onnx import AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto, ValueInfoProto, helper

from .._compiled_module import data_type
from .errors import UnsupportedModelError
from .graph import Graph, Node, Port
from .operators import has_operator
from .schemas import Attributes, Ports, find_schema
from .tensors import element_type, read_tensor

_MOST_BYTES = 2**31 - 1
_MOST_NODES = 200_000
_MOST_NESTED_CALLS = 40
_TYPE_ATTRIBUTES = ("to", "dtype", "output_dtype")

Source = ModelProto | bytes | str | os.PathLike[str]


def read_model(source: Source) -> Graph:
    """Nothing in the result keeps the proto alive."""
    if not isinstance(source, ModelProto | bytes | str | os.PathLike):
        raise TypeError(f"an ONNX model is a path, bytes or a ModelProto, not this {type(source).__name__}")
    path = None if isinstance(source, ModelProto | bytes) else Path(source).absolute()
    model = source if isinstance(source, ModelProto) else _parse(source)
    if not model.graph.output:
        raise ValueError(f"{_label(source)} is not an ONNX model: it has no graph with outputs")
    functions = {(each.domain, each.name, each.overload): each.SerializeToString() for each in model.functions}
    reader = _Reader(path, functions, _opsets(model))
    ports = {}
    for info in [*model.graph.output, *model.graph.input]:
        with reader.noting_refusals():
            ports[info.name] = _port(info)
    graph = reader.graph(model.graph)
    reader.raise_refusals()
    return replace(graph, ports={name: ports[name] for name in graph.inputs})


def _label(source: Source) -> str:
    return "the data" if isinstance(source, ModelProto | bytes) else os.fspath(source)


def _parse(source: bytes | str | os.PathLike[str]) -> ModelProto:
    label = _label(source)
    if (len(source) if isinstance(source, bytes) else Path(source).stat().st_size) > _MOST_BYTES:
        raise ValueError(f"{label} is past the 2 GiB that an ONNX file can hold; save its weights as external data")
    try:
        return onnx.load_model_from_string(source if isinstance(source, bytes) else Path(source).read_bytes())
    except DecodeError as error:
        raise ValueError(f"{label} is not an ONNX model, or is cut short: {error}") from None


def _check_names(*names: str | bytes) -> None:
    """Protobuf gives bytes for a string that is not UTF-8."""
    if garbled := [name for name in names if isinstance(name, bytes)]:
        raise ValueError(f"the model is damaged: the name {garbled[0][:64]!r} is not UTF-8")


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


def _opsets(owner: ModelProto | FunctionProto) -> dict[str, int]:
    return {_domain(entry.domain): entry.version for entry in owner.opset_import}


def _port(info: ValueInfoProto) -> Port:
    if (kind := info.type.WhichOneof("value")) not in ("tensor_type", None):
        raise UnsupportedModelError(f"the {kind.replace('_', ' ')}")
    declared = info.type.tensor_type
    _check_names(info.name, *(dim.dim_param for dim in declared.shape.dim))
    dims = [
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param.strip("?") or None
        for dim in declared.shape.dim
    ]
    dtype = element_type(declared.elem_type) if declared.elem_type else data_type.NOT_SET
    return Port(dtype, tuple(dims) if declared.HasField("shape") else None)


@dataclass
class _Reader:
    path: Path | None
    functions: Mapping[tuple[str, str, str], bytes]
    opsets: Mapping[str, int]
    arguments: Attributes = field(default_factory=dict)  # of the function whose body is being read
    refusals: set[str] = field(default_factory=set)
    node_counter: Iterator[int] = field(default_factory=itertools.count)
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
            if next(self.node_counter) == _MOST_NODES:
                raise ValueError(f"the model has more than {_MOST_NODES} nodes, with those of its functions")
            with self.noting_refusals():
                nodes.append(self.node(proto))
        return nodes

    def node(self, proto: NodeProto) -> Node:
        _check_names(proto.op_type, proto.domain, proto.name, *proto.input, *proto.output)
        op, domain = proto.op_type, _domain(proto.domain)
        if not proto.output:
            raise ValueError(f'{op} "{proto.name}" has no outputs')
        node = Node(op, list(proto.input), list(proto.output), name=proto.name)
        attributes = self.attributes_of(proto)
        if function := self.functions.get((proto.domain, op, proto.overload)):
            return replace(node, body=self.fixed_body(function, attributes))

        opset = self.opsets.get(domain, 0)
        if not domain and not opset:
            raise ValueError(f"{node} is a standard operator, but the model imports no standard opset")
        schema = find_schema(op, domain, opset)
        schema.check(node, attributes)
        attributes = schema.defaults | attributes
        node.version, node.whole_inputs = schema.version, schema.whole_inputs
        node.attributes = {name: self.attribute(each) for name, each in attributes.items()}
        if not domain and has_operator(node):
            return node
        if write := schema.body_writer(node, attributes):
            return replace(node, body=self.written_body(write, attributes, schema.likely_operands(node), schema.label))
        if function := schema.body():
            return replace(node, body=self.fixed_body(function, attributes))
        raise UnsupportedModelError(schema.label)

    def attributes_of(self, proto: NodeProto) -> dict[str, AttributeProto]:
        """With the function's arguments in the place of references to them."""
        attributes = {each.name: each for each in proto.attribute if not each.ref_attr_name}
        for each in proto.attribute:
            if each.ref_attr_name in self.arguments:
                attributes[each.name] = copy.copy(self.arguments[each.ref_attr_name])
                attributes[each.name].name = each.name
        return attributes

    def attribute(self, proto: AttributeProto) -> Any:
        value = helper.get_attribute_value(proto)
        if proto.type == AttributeProto.TENSOR:
            return read_tensor(value, self.path)
        if proto.type == AttributeProto.GRAPH:
            return self.graph(value)
        if proto.type == AttributeProto.SPARSE_TENSOR:
            raise UnsupportedModelError("sparse constants")
        if proto.name in _TYPE_ATTRIBUTES and proto.type == AttributeProto.INT:
            with self.noting_refusals():
                return element_type(value) if value else None
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    def body(self, serialized: bytes, arguments: Attributes) -> Graph:
        function = FunctionProto.FromString(serialized)
        if self.depth == _MOST_NESTED_CALLS:
            raise ValueError(f"the function {function.name} calls itself, or is more than {self.depth} calls deep")
        arguments = {each.name: each for each in function.attribute_proto} | dict(arguments)
        inner = replace(self, opsets={**self.opsets, **_opsets(function)}, arguments=arguments, depth=self.depth + 1)
        return Graph(list(function.input), list(function.output), inner.nodes(function.node))

    def fixed_body(self, function: bytes, arguments: Attributes) -> Callable[[object], Graph]:
        graph = self.body(function, arguments)
        return lambda _operands: graph

    def written_body(
        self, write: Callable[[Ports], bytes], arguments: Attributes, likely_operands: Ports, label: str
    ) -> Callable[[Ports], Graph]:
        """A body that is read once the operands are known. One for likely operands shows now if it is supported."""
        copies = copy.deepcopy(arguments)

        def body(operands: Ports) -> Graph:
            reader = replace(self, refusals=set(), node_counter=itertools.count())
            graph = reader.body(write(operands), copies)
            reader.raise_refusals()
            return graph

        try:
            body(likely_operands)
        except UnsupportedModelError:
            raise UnsupportedModelError(label) from None
        except (ValueError, RuntimeError):
            pass  # it needs the shapes
        return body
