"""Matrix products."""

from __future__ import annotations

from .._compiled_module import data_type
from .elementwise import cast
from .shapes import broadcast_shapes
from .types import compute_type, is_float
from .value import Value, result_type
from .views import squeeze, transpose, unsqueeze


def matmul(a: Value, b: Value, dtype: data_type | None = None) -> Value:
    """As in NumPy: batch axes broadcast, and a vector is a row on the left and a column on the right."""
    if a.rank == 0 or b.rank == 0 or a.shape[-1] != b.shape[-min(b.rank, 2)]:
        raise ValueError(f"{a} cannot be multiplied by {b}")
    if a.rank == 1:
        return squeeze(matmul(unsqueeze(a, 0), b, dtype), -min(b.rank, 2))
    if b.rank == 1:
        return squeeze(matmul(a, unsqueeze(b, 1), dtype), -1)
    dtype = dtype or result_type(a, b)
    compute = compute_type(dtype)
    shape = (*broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1])
    made = a.builder.graph.matmul(a.tensor, b.tensor, compute)
    return cast(a.builder.result(made, shape, dtype if is_float(dtype) else compute), dtype)


def linear(x: Value, weight: Value, bias: Value | None = None) -> Value:
    """x [..., K] times the transpose of weight [N, K], plus bias [N]."""
    product = matmul(x, transpose(weight))
    return product if bias is None else product + bias
