"""Einstein summation, as matrix products taken from left to right."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from .creation import iota
from .products import matmul
from .reductions import sum
from .shapes import broadcast_shapes
from .value import Value
from .views import expand, gather, permute, reshape, squeeze, transpose


class _Term(NamedTuple):
    value: Value
    labels: list[str]  # a letter for each axis; an ellipsis's axes are numbered from its end

    def summed(self, kept: set[str]) -> _Term:
        axes = [axis for axis, label in enumerate(self.labels) if label not in kept]
        return _Term(sum(self.value, axes), [label for label in self.labels if label in kept]) if axes else self

    def size(self, label: str) -> int:
        return self.value.shape[self.labels.index(label)]

    def ordered(self, labels: Sequence[str]) -> Value:
        return permute(self.value, [self.labels.index(label) for label in labels])


def einsum(equation: str, *operands: Value) -> Value:
    inputs, arrow, output = equation.replace(" ", "").partition("->")
    if len(texts := inputs.split(",")) != len(operands):
        raise ValueError(f'the equation "{equation}" has {len(texts)} terms, but there are {len(operands)} operands')
    terms = [
        _Term(x, _labels(text, x.rank - len(text.replace("...", "")))) for text, x in zip(texts, operands, strict=True)
    ]
    if any(len(term.labels) != term.value.rank for term in terms):
        raise ValueError(f'the equation "{equation}" does not fit the ranks of {list(operands)}')
    used = [label for term in terms for label in term.labels]
    if not arrow:
        output = "..." + "".join(sorted(label for label in used if label.isalpha() and used.count(label) == 1))
    wanted = _labels(output, len({label for label in used if not label.isalpha()}))
    if len(set(wanted) & set(used)) != len(wanted):
        raise ValueError(f'the result of "{equation}" must name axes of the operands, each once')

    result, *rest = map(_diagonal, terms)
    while rest:
        other = rest.pop(0)
        result = _contract(result, other, {*wanted, *(label for term in rest for label in term.labels)})
    return result.summed(set(wanted)).ordered(wanted)


def _labels(text: str, ellipsis_rank: int) -> list[str]:
    if not (match := re.fullmatch(r"([a-zA-Z]*)(\.\.\.)?([a-zA-Z]*)", text)):
        raise ValueError(f'the term "{text}" must be letters, with at most one ellipsis')
    return [*match[1], *(map(str, range(ellipsis_rank, 0, -1)) if match[2] else ()), *match[3]]


def _diagonal(term: _Term) -> _Term:
    """The term with each label once."""
    x, labels = term.value, list(term.labels)
    for axis in reversed(range(x.rank)):
        if (first := labels.index(labels[axis])) != axis:
            if x.shape[first] != x.shape[axis]:
                raise ValueError(f"the axes labelled {labels[axis]} of {term.value} must have one size")
            x = squeeze(gather(x, iota(x.builder, x.shape[first], first, x.rank), axis), axis)
            del labels[axis]
    return _Term(x, labels)


def _contract(a: _Term, b: _Term, kept: set[str]) -> _Term:
    a, b = a.summed(kept | set(b.labels)), b.summed(kept | set(a.labels))
    batch = [label for label in a.labels if label in b.labels and label in kept]
    inner = [label for label in a.labels if label in b.labels and label not in kept]
    rows = [label for label in a.labels if label not in b.labels]
    columns = [label for label in b.labels if label not in a.labels]
    depth = broadcast_shapes(tuple(map(a.size, inner)), tuple(map(b.size, inner)))

    def matrices(term: _Term, outer: list[str]) -> Value:
        x = expand(term.ordered(batch + outer + inner), depth)
        return reshape(x, (*x.shape[: len(batch)], math.prod(map(term.size, outer)), math.prod(depth)))

    left, right = matrices(a, rows), transpose(matrices(b, columns))
    product = matmul(left, right) if inner else left * right
    shape = (*product.shape[:-2], *map(a.size, rows), *map(b.size, columns))
    return _Term(reshape(product, shape), batch + rows + columns)
