"""A region, built for one set of shapes."""

from __future__ import annotations

import functools
import itertools
import math
import weakref
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import torch
from torch import fx
from torch.optim.optimizer import register_optimizer_step_post_hook

from .._compiled_module import heur_mode, numerical_note, tensor
from .._handles import shared_handle
from .._pygraph import pygraph
from ._examples import is_symbolic
from ._launch import Launch, current_handle
from ._options import Options
from ._partition import Region
from ._replay import Access, Replayer, Tensors
from ._support import COPY_BACK
from ._translation import Translation

Layout: TypeAlias = tuple[tuple[int, ...], tuple[int, ...], torch.dtype]

_ALIGNMENT = 16
_LEAST_REPLAYED_NODES = 4  # fewer are launched as quickly as a CUDA graph is

# The library may have to copy an input that a graph overwrites, into memory that slows a CUDA graph down. So on a GPU,
# small inputs such as counters get their new values afterwards.
_LARGEST_DEFERRED_BYTE_SIZE = 16 << 10


def _allocate(layouts: Sequence[Layout], device: torch.device) -> list[torch.Tensor]:
    """As Inductor does, in a third of the time of `torch.empty_strided`. A training step has hundreds of outputs."""
    if device.type == "cpu":
        return list(itertools.starmap(torch._C._dynamo.guards._empty_strided_cpu, layouts))
    with torch.cuda.device(device.index):
        return list(itertools.starmap(torch._C._dynamo.guards._empty_strided_cuda, layouts))


def _aligned_like(port: tensor, x: torch.Tensor) -> tensor:
    """Weights that are mapped from a file may be aligned to less than the allocator's tensors."""
    return port.set_alignment(math.gcd(x.data_ptr(), _ALIGNMENT))


def _versions(weights: Tensors) -> list[int]:
    try:
        return [x._version for x in weights]
    except RuntimeError:  # an inference tensor counts no changes
        return [0 if x.is_inference() else x._version for x in weights]


@functools.cache
def _count_fused_steps() -> None:
    """A fused optimiser writes its parameters without counting the change, so from now on this does."""

    def count(optimizer: torch.optim.Optimizer, *_: Any) -> None:
        for group in optimizer.param_groups:
            if group.get("fused"):
                torch.autograd.graph.increment_version(group["params"])

    register_optimizer_step_post_hook(count)


class Plan:
    """Call it with tensors that are laid out as `arguments` are, and with the same numbers.

    The buffers of a call are its arguments that are tensors, then the outputs, then the workspace.
    """

    def __init__(self, region: Region, arguments: Sequence[Any], options: Options, may_use_tf32: bool) -> None:
        self._device = region.device
        is_dynamic = any(is_symbolic(node.meta.get("val")) for node in region.inputs)
        self.graph = pygraph("torch", handle=shared_handle(str(self._device)), is_dynamic_shape_enabled=is_dynamic)
        self.graph.set_allow_tf32(may_use_tf32)
        self._launch = Launch(self.graph, self._device)
        self._input_ports: dict[int, tensor] = {}  # by the position of the argument
        self._accesses: list[Access] = []  # for each buffer
        self._allocations: list[Layout] = []
        self._declare(region, arguments)
        self._build(options)
        self._run: Callable[[Tensors], None] = self._launch
        if options.cuda_graphs and self._device.type == "cuda" and len(region.nodes) >= _LEAST_REPLAYED_NODES:
            self._run = Replayer(self._launch, self._accesses)

    def __call__(self, arguments: Sequence[Any]) -> list[torch.Tensor]:
        buffers = [arguments[position] for position in self._input_ports]
        buffers += _allocate(self._allocations, self._device)
        self._run(buffers)
        return [buffers[position] for position in self._result_positions]

    def freeze(self, weights: dict[int, torch.Tensor], on_free: Callable[[], None]) -> None:
        """Compute now what depends only on these arguments, given by position, and watch their memory."""
        _count_fused_steps()
        constants = {
            self._input_ports[position]: x
            for position, x in weights.items()
            if isinstance(x, torch.nn.Parameter) or not x.is_inference()  # which may be a cache that changes unseen
        }
        self.graph.prepare(constants, current_handle(self._device))
        self._frozen_versions = _versions([*weights.values()])
        self._watchers = [weakref.ref(x.untyped_storage(), lambda _: on_free()) for x in weights.values()]

    def is_stale(self, weights: Tensors) -> bool:
        """Whether PyTorch has written to a weight since `freeze`."""
        return _versions(weights) != self._frozen_versions

    def _declare(self, region: Region, arguments: Sequence[Any]) -> None:
        translation = Translation(self.graph)
        given = dict(zip(region.inputs, arguments, strict=True))
        buffer_of: dict[fx.Node, int] = {}
        for position, (node, x) in enumerate(given.items()):
            if isinstance(x, torch.Tensor):
                port = self._input_ports[position] = _aligned_like(translation.add_input(node, x), x)
                buffer_of[node] = self._add_buffer(port, Access.READ)
            else:
                translation.values[node] = x
        translation.add_nodes(region.nodes)
        self._launch.seed = translation.context.seed

        for node in region.nodes:
            if node.target is COPY_BACK:
                buffer_of[node] = buffer_of[node.args[0]]
                self._write_back(translation, node, given[node.args[0]], buffer_of[node])
        for node in region.outputs:
            if node not in buffer_of:
                shape, strides = translation.output_layout(node)
                self._allocations.append((shape, strides, node.meta["val"].dtype))
                port = translation.builder.output(translation.values[node], strides, node.name)
                buffer_of[node] = self._add_buffer(port, Access.WRITE)
        self._result_positions = [buffer_of[node] for node in region.outputs]

    def _add_buffer(self, port: tensor, access: Access) -> int:
        position = self._launch.positions[port] = len(self._accesses)
        self._accesses.append(access)
        return position

    def _write_back(self, translation: Translation, node: fx.Node, x: torch.Tensor, position: int) -> None:
        builder, value = translation.builder, translation.values[node]
        self._accesses[position] |= Access.WRITE
        if self._device.type == "cuda" and x.nbytes <= _LARGEST_DEFERRED_BYTE_SIZE:
            self._launch.deferred.setdefault(x.dtype, {})[builder.output(value)] = position
        else:
            self._launch.positions[_aligned_like(builder.output(value, x.stride()), x)] = position

    def _build(self, options: Options) -> None:
        self.graph.build_operation_graph()
        self.graph.create_execution_plans([heur_mode.B if options.tune else heur_mode.A])
        if torch.are_deterministic_algorithms_enabled():
            self.graph.deselect_numeric_notes([numerical_note.NONDETERMINISTIC])
        self.graph.build_plans()
        self._allocations.append(((self.graph.get_workspace_size(),), (1,), torch.uint8))
        self._accesses.append(Access.SCRATCH)
