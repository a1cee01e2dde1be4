"""A model as plain Python, read once and lowered for each set of shapes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from .._compiled_module import data_type
from .tensors import Array

Signature = Mapping[str, tuple[tuple[int, ...], data_type]]  # shapes and types by name


@dataclass
class Node:
    op: str
    inputs: list[str] = field(default_factory=list)  # "" stands for an optional one that is left out
    outputs: list[str] = field(default_factory=lambda: ["result"])
    attributes: dict[str, Any] = field(default_factory=dict)  # with the defaults of the operator's schema
    version: int = 0  # the opset that last changed the operator
    name: str = ""
    body: Callable[[Sequence[Port | None]], Graph] | None = None  # of a function, for its inputs
    whole_inputs: Mapping[int, str] = field(default_factory=dict)  # the formal names of those that take no floats

    @property
    def label(self) -> str:
        return self.name or self.outputs[0]

    def __str__(self) -> str:
        return f'{self.op} "{self.label}"'


@dataclass
class Graph:
    inputs: list[str]
    outputs: list[str]
    nodes: list[Node]
    initializers: dict[str, Array] = field(default_factory=dict)
    ports: dict[str, Port] = field(default_factory=dict)  # the inputs as a model declares them

    @property
    def required_ports(self) -> dict[str, Port]:
        """The inputs that have no initializer."""
        return {name: port for name, port in self.ports.items() if name not in self.initializers}


@dataclass(frozen=True)
class Port:
    """An input. A dim is a size, a name, or None for any size; the shape is None for any rank."""

    dtype: data_type
    shape: tuple[int | str | None, ...] | None
