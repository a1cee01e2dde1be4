"""Sampling along an axis. `positions` has the rank of `x`, and size 1 on the other axes. The edge repeats."""

from __future__ import annotations

import functools
import math
import operator

from .elementwise import abs, clip, convert, floor, logical_and, maximum, where
from .types import INT64, compute_type
from .value import Value
from .views import gather


def sample(x: Value, axis: int, positions: Value) -> Value:
    """The elements at whole positions."""
    return gather(x, convert(clip(positions, 0, x.shape[axis] - 1), INT64), axis)


def _cubic(distance: Value, a: float) -> Value:
    """Keys's kernel."""
    near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
    far = (((distance - 5) * distance + 8) * distance - 4) * a
    return where(distance <= 1, near, where(distance < 2, far, 0))


def interpolate(
    x: Value,
    axis: int,
    positions: Value,
    cubic_coefficient: float | None = None,
    stretch: float = 1,
    should_skip_outside: bool = False,
) -> Value:
    """Linear or cubic interpolation. To shrink without aliasing, stretch the kernel by the inverse of the scale."""
    reach = math.ceil(stretch * (1 if cubic_coefficient is None else 2))
    taps = [floor(positions) + offset for offset in range(1 - reach, reach + 1)]
    weights = []
    for tap in taps:
        distance = abs(tap - positions) / stretch
        weight = maximum(1 - distance, 0) if cubic_coefficient is None else _cubic(distance, cubic_coefficient)
        weights.append(where(logical_and(tap >= 0, tap < x.shape[axis]), weight, 0) if should_skip_outside else weight)
    if should_skip_outside or stretch != 1:
        total = functools.reduce(operator.add, weights)
        weights = [weight / total for weight in weights]
    terms = (
        sample(x, axis, tap) * convert(weight, compute_type(x.dtype)) for tap, weight in zip(taps, weights, strict=True)
    )
    return convert(functools.reduce(operator.add, terms), x.dtype)
