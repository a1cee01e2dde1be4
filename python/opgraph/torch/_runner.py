"""Runs a region: finds or builds the plan for each call's shapes and settings."""

from __future__ import annotations

import threading
from collections.abc import Collection, Hashable, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import fx

from .._recent import Recent
from ._examples import is_symbolic, tensors_of
from ._options import Options
from ._partition import Region
from ._plan import Plan
from ._support import COPY_BACK

_PLAN_LIMIT = 256


def _precision_settings(region: Region) -> list[Any]:
    """The objects of `torch.backends` that say whether the region's float32 products may use TF32."""
    settings = set()
    for node in region.nodes if region.device.type == "cuda" else ():
        if any(x.dtype == torch.float32 for x in tensors_of(node)):
            name = getattr(node.target, "_opname", "")
            if name.startswith("convolution"):
                settings.add(torch.backends.cudnn.conv)
            elif name.endswith(("mm", "mv")) or "attention" in name or "transformer" in name:
                settings.add(torch.backends.cuda.matmul)
    return list(settings)


class Runner:
    """`weights` are the inputs whose layout Dynamo guards and whose memory seldom changes: parameters and buffers."""

    def __init__(self, region: Region, weights: Collection[fx.Node], options: Options) -> None:
        self.__name__ = "opgraph_region"  # as the outer graph's code calls it
        self._region, self._options = region, options
        self._settings = _precision_settings(region)
        written = {node.args[0] for node in region.nodes if node.target is COPY_BACK}
        self._numbers, self._varying, self._frozen = [], [], []
        for position, node in enumerate(region.inputs):
            if not tensors_of(node):
                self._numbers.append(position)
            elif node not in weights or is_symbolic(node.meta["val"]):
                self._varying.append(position)
            elif options.freeze and node not in written:
                self._frozen.append(position)
        self._plans: Recent[Hashable, Plan] = Recent(_PLAN_LIMIT)
        self._lock = threading.Lock()

    def __call__(self, *arguments: Any) -> list[torch.Tensor]:
        # The library has one switch for a graph, so every kind of product in it must allow TF32.
        may_use_tf32 = bool(self._settings) and all(each.fp32_precision == "tf32" for each in self._settings)
        frozen = [arguments[position] for position in self._frozen]
        key = (
            may_use_tf32,
            *[arguments[position] for position in self._numbers],
            *[(arguments[position].shape, arguments[position].stride()) for position in self._varying],
            *map(torch.Tensor.data_ptr, frozen),  # one graph serves every instance of a class of module
        )
        if (plan := self._find(key, frozen)) is None:
            with self._lock:
                plan = self._find(key, frozen) or self._build(key, arguments, may_use_tf32)
        return plan(arguments)

    def _find(self, key: Hashable, frozen: Sequence[torch.Tensor]) -> Plan | None:
        plan = self._plans.get(key)
        return None if plan is None or (frozen and plan.is_stale(frozen)) else plan

    def _build(self, key: Hashable, arguments: Sequence[Any], may_use_tf32: bool) -> Plan:
        is_capturing = self._region.device.type == "cuda" and torch.cuda.is_current_stream_capturing()
        if is_capturing and (self._options.tune or self._frozen):
            # Tuning and freezing wait for the device, which a capture cannot. They are left to a later call.
            return Plan(self._region, arguments, replace(self._options, tune=False), may_use_tf32)
        plan = Plan(self._region, arguments, self._options, may_use_tf32)
        if weights := {position: arguments[position] for position in self._frozen}:
            plan.freeze(weights, on_free=lambda: self._plans.discard(key))  # other weights may get the address
        self._plans.put(key, plan)
        if self._options.report is not None:
            self._options.report.graphs.append(plan.graph)
        return plan
