"""Declare, build and run a graph from PyTorch tensors.

g = Harness(device)
y = g.output(g.relu(g.input(x)))
[result] = g.results(y)
"""

import math

import torch

import opgraph

FLOAT = opgraph.data_type.FLOAT


def packed_strides(dims):
    return [math.prod(dims[axis + 1 :]) for axis in range(len(dims))]


def poisoned(dims, strides, dtype, device):
    """A tensor whose bits, gaps included, are NaN in every float type."""
    result = torch.empty_strided(dims, strides, dtype=dtype, device=device)
    result.untyped_storage().fill_(0xFF)
    return result


def moved(x, device):
    """A copy with the same strides, gaps and broadcasts included."""
    storage = torch.empty(0, dtype=torch.uint8).set_(x.untyped_storage().cpu()).to(device, copy=True).untyped_storage()
    return torch.empty(0, dtype=x.dtype, device=device).set_(storage, x.storage_offset(), x.shape, x.stride())


class Harness(opgraph.pygraph):
    """A graph that remembers the data of its inputs. Its three default types are `dtype`, FLOAT and FLOAT."""

    def __init__(self, device, dtype=torch.float32, engines="", **settings):
        types = {"io_data_type": dtype, "intermediate_data_type": FLOAT, "compute_data_type": FLOAT}
        super().__init__(handle=opgraph.create_handle(device), **(types | settings))
        self.set_engines(engines)
        self.device, self.pack = device, {}

    def input(self, x, name=""):
        """A tensor like `x`, whose data is copied to the device."""
        declared = self.tensor(x.shape, x.stride(), x.dtype, name=name)
        self.pack[declared] = moved(x.detach(), self.device)
        return declared

    def by_value(self, value, dtype=torch.float32, rank=1):
        """A scalar that is read from host memory at each call."""
        declared = self.tensor([1] * rank, [1] * rank, dtype, is_pass_by_value=True)
        self.pack[declared] = torch.full([1] * rank, value, dtype=dtype)
        return declared

    def output(self, tensor, dims=None, strides=None, dtype=None):
        """Marks an output. Given dims and no strides, it is row-major."""
        if dims is not None:
            tensor.set_dim(dims).set_stride(packed_strides(dims))
        if strides is not None:
            tensor.set_stride(strides)
        if dtype is not None:
            tensor.set_data_type(dtype)
        return tensor.set_output(True)

    def results(self, *outputs, plan=None):
        """Builds if need be, and executes on poisoned outputs and workspace. Returns `outputs` as CPU tensors."""
        if self.get_execution_plan_count() == 0:
            self.build([opgraph.heur_mode.A, opgraph.heur_mode.FALLBACK])
        if plan is not None:
            self.build_plan_at_index(plan)
        pack = {each: self._poisoned_like(each) for each in self.outputs if each not in self.pack} | self.pack
        self.execute(pack, poisoned([self.get_workspace_size()], [1], torch.uint8, self.device))
        return [moved(pack[each], "cpu") for each in outputs]

    def _poisoned_like(self, tensor):
        dtype = opgraph.datatypes._cudnn_to_torch_data_type(tensor.get_data_type()) or torch.uint8
        return poisoned(tensor.get_dim(), tensor.get_stride(), dtype, self.device)
