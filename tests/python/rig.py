"""A graph together with guarded buffers for its arguments. All arithmetic on the buffers is done on the host."""

import functools
import math
import os
import random
from dataclasses import dataclass

import torch

import opgraph

GUARD_BYTE_SIZE = 256
POISON = 0xFF  # NaN in every float type
ENGINES = {"cpu": ["reference", "simd", "onednn"], "cuda": ["nvrtc", "cublaslt", "cudnn"]}

_INTEGERS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
_TOLERANCES = {torch.float64: 1e-12, torch.float32: 2e-5, torch.float16: 2e-3, torch.bfloat16: 1.6e-2}


def seeds(count, share):
    """`count` seeds, or this `share` of OPGRAPH_TEST_COUNT, from OPGRAPH_TEST_SEED on."""
    first = int(os.environ.get("OPGRAPH_TEST_SEED", 0))
    if "OPGRAPH_TEST_COUNT" in os.environ:
        count = math.ceil(int(os.environ["OPGRAPH_TEST_COUNT"]) * share)
    return range(first, first + count)


def seeded(seed):
    torch.manual_seed(seed)
    return random.Random(seed)


def strides_of(dims, order=None, gaps=None):
    """`order` lists the axes from the slowest to the fastest; `gaps[axis]` elements are skipped after each axis."""
    strides, step = [0] * len(dims), 1
    for axis in reversed(order or range(len(dims))):
        strides[axis] = step
        step = step * max(dims[axis], 1) + (gaps[axis] if gaps else 0)
    return strides


def random_strides(rng, dims, *, fastest=None, gap_unit=1):
    """Any order of the axes (but for `fastest`), sometimes with gaps."""
    order = [axis for axis in range(len(dims)) if axis != fastest]
    rng.shuffle(order)
    gaps = [gap_unit * rng.choice([0, 0, 0, 1, 3]) for _ in dims]
    return strides_of(dims, order + ([] if fastest is None else [fastest]), gaps)


def assert_close(actual, expected, *, slack=1, floor=0.0, dtype=None, name="result"):
    """Allows about two roundings to `dtype`, relative to each element plus the typical one (at least `floor`)."""
    if not actual.dtype.is_floating_point:
        assert torch.equal(actual.double(), expected.double()), name
        return
    finite = expected[expected.isfinite()]
    typical = max(finite.square().mean().sqrt().item() if finite.numel() else 0.0, floor)
    tolerance = slack * _TOLERANCES[dtype or actual.dtype]
    torch.testing.assert_close(
        actual.double(), expected, rtol=tolerance, atol=tolerance * typical, msg=lambda text: f"{name}: {text}"
    )


@dataclass
class Packing:
    """Makes a [batch, head, row, col] tensor ragged: batch b has `lengths[b]` rows, from `offsets[b]` on."""

    offsets: list
    lengths: list


class Buffer:
    """Poisoned memory in which only a tensor's elements may change."""

    def __init__(self, dims, strides, dtype, offset=0, packing=None):
        self.dtype = dtype
        self.first = GUARD_BYTE_SIZE // dtype.itemsize + offset
        self.dims = tuple(dims)
        steps = [torch.arange(size) * stride for size, stride in zip(dims, strides, strict=True)]
        self.existing = ...
        if packing:
            steps[0] = torch.tensor(packing.offsets[:-1])
            has_row = torch.arange(dims[2]) < torch.tensor(packing.lengths)[:, None]
            self.existing = has_row[:, None, :, None].expand(self.dims)
        positions = functools.reduce(lambda outer, inner: outer[..., None] + inner, steps, torch.tensor(self.first))
        self.positions = positions[self.existing]
        end = max(self.positions.max().item() + 1 if self.positions.numel() else 0, self.first)
        poison = torch.full((end * dtype.itemsize + GUARD_BYTE_SIZE,), POISON, dtype=torch.uint8)
        self.initial = poison.view(_INTEGERS[dtype.itemsize])

    def write(self, values):
        self.initial[self.positions] = values.view(self.initial.dtype)[self.existing]

    def upload(self, device):
        self.memory = self.initial.to(device, copy=True)
        return self.memory.view(self.dtype)[self.first :]

    def read(self, is_output):
        """The elements, with zeros for rows that do not exist. Fails if anything changed that should not."""
        memory = self.memory.to("cpu", copy=True)
        values = torch.zeros(self.dims, dtype=memory.dtype)
        values[self.existing] = memory[self.positions]
        if is_output:
            memory[self.positions] = self.initial[self.positions]
        assert torch.equal(memory, self.initial), "memory outside the outputs was written"
        return values.view(self.dtype)


