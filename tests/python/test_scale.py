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
