"""The shared lowerings against PyTorch."""

import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F

import opgraph
from opgraph import lowering as lw
from opgraph.datatypes import _library_type

ADD = opgraph.scatter_mode.ADD
NAN, INF = float("nan"), float("inf")


def r(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(len(shape) + sum(shape)))


def t(values, dtype=None):
    return torch.tensor(values, dtype=dtype)


WINDOW = lw.Window.of([3, 2], [2], before=[1])
DILATED = lw.Window.of([3, 2], [2], [2], [1])
IMAGE = r(2, 4, 8, 7)
ROWS, COLUMNS = t([[2], [-1]]), t([0, 3, 1])
SIGNED, DIVISORS = t([7, -7, 7, -7, 6]), t([2, 2, -2, -2, -3])

CASES = {
    "broadcast": (lambda a, b: 2 - a * b / 3, None, r(3, 1), r(4)),
    "rank 0": (lambda a, b: a + b, None, r(), r()),
    "empty": (lambda a: lw.sum(lw.exp(a), 0), lambda a: a.exp().sum(0), r(0, 3)),
    "integer and float": (lambda a: a * 0.5, None, SIGNED),
    "bytes wrap": (lambda a: -(a * 3), None, t([1, 100, 200], torch.uint8)),
    "narrowing wraps": (
        lambda a: lw.cast(a, lw.types.INT8),
        lambda a: a.to(torch.int8),
        t([-300, 127, 128, 2**40 + 5]),
    ),
    "cast truncates": (lambda a: lw.cast(a, lw.types.INT32), lambda a: a.int(), t([-1.7, 1.7, 2.5, -0.5])),
    "remainder": (lw.remainder, torch.remainder, SIGNED, DIVISORS),
    "floor divide": (lw.floor_divide, torch.floor_divide, SIGNED, DIVISORS),
    "where": (lambda a: lw.where(a > 0, a, -INF), lambda a: torch.where(a > 0, a, -INF), r(5)),
    "arange": (lambda a: a + lw.arange(a.builder, 9, 0, -2, a.dtype), lambda a: a + torch.arange(9, 0, -2), SIGNED),
    "tril": (lambda a: lw.tril(a, 1), lambda a: a.tril(1), r(2, 4, 5)),
    "views": (
        lambda a: lw.reshape(lw.permute(a, [2, 0, 1]), [-1, 3]),
        lambda a: a.permute(2, 0, 1).reshape(-1, 3),
        r(2, 3, 4),
    ),
    "backward slice": (lambda a: lw.slice(a, 1, 5, None, -2), lambda a: a[:, [5, 3, 1]], r(2, 7)),
    "expand": (lambda a: lw.expand(a, [2, 3, 4]), lambda a: a.expand(2, 3, 4), r(3, 1)),
    "split and concat": (lambda a: lw.concat(lw.split(a, [1, 0, 3], 1)[::-1], 1), lambda a: a.roll(-1, 1), r(2, 4)),
    "tile": (lambda a: lw.tile(a, [2, 1, 3]), lambda a: a.repeat(2, 1, 3), r(2, 3)),
    "pad": (lambda a: lw.pad(a, [1, -1], [0, 2], 7), lambda a: F.pad(a, [-1, 2, 1, 0], value=7), r(2, 3)),
    "reflect": (lambda a: lw.pad(a, [0, 2], [0, 3], mode="reflect"), lambda a: F.pad(a, [2, 3], "reflect"), r(2, 4)),
    "variance": (lambda a: lw.var_mean(a, [0, 2], correction=1), lambda a: torch.var_mean(a, [0, 2]), r(3, 4, 5)),
    "any and all": (
        lambda a: (lw.any(a > 0, 1), lw.all(a > 0, 1)),
        lambda a: ((a > 0).any(1), (a > 0).all(1)),
        r(9, 2),
    ),
    "argmax": (lambda a: lw.argmax(a, 1), lambda a: a.argmax(1), t([[1, 3, 3], [2, NAN, 5], [-INF, -INF, -INF]])),
    "log softmax": (lambda a: lw.log_softmax(a, 0), lambda a: a.log_softmax(0), r(5, 3)),
    "logsumexp": (lambda a: lw.logsumexp(a, 1), lambda a: a.logsumexp(1), t([[1, 900], [-INF, -INF]])),
    "cumsum keeps infinity local": (lambda a: lw.cumsum(a, 0), lambda a: a.cumsum(0), t([1, 2, INF, 3])),
    "long cumsum": (lambda a: lw.cumsum(a, 1), lambda a: a.cumsum(1), (r(2, 5000, 3) * 99).long()),
    "vector product": (lw.matmul, torch.matmul, r(4), r(2, 4, 3)),
    "linear": (lw.linear, F.linear, r(2, 3, 4), r(5, 4), r(5)),
    "conv": (
        lambda x, w, b: lw.conv(x, w, b, WINDOW),
        lambda x, w, b: F.conv2d(x, w, b, 2, 1, 1, 2),
        IMAGE,
        r(6, 2, 3, 2),
        r(6),
    ),
    "conv transpose": (
        lambda x, w: lw.conv_transpose(x, w, None, lw.Window.of([3, 2], [3], before=[1]), [2, 1], 2),
        lambda x, w: F.conv_transpose2d(x, w, None, 3, 1, [2, 1], 2),
        IMAGE,
        r(4, 3, 3, 2),
    ),
    "max pool": (
        lambda x: lw.max_pool_with_indices(x, WINDOW, True),
        lambda x: F.max_pool2d(x, [3, 2], 2, 1, 1, True, True),
        IMAGE,
    ),
    "dilated pool": (
        lambda x: lw.max_pool_with_indices(x, DILATED),
        lambda x: F.max_pool2d(x, [3, 2], 2, 1, 2, False, True),
        IMAGE,
    ),
    "average pool": (lambda x: lw.avg_pool(x, WINDOW, True), lambda x: F.avg_pool2d(x, [3, 2], 2, 1, True), IMAGE),
    "layer norm": (
        lambda x, w, b: lw.layer_norm(x, -1, w, b, 1e-5),
        lambda x, w, b: torch.native_layer_norm(x, [7], w, b, 1e-5),
        IMAGE,
        r(7),
        -r(7),
    ),
    "group norm": (lambda x, w: lw.group_norm(x, 2, w, None, 1e-5)[0], lambda x, w: F.group_norm(x, 2, w), IMAGE, r(4)),
    "attention": (lw.attention, F.scaled_dot_product_attention, r(2, 5, 8), r(2, 6, 8), r(2, 6, 4), r(5, 6)),
    "embedding": (lw.take, lambda x, i: x[i], r(4, 5), ROWS),
    "index": (lambda x, i, j: lw.index(x, [None, i, None, j]), lambda x, i, j: x[:, i, :, j], IMAGE, ROWS, COLUMNS),
    "index put": (
        lambda x, i, j, u: lw.index_put(x, [i, j], u, ADD),
        lambda x, i, j, u: x.index_put([i, j], u, True),
        r(3, 4, 2),
        ROWS,
        COLUMNS,
        r(2),
    ),
    "short scatter": (
        lambda x, i, u: lw.scatter(x, i, u, 1),
        lambda x, i, u: x.scatter(1, i, u),
        r(3, 4),
        t([[3, 0]]),
        r(2, 2),
    ),
    "update slice": (
        lambda x, u: lw.update_slice(x, u, 0, 1, 6, 2),
        lambda x, u: x.slice_scatter(u, 0, 1, 6, 2),
        r(8),
        r(3),
    ),
}


def as_tuple(results):
    return tuple(results) if isinstance(results, tuple) else (results,)


@pytest.mark.parametrize("name", CASES)
def test_gives_what_pytorch_gives(name, handle, device):
    lowered, oracle, *arrays = CASES[name]
    builder = lw.Builder(opgraph.pygraph(handle=handle))
    operands = [builder.input(x.shape, _library_type(x.dtype)) for x in arrays]
    results = as_tuple(lowered(*operands))
    outputs = [builder.output(result) for result in results]
    computed = builder.graph.run({value.tensor: x.to(device) for value, x in zip(operands, arrays, strict=True)})
    for result, output, expected in zip(results, outputs, as_tuple((oracle or lowered)(*arrays)), strict=True):
        torch.testing.assert_close(computed[output].cpu().reshape(result.shape), expected, equal_nan=True)


def test_imports_no_framework():
    program = "import sys, opgraph.lowering; sys.exit(len({'torch', 'onnx', 'numpy'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