@functools.cache
def handle_of(device):
    return opgraph.create_handle(device=device)


class Rig:
    def __init__(self, device, engines="", compute_type=opgraph.data_type.FLOAT, **settings):
        self.device = device
        self.engines = engines
        self.graph = opgraph.pygraph(
            io_data_type=opgraph.data_type.FLOAT,
            intermediate_data_type=compute_type,
            compute_data_type=compute_type,
            handle=handle_of(device),
            **settings,
        )
        self.graph.set_engines(engines)
        self.buffers = {}
        self.outputs = set()

    def input(self, values, strides=None, *, offset=0, packing=None, **attributes):
        """`offset` moves the buffer by that many elements, without a word to the graph."""
        strides = strides or strides_of(values.shape)
        tensor = self.graph.tensor(values.shape, strides, values.dtype, **attributes)
        self._place(tensor, values.dtype, offset, packing).write(values)
        return tensor

    def output(self, tensor, dims, dtype=torch.float32, strides=None, *, offset=0, packing=None):
        """`tensor` is a node's result, or None for a new tensor that a node will be given to fill."""
        strides = strides or strides_of(dims)
        tensor = tensor or self.graph.tensor(dims, strides, dtype)
        tensor.set_output(True).set_dim(dims).set_stride(strides).set_data_type(dtype)
        self._place(tensor, dtype, offset, packing)
        self.outputs.add(tensor)
        return tensor

    def build(self, modes=(opgraph.heur_mode.A,)):
        self.graph.validate()
        self.graph.build_operation_graph()
        self.graph.create_execution_plans(list(modes))
        self.graph.check_support()
        return self

    def run(self, index=0):
        """The outputs of one plan, by tensor."""
        if self.graph.get_execution_plan_count() == 0:
            self.build()
        self.graph.build_plan_at_index(index)
        workspace_byte_size = self.graph.get_workspace_size_plan_at_index(index)
        workspace = torch.full((workspace_byte_size + GUARD_BYTE_SIZE,), POISON, dtype=torch.uint8).to(self.device)
        pack = {tensor: buffer.upload(self.device) for tensor, buffer in self.buffers.items()}
        self.graph.execute_plan_at_index(pack, workspace, index)
        assert (workspace[workspace_byte_size:].cpu() == POISON).all(), "memory past the workspace was written"
        results = {tensor: buffer.read(tensor in self.outputs) for tensor, buffer in self.buffers.items()}
        return {tensor: results[tensor] for tensor in self.outputs}

    def run_every_plan(self):
        """The outputs of each listed plan. Only a rig that is limited to some engines may have none."""
        try:
            self.build([opgraph.heur_mode.A, opgraph.heur_mode.FALLBACK, opgraph.heur_mode.OPENSOURCE])
            return [self.run(index) for index in range(self.graph.get_execution_plan_count())]
        except opgraph.cudnnGraphNotSupportedError:
            if not self.engines:
                raise
            return []

    def _place(self, tensor, dtype, offset, packing):
        if packing:
            tensor.set_ragged_offset(self.input(torch.tensor(packing.offsets, dtype=torch.int32).view(-1, 1, 1, 1)))
        self.buffers[tensor] = Buffer(tensor.get_dim(), tensor.get_stride(), dtype, offset, packing)
        return self.buffers[tensor]


def rigs(device):
    """A rig that may use every engine, and one for each engine alone."""
    return [Rig(device, engines) for engines in ["", *ENGINES[device]]]
