"""How each ATen op is said in the shared lowerings. Importing a family's module enters its rules in the table."""

from . import (  # noqa: F401
    activations,
    attention,
    counters,
    elementwise,
    indexing,
    norms,
    products,
    random,
    reductions,
    shapes,
    transformer,
)
from .table import RULES, Call, Context, Unsupported

__all__ = ["RULES", "Call", "Context", "Unsupported"]
