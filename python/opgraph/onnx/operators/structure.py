"""The operators that need only their operands' shapes or types, or that choose what is lowered."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from ..errors import UnsupportedModelError
from ..graph import Node
from .registry import structural

if TYPE_CHECKING:
    from ..folding import Tensor
    from ..importer import Importer, Operands, Scope

_CONSTANT_TYPES = {"value_float": np.float32, "value_floats": np.float32, "value_int": np.int64, "value_ints": np.int64}


@structural("Constant")
def _constant(importer: Importer, node: Node, operands: Operands, scope: Scope) -> list[Tensor]:
    if len(node.attributes) != 1:
        raise ValueError(f"it needs one value, but has {len(node.attributes)}")
    [(kind, value)] = node.attributes.items()
    if kind != "value" and kind not in _CONSTANT_TYPES:
        raise UnsupportedModelError("opgraph does not support the type STRING")
    return [importer.constant(value if kind == "value" else np.array(value, _CONSTANT_TYPES[kind]), node.outputs[0])]


@structural("Shape")
def _shape(importer: Importer, node: Node, operands: Operands, scope: Scope) -> list[Tensor]:
    dims = operands[0].shape[node.attributes.get("start") : node.attributes.get("end")]
    return [importer.constant(np.array(dims, np.int64))]


@structural("Size")
def _size(importer: Importer, node: Node, operands: Operands, scope: Scope) -> list[Tensor]:
    return [importer.constant(np.array(math.prod(operands[0].shape), np.int64))]


@structural("Identity")
def _identity(importer: Importer, node: Node, operands: Operands, scope: Scope) -> Operands:
    return operands


@structural("Cast", "CastLike")
def _cast(importer: Importer, node: Node, operands: Operands, scope: Scope) -> Sequence[Tensor]:
    x, dtype = operands[0], node.attributes.get("to") or operands[-1].dtype
    if x.dtype is dtype:
        return [x]
    return importer.step(replace(node, op="Cast", attributes=node.attributes | {"to": dtype}), [x])


@structural("If")
def _if(importer: Importer, node: Node, operands: Operands, scope: Scope) -> list[Tensor]:
    return importer.graph(node.attributes["then_branch" if operands[0].elements().item() else "else_branch"], {}, scope)
