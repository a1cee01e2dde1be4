"""The normalisations and their gradients."""

import pytest
import torch
import torch.nn.functional as F

from op_checks import check, gradients, inputs, randn
from opgraph import norm_forward_phase

TRAINING = norm_forward_phase.TRAINING
EPSILON = 2**-7

# The name, the dims of X and of the scale, and the normalised axes.
NORMS = [
    ("layernorm", (3, 4, 10), (1, 1, 10), (2,)),
    ("layernorm", (6, 4, 3, 2), (1, 4, 3, 2), (1, 2, 3)),
    ("layernorm", (6, 9, 1, 1), (1, 9, 1, 1), (1,)),
    ("adalayernorm", (3, 4, 10), (3, 1, 10), (2,)),
    ("instancenorm", (2, 3, 4, 5), (1, 3, 1, 1), (2, 3)),
    ("batchnorm", (4, 3, 2, 5), (1, 3, 1, 1), (0, 2, 3)),
]


def statistics(x, axes):
    variance, mean = torch.var_mean(x, axes, correction=0, keepdim=True)
    return mean, (variance + EPSILON).rsqrt()


def normalize(x, scale, bias, axes):
    mean, inverse = statistics(x, axes)
    return (x - mean) * inverse * scale + bias


def declare(g, name, x, scale, bias):
    if name == "batchnorm":
        return g.batchnorm(x, scale, bias, None, None, g.by_value(EPSILON), None)[:3]
    return getattr(g, name)(TRAINING, x, scale, bias, g.by_value(EPSILON))


@pytest.mark.parametrize(("name", "dims", "scale_dims", "axes"), NORMS)
def test_forward(g, name, dims, scale_dims, axes):
    x, scale, bias = randn(*dims), randn(*scale_dims), randn(*scale_dims)
    expected = [normalize(x, scale, bias, axes), *statistics(x, axes)]
    check(g, dict(zip(declare(g, name, *inputs(g, x, scale, bias)), expected, strict=True)))


@pytest.mark.parametrize(("name", "dims", "scale_dims", "axes"), NORMS)
def test_backward(g, name, dims, scale_dims, axes):
    dy, x, scale = randn(*dims), randn(*dims), randn(*scale_dims)
    results = getattr(g, f"{name}_backward")(*inputs(g, dy, x, scale, *statistics(x, axes)))
    expected = gradients(lambda *leaves: normalize(*leaves, axes), dy, x, scale, torch.zeros_like(scale))
    check(g, dict(zip(results, expected, strict=True)))


def test_a_large_mean_does_not_swamp_the_variance(g):
    x, scale = (randn(4, 64) + 4096).float().double(), torch.ones(64).double()
    y = g.layernorm(TRAINING, *inputs(g, x, scale), None, g.by_value(EPSILON))[0]
    check(g, {y: F.layer_norm(x, [64], eps=EPSILON)}, tolerance=2e-3)


def test_rms_norm_and_its_gradients(g):
    dy, x, scale, bias = randn(5, 2, 12), randn(5, 2, 12), randn(1, 1, 12), randn(1, 1, 12)

    def rms(x, scale, bias):
        return F.rms_norm(x, [12], scale.flatten(), EPSILON) + bias

    a, b, c, d = inputs(g, dy, x, scale, bias)
    y, inverse = g.rmsnorm(TRAINING, b, c, d, g.by_value(EPSILON))
    backward = zip(g.rmsnorm_backward(a, b, c, inverse, True), gradients(rms, dy, x, scale, bias), strict=True)
    check(g, {y: rms(x, scale, bias), inverse: (x.square().mean(-1, True) + EPSILON).rsqrt(), **dict(backward)})


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_group_norm(g, layout):
    x, scale, bias = randn(2, 6, 3, 5).contiguous(memory_format=layout), randn(6), randn(6)
    y, mean, inverse = g.group_norm(TRAINING, *inputs(g, x, scale, bias), g.by_value(EPSILON), 3)
    expected_mean, expected_inverse = statistics(x.reshape(2, 3, 30, 1), (2, 3))
    check(g, {y: F.group_norm(x, 3, scale, bias, EPSILON), mean: expected_mean, inverse: expected_inverse})


def channels(count):
    return [randn(1, 3, 1, 1).abs() for _ in range(count)]


def running_statistics(x, mean, variance):
    mean, variance = mean.clone(), variance.clone()
    F.batch_norm(x, mean.view(-1), variance.view(-1), training=True, momentum=0.25, eps=EPSILON)
    return mean, variance


def test_the_running_variance_is_unbiased(g):
    x, (scale, bias, mean, variance) = randn(2, 3, 2, 2), channels(4)
    results = g.batchnorm(*inputs(g, x, scale, bias, mean, variance), g.by_value(EPSILON), g.by_value(0.25))
    check(g, dict(zip(results[3:], running_statistics(x, mean, variance), strict=True)))


def test_batchnorm_inference(g):
    x, (mean, inverse, scale, bias) = randn(2, 3, 4, 5), channels(4)
    check(g, {g.batchnorm_inference(*inputs(g, x, mean, inverse, scale, bias)): (x - mean) * inverse * scale + bias})


def test_split_batch_norm(g):
    x, (scale, bias, mean, variance) = randn(4, 3, 2, 5), channels(4)
    a, *parameters = inputs(g, x, scale, bias, mean, variance)
    total, squares = g.genstats(a)
    scalars = g.by_value(EPSILON), g.by_value(40, torch.int64)
    factor, shift, *results = g.bn_finalize(
        total, squares, *parameters[:2], *scalars, *parameters[2:], g.by_value(0.25)
    )
    expected = dict(zip(results, [*statistics(x, (0, 2, 3)), *running_statistics(x, mean, variance)], strict=True))
    expected |= {total: x.sum((0, 2, 3), True), squares: x.square().sum((0, 2, 3), True)}
    check(g, expected | {g.add(g.mul(a, factor), shift): normalize(x, scale, bias, (0, 2, 3))})


def test_dbn_weight_gives_the_factors_of_dx(g):
    dy, x, (scale, bias) = randn(4, 3, 2, 5), randn(4, 3, 2, 5), channels(2)
    a, b, *parameters = inputs(g, dy, x, *statistics(x, (0, 2, 3)), scale)
    dscale, dbias, dy_factor, x_factor, shift = g.dbn_weight(a, b, *parameters)
    dx = g.add(g.add(g.mul(a, dy_factor), g.mul(b, x_factor)), shift)
    expected = gradients(lambda *leaves: normalize(*leaves, (0, 2, 3)), dy, x, scale, bias)
    check(g, dict(zip([dx, dscale, dbias], expected, strict=True)))
