"""Matmul, convolution and the grouped matmul of a mixture of experts."""

import itertools

import pytest
import torch
import torch.nn.functional as F

from op_checks import I32, NAN, check, column, gradients, inputs, randn
from opgraph import convolution_mode, data_type, moe_grouped_matmul_mode


@pytest.mark.parametrize(("a_dims", "b_dims"), [((5, 7), (7, 3)), ((2, 1, 5, 7), (3, 7, 4)), ((5, 7), (2, 7, 1))])
def test_matmul_broadcasts(g, a_dims, b_dims):
    a, b = randn(*a_dims), randn(*b_dims)
    check(g, {g.matmul(*inputs(g, a, b)): a @ b})


def test_an_int8_matmul_is_exact(g):
    a, b = torch.full((1, 4, 2049), 127, dtype=torch.int8), torch.randint(100, 128, (1, 2049, 3), dtype=torch.int8)
    check(g, {g.matmul(*inputs(g, a, b), data_type.INT32): (a.long() @ b.long()).to(I32)})


def test_a_matmul_of_mixed_types(g):
    a, b = randn(2, 5, 16, dtype=torch.bfloat16), torch.randint(-9, 9, (2, 16, 8), dtype=torch.int8)
    check(g, {g.matmul(g.input(a.bfloat16()), g.input(b)): a @ b.double()})


@pytest.mark.parametrize("b_dtype", [torch.complex64, torch.float32])
def test_a_complex_matmul(g, b_dtype):
    a, b = torch.randn(2, 3, 4, dtype=torch.complex64), torch.randn(5, 4, dtype=b_dtype).T

    def declare(x):
        tensor = g.tensor(x.shape, x.stride(), data_type.COMPLEX_FP32 if x.is_complex() else data_type.FLOAT)
        g.pack[tensor] = x.to(g.device)
        return tensor

    c = g.output(g.matmul(declare(a), declare(b)), dtype=data_type.COMPLEX_FP32)
    g.pack[c] = torch.full((2, 3, 5), NAN, dtype=torch.complex64, device=g.device)
    torch.testing.assert_close(*g.results(c), (a.cdouble() @ b.cdouble()).cfloat())


def test_a_widening_view_does_not_round_the_other_operand(g):
    a, b = randn(4, 16), randn(8, 16, dtype=torch.bfloat16)
    check(g, {g.matmul(g.neg(*inputs(g, a)), g.transpose(g.input(b.bfloat16()), [1, 0])): -a @ b.T})


def test_what_lies_past_an_override_does_not_matter(g):
    a, b = randn(2, 3, 4, 6), randn(2, 3, 6, 5)
    sizes = {"m_override": [4, 2], "n_override": [3, 5], "k_override": [0, 4]}
    expected = torch.full((2, 3, 4, 5), -7.0).double()
    for batch, (m, n, k) in enumerate(zip(*sizes.values(), strict=True)):
        expected[batch, :, :m, :n] = a[batch, :, :m, :k] @ b[batch, :, :k, :n]
        a[batch, :, m:] = a[batch, :, :, k:] = b[batch, :, k:] = b[batch, :, :, n:] = NAN
    overrides = {name: g.input(column(values, 4)) for name, values in sizes.items()}
    check(g, {g.matmul(*inputs(g, a, b), padding=-7.0, **overrides): expected})


@pytest.mark.parametrize("spatial_rank", [1, 2, 3])
@pytest.mark.parametrize("mode", [convolution_mode.CROSS_CORRELATION, convolution_mode.CONVOLUTION])
def test_convolution_and_its_gradients(g, spatial_rank, mode):
    axes = {"pre_padding": [1, 0, 2], "post_padding": [2, 1, 0], "stride": [2, 1, 3], "dilation": [2, 1, 1]}
    window = {name: values[:spatial_rank] for name, values in axes.items()}
    x, w = randn(2, 6, *[7, 4, 6][:spatial_rank]), randn(4, 3, *[3, 2, 3][:spatial_rank])

    def convolve(x, w):
        sides = zip(reversed(window["pre_padding"]), reversed(window["post_padding"]), strict=True)
        taps = w.flip(list(range(2, w.dim()))) if mode == convolution_mode.CONVOLUTION else w
        padded = F.pad(x, list(itertools.chain(*sides)))
        return getattr(F, f"conv{spatial_rank}d")(padded, taps, None, window["stride"], 0, window["dilation"], 2)

    y = convolve(x, w)
    dy = randn(*y.shape)
    dx, dw = gradients(convolve, dy, x, w)
    a, b, c = inputs(g, x, w, dy)
    options = {**window, "convolution_mode": mode}
    backward = {g.conv_dgrad(c, b, **options).set_dim(x.shape): dx, g.conv_wgrad(a, c, **options).set_dim(w.shape): dw}
    check(g, {g.conv_fprop(a, b, **options): y, **backward})


