"""The table of rules, and what a rule may ask about its call.

A rule takes a `Call` and then the op's arguments as its schema has them, with a `Value` for each tensor. It returns a
value, or a sequence with one for each result. These are then cast to the types that PyTorch gives them.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import torch
from torch import fx

from ..._compiled_module import data_type, tensor
from ...datatypes import _library_type
from ...lowering import Builder, Value
from ...lowering.types import as_element

_Rule = TypeVar("_Rule", bound=Callable[..., Any])

Formula = Callable[..., Value]

RULES: dict[Any, Callable[..., Any]] = {}


class Unsupported(Exception):
    """A rule's reason for leaving one call to PyTorch."""


def overloads(names: str, library: str = "aten") -> list[Any]:
    """The ops with names such as "add.Tensor relu". A bare name is the default overload."""
    parts = (name.partition(".") for name in names.split())
    return [getattr(getattr(getattr(torch.ops, library), op), overload or "default") for op, _, overload in parts]


def rule(names: str, library: str = "aten") -> Callable[[_Rule], _Rule]:
    """Enter a function in the table, for some `overloads`."""

    def decorate(function: _Rule) -> _Rule:
        RULES.update(dict.fromkeys(overloads(names, library), function))
        return function

    return decorate


def enter(formulas: Mapping[str, Formula], apply: Callable[..., Value]) -> None:
    """Enter a family of ops that differ only in a formula, which `apply` gets ahead of a rule's arguments."""
    for names, formula in formulas.items():
        rule(names)(functools.partial(apply, formula))


@dataclass
class Context:
    """What the rules of one graph share."""

    builder: Builder
    reshaped_from: dict[Value, Value] = field(default_factory=dict)
    expanded_from: dict[Value, Value] = field(default_factory=dict)
    counters: dict[Value, range] = field(default_factory=dict)  # the values that run through a range on one axis
    seed: tensor | None = None  # an input, if any op draws random numbers
    draw_count: int = 0

    def unflattened(self, matrix: Value) -> Value:
        """What a matrix was before its leading axes were made one, or else the matrix.

        A linear layer flattens its input and restores its result. Working on the whole spares the planner both views.
        """
        whole = self.reshaped_from.get(matrix, matrix)
        return whole if matrix.rank == 2 < whole.rank and whole.shape[-1] == matrix.shape[-1] else matrix


@dataclass
class Call:
    context: Context
    node: fx.Node

    @property
    def builder(self) -> Builder:
        return self.context.builder

    @property
    def dtype(self) -> data_type:
        """The type of the first result."""
        example = self.node.meta["val"]
        return _library_type((example if isinstance(example, torch.Tensor) else example[0]).dtype)

    def full(self, shape: Sequence[int], number: float) -> Value:
        """A number in that type, converted as PyTorch converts it."""
        return self.builder.full(shape, as_element(number, self.dtype), self.dtype)

    def is_used(self, result: int) -> bool:
        """Whether anything reads one result of an op that has several."""
        return any(user.args[1] == result for user in self.node.users)
