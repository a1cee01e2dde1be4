"""Replays a plan as a CUDA graph, on the caller's own buffers.

A CUDA graph holds addresses, and PyTorch's allocator soon hands out the same ones call after call. So there is a graph
for each set of addresses that recurs. Outputs are then ordinary tensors that no later call touches, and inputs are read
and written where they lie. Only where the addresses keep changing, as when every output is kept, are the buffers that
move copied to and from fixed ones.
"""

from __future__ import annotations

import enum
import math
import threading
from collections.abc import Sequence

import torch

from .._arrays import extent
from .._recent import Recent
from ._launch import Launch
from ._recording import Recording, record

Tensors = Sequence[torch.Tensor]

_GRAPH_LIMIT = 32
_SIGHTINGS_BEFORE_CAPTURE = 2
_MISSES_BEFORE_STAGING = 8
_STAGED_BYTE_LIMIT = 32 << 20  # copying more would take longer than launching the kernels one by one


class Access(enum.Flag):
    """What a call does with a buffer's contents."""

    SCRATCH = 0
    READ = enum.auto()
    WRITE = enum.auto()


def _span(x: torch.Tensor) -> torch.Tensor:
    """The memory from a tensor's first element to its last, which can be copied even if its elements overlap."""
    return x.as_strided([extent(x.shape, x.stride())], [1])


def _staging_cost(x: torch.Tensor, access: Access) -> float:
    """The bytes of a stand-in. None can serve a tensor that is written and has gaps, since others may lie in them."""
    span = _span(x)
    return math.inf if Access.WRITE in access and span.numel() > x.numel() else span.nbytes


def _copy(targets: Tensors, sources: Tensors) -> None:
    if targets:
        torch._foreach_copy_(targets, sources)


class Replayer:
    """Does what `launch` does, for tensors whose dims and strides never change."""

    def __init__(self, launch: Launch, accesses: Sequence[Access]) -> None:
        self._launch, self._accesses, self._device = launch, accesses, launch.device
        self._graphs: Recent[tuple[int, ...], Recording] = Recent(_GRAPH_LIMIT)
        self._sightings: Recent[tuple[int, ...], int] = Recent(4 * _GRAPH_LIMIT)
        self._miss_count = 0  # since the last replay on the caller's own buffers
        self._last_addresses: tuple[int, ...] = ()
        self._moving: set[int] = set()  # the positions whose address has changed in those misses
        self._moving_byte_size = 0.0
        self._stand_ins: dict[tuple[int, int], torch.Tensor] = {}  # by stream and position
        self._lock = threading.Lock()

    def __call__(self, tensors: Tensors) -> None:
        if torch.cuda.is_current_stream_capturing():
            self._launch(tensors)
            return
        addresses = tuple(map(torch.Tensor.data_ptr, tensors))
        with self._lock:
            if self._replay(tensors, addresses):
                self._miss_count = 0
                return
            self._note_miss(tensors, addresses)
            if self._miss_count > _MISSES_BEFORE_STAGING and self._moving_byte_size <= _STAGED_BYTE_LIMIT:
                self._stage(tensors, addresses)
            else:
                self._launch(tensors)

    def _replay(self, tensors: Tensors, addresses: tuple[int, ...]) -> bool:
        """Replay the graph for these addresses, unless they are still too new to have one."""
        if (graph := self._graphs.get(addresses)) is None:
            sightings = self._sightings.get(addresses) or 0
            if sightings < _SIGHTINGS_BEFORE_CAPTURE:
                self._sightings.put(addresses, sightings + 1)
                return False
            self._graphs.put(addresses, graph := record(self._launch, tensors))
        graph.replay()
        return True

    def _note_miss(self, tensors: Tensors, addresses: tuple[int, ...]) -> None:
        if self._miss_count == 0:
            self._moving, self._moving_byte_size = set(), 0
        elif self._moving_byte_size <= _STAGED_BYTE_LIMIT:
            for position, (new, old) in enumerate(zip(addresses, self._last_addresses, strict=True)):
                if new != old and position not in self._moving:
                    self._moving.add(position)
                    self._moving_byte_size += _staging_cost(tensors[position], self._accesses[position])
        self._miss_count += 1
        self._last_addresses = addresses

    def _stage(self, tensors: Tensors, addresses: tuple[int, ...]) -> None:
        """Run with a fixed stand-in for each buffer that moves."""
        copied = [position for position in self._moving if self._accesses[position]]
        spans = {position: _span(tensors[position]) for position in copied}
        stream = torch.cuda.current_stream(self._device).cuda_stream
        fixed, fixed_addresses = list(tensors), list(addresses)
        for position in self._moving:
            if (stream, position) not in self._stand_ins:
                with torch.inference_mode(False):
                    self._stand_ins[stream, position] = torch.empty_like(_span(tensors[position]))
            stand_in = self._stand_ins[stream, position]
            fixed[position] = stand_in.as_strided(tensors[position].shape, tensors[position].stride())
            fixed_addresses[position] = stand_in.data_ptr()

        read = [position for position in copied if Access.READ in self._accesses[position]]
        written = [position for position in copied if Access.WRITE in self._accesses[position]]
        _copy([self._stand_ins[stream, position] for position in read], [spans[position] for position in read])
        if not self._replay(fixed, tuple(fixed_addresses)):
            self._launch(fixed)
        _copy([spans[position] for position in written], [self._stand_ins[stream, position] for position in written])
