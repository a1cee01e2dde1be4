"""What the PyTorch operators share: a graph for each configuration, declared from the tensors of its first call."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, TypeAlias

import torch

from ._arrays import TorchArrays
from ._compiled_module import data_type, heur_mode, tensor
from ._handles import shared_handle
from ._pygraph import pygraph

Cache: TypeAlias = dict[Hashable, pygraph]
# Takes the graph, its inputs by name, and the options. Returns a result for each output, in order.
Declare: TypeAlias = Callable[..., Sequence[tensor | None]]

_CACHE_LIMIT = 256


def _build(
    declare: Declare, options: Sequence[Hashable], inputs: Mapping[str, Any], outputs: Mapping[str, Any], device: str
) -> pygraph:
    has_doubles = any(x.dtype == torch.float64 for x in inputs.values())
    precise = data_type.DOUBLE if has_doubles else data_type.FLOAT
    graph = pygraph(intermediate_data_type=precise, compute_data_type=precise, handle=shared_handle(device))
    declared = {name: graph.tensor(x.shape, x.stride(), x.dtype, name=name) for name, x in inputs.items()}
    results = [result for result in declare(graph, declared, *options) if result is not None]
    for result, (name, x) in zip(results, outputs.items(), strict=True):
        result.set_output(True).set_name(name).set_dim(x.shape).set_stride(x.stride()).set_data_type(x.dtype)
    graph.build([heur_mode.A])
    return graph


def run_cached(
    cache: Cache, declare: Declare, options: Sequence[Hashable], inputs: Mapping[str, Any], outputs: Mapping[str, Any]
) -> None:
    """Fill `outputs` from `inputs` on the current stream. Entries that are None are left out."""
    inputs = {name: x for name, x in inputs.items() if x is not None}
    outputs = {name: x for name, x in outputs.items() if x is not None}
    pack = inputs | outputs
    device = str(next(iter(outputs.values())).device)
    key = (device, *options, *((name, x.shape, x.stride(), x.dtype) for name, x in pack.items()))
    if (graph := cache.get(key)) is None:
        graph = cache[key] = _build(declare, options, inputs, outputs, device)
        if len(cache) > _CACHE_LIMIT:
            cache.pop(next(iter(cache)), None)
    TorchArrays(graph._handle).execute(graph._graph, pack)


def check_devices(operator: str, **tensors: Any) -> None:
    """Raise ValueError unless the tensors that are given share the CPU or one GPU."""
    devices = {name: x.device for name, x in tensors.items() if x is not None}
    first = next(iter(devices.values()))
    if first.type not in ("cpu", "cuda") or any(device != first for device in devices.values()):
        places = ", ".join(f"{name} is on {device}" for name, device in devices.items())
        raise ValueError(f"{operator}: the tensors must all be on the CPU or on one CUDA device, but {places}")
