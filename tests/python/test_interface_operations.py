"""Each method hands its operands and settings to the right place. The math has its own tests."""

import inspect
import json
import math
import re
from fractions import Fraction

import pytest
import torch
import torch.nn.functional as F

import opgraph
from helpers import Harness

TRAINING = opgraph.norm_forward_phase.TRAINING
IMAGE, FILTER, LOSS = (2, 3, 6, 5), (4, 3, 3, 3), (2, 4, 3, 3)
HALVES = [Fraction(1, 2)] * 2
WINDOW = {"padding": [1, 1], "stride": [2, 2], "dilation": [1, 1]}


def gradient(function):
    return lambda loss, x: torch.func.vjp(function, x)[1](loss)[0]


def uneven_conv(x, w):
    return F.conv2d(F.pad(x, (0, 2, 1, 0)), w, stride=(1, 2), dilation=(2, 1))


# What to declare, the same in PyTorch, and the dims of the operands.
CASES = {
    "sub": (lambda g, a, b: g.sub(b=b, a=a), torch.sub, (3,), (3,)),
    "relu": (lambda g, x: g.relu(x, 0.1, upper_clip=0.5), lambda x: F.leaky_relu(x, 0.1).clamp(max=0.5), (32,)),
    "clip": (lambda g, x: g.relu(x, lower_clip=-0.5), lambda x: x.clamp(min=-0.5), (32,)),
    "leaky_relu_backward": (lambda g, *t: g.leaky_relu_backward(*t, 0.01), gradient(F.leaky_relu), (32,), (32,)),
    "elu": (lambda g, x: g.elu(x, alpha=2), lambda x: F.elu(x, 2), (32,)),
    "softplus": (lambda g, x: g.softplus(x, beta=3), lambda x: F.softplus(x, 3), (32,)),
    "swish_backward": (
        lambda g, *t: g.swish_backward(*t, swish_beta=2),
        gradient(lambda x: x * (2 * x).sigmoid()),
        (32,),
        (32,),
    ),
    "hard_sigmoid": (lambda g, x: g.hard_sigmoid(x, 0.2, 0.4), lambda x: (0.2 * x + 0.4).clamp(0, 1), (32,)),
    "hard_swish": (lambda g, x: g.hard_swish(x), F.hardswish, (32,)),
    "softmax": (lambda g, x: g.softmax(x, 0), lambda x: x.softmax(0), (3, 4)),
    "slice": (lambda g, x: g.slice(x, [slice(-2, None), slice(1, 99, 2)]), lambda x: x[-2:, 1::2], (3, 6)),
    "pad": (lambda g, x: g.pad(x, [1, 0], [0, 2], 7), lambda x: F.pad(x, (0, 2, 1, 0), value=7), (2, 3)),
    "conv_by_keyword": (
        lambda g, x, w: g.conv_fprop(x, w, pre_padding=[1, 0], post_padding=[0, 2], stride=[1, 2], dilation=[2, 1]),
        uneven_conv,
        IMAGE,
        FILTER,
    ),
    "conv_by_position": (
        lambda g, x, w: g.conv_fprop(x, w, [1, 0], [0, 2], [1, 2], [2, 1]),
        uneven_conv,
        IMAGE,
        FILTER,
    ),
    "conv_mode": (
        lambda g, x, w: g.conv_fprop(x, w, [0, 0], [1, 1], [1, 1], opgraph.convolution_mode.CONVOLUTION),
        lambda x, w: F.conv2d(x, w.flip(2, 3)),
        IMAGE,
        FILTER,
    ),
    "conv_dgrad": (
        lambda g, dy, w: g.conv_dgrad(dy, w, **WINDOW).set_dim(IMAGE),
        lambda dy, w: torch.nn.grad.conv2d_input(IMAGE, w, dy, **WINDOW),
        LOSS,
        FILTER,
    ),
    "conv_wgrad": (
        lambda g, x, dy: g.conv_wgrad(x, dy, **WINDOW).set_dim(FILTER),
        lambda x, dy: torch.nn.grad.conv2d_weight(x, FILTER, dy, **WINDOW),
        IMAGE,
        LOSS,
    ),
    "max_pool": (
        lambda g, x: g.resample(
            x, opgraph.resample_mode.MAXPOOL, [3, 3], [2, 2], [1, 1], [1, 1], opgraph.padding_mode.NEG_INF_PAD
        )[0],
        lambda x: F.max_pool2d(x, 3, 2, 1),
        IMAGE,
    ),
    "upsample": (
        lambda g, x: g.resample(x, opgraph.resample_mode.NEAREST, [2, 2], HALVES, HALVES, [1, 1])[0],
        lambda x: F.interpolate(x, scale_factor=2),
        IMAGE,
    ),
    "group_norm": (
        lambda g, x: g.group_norm(TRAINING, x, None, None, g.tensor_scalar(1e-5), 2)[0],
        lambda x: F.group_norm(x, 2),
        LOSS,
    ),
    "rmsnorm": (
        lambda g, x, scale, bias: g.rmsnorm(TRAINING, x, scale, bias, g.tensor_scalar(0.5))[0],
        lambda x, scale, bias: F.rms_norm(x, [8], scale[0], 0.5) + bias,
        (3, 8),
        (1, 8),
        (1, 8),
    ),
    "matmul_override": (
        lambda g, a, b: g.matmul(a, b, k_override=g.input(torch.tensor([[[2]]], dtype=torch.int32))),
        lambda a, b: a[..., :2] @ b[:, :2],
        (1, 3, 4),
        (1, 4, 5),
    ),
    "gather": (lambda g, x: g.gather(x, g.input(torch.tensor([[2, -1, 0]])), 1), lambda x: x[:, [2, -1, 0]], (2, 4)),
    "scatter": (
        lambda g, x, y: g.scatter(x, g.input(torch.tensor([1, 1])), y, mode=opgraph.scatter_mode.ADD),
        lambda x, y: x.index_add(0, torch.tensor([1, 1]), y),
        (3,),
        (2,),
    ),
    "diagonal_band_mask": (
        lambda g, x: g.diagonal_band_mask(x, g.tensor_scalar(0.0)),
        lambda x: x.tril(-1),
        (1, 1, 4, 4),
    ),
    "rope": (
        lambda g, x: g.rope(x, g.input(torch.full([3, 1, 1, 2], math.pi)), 2.0, 2),
        lambda x: x * torch.tensor([2, 2, -2, -2]),
        (1, 1, 3, 4),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_result(name, device):
    declare, reference, *dims = CASES[name]
    graph, operands = Harness(device), [torch.randn(each) for each in dims]
    [result] = graph.results(graph.output(declare(graph, *map(graph.input, operands))))
    torch.testing.assert_close(result, reference(*operands), rtol=1e-4, atol=1e-4)


def test_rng_takes_its_seed_as_a_number_or_a_tensor(device):
    graph, options = Harness(device), {"dim": [4096], "bernoulli_probability": 0.25}
    seed, offset = (graph.input(torch.tensor([value])) for value in (5, 0))
    fixed, given = graph.results(*(graph.output(graph.rng(*args, **options)) for args in [(5,), (seed, offset)]))
    assert torch.equal(fixed, given) and abs(fixed.mean() - 0.25) < 0.03


# The ports, in lower case, whose names differ from those of their parameters.
PORTS = {
    "input": "x", "grad": "dy", "in_running_mean": "prev_running_mean", "in_running_var": "prev_running_var",
    "score_max": "max", "score_sum_exp": "sum_exp", "paged_attention_k_table": "page_table_k",
    "paged_attention_v_table": "page_table_v", "o_f16": "o", "first_token_offset": "firsttokenoffset",
    "token_index": "tokenindex", "token_ks": "tokenks", "descale": "scale",
}  # fmt: skip
SETTINGS = {
    "norm_forward_phase": TRAINING,
    "generate_stats": True,
    "has_dbias": True,
    "group_count": 1,
    "block_size": [2],
}


@pytest.mark.parametrize(
    "method", [name for name in dir(opgraph.pygraph) if re.match("sdpa|.*norm|d?bn_|moe|genstats|.*dequantize", name)]
)
def test_each_tensor_reaches_its_port(method):
    graph = Harness("cpu")
    parameters = inspect.signature(getattr(graph, method)).parameters
    names = [name for name, each in parameters.items() if each.annotation.startswith("tensor") and name != "rng_dump"]
    tensors = {name: graph.tensor([1], [1], uid=uid) for uid, name in enumerate(names, 100)}
    getattr(graph, method)(**tensors, **{name: value for name, value in SETTINGS.items() if name in parameters})
    [node] = json.loads(repr(graph))["nodes"]
    ports = {port.lower(): uid for port, uid in (node["inputs"] | node["outputs"]).items()}
    assert {name: ports.get(PORTS.get(name, name.lower())) for name in names} == {
        name: each.get_uid() for name, each in tensors.items()
    }
