"""Long sequences, and offsets past 2^31."""

import math

import pytest
import torch

import opgraph
from helpers import assert_close
from rig import Rig

TOKENS = 32768
WINDOW = 48


def long_attention(device, dtype, tokens, cols, **mask):
    """Forward and backward in one graph."""
    rig = Rig(device)
    values = [torch.randn(1, 1, tokens, cols).to(dtype) for _ in range(4)]
    q, k, v, do = map(rig.input, values)
    o, stats = rig.graph.sdpa(q, k, v, generate_stats=True, attn_scale=cols**-0.5, **mask)
    rig.output(o, values[0].shape, dtype)
    gradients = rig.graph.sdpa_backward(q, k, v, o, do, stats, attn_scale=cols**-0.5, **mask)
    return rig, values, [o, *(rig.output(tensor, values[0].shape, dtype) for tensor in gradients)]


@pytest.mark.parametrize(("dtype", "cols"), [(torch.float32, 12), (torch.bfloat16, 64)])
def test_the_workspace_of_attention_is_linear_in_the_length(device, dtype, cols):
    rig, _, _ = long_attention(device, dtype, TOKENS, cols)
    rig.build().graph.build_plans()
    assert rig.graph.get_workspace_size() <= 16 * TOKENS * cols * 4


@pytest.mark.parametrize(("dtype", "cols"), [(torch.float32, 12), (torch.bfloat16, 64)])
def test_attention_over_32k_tokens(device, dtype, cols):
    """The window keeps the work small, and lets PyTorch check the last rows from the last keys alone."""
    mask = {"diagonal_band_left_bound": WINDOW, "diagonal_band_right_bound": 0}
    rig, values, outputs = long_attention(device, dtype, TOKENS, cols, **mask)
    results = rig.run()

    tail = 4 * WINDOW
    q, k, v, do = (x[0, 0, -tail:].double().requires_grad_() for x in values)
    is_visible = torch.ones(tail, tail, dtype=torch.bool).tril().triu(1 - WINDOW)
    o = (q @ k.T * cols**-0.5).masked_fill(~is_visible, -math.inf).softmax(dim=1) @ v
    o.backward(do)
    for tensor, expected in zip(outputs, (o.detach(), q.grad, k.grad, v.grad), strict=True):
        assert results[tensor].isfinite().all()
        assert_close(results[tensor][0, 0, WINDOW - tail :], expected[WINDOW:], slack=3)


@pytest.mark.parametrize("operation", ["pointwise", "reduction", "matmul"])
def test_offsets_may_pass_2_to_the_31(device, operation):
    """Only two rows of the 4 GiB are touched, so a host needs no memory for the rest."""
    dims, strides = [2, 16, 32], [2**31 + 64, 32, 1]
    values = torch.randn(dims).half()
    far = torch.empty_strided(dims, strides, dtype=torch.float16, device=device)
    for batch in range(2):
        far[batch].copy_(values[batch])

    graph = Rig(device).graph
    x = graph.tensor(dims, strides, torch.float16)
    y, expected = {
        "pointwise": lambda: (graph.abs(x), values.double().abs()),
        "reduction": lambda: (graph.reduction(x, opgraph.reduction_mode.MAX), values.double().amax(1, keepdim=True)),
        "matmul": lambda: (
            graph.matmul(x, graph.transpose(x, [0, 2, 1]).set_data_type(torch.float16)),
            values.double() @ values.double().mT,
        ),
    }[operation]()
    y.set_output(True).set_dim(expected.shape)
    assert_close(graph.run({x: far})[y].cpu(), expected)


def spread_out(values, strides, device):
    far = torch.empty_strided(values.shape, strides, dtype=values.dtype, device=device)
    return far.copy_(values)


@pytest.mark.parametrize("is_dynamic", [False, True])
def test_a_norm_may_span_a_stride_whose_multiples_pass_2_to_the_31(device, is_dynamic):
    values = torch.randn(33, 5, 8).half()
    far, ones = spread_out(values, [5, 1, 5 << 26], device), torch.ones(1, 5, 8, device=device)
    graph = Rig(device, is_dynamic_shape_enabled=is_dynamic).graph
    x, scale = graph.tensor_like(far), graph.tensor_like(ones)
    epsilon = graph.tensor_scalar(1e-3, opgraph.scalar_type.COMPILE_TIME_CONST)
    y = graph.output(graph.layernorm(opgraph.norm_forward_phase.INFERENCE, x, scale, None, epsilon)[0], values.shape)
    expected = torch.nn.functional.layer_norm(values.double(), [5, 8], eps=1e-3)
    assert_close(graph.run({x: far, scale: ones})[y].cpu(), expected)


@pytest.mark.parametrize(
    ("dims", "strides"),
    [([1, 8, 2, 8], [1, 1, 1 << 29, 8]), ([1, 8, 5, 8], [1, 1, 1 << 29, 8]), ([1, 8, 8, 9], [1, 1, 8, 1 << 28])],
    ids=["with its padding", "by rows", "by columns"],
)
def test_a_depthwise_window_may_span_2_to_the_31(device, dims, strides):
    values, filters = torch.randn(dims).bfloat16(), torch.randn(8, 1, 7, 7).bfloat16()
    far, graph = spread_out(values, strides, device), Rig(device, "nvrtc" if device == "cuda" else "").graph
    x, w = graph.tensor_like(far), graph.tensor_like(filters.to(device))
    y = graph.conv_fprop(x, w, [3, 3], [1, 1], [1, 1]).set_output(True)
    expected = torch.nn.functional.conv2d(values.double(), filters.double(), padding=3, groups=8)
    assert_close(graph.run({x: far, w: filters.to(device)})[y].cpu(), expected)


@pytest.mark.gpu
def test_padding_and_stride_may_pass_2_to_the_31():
    rig = Rig("cuda", "nvrtc")
    y = rig.graph.conv_fprop(rig.input(torch.ones(1, 2, 1)), rig.input(torch.ones(2, 2, 1)), [2**32], [2**32], [1])
    rig.output(y, [1, 2, 3])
    assert rig.run()[y].tolist() == [[[0, 2, 0]] * 2]


@pytest.mark.gpu
@pytest.mark.parametrize("dims", [[2**16, 1, 64, 64], [1, 2**16, 64, 64]], ids=["batches", "heads"])
def test_attention_may_have_2_to_the_16(dims):
    """With one head's data for all. cuDNN takes such a graph, and then cannot launch it."""
    one = torch.randn(64, 64).half()
    values, graph = one.cuda().expand(dims).contiguous(), Rig("cuda").graph
    x = graph.tensor_like(values)
    o, stats = graph.sdpa(x, x, x, generate_stats=True, attn_scale=0.02)
    graph.output(o, dims, dtype=torch.float16)
    gradients = [graph.output(t, dims, dtype=torch.float16) for t in graph.sdpa_backward(x, x, x, o, x, stats, 0.02)]
    results = graph.run({x: values})
    p = (one.double() @ one.double().T * 0.02).softmax(1)
    assert_close(results[o][-1, -1].cpu(), p @ one.double(), slack=2)
    assert_close(results[gradients[2]][-1, -1].cpu(), p.T @ one.double(), slack=2)
