"""ONNX's operators in terms of `opgraph.lowering`. Importing a family's file registers its operators."""

from . import (  # noqa: F401
    attention,
    elementwise,
    indexing,
    norms,
    products,
    quantization,
    reductions,
    resize,
    shapes,
    structure,
    windows,
)
from .registry import STRUCTURAL_RULES, Call, has_operator, lower, supported_operators

__all__ = ["STRUCTURAL_RULES", "Call", "has_operator", "lower", "supported_operators"]
