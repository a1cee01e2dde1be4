"""The table of rules, and what a rule may ask about its call.

A rule takes a `Call` and then the op's arguments as its schema has them, with a `Value` for each tensor. It returns a
value, or a sequence with one for each result. These are then cast to the types that PyTorch gives them.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import torch
from torch import fx

from ..._compiled_module import data_type, tensor
from ...datatypes import _library_type
from ...lowering import Builder, Value

_Rule = TypeVar("_Rule", bound=Callable[..., Any])

RULES: dict[Any, Callable[..., Any]] = {}


class Unsupported(Exception):
    """A rule's reason for leaving one call to PyTorch."""


def rule(names: str, library: str = "aten") -> Callable[[_Rule], _Rule]:
    """Enter a function for some overloads, such as "add.Tensor relu". A bare name is the default overload."""

    def enter(function: _Rule) -> _Rule:
        for name in names.split():
            packet, _, overload = name.partition(".")
            RULES[getattr(getattr(getattr(torch.ops, library), packet), overload or "default")] = function
        return function

    return enter


@dataclass
class Context:
    """What the rules of one graph share."""

    builder: Builder
    reshaped_from: dict[Value, Value] = field(default_factory=dict)
    expanded_from: dict[Value, Value] = field(default_factory=dict)
    seed: tensor | None = None  # an input, if any op draws random numbers
    draw_count: int = 0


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

    def is_used(self, result: int) -> bool:
        """Whether anything reads one result of an op that has several."""
        return any(user.args[1] == result for user in self.node.users)