@pytest.mark.parametrize(("activation", "function"), [("identity", torch.clone), ("silu", F.silu)])
@pytest.mark.parametrize("length", [2, 9])
def test_causal_conv1d_and_its_gradients(g, activation, function, length):
    dy, x, w, bias = randn(2, 3, length), randn(2, 3, length), randn(3, 4), randn(3)

    def convolve(x, w, bias):
        return function(F.conv1d(F.pad(x, [3, 0]), w[:, None], bias, groups=3))

    a, *operands = inputs(g, dy, x, w, bias)
    backward = zip(g.causal_conv1d_backward(a, *operands, activation), gradients(convolve, dy, x, w, bias), strict=True)
    check(g, {g.causal_conv1d(*operands, activation): convolve(x, w, bias), **dict(backward)})


GROUP_SIZES = [[4, 0, 7, 1, 0, 0], [0, 0, 0, 0, 0, 12], [2] * 6, [0, 1, 0, 0, 2, 0]]


def first_rows(sizes):
    return column([0, *itertools.accumulate(sizes[:-1])])


def expert_products(token, weight, sizes):
    return torch.cat([rows @ weight[group % len(weight)] for group, rows in enumerate(token.split(sizes, 1))], 1)


@pytest.mark.parametrize("sizes", GROUP_SIZES)
def test_grouped_matmul_and_its_gradient(g, sizes):
    token, weight, dy = randn(1, sum(sizes), 8), randn(3, 5, 8).mT, randn(1, sum(sizes), 5)
    a, b, c, offsets = inputs(g, token, weight, dy, first_rows(sizes))
    dweight = torch.cat([x.mT @ y for x, y in zip(token.split(sizes, 1), dy.split(sizes, 1), strict=True)])
    forward = g.moe_grouped_matmul(a, b, offsets)
    check(g, {forward: expert_products(token, weight, sizes), g.moe_grouped_matmul_bwd(c, a, offsets): dweight})


def test_grouped_matmul_gathers(g):
    token, weight, index = randn(1, 5, 8), randn(3, 8, 4), torch.randint(5, (1, 12, 1), dtype=I32)
    operands = inputs(g, token, weight, first_rows(GROUP_SIZES[0]), index)
    expected = expert_products(token[:, index.flatten()], weight, GROUP_SIZES[0])
    check(g, {g.moe_grouped_matmul(*operands, mode=moe_grouped_matmul_mode.GATHER): expected})


def test_grouped_matmul_scatters(g):
    token, weight, target = randn(1, 12, 8), randn(3, 8, 4), torch.randperm(12, dtype=I32).view(1, 12, 1)
    operands = inputs(g, token, weight, first_rows(GROUP_SIZES[0]), target // 2, target % 2)
    expected = expert_products(token, weight, GROUP_SIZES[0])[:, target.flatten().argsort()]
    check(g, {g.moe_grouped_matmul(*operands, mode=moe_grouped_matmul_mode.SCATTER, top_k=2): expected})


def test_one_groups_nan_stays_in_that_group(g):
    token, dy = randn(1, 6, 4), randn(1, 6, 3)
    token[0, 5] = NAN
    expected = torch.cat([x.mT @ y for x, y in zip(token.split([5, 1], 1), dy.split([5, 1], 1), strict=True)])
    check(g, {g.moe_grouped_matmul_bwd(*inputs(g, dy, token, first_rows([5, 1]))): expected})


def test_sums_of_nothing_are_zero(g):
    a, b, x, dy, offsets = inputs(g, randn(1, 3, 0), randn(1, 0, 4), randn(0, 2, 5), randn(0, 3, 4), column([0, 0]))
    dw = g.conv_wgrad(x, dy, [0], [1], [1]).set_dim([3, 2, 2])
    dweight = g.moe_grouped_matmul_bwd(b, b, offsets)
    check(g, {g.matmul(a, b): torch.zeros(1, 3, 4), dw: torch.zeros(3, 2, 2), dweight: torch.zeros(2, 4, 4)})
