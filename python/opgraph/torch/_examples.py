"""What the fake tensors and symbolic numbers of a traced graph say. Nothing here adds a guard."""

from __future__ import annotations

from typing import Any

import torch
from torch import fx

_SYMBOLS = (torch.SymInt, torch.SymFloat, torch.SymBool)


def is_number(example: object) -> bool:
    return isinstance(example, (int, float, *_SYMBOLS))


def hint(number: Any) -> Any:
    """The value that a number had when the graph was traced; None if it depends on a tensor's contents."""
    return number.node.hint if isinstance(number, _SYMBOLS) else number


def hinted_layout(example: torch.Tensor) -> tuple[list[Any], list[Any]]:
    return [hint(size) for size in example.shape], [hint(stride) for stride in example.stride()]


def has_known_shape(example: torch.Tensor) -> bool:
    shape, strides = hinted_layout(example)
    return None not in shape + strides


def is_symbolic(example: object) -> bool:
    """Whether a number, or a tensor's layout, may differ from call to call."""
    parts = [example]
    if isinstance(example, torch.Tensor):
        parts = [*example.shape, *example.stride(), example.storage_offset()]
    return any(isinstance(part, _SYMBOLS) for part in parts)


def tensors_of(node: fx.Node) -> list[torch.Tensor]:
    """The examples of a node's results that are tensors."""
    example = node.meta.get("val")
    results = example if isinstance(example, (list, tuple)) else [example]
    return [each for each in results if isinstance(each, torch.Tensor)]


def axis_order(example: torch.Tensor) -> list[int]:
    """The axes, from the slowest in memory to the fastest."""
    shape, strides = hinted_layout(example)
    return sorted(range(len(shape)), key=lambda axis: (-strides[axis], shape[axis] == 1))


def packed_strides(shape: Any, order: list[int]) -> list[int]:
    strides, stride = [0] * len(order), 1
    for axis in reversed(order):
        strides[axis], stride = stride, stride * max(shape[axis], 1)
    return strides


def is_packed(example: torch.Tensor) -> bool:
    shape, strides = hinted_layout(example)
    needed = packed_strides(shape, axis_order(example))
    has_no_gaps = all(size == 1 or a == b for size, a, b in zip(shape, strides, needed, strict=True))
    return 0 in shape or (has_no_gaps and hint(example.storage_offset()) == 0)
