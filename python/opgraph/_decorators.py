"""Helpers for programs that declare a graph in a function."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, ParamSpec, TypeVar

from ._compiled_module import data_type, heur_mode, tensor
from ._pygraph import pygraph

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")


@contextmanager
def graph(
    handle: int | None,
    name: str = "cudnn_graph",
    io_data_type: data_type = data_type.HALF,
    intermediate_data_type: data_type = data_type.FLOAT,
    compute_data_type: data_type = data_type.FLOAT,
) -> Iterator[tuple[pygraph, list[tensor]]]:
    """Yield a new graph, and an empty list for the caller's tensors."""
    yield pygraph(name, io_data_type, intermediate_data_type, compute_data_type, handle), []


def jit(
    heur_modes: heur_mode | Sequence[heur_mode] = heur_mode.A, **kwargs: Any
) -> Callable[
    [Callable[_Parameters, tuple[pygraph, Sequence[tensor]]]], Callable[_Parameters, tuple[pygraph, list[int]]]
]:
    """Turn a function that returns a graph and some tensors into one that returns the built graph and their uids."""
    modes = [heur_modes] if isinstance(heur_modes, heur_mode) else list(heur_modes)

    def decorate(
        declare: Callable[_Parameters, tuple[pygraph, Sequence[tensor]]],
    ) -> Callable[_Parameters, tuple[pygraph, list[int]]]:
        @functools.wraps(declare)
        def build(*args: _Parameters.args, **kwargs: _Parameters.kwargs) -> tuple[pygraph, list[int]]:
            declared, tensors = declare(*args, **kwargs)
            if declared.get_execution_plan_count() == 0:
                declared.build(modes)
            return declared, [each.get_uid() for each in tensors]

        return build

    return decorate


def graph_cache(
    key_fn: Callable[..., Hashable], maxsize: int = 256
) -> Callable[[Callable[_Parameters, _Result]], Callable[_Parameters, _Result]]:
    """Remember a function's results by `key_fn` of its arguments. Beyond `maxsize` entries the oldest goes."""

    def decorate(declare: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
        results: dict[Hashable, _Result] = {}

        @functools.wraps(declare)
        def cached(*args: _Parameters.args, **kwargs: _Parameters.kwargs) -> _Result:
            key = key_fn(*args, **kwargs)
            if key in results:
                return results[key]
            result = results[key] = declare(*args, **kwargs)
            if len(results) > maxsize:
                del results[next(iter(results))]
            return result

        return cached

    return decorate
