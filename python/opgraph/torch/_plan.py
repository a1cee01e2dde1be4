"""A region, built for one set of shapes."""

from __future__ import annotations

import functools
import math
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import torch

from .._compiled_module import heur_mode, numerical_note, tensor
from .._handles import create_handle, set_stream, shared_handle
from .._pygraph import pygraph
from ..lowering import Builder, Value
from ._examples import is_symbolic
from ._options import Options
from ._partition import Region
from ._replay import Access, Replayer, Tensors
from ._support import COPY_BACK
from ._translation import Translation

_ALIGNMENT = 16
_LEAST_REPLAYED_NODES = 4  # fewer are launched as quickly as a CUDA graph is

# The library may have to copy an input that a graph overwrites, into memory that slows a CUDA graph down. So on a GPU,
# small inputs such as counters get their new values afterwards, all in one launch.
_LARGEST_DEFERRED_BYTE_SIZE = 16 << 10


@functools.cache
def _stream_handle(device: torch.device, stream: int) -> int:
    handle = create_handle(device)
    set_stream(handle, stream)
    return handle


def _alignment(x: torch.Tensor) -> int:
    """Weights that are mapped from a file may be aligned to less than the allocator's tensors."""
    return math.gcd(x.data_ptr(), _ALIGNMENT)


def _versions(weights: Sequence[torch.Tensor]) -> list[int]:
    try:
        return [x._version for x in weights]
    except RuntimeError:  # an inference tensor counts no changes
        return [0 if x.is_inference() else x._version for x in weights]


class Plan:
    """Call it with tensors that are laid out as `arguments` are, and with the same numbers.

    The buffers of a call are its tensor arguments, then the outputs, then the workspace.
    """

    def __init__(self, region: Region, arguments: Sequence[Any], options: Options, may_use_tf32: bool) -> None:
        self._device = region.device
        is_dynamic = any(is_symbolic(node.meta.get("val")) for node in region.inputs)
        self.graph = pygraph("torch", handle=shared_handle(str(self._device)), is_dynamic_shape_enabled=is_dynamic)
        self.graph.set_allow_tf32(may_use_tf32)
        self._tensor_positions = [position for position, x in enumerate(arguments) if isinstance(x, torch.Tensor)]
        self._has_numbers = len(self._tensor_positions) < len(arguments)
        self._ports: list[tuple[tensor, int]] = []  # each tensor of the graph, and the position of its buffer
        self._deferred: dict[torch.dtype, list[tuple[tensor, int]]] = {}
        self._accesses = [Access.READ] * len(self._tensor_positions)
        self._allocations: list[tuple[Sequence[int], Sequence[int], torch.dtype]] = []
        self._declare(region, arguments)
        self._build(options)
        self._run = self._launch
        if options.cuda_graphs and self._device.type == "cuda" and len(region.nodes) >= _LEAST_REPLAYED_NODES:
            self._run = Replayer(self._launch, self._accesses, self._device)  # type: ignore[assignment]

    def __call__(self, arguments: Sequence[Any]) -> list[torch.Tensor]:
        buffers = [arguments[position] for position in self._tensor_positions] if self._has_numbers else [*arguments]
        buffers += [
            torch.empty_strided(shape, strides, dtype=dtype, device=self._device)
            for shape, strides, dtype in self._allocations
        ]
        self._run(buffers)
        return [buffers[position] for position in self._result_positions]

    def freeze(self, weights: dict[int, torch.Tensor], on_free: Callable[[], None]) -> None:
        """Compute now what depends only on these arguments, given by position, and watch their memory."""
        ports = {position: port for position, (port, _) in zip(self._tensor_positions, self._ports, strict=False)}
        self.graph.prepare({ports[position]: x for position, x in weights.items()}, self._handle())
        self._frozen_versions = _versions([*weights.values()])
        self._watchers = [weakref.ref(x.untyped_storage(), lambda _: on_free()) for x in weights.values()]

    def is_stale(self, weights: Sequence[torch.Tensor]) -> bool:
        """Whether PyTorch has written to a weight since `freeze`."""
        return _versions(weights) != self._frozen_versions

    def _declare(self, region: Region, arguments: Sequence[Any]) -> None:
        translation = Translation(self.graph)
        position_of = {}
        for node, x in zip(region.inputs, arguments, strict=True):
            if isinstance(x, torch.Tensor):
                position_of[node] = len(self._ports)
                port = translation.add_input(node, x).set_alignment(_alignment(x))
                self._ports.append((port, position_of[node]))
            else:
                translation.values[node] = x
        translation.add_nodes(region.nodes)
        self._seed = translation.context.seed

        for node in region.nodes:
            if node.target is COPY_BACK:
                target = node.args[0]
                x = arguments[region.inputs.index(target)]
                position_of[node] = position_of[target]
                self._write_back(translation.builder, translation.values[node], x, position_of[node])
        for node in region.outputs:
            if node.target is not COPY_BACK:
                shape, strides = translation.output_layout(node)
                position_of[node] = self._allocate(shape, strides, node.meta["val"].dtype, Access.WRITE)
                port = translation.builder.output(translation.values[node], strides, node.name)
                self._ports.append((port, position_of[node]))
        self._result_positions = [position_of[node] for node in region.outputs]

    def _write_back(self, builder: Builder, value: Value, x: torch.Tensor, position: int) -> None:
        self._accesses[position] |= Access.WRITE
        if self._device.type == "cuda" and x.nbytes <= _LARGEST_DEFERRED_BYTE_SIZE:
            self._deferred.setdefault(x.dtype, []).append((builder.output(value), position))
        else:
            self._ports.append((builder.output(value, x.stride()).set_alignment(_alignment(x)), position))

    def _allocate(self, shape: Sequence[int], strides: Sequence[int], dtype: torch.dtype, access: Access) -> int:
        self._allocations.append((shape, strides, dtype))
        self._accesses.append(access)
        return len(self._accesses) - 1

    def _build(self, options: Options) -> None:
        graph = self.graph
        graph.build_operation_graph()
        graph.create_execution_plans([heur_mode.B if options.tune else heur_mode.A])
        if torch.are_deterministic_algorithms_enabled():
            graph.deselect_numeric_notes([numerical_note.NONDETERMINISTIC])
        graph.build_plans()
        self._allocate([graph.get_workspace_size()], [1], torch.uint8, Access.SCRATCH)
        used = {*graph.inputs, *graph.outputs}
        self._uids = [(port.get_uid(), position) for port, position in self._ports if port in used]

    def _handle(self) -> int:
        if self._device.type == "cpu":
            return shared_handle("cpu")
        return _stream_handle(self._device, torch.cuda.current_stream(self._device).cuda_stream)

    def _launch(self, buffers: Tensors) -> None:
        pack: dict[Any, Any] = {uid: buffers[position].data_ptr() for uid, position in self._uids}
        if self._seed is not None:
            pack[self._seed] = torch.empty(1, dtype=torch.int64, device=self._device).random_()
        for group in self._deferred.values():
            pack |= {port: buffers[position].new_empty(buffers[position].shape) for port, position in group}
        self.graph.execute(pack, buffers[-1].data_ptr(), self._handle())
        for group in self._deferred.values():
            torch._foreach_copy_([buffers[position] for _, position in group], [pack[port] for port, _ in group])
