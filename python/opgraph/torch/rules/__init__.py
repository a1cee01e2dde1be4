"""How each ATen op is said in the shared lowerings. Importing a family's module enters its rules in the table."""

from . import activations, attention, counters, elementwise, indexing, norms, products, random, reductions, shapes
from .table import RULES, Call, Context, Unsupported

__all__ = [
    "RULES",
    "Call",
    "Context",
    "Unsupported",
    "activations",
    "attention",
    "counters",
    "elementwise",
    "indexing",
    "norms",
    "products",
    "random",
    "reductions",
    "shapes",
]
