"""Decides which nodes of an ATen graph run on opgraph, and why the others do not."""

from __future__ import annotations

from typing import Any

import torch
from torch import fx

from .._handles import shared_handle
from .._pygraph import pygraph
from ..datatypes import _library_type
from ..lowering import Value
from ._examples import has_known_shape, hint, hinted_layout, is_number, is_packed, tensors_of
from ._partition import is_item
from ._translation import Translation, attribute
from .rules import RULES, Unsupported

aten = torch.ops.aten

COPY_BACK = aten.copy_.default  # AOTAutograd ends a graph with one for each input that the model mutates

# FP8 is left out because PyTorch's casts to it do not saturate.
_DTYPES = {torch.float16, torch.bfloat16, torch.float32, torch.float64}
_DTYPES |= {torch.bool, torch.int8, torch.uint8, torch.int16, torch.int32, torch.int64}
_FILLS = {aten.scalar_tensor.default, aten.full.default, aten.zeros.default, aten.ones.default}


def _is_view(node: fx.Node) -> bool:
    return bool(node.target.is_view) or node.target is aten._unsafe_view.default


def _is_addressed(node: fx.Node) -> bool:
    return any("as_strided" in str(user.target) for user in node.users)


class Support:
    """Sorts the nodes into those that opgraph computes, the free ones of `Partition`, and those left to PyTorch."""

    def __init__(self, graph: fx.Graph) -> None:
        self.lowered: dict[fx.Node, torch.device] = {}
        self.free: set[fx.Node] = set()
        self.refused: dict[fx.Node, str] = {}
        self._constants: set[fx.Node] = set()  # one number throughout, which serves any device
        for node in graph.nodes:
            if node.op == "get_attr":
                self._sort_attribute(node)
            elif node.op == "call_function":
                self._sort_call(node)

    def _sort_attribute(self, node: fx.Node) -> None:
        x = attribute(node)
        if isinstance(x, torch.Tensor) and x.numel() <= 1 and x.dtype in _DTYPES:
            self._constants.add(node)
            self.free.add(node)

    def _sort_call(self, node: fx.Node) -> None:
        operands = node.all_input_nodes
        if is_item(node):
            if operands[0] in self.free:
                self.free.add(node)
            elif operands[0] in self.lowered:
                self.lowered[node] = self.lowered[operands[0]]
        elif not hasattr(node.target, "_schema") and all(is_number(each.meta.get("val")) for each in (node, *operands)):
            self.free.add(node)
        else:
            try:
                self._check(node)
                self._accept(node)
            except Unsupported as reason:
                self.refused[node] = str(reason)

    def _accept(self, node: fx.Node) -> None:
        is_constant_copy = node.target is aten.lift_fresh_copy.default and node.args[0] in self._constants
        if node.target in _FILLS or is_constant_copy:
            self._constants.add(node)
        if node in self._constants or _is_view(node) or not tensors_of(node):
            self.free.add(node)
        else:
            self.lowered[node] = tensors_of(node)[0].device

    def _check(self, node: fx.Node) -> None:
        if node.target not in RULES:
            raise Unsupported("opgraph has no rule for it")
        placed = [x for each in (node, *node.all_input_nodes) if each not in self._constants for x in tensors_of(each)]
        for x in placed:
            _check_tensor(x)
        if len(devices := sorted({str(x.device) for x in placed})) > 1:
            raise Unsupported(f"its tensors are on {' and '.join(devices)}")
        if not _is_view(node) and _is_addressed(node) and not all(map(is_packed, tensors_of(node))):
            raise Unsupported("as_strided needs the gaps in its result")
        if node.target is COPY_BACK and node.args[0].op != "placeholder":
            raise Unsupported("it writes to a view")
        _rehearse(node)


def _check_tensor(x: torch.Tensor) -> None:
    if x.device.type not in ("cpu", "cuda"):
        raise Unsupported(f"a tensor is on {x.device}")
    if x.dtype not in _DTYPES:
        raise Unsupported(f"a tensor is of {x.dtype}")
    if x.layout != torch.strided:
        raise Unsupported(f"a tensor has the layout {x.layout}")
    if x.is_neg():
        raise Unsupported("a tensor is a negated view")
    if not has_known_shape(x):
        raise Unsupported("a shape depends on a tensor's contents")


def _stand_in(translation: Translation, operand: fx.Node) -> Any:
    example = operand.meta.get("val")
    if isinstance(example, torch.Tensor):
        shape, strides = hinted_layout(example)
        return translation.builder.input(shape, _library_type(example.dtype), strides)
    if not is_number(example) or hint(example) is None:
        raise Unsupported("an argument depends on a tensor's contents")
    return hint(example)


def _rehearse(node: fx.Node) -> None:
    """Run a node's rule on a graph of its own, at the traced sizes. What it or the library refuses falls back."""
    translation = Translation(pygraph(handle=shared_handle("cpu")))
    try:
        translation.values = {operand: _stand_in(translation, operand) for operand in node.all_input_nodes}
        translation.add_nodes([node])
        made, examples = translation.values[node], node.meta["val"]
        pairs = zip(made, examples, strict=False) if isinstance(made, list) else [(made, examples)]
        for value, example in pairs:
            if isinstance(example, torch.Tensor):
                _check_result(value, hinted_layout(example)[0])
        if tensors_of(node):
            translation.builder.graph.validate()
    except Unsupported:
        raise
    except Exception as error:  # PyTorch takes many odd arguments, and none should stop a model
        raise Unsupported(f"its rule raises {type(error).__name__}: {error}") from None


def _check_result(value: Value, shape: list[int]) -> None:
    if list(value.shape) != shape:
        raise Unsupported(f"its rule gives the shape {list(value.shape)}, and PyTorch {shape}")
    value.builder.output(value)
