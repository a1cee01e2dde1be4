"""Executes a built graph on PyTorch's tensors, stream and generator."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from .._compiled_module import tensor
from .._handles import create_handle, set_stream, shared_handle
from .._pygraph import pygraph


@functools.cache
def _stream_handle(device: torch.device, stream: int) -> int:
    handle = create_handle(device)
    set_stream(handle, stream)
    return handle


def current_handle(device: torch.device) -> int:
    if device.type == "cpu":
        return shared_handle("cpu")
    return _stream_handle(device, torch.cuda.current_stream(device).cuda_stream)


@dataclass
class Launch:
    """Call it with a list of buffers, of which the last is the workspace. A position is a place in that list."""

    graph: pygraph
    device: torch.device
    positions: dict[tensor, int] = field(default_factory=dict)
    # Outputs that are written to temporaries, and then copied to their buffers in one launch for each type.
    deferred: dict[torch.dtype, dict[tensor, int]] = field(default_factory=dict)
    seed: tensor | None = None

    def pack(self, buffers: Sequence[torch.Tensor]) -> dict[tensor, Any]:
        """Of every port but the seed and those that are deferred."""
        return {port: buffers[position].data_ptr() for port, position in self.positions.items()}

    def __call__(self, buffers: Sequence[torch.Tensor]) -> None:
        pack = self.pack(buffers)
        if self.seed is not None:
            pack[self.seed] = torch.empty(1, dtype=torch.int64, device=self.device).random_()
        for group in self.deferred.values():
            pack |= {port: buffers[position].new_empty(buffers[position].shape) for port, position in group.items()}
        self.graph.execute(pack, buffers[-1].data_ptr(), current_handle(self.device))
        for group in self.deferred.values():
            torch._foreach_copy_([buffers[position] for position in group.values()], [pack[port] for port in group])
