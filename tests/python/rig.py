"""A `Harness` on guarded buffers, which show any stray write. All arithmetic on them is done on the host."""

import functools
from dataclasses import dataclass

import torch

import opgraph
from helpers import FLOAT, POISON, Harness, poisoned, strides_of

GUARD_BYTE_SIZE = 256
ENGINES = {"cpu": ["reference", "simd", "onednn"], "cuda": ["nvrtc", "cublaslt", "cudnn"]}

_INTEGERS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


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


class Rig:
    def __init__(self, device, engines="", compute_type=FLOAT, **settings):
        self.device = device
        self.engines = engines
        types = {"intermediate_data_type": compute_type, "compute_data_type": compute_type}
        self.graph = Harness(device, engines=engines, **types, **settings)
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
        workspace = poisoned([workspace_byte_size + GUARD_BYTE_SIZE], [1], torch.uint8, self.device)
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
