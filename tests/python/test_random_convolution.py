"""Seeded random convolutions and their gradients against PyTorch in float64."""

import math

import pytest
import torch
from torch.nn import functional

import opgraph
from helpers import assert_close, random_strides, seeded, seeds, strides_of
from rig import Rig


class Convolution:
    def __init__(self, rng):
        rank = rng.choice([1, 2, 2, 2, 3])
        self.is_plain = rng.random() < 0.7
        self.groups = rng.choice([1, 1, 1, 2, 3, 8])
        channel_sizes = [8, 16, 32] if self.is_plain and self.groups < 8 else [1, 1, 2, 3, 5, 12]
        c, k = rng.choice(channel_sizes), rng.choice(channel_sizes)
        window = [rng.choice([1, 2, 3, 3, 5][: 6 - rank]) for _ in range(rank)]
        self.stride = [rng.choice([1, 1, 2, 3]) for _ in window]
        self.dilation = [rng.choice([1, 1, 1, 2]) for _ in window]
        self.pre_padding = [rng.randrange(size) for size in window]
        self.post_padding = self.pre_padding if self.is_plain else [rng.randint(0, size) for size in window]
        self.is_flipped = rng.random() < 0.15
        room = {1: 60, 2: 14, 3: 5}[rank]
        image = [(size - 1) * step + rng.randint(1, room) for size, step in zip(window, self.dilation, strict=True)]
        self.x_dims = [rng.randint(1, 3), c * self.groups, *image]
        self.w_dims = [k * self.groups, c, *window]

    def keywords(self):
        mode = opgraph.convolution_mode
        return {
            "pre_padding": self.pre_padding,
            "post_padding": self.post_padding,
            "stride": self.stride,
            "dilation": self.dilation,
            "convolution_mode": mode.CONVOLUTION if self.is_flipped else mode.CROSS_CORRELATION,
        }

    def __call__(self, x, w):
        padding = [size for pair in zip(self.pre_padding[::-1], self.post_padding[::-1], strict=True) for size in pair]
        w = w.flip(list(range(2, w.dim()))) if self.is_flipped else w
        convolve = getattr(functional, f"conv{w.dim() - 2}d")
        return convolve(functional.pad(x, padding), w, None, self.stride, 0, self.dilation, self.groups)


def random_layout(rng, is_plain):
    """A function from dims to strides."""
    is_channels_last = rng.random() < 0.7

    def layout(dims):
        if not is_plain and rng.random() < 0.25:
            return random_strides(rng, dims)
        return strides_of(dims, [0, *range(2, len(dims)), 1] if is_channels_last else None)

    return layout


@pytest.mark.parametrize("seed", seeds(90, share=0.33))
def test_random_convolution(device, seed):
    rng = seeded(seed)
    convolution = Convolution(rng)
    layout = random_layout(rng, convolution.is_plain)
    dtype = rng.choice([torch.float16, torch.bfloat16, torch.float32])
    rig = Rig(device)

    def declare(values):
        return rig.input(values.detach().to(dtype), layout(values.shape))

    def rounded(values):
        return values.to(dtype).double()

    x = rounded(torch.randn(convolution.x_dims)).requires_grad_()
    w = rounded(torch.randn(convolution.w_dims) * math.prod(convolution.w_dims[1:]) ** -0.5).requires_grad_()
    y = convolution(x, w)
    dy = rounded(torch.randn(y.shape))
    kind = rng.choice(["fprop"] * 5 + ["dgrad"] * 3 + ["wgrad"] * 3 + ["fprop_bias_relu"])
    if kind == "dgrad":
        result = rig.graph.conv_dgrad(declare(dy), declare(w), **convolution.keywords())
        (expected,) = torch.autograd.grad(y, x, dy)
    elif kind == "wgrad":
        result = rig.graph.conv_wgrad(declare(x), declare(dy), **convolution.keywords())
        (expected,) = torch.autograd.grad(y, w, dy)
    else:
        result, expected = rig.graph.conv_fprop(declare(x), declare(w), **convolution.keywords()), y.detach()
    if kind == "fprop_bias_relu":
        bias = rounded(torch.randn([size if axis == 1 else 1 for axis, size in enumerate(y.shape)]))
        result, expected = rig.graph.relu(rig.graph.bias(result, declare(bias))), (expected + bias).relu()

    rig.output(result, expected.shape, dtype, layout(expected.shape))
    print(rig.graph)
    assert_close(rig.run()[result], expected, floor=1)
