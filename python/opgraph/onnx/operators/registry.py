"""The table of operators, and what each is given."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from ...lowering import Builder, Value
from ..errors import UnsupportedModelError
from ..graph import Node

if TYPE_CHECKING:
    from ..folding import Tensor
    from ..importer import Importer, Operands, Scope


class Call:
    """A node and its operands. `call[0]` is an operand as a value, and `call.attributes["axis"]` an attribute."""

    def __init__(
        self, node: Node, operands: Sequence[Tensor | None], builder: Builder, value: Callable[[Tensor], Value]
    ) -> None:
        self.node, self.attributes, self.version, self.builder = node, node.attributes, node.version, builder
        self._operands, self._value = operands, value

    def __getitem__(self, position: int) -> Value:
        if (value := self.optional(position)) is None:
            raise ValueError(f"its input {position} is missing")
        return value

    def optional(self, position: int) -> Value | None:
        operand = self._operand(position)
        return self._value(operand) if operand else None

    def values(self) -> list[Value]:
        return [self[position] for position in range(len(self._operands))]

    def numbers(self, position: int, attribute: str = "") -> list[Any]:
        """The elements of an operand that decides a shape, or of the attribute that older opsets have in its place."""
        if operand := self._operand(position):
            return list(operand.elements().reshape(-1).tolist())
        return list(self.attributes.get(attribute, []))

    def producer(self, position: int, op: str) -> Call | None:
        """The call that made an operand, if it is of that operator."""
        operand = self._operand(position)
        step = operand.step if operand else None
        return Call(step.node, step.operands, self.builder, self._value) if step and step.node.op == op else None

    def wants(self, position: int) -> bool:
        """Whether the node has that output."""
        return any(self.node.outputs[position : position + 1])

    def choice(self, attribute: str, meanings: dict[Any, _Meaning], default: object = None) -> _Meaning:
        """What the value of an attribute stands for."""
        if (value := self.attributes.get(attribute, default)) not in meanings:
            raise refusal(f"{attribute} = {value!r}")
        return meanings[value]

    def _operand(self, position: int) -> Tensor | None:
        return self._operands[position] if position < len(self._operands) else None


_Meaning = TypeVar("_Meaning")
Rule: TypeAlias = Callable[[Call], Value | Sequence[Value]]
StructuralRule: TypeAlias = Callable[["Importer", Node, "Operands", "Scope"], Sequence["Tensor"]]

_RULES: dict[str, Rule] = {}
_CONDITIONS: dict[str, Callable[[Node], bool]] = {}
STRUCTURAL_RULES: dict[str, StructuralRule] = {}


def operator(*names: str, when: Callable[[Node], bool] | None = None) -> Callable[[Rule], Rule]:
    """Registers how operators are lowered. A node for which `when` is false goes through its function's body."""

    def register(rule: Rule) -> Rule:
        _RULES.update(dict.fromkeys(names, rule))
        _CONDITIONS.update(dict.fromkeys(names, when) if when else {})
        return rule

    return register


def structural(*names: str) -> Callable[[StructuralRule], StructuralRule]:
    """Registers operators that work on the model's tensors, and add no node themselves."""

    def register(rule: StructuralRule) -> StructuralRule:
        STRUCTURAL_RULES.update(dict.fromkeys(names, rule))
        return rule

    return register


def refusal(what: str) -> UnsupportedModelError:
    return UnsupportedModelError(f"opgraph does not support {what}")


def has_operator(node: Node) -> bool:
    return node.op in STRUCTURAL_RULES or (
        node.op in _RULES and (node.op not in _CONDITIONS or _CONDITIONS[node.op](node))
    )


def lower(call: Call) -> Sequence[Value]:
    results = _RULES[call.node.op](call)
    return [results] if isinstance(results, Value) else results


def supported_operators() -> list[str]:
    """The operators that have a rule of their own. Those that ONNX defines as functions of these run too."""
    return sorted(_RULES.keys() | STRUCTURAL_RULES.keys())
