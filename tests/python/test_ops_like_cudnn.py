"""Corner cases that the frontend leaves to its backend. The values are those of cuDNN 9.19 on an H100."""

from fractions import Fraction

import pytest
import torch

from op_checks import I32, INF, NAN, check, column, inputs
from opgraph import padding_mode, resample_mode

TOP, BOTTOM = 2**31 - 1, -(2**31)


def floats(*values):
    return torch.tensor(values, dtype=torch.float64)


def image(*rows):
    return floats(*rows)[None, None]


@pytest.mark.parametrize(
    ("dtype", "expected"),
    [
        (torch.int8, [0, 2, 2, 0, -2, 3, -3, 127, -128, 127, -128, 0, 127, -128]),
        (torch.uint8, [0, 2, 2, 0, 0, 3, 0, 200, 0, 255, 0, 0, 255, 0]),
        (I32, [0, 2, 2, 0, -2, 3, -3, 200, -200, TOP, BOTTOM, 0, TOP, BOTTOM]),
    ],
)
def test_floats_round_to_even_and_saturate(g, dtype, expected):
    x = floats(0.5, 1.5, 2.5, -0.5, -1.5, 2.7, -2.7, 200, -200, 1e10, -1e10, NAN, INF, -INF)
    check(g, {g.identity(*inputs(g, x)): torch.tensor(expected, dtype=dtype)})


def test_integers_saturate(g):
    x = torch.tensor([300, -300, 127, -128], dtype=I32)
    check(g, {g.identity(*inputs(g, x)): torch.tensor([127, -128, 127, -128], dtype=torch.int8)})


def test_half_overflows_to_infinity(g):
    check(g, {g.identity(*inputs(g, floats(1e10, -1e10))).set_data_type(torch.half): floats(INF, -INF)})


@pytest.mark.parametrize(
    ("dtype", "expected"),
    [(torch.float8_e4m3fn, [2.75, 192, 288, 448, -448, NAN]), (torch.float8_e5m2, [2.5, 192, 320, 57344, -57344, NAN])],
)
def test_fp8_saturates_as_in_a_fused_kernel(g, dtype, expected):
    x = floats(2.7, 200, 300, 1e10, -INF, NAN)
    check(g, {g.identity(*inputs(g, x)).set_data_type(dtype): floats(*expected)})


def test_mod_and_pow(g):
    remainders = g.mod(*inputs(g, floats(5.5, -5.5, 5.5, -5.5), floats(2, 2, -2, -2)))
    powers = g.pow(*inputs(g, floats(-2, -2, 0), floats(3, 0.5, 0)))
    check(g, {remainders: floats(1.5, -1.5, 1.5, -1.5), powers: floats(-8, NAN, 1)})


def test_the_edges_of_activations(g):
    x, dy = inputs(g, floats(-INF, -1, 0, 1, 2, NAN, 100), floats(1))
    clips = {"lower_clip": -1.0, "upper_clip": 2.0}
    expected = {
        g.relu(x): floats(0, 0, 0, 1, 2, NAN, 100),
        g.relu(x, **clips): floats(-1, -1, 0, 1, 2, NAN, 2),
        g.relu(x, 0.25): floats(-INF, -0.25, 0, 1, 2, NAN, 100),
        g.relu_backward(dy, x): floats(0, 0, 0, 1, 1, 1, 1),
        g.relu_backward(dy, x, **clips): floats(0, 0, 1, 1, 0, 1, 0),
        g.relu_backward(dy, x, 0.25, 1.0, 2.0): floats(0.25, 0.25, 0.25, 0.25, 0, 1, 0),
        g.elu_backward(dy, x): floats(0, 0.3679, 1, 1, 1, NAN, 1),
        g.softplus(x): floats(0, 0.3133, 0.6931, 1.3133, 2.1269, NAN, 100),
    }
    check(g, expected, tolerance=1e-4)


def test_running_statistics(g):
    x = floats(1, 2, 3, 6).view(4, 1, 1, 1).expand(4, 1, 2, 2)
    parameters = inputs(g, x, *(image([value]) for value in (1, 0, 10, 20)))
    _, *results = g.batchnorm(*parameters, g.by_value(0.5), g.by_value(0.25))
    check(g, {result: image([value]) for result, value in zip(results, (3, 0.5, 8.25, 15.933333), strict=True)})


def test_pooling(g):
    [x] = inputs(g, image([-1, -5, -5, -4], [-2, -1, -5, -5], [-9, -8, 3, 3], [-7, -8, 3, 3]), dtype=torch.half)

    def pool(mode, width, padding=padding_mode.ZERO_PAD, generate_index=False):
        return g.resample(x, mode, [2, 2], [2, 2], [width] * 2, [width] * 2, padding, generate_index)

    def framed(inner, fill):
        return torch.nn.functional.pad(inner, [1] * 4, value=fill)

    peak, index = pool(resample_mode.MAXPOOL, 1, padding_mode.NEG_INF_PAD, generate_index=True)
    wide_peak = pool(resample_mode.MAXPOOL, 2, padding_mode.NEG_INF_PAD)[0].set_data_type(torch.half)
    expected = {
        peak: image([-1, -5, -4], [-2, 3, 3], [-7, 3, 3]),
        index: image([3, 2, 2], [1, 3, 2], [1, 1, 0]).to(torch.int8),
        wide_peak: framed(image([-1, -4], [-7, 3]), -65504),
        pool(resample_mode.AVGPOOL_INCLUDE_PADDING, 1)[0]: image([-1, -10, -4], [-11, -11, -2], [-7, -5, 3]) / 4,
        pool(resample_mode.AVGPOOL_EXCLUDE_PADDING, 1)[0]: image([-1, -5, -4], [-5.5, -2.75, -1], [-7, -2.5, 3]),
        pool(resample_mode.AVGPOOL_EXCLUDE_PADDING, 2)[0]: framed(image([-2.25, -4.75], [-8, 3]), 0),
    }
    check(g, expected)


def test_bilinear_upsampling(g):
    halves = [Fraction(1, 2)] * 2
    y, _ = g.resample(*inputs(g, image([0, 16], [64, 128])), resample_mode.BILINEAR, [2, 2], halves, halves, [1, 1])
    check(g, {y: image([0, 8, 16, 16], [32, 52, 72, 72], [64, 96, 128, 128], [64, 96, 128, 128])})


def test_the_last_group_runs_to_the_final_row(g):
    tokens, weights = torch.arange(32.0).view(1, 32, 1), floats(1, -1).view(2, 1, 1)
    check(g, {g.moe_grouped_matmul(*inputs(g, tokens, weights, column([0, 12]))): tokens.where(tokens < 12, -tokens)})
