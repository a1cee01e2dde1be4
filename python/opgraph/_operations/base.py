"""The one way in which an operation's method reaches the library."""

from __future__ import annotations

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from .._compiled_module import Graph, data_type, tensor

if TYPE_CHECKING:
    from .._pygraph import pygraph

NOT_SET = data_type.NOT_SET

# An entry is None where that result was not asked for. To say so in the type would make every caller check.
Tensors: TypeAlias = list[Any]
Ports: TypeAlias = Mapping[str, tensor | None]
ScoreModifier: TypeAlias = Callable[["pygraph", tensor], tensor]
_Value = TypeVar("_Value")


def expect(kind: type[_Value], value: object, role: str) -> _Value:
    """`value`, or a TypeError that names its role."""
    if not isinstance(value, kind):
        given = f"{type(value).__module__}.{type(value).__name__}".removeprefix("builtins.")
        raise TypeError(f"{role} must be of type {kind.__name__}, not {given}")
    return value


def _setting(value: Any, role: str) -> int | float | list[int]:
    try:
        if hasattr(value, "__len__"):
            return [operator.index(item) for item in value]
        return operator.index(value) if hasattr(value, "__index__") else float(value)
    except TypeError:
        raise TypeError(f"{role} must be a number or a sequence of integers, not {value!r}") from None


def _connected(ports: Ports | None, operation: str) -> dict[str, tensor]:
    items = (ports or {}).items()
    return {port: expect(tensor, value, f"{operation}: {port}") for port, value in items if value is not None}


class Nodes(ABC):
    _graph: Graph
    _node_engines = ""
    _node_name = ""

    @abstractmethod
    def _adopt(self, modifier: ScoreModifier) -> Callable[[Graph, tensor], tensor]:
        """A score modifier in the form in which the library calls it."""

    def _add(
        self,
        operation: str,
        operands: Sequence[tensor | None],
        compute_data_type: data_type,
        name: str,
        *,
        inputs: Ports | None = None,
        outputs: Ports | None = None,
        extra_inputs: Sequence[tensor] = (),
        score_mod: ScoreModifier | None = None,
        score_mod_bprop: ScoreModifier | None = None,
        **settings: Any,
    ) -> Tensors:
        """Call a method of the C++ `Graph`. Ports and settings have their names in JSON; None leaves one out."""
        for position, operand in enumerate([*operands, *extra_inputs]):
            if operand is not None:
                expect(tensor, operand, f"{operation}: operand {position}")
        return self._graph.add_node(
            operation,
            list(operands),
            expect(data_type, compute_data_type, f"{operation}: compute_data_type"),
            expect(str, name, f"{operation}: name") or self._node_name,
            self._node_engines,
            _connected(inputs, operation),
            _connected(outputs, operation),
            list(extra_inputs),
            {key: _setting(value, f"{operation}: {key}") for key, value in settings.items() if value is not None},
            self._adopt(score_mod) if score_mod is not None else None,
            self._adopt(score_mod_bprop) if score_mod_bprop is not None else None,
        )

    def _add_one(
        self, operation: str, operands: Sequence[tensor | None], compute_data_type: data_type, name: str, **rest: Any
    ) -> tensor:
        result: tensor = self._add(operation, operands, compute_data_type, name, **rest)[0]
        return result
