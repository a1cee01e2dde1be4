"""What the tests share: seeds, strides, tolerances, and a graph that is declared and run from PyTorch tensors.

g = Harness(device)
y = g.output(g.relu(g.input(x)))
[result] = g.results(y)
"""

import functools
import math
import os
import random

import torch

import opgraph

FLOAT = opgraph.data_type.FLOAT
POISON = 0xFF  # NaN in every float type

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


def poisoned(dims, strides, dtype, device):
    """A tensor whose bits, gaps included, are NaN in every float type."""
    result = torch.empty_strided(dims, strides, dtype=dtype, device=device)
    result.untyped_storage().fill_(POISON)
    return result


def moved(x, device):
    """A copy with the same strides, gaps and broadcasts included."""
    storage = torch.empty(0, dtype=torch.uint8).set_(x.untyped_storage().cpu()).to(device, copy=True).untyped_storage()
    return torch.empty(0, dtype=x.dtype, device=device).set_(storage, x.storage_offset(), x.shape, x.stride())


@functools.cache
def handle_of(device):
    return opgraph.create_handle(device=device)


class Harness(opgraph.pygraph):
    """A graph that remembers the data of its inputs. Its three default types are `dtype`, FLOAT and FLOAT."""

    def __init__(self, device, dtype=torch.float32, engines="", **settings):
        types = {"io_data_type": dtype, "intermediate_data_type": FLOAT, "compute_data_type": FLOAT}
        super().__init__(handle=handle_of(device), **(types | settings))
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
            tensor.set_dim(dims).set_stride(strides_of(dims))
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
