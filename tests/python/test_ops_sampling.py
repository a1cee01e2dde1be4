"""Pooling, interpolation and random numbers."""

import json
from fractions import Fraction

import pytest
import torch
import torch.nn.functional as F

from helpers import Harness
from op_checks import I32, INF, check, gradients, inputs, randn, run_overridden
from opgraph import padding_mode, resample_mode, rng_distribution

WINDOW = {"window": [3, 2], "stride": [2, 1], "pre_padding": [1, 2], "post_padding": [2, 0]}
SIDES = [2, 0, 1, 2]


def windows(padded):
    return padded.unfold(2, 3, 2).unfold(3, 2, 1).flatten(-2)


@pytest.mark.parametrize(
    ("padding", "options"),
    [
        (padding_mode.NEG_INF_PAD, {"value": -INF}),
        (padding_mode.ZERO_PAD, {}),
        (padding_mode.EDGE_VAL_PAD, {"mode": "replicate"}),
    ],
)
def test_max_pooling_gives_the_first_place_in_the_window(g, padding, options):
    x = randn(2, 3, 6, 5).round()
    y, index = g.resample(*inputs(g, x), resample_mode.MAXPOOL, **WINDOW, padding_mode=padding, generate_index=True)
    peak, place = windows(F.pad(x, SIDES, **options)).max(-1)
    check(g, {y: peak.clamp(min=torch.finfo(torch.float32).min), index: place.to(torch.int8)})


def test_average_pooling(g):
    x = randn(2, 3, 6, 5).contiguous(memory_format=torch.channels_last)
    [a] = inputs(g, x)
    total, count = windows(F.pad(x, SIDES)).sum(-1), windows(F.pad(torch.ones_like(x), SIDES)).sum(-1)
    including = g.resample(a, resample_mode.AVGPOOL_INCLUDE_PADDING, **WINDOW)[0]
    excluding = g.resample(a, resample_mode.AVGPOOL_EXCLUDE_PADDING, **WINDOW)[0]
    check(g, {including: total / 6, excluding: total / count.clamp(min=1)})


@pytest.mark.parametrize(
    ("window", "stride", "padding"), [([7, 6], [2, 6], [3, 2]), ([9, 14], [1, 1], [0, 0]), ([1, 1], [2, 3], [0, 0])]
)
def test_pooling_over_large_and_single_windows(g, window, stride, padding):
    x = randn(2, 3, 9, 14)
    [a] = inputs(g, x)
    peak, index = g.resample(a, resample_mode.MAXPOOL, window, stride, padding, padding, generate_index=True)
    mean, _ = g.resample(a, resample_mode.AVGPOOL_EXCLUDE_PADDING, window, stride, padding, padding)
    padded = F.pad(x, [padding[1]] * 2 + [padding[0]] * 2, value=-INF)
    largest, place = padded.unfold(2, window[0], stride[0]).unfold(3, window[1], stride[1]).flatten(-2).max(-1)
    check(
        g, {peak: largest, index: place.int(), mean: F.avg_pool2d(x, window, stride, padding, count_include_pad=False)}
    )


def test_pooling_in_one_and_three_dimensions(g):
    line, cube = randn(2, 3, 9), randn(1, 2, 4, 5, 6)
    a, b = inputs(g, line, cube)
    maxima = g.resample(a, resample_mode.MAXPOOL, [3], [2])[0]
    means = g.resample(b, resample_mode.AVGPOOL_INCLUDE_PADDING, [2, 2, 3], [2, 1, 3])[0]
    check(g, {maxima: F.max_pool1d(line, 3, 2), means: F.avg_pool3d(cube, [2, 2, 3], [2, 1, 3])})


