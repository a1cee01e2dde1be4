"""Names that must differ from one another."""

from __future__ import annotations

import itertools
from collections.abc import Container


def unique(name: str, taken: Container[str]) -> str:
    """The name itself, or else the first of NAME_2, NAME_3 and so on that is free."""
    candidates = itertools.chain([name], (f"{name}_{number}" for number in itertools.count(2)))
    return next(candidate for candidate in candidates if candidate not in taken)
