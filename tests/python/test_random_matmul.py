"""Seeded random matrix products, with epilogues, against PyTorch in float64."""

import pytest
import torch
from torch.nn import functional

import opgraph
from helpers import assert_close, random_strides, seeded, seeds, strides_of
from rig import Rig

ACTIVATIONS = {
    "relu": functional.relu,
    "tanh": torch.tanh,
    "gelu": functional.gelu,
    "gelu_approx_tanh": lambda x: functional.gelu(x, approximate="tanh"),
    "swish": functional.silu,
}


def random_size(rng, is_aligned):
    if is_aligned:
        return 16 * rng.choice([1, 2, 3, 4, 5, 8, 9, 16, 17])
    return rng.choice([1, rng.randint(2, 9), rng.randint(10, 70), rng.randint(71, 270)])


def matrix_strides(rng, dims, is_aligned):
    """Mostly row- or column-major, as programs have them; sometimes anything."""
    rank = len(dims)
    if rng.random() < 0.15 and not is_aligned:
        return random_strides(rng, dims)
    order = [*range(rank - 2), *rng.choice([(rank - 2, rank - 1), (rank - 1, rank - 2)])]
    return strides_of(dims, order, [rng.choice([0, 0, 16 if is_aligned else 3]) for _ in dims])


def random_operand(dims, dtype, scale=1.0):
    if dtype == torch.int8:
        return torch.randint(-128, 128, dims, dtype=dtype)
    return (torch.randn(dims, dtype=torch.float64) * scale).to(dtype)


def add_epilogue(rng, rig, c, expected, dtype):
    if rng.random() < 0.7:
        rank = expected.dim()
        kept_axes = rng.choice([[rank - 1], [rank - 1], [rank - 2], range(rank)])
        addend = random_operand([size if axis in kept_axes else 1 for axis, size in enumerate(expected.shape)], dtype)
        c, expected = rig.graph.add(c, rig.input(addend)), expected + addend.double()
    if rng.random() < 0.6:
        name = rng.choice(sorted(ACTIVATIONS))
        c, expected = getattr(rig.graph, name)(c), ACTIVATIONS[name](expected)
    return c, expected


@pytest.mark.parametrize("seed", seeds(120, share=0.55))
def test_random_matmul(device, seed):
    rng = seeded(seed)
    dtype = rng.choice([torch.float16, torch.bfloat16, torch.float32] * 4 + [torch.float64, torch.int8])
    compute_type = {torch.float64: "DOUBLE", torch.int8: "INT32"}.get(dtype, "FLOAT")
    rig = Rig(device, compute_type=getattr(opgraph.data_type, compute_type))

    is_aligned = rng.random() < 0.6
    m, n, k = (random_size(rng, is_aligned) for _ in range(3))
    batch = [rng.randint(1, 3) for _ in range(rng.choice([0, 1, 1, 1, 2]))]
    a, b = (
        random_operand([rng.choice([size, size, 1]) for size in batch] + matrix, dtype, scale)
        for matrix, scale in (([m, k], 1), ([k, n], k**-0.5))
    )
    c = rig.graph.matmul(*(rig.input(x, matrix_strides(rng, x.shape, is_aligned)) for x in (a, b)))
    expected = a.double() @ b.double()
    if dtype != torch.int8 and rng.random() < 0.3:
        c, expected = add_epilogue(rng, rig, c, expected, dtype)

    c_dtype = {torch.int8: torch.int32, torch.float64: dtype}.get(dtype) or rng.choice([dtype, dtype, torch.float32])
    rig.output(c, expected.shape, c_dtype, matrix_strides(rng, expected.shape, is_aligned))
    print(rig.graph)
    assert_close(rig.run()[c], expected, floor=1)