@pytest.mark.parametrize("mode", [resample_mode.MAXPOOL, resample_mode.AVGPOOL_EXCLUDE_PADDING])
@pytest.mark.parametrize(
    ("dims", "window", "stride", "padding"),
    [
        ([11], [2], [4], [1]),
        ([9, 14], [7, 6], [2, 6], [3, 2]),
        ([9, 14], [9, 14], [1, 1], [0, 0]),
        ([4, 5, 6], [2, 2, 3], [2, 1, 2], [0, 1, 1]),
    ],
)
def test_the_gradient_of_pooling(g, mode, dims, window, stride, padding):
    def pool(x):
        if mode == resample_mode.MAXPOOL:
            return getattr(F, f"max_pool{len(dims)}d")(x, window, stride, padding)
        return getattr(F, f"avg_pool{len(dims)}d")(x, window, stride, padding, count_include_pad=False)

    # No method adds this op, so the forward node is turned into it in the description.
    x = randn(2, 3, *dims)
    dy = randn(*pool(x).shape)
    forward = Harness("cpu")
    forward.input(dy.float(), "dy")
    y = forward.resample(forward.input(x.float(), "x"), mode, window, stride, padding, padding)[0]
    forward.output(y, x.shape).set_name("dx")
    description = json.loads(repr(forward))
    description["nodes"][0] |= {"tag": "RESAMPLE_BPROP", "inputs": {"DY": "dy", "X": "x"}, "outputs": {"DX": "dx"}}
    g.deserialize(json.dumps(description))

    [(result, dx)] = g.run({"x": x.float().to(g.device), "dy": dy.float().to(g.device)}).items()
    torch.testing.assert_close(dx.cpu(), gradients(pool, dy, x)[0].float())

    first = {"x": x[:1].float(), "dy": dy[:1].float(), "dx": torch.zeros(x[:1].shape)}
    pack = {tensor: first[tensor.get_name()] for tensor in [*g.inputs, result]}
    torch.testing.assert_close(run_overridden(g, pack)[result], dx[:1].cpu())


def test_integers_are_pooled_over_minus_infinity_not_their_own_lowest_value(g):
    [a] = inputs(g, torch.tensor([[[0, 0, 5]]], dtype=torch.uint8))
    y, index = g.resample(a, resample_mode.MAXPOOL, [2], [1], [2], [0], generate_index=True)
    check(g, {y: torch.tensor([[[-128, 0, 0, 5]]], dtype=torch.int8), index: torch.tensor([[[0, 1, 0, 1]]], dtype=I32)})


@pytest.mark.parametrize("factor", [2, 3])
def test_upsampling(g, factor):
    x, step, half = randn(2, 3, 4, 5), Fraction(1, factor), Fraction(1, 2)
    [a] = inputs(g, x)
    smooth = g.resample(a, resample_mode.BILINEAR, [2, 2], [step] * 2, [1 - step / 2] * 2, [1 - step / 2] * 2)[0]
    blocky = g.resample(a, resample_mode.NEAREST, [2, 2], [step] * 2, [half] * 2, [1 + half - step] * 2)[0]
    check(g, {smooth: F.interpolate(x, None, factor, "bilinear"), blocky: F.interpolate(x, None, factor, "nearest")})


def draw(g, seed=7, offset=0, **options):
    operands = inputs(g, torch.tensor([seed]), torch.tensor([offset]))
    return g.output(g.rng(*operands, dim=[100, 200], **options))


def test_the_stream_is_philox(g):
    """The first block, for a key and a counter of zeros, is a test vector of the Random123 library."""
    words = torch.tensor([0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8])
    check(g, {g.rng(0, dim=[4], distribution=rng_distribution.UNIFORM): (words >> 8).double() / 2**24}, tolerance=0)


def test_the_distributions(g):
    mask = draw(g, bernoulli_probability=0.3)
    uniform = draw(g, distribution=rng_distribution.UNIFORM, uniform_minimum=2.0, uniform_maximum=6.0)
    normal = draw(g, distribution=rng_distribution.NORMAL, normal_mean=1.0, normal_standard_deviation=2.0)
    mask, uniform, normal = g.results(mask, uniform, normal)
    assert mask.unique().tolist() == [0, 1]
    assert mask.mean() == pytest.approx(0.3, abs=0.015)
    assert uniform.quantile(torch.tensor([0, 0.25, 1])).tolist() == pytest.approx([2, 3, 6], abs=0.05)
    assert normal.quantile(torch.tensor([0.1587, 0.5, 0.9772])).tolist() == pytest.approx([-1, 1, 5], abs=0.15)


def test_the_stream_depends_on_seed_and_offset_alone(device):
    g, oracle = Harness(device), Harness("cpu", engines="reference")
    masks = [draw(g, seed, offset, bernoulli_probability=0.5) for seed, offset in ((7, 0), (8, 0), (7, 1))]
    first, *others = g.results(*masks)
    assert torch.equal(first, *oracle.results(draw(oracle, stride=[1, 100], bernoulli_probability=0.5)))
    assert [(first == other).float().mean().item() for other in others] == pytest.approx([0.5, 0.5], abs=0.02)
