"""What the passes and the partitioner make of a graph: how many kernels, and still the right numbers."""

import math
import re

import pytest
import torch
from torch.testing import assert_close

import opgraph
from helpers import Harness
from opgraph import lowering

ADD, AVG, MAX = opgraph.reduction_mode.ADD, opgraph.reduction_mode.AVG, opgraph.reduction_mode.MAX
LOGICAL = opgraph.reshape_mode.LOGICAL


def kernels(g):
    return re.findall(r"nodes: (.*)", g.explain())


def reduced(g, x, mode, dims):
    return g.reduction(x, mode=mode).set_dim(dims)


def reshaped(g, x, dims):
    return g.reshape(x, reshape_mode=LOGICAL).set_dim(dims)


def test_row_and_column_reductions_share_one_loop(device):
    x = torch.randn(37, 53)
    g = Harness(device)
    t = g.input(x)
    centred = g.sub(t, reduced(g, t, AVG, [37, 1]))
    rows, cols = g.results(g.output(centred), g.output(reduced(g, g.abs(centred), ADD, [1, 53])))
    assert_close(rows, x - x.mean(1, keepdim=True))
    assert_close(cols, rows.abs().sum(0, keepdim=True))
    assert len(kernels(g)) == 1


def test_normalising_along_two_axes_in_turn_takes_two_loops(device):
    x = torch.randn(37, 53)
    g = Harness(device)
    t = g.input(x)
    t = g.sub(t, reduced(g, t, MAX, [37, 1]))
    [y] = g.results(g.output(g.sub(t, reduced(g, t, MAX, [1, 53]))))
    x = x - x.amax(1, keepdim=True)
    assert_close(y, x - x.amax(0, keepdim=True))
    assert len(kernels(g)) == 2


def test_small_loops_of_equal_extents_share_a_kernel(device):
    vectors = [torch.randn(1, size) for size in [24] * 20 + [7, 7]]
    g = Harness(device)
    results = g.results(*[g.output(g.exp(g.input(x))) for x in vectors])
    assert_close(list(results), [x.exp() for x in vectors])
    assert sorted(each.count("exp") for each in kernels(g)) == [2, 4, 16]


@pytest.mark.parametrize("window", [(4,), (8, 4), (2, 3, 2)])
def test_a_convolution_of_patches_can_be_a_matmul(device, window):
    x, w = torch.randn(2, 3, *[3 * size + 1 for size in window]), torch.randn(16, 3, *window)
    g = Harness(device)
    y = g.output(g.conv_fprop(g.input(x), g.input(w), [0] * len(window), window, [1] * len(window)))
    g.build([opgraph.heur_mode.A])
    g.build_plan_at_index(next(i for i in range(g.get_execution_plan_count()) if ": matmul" in g.explain(i)))
    convolve = getattr(torch.nn.functional, f"conv{len(window)}d")
    assert_close(g.results(y)[0], convolve(x, w, stride=window), rtol=1e-4, atol=1e-4)


def test_parts_of_a_concatenation_are_computed_in_place(device):
    x = torch.randn(5, 16)
    g = Harness(device)
    t = g.input(x)
    [y] = g.results(g.output(g.concatenate([g.exp(t), g.neg(t)], axis=1)))
    assert_close(y, torch.cat([x.exp(), -x], 1))
    assert len(kernels(g)) == 1


def test_a_part_that_is_concatenated_twice_appears_twice(device):
    x = torch.randn(3, 4)
    g = Harness(device)
    t = g.input(x)
    part = g.tanh(t)
    inner = g.concatenate([part, t, part], axis=0)
    [y] = g.results(g.output(g.concatenate([inner, inner], axis=1)))
    assert_close(y, torch.cat([x.tanh(), x, x.tanh()]).repeat(1, 2))


def test_views_of_a_result_cost_no_copy(device):
    x = torch.randn(6, 20)
    g = Harness(device)
    heads = g.transpose(reshaped(g, g.exp(g.input(x)), [6, 4, 5]), [1, 0, 2])
    [y] = g.results(g.output(g.relu(heads), [4, 6, 5], [5, 20, 1]))
    assert_close(y, x.exp().view(6, 4, 5).transpose(0, 1))
    assert len(kernels(g)) == 1


def test_a_reshape_across_permuted_axes_copies(device):
    x = torch.randn(3, 4, 5)
    g = Harness(device)
    [y] = g.results(g.output(reshaped(g, g.transpose(g.input(x), [1, 0, 2]), [4, 15]), [4, 15]))
    assert_close(y, x.transpose(0, 1).reshape(4, 15))


def test_equal_nodes_are_computed_once_and_dead_ones_never(device):
    x = torch.randn(8, 8)
    g = Harness(device)
    t = g.input(x)
    g.sin(t)
    [y] = g.results(g.output(g.add(g.exp(t), g.exp(t))))
    assert_close(y, 2 * x.exp())
    assert re.findall("exp|sin", kernels(g)[0]) == ["exp"]


@pytest.mark.parametrize(("op", "constant"), [("mul", 1.0), ("mul", 0.0), ("add", 0.0), ("sub", 0.0)])
def test_algebra_keeps_nan_infinity_and_the_sign_of_zero(device, op, constant):
    x = torch.tensor([math.nan, math.inf, -0.0, 2.0])
    g = Harness(device)
    scalar = g.tensor_scalar(constant, opgraph.scalar_type.COMPILE_TIME_CONST)
    [y] = g.results(g.output(getattr(g, op)(g.input(x), scalar)))
    want = getattr(torch, op)(x, constant)
    assert_close(y, want, equal_nan=True)
    assert y[2].signbit() == want[2].signbit()


def test_a_product_over_nothing_is_zero(device):
    g = Harness(device)
    product = g.matmul(g.input(torch.empty(1, 3, 0)), g.input(torch.empty(1, 0, 2)))
    [y] = g.results(g.output(g.exp(product)))
    assert_close(y, torch.ones(1, 3, 2))


@pytest.mark.parametrize("modifier", ["none", "bias", "cap and bias"])
def test_attention_is_recognised_from_primitives(device, modifier):
    q, k, v = (torch.randn(2, 4, 256, 16) for _ in range(3))
    bias = torch.randn(1, 1, 256, 256)
    bias[..., 3, :] = -math.inf  # a softmax gives NaN here, where attention would give zeros
    g = Harness(device)
    scores, want = g.mul(g.matmul(g.input(q), g.input(k.mT)), g.by_value(0.25, rank=4)), q @ k.mT * 0.25
    if "cap" in modifier:
        scores, want = g.mul(g.tanh(scores), g.by_value(3.0, rank=4)), want.tanh() * 3
    if "bias" in modifier:
        scores, want = g.add(scores, g.input(bias)), want + bias
    powers = g.exp(g.sub(scores, reduced(g, scores, MAX, [2, 4, 256, 1])))
    [o] = g.results(g.output(g.matmul(g.div(powers, reduced(g, powers, ADD, [2, 4, 256, 1])), g.input(v))))
    assert_close(o, want.softmax(-1) @ v, equal_nan=True, atol=1e-4, rtol=1e-4)
    assert [kernel.split()[-1] for kernel in kernels(g)] == ["attention"]


def only_attention_multiplies(g):
    return "attention" in " ".join(kernels(g)) and "matmul" not in " ".join(kernels(g))


def test_attention_is_recognised_across_regrouped_batches(device):
    q, k, v = (torch.randn(6, 256, 16) for _ in range(3))
    mask = torch.randn(2, 1, 1, 256)
    g = Harness(device)
    scores = g.add(reshaped(g, g.matmul(g.input(q), g.input(k.mT)), [2, 3, 256, 256]), g.input(mask))
    weights = g.softmax(reshaped(g, scores, [6, 256, 256]))
    [o] = g.results(g.output(g.matmul(weights, g.input(v))))
    want = ((q @ k.mT).view(2, 3, 256, 256) + mask).view(6, 256, 256).softmax(-1) @ v
    assert_close(o, want, atol=1e-4, rtol=1e-4)
    assert only_attention_multiplies(g)


def test_grouped_heads_and_a_causal_mask_are_recognised(device):
    q, k, v = torch.randn(2, 2, 3, 256, 16), torch.randn(2, 2, 1, 256, 16), torch.randn(2, 2, 1, 256, 16)
    g = Harness(device)
    scores = g.matmul(g.input(q), g.input(k.mT))
    minus_infinity = g.tensor_scalar(-math.inf, opgraph.scalar_type.COMPILE_TIME_CONST)
    scores = g.binary_select(minus_infinity, scores, g.cmp_gt(g.gen_index(scores, 4), g.gen_index(scores, 3)))
    powers = g.exp(g.sub(scores, reduced(g, scores, MAX, [2, 2, 3, 256, 1])))
    weights = g.mul(g.reciprocal(reduced(g, powers, ADD, [2, 2, 3, 256, 1])), powers)
    [o] = g.results(g.output(g.matmul(weights, g.input(v))))
    future = torch.ones(256, 256, dtype=torch.bool).triu(1)
    assert_close(o, (q @ k.mT).masked_fill(future, -math.inf).softmax(-1) @ v, atol=1e-4, rtol=1e-4)
    assert [kernel.split()[-1] for kernel in kernels(g)] == ["attention"]


def test_rounding_an_operand_is_noted_and_can_be_refused(device):
    x, w = torch.full([1, 16, 16], 257.0), torch.eye(16, dtype=torch.bfloat16)[None]
    results = []
    for refused in ([], [opgraph.numerical_note.DOWN_CONVERT_INPUTS]):
        g = Harness(device)
        y = g.output(g.matmul(g.abs(g.input(x)), g.input(w)))
        g.build()
        g.create_execution_plans([opgraph.heur_mode.A])
        g.deselect_numeric_notes(refused)
        g.build_plans()
        results.append(g.results(y)[0][0, 0, 0].item())
    assert results[0] in (256, 257)
    assert results[1] == 257


def test_mode_b_ranks_by_measured_time_and_remembers(device, tmp_path, monkeypatch):
    monkeypatch.setenv("OPGRAPH_CACHE_DIR", str(tmp_path))
    x, w = torch.randn(1, 24, 40), torch.randn(1, 40, 56)
    explanations = []
    for _ in range(2):
        g = Harness(device)
        y = g.output(g.relu(g.matmul(g.input(x), g.input(w))))
        g.build([opgraph.heur_mode.B])
        assert_close(g.results(y)[0], (x @ w).relu())
        explanations.append(g.explain())
    assert any(tmp_path.iterdir())
    assert explanations[0] == explanations[1]


def test_a_long_chain_plans_without_recursion_and_reuses_its_workspace(device):
    x = torch.rand(16, 16)
    g = Harness(device)
    t = g.input(x)
    for _ in range(1500):
        t = g.neg(g.abs(t))
    [y] = g.results(g.output(t))
    assert_close(y, -x)
    assert g.get_workspace_size() < 200_000


def test_an_unknown_engine_is_named(device):
    g = Harness(device, engines="simd,cudn")
    g.output(g.abs(g.input(torch.ones(2))))
    with pytest.raises(RuntimeError, match='names "cudn"; the engines are cudnn, '):
        g.build([opgraph.heur_mode.A])


def constant(g, number):
    return g.tensor_scalar(number, opgraph.scalar_type.COMPILE_TIME_CONST)


@pytest.mark.parametrize("guard", ["NaN", "rows"])
def test_attention_is_recognised_as_exporters_write_it(device, guard):
    """Scaled Q and K, repeated heads, and zeros for a row that sees no key."""
    q, k, v = torch.randn(2, 6, 256, 16), torch.randn(2, 2, 1, 256, 16), torch.randn(2, 2, 1, 256, 16)
    bias = torch.randn(1, 1, 256, 256)
    bias[..., 3, :] = -math.inf
    g = Harness(device)
    keys, values = (reshaped(g, g.identity(g.input(x)).set_dim([2, 2, 3, 256, 16]), q.shape) for x in (k, v))
    scores = g.matmul(g.mul(g.input(q), constant(g, 0.5)), g.mul(g.transpose(keys, [0, 1, 3, 2]), constant(g, 0.75)))
    weights = g.softmax(g.add(scores, g.input(bias)))
    is_zeroed = g.cmp_neq(weights, weights) if guard == "NaN" else g.input(bias.amax(-1, keepdim=True).isinf())
    [o] = g.results(g.output(g.matmul(g.binary_select(constant(g, 0.0), weights, is_zeroed), values)))
    k, v = (x.expand(2, 2, 3, 256, 16).flatten(1, 2) for x in (k, v))
    assert_close(o, (q @ k.mT * 0.375 + bias).softmax(-1).nan_to_num() @ v, atol=1e-4, rtol=1e-4)
    assert kernels(g)[0].endswith("attention") and len(kernels(g)) == (2 if guard == "rows" else 1)


WRITTEN_ACTIVATIONS = [
    ("gelu_fwd", lambda x, f: x * (f.erf(x / 2**0.5) + 1) * 0.5),
    ("gelu_fwd", lambda x, f: (0.5 * x) * (1 + f.erf(x * 0.5**0.5))),
    ("gelu_approx_tanh_fwd", lambda x, f: 0.5 * x * (1 + f.tanh(0.7978845608 * (x + 0.044715 * x * x * x)))),
    ("gelu_approx_tanh_fwd", lambda x, f: x * (0.5 * (1 + f.tanh(x * 0.7978845608 * (1 + 0.044715 * x * x))))),
    ("swish_fwd", lambda x, f: f.sigmoid(x) * x),
    ("erf", lambda x, f: x * (f.erf(x / 1.414) + 1) * 0.5),
    ("tanh_fwd", lambda x, f: 0.5 * x * (1 + f.tanh(0.7978845608 * (x + 0.044715 * x * x)))),
]


@pytest.mark.parametrize(("step", "formula"), WRITTEN_ACTIVATIONS)
def test_an_activation_is_named_only_if_its_constants_are_right(handle, device, step, formula):
    x = torch.cat([torch.linspace(-8, 8, 99), torch.tensor([math.inf, -math.inf, math.nan])])
    builder = lowering.Builder(opgraph.pygraph(handle=handle))
    operand = builder.input(x.shape, opgraph.data_type.FLOAT)
    y = builder.output(formula(operand, lowering))
    assert_close(builder.graph.run({operand.tensor: x.to(device)})[y].cpu(), formula(x, torch), equal_nan=True)
    assert step in re.findall(r"\w+", kernels(builder.graph)[0])


@pytest.mark.parametrize(
    ("half_type", "scale_type", "scale", "is_named"),
    [(torch.bfloat16, torch.float32, 0.712, False), (torch.float32, torch.bfloat16, 0.5**0.5, True)],
)
def test_a_gelu_may_be_as_inexact_as_the_type_of_its_own_scale(device, half_type, scale_type, scale, is_named):
    g = Harness(device)
    x = g.input(torch.zeros(8))
    gate = g.add(g.erf(g.mul(x, g.tensor_scalar(scale, data_type=scale_type))), constant(g, 1.0))
    g.results(g.output(g.mul(g.mul(x, g.tensor_scalar(0.5, data_type=half_type)), gate)))
    assert ("gelu_fwd" in kernels(g)[0]) == is_named


def test_a_softmax_that_rounds_to_integers_is_not_attention(device):
    q, k, v = (
        torch.randint(-4, 5, [1, 4, 256, 32]) / 4,
        torch.randint(-4, 5, [1, 4, 32, 256]) / 4,
        torch.randn(1, 4, 256, 32),
    )
    g = Harness(device)
    scores = g.matmul(g.input(q), g.input(k))
    shifted = g.sub(scores, reduced(g, scores, MAX, [1, 4, 256, 1]), compute_data_type=opgraph.data_type.INT32)
    powers = g.exp(shifted)
    [o] = g.results(g.output(g.matmul(g.div(powers, reduced(g, powers, ADD, [1, 4, 256, 1])), g.input(v))))
    assert_close(o, (q @ k).round().softmax(-1) @ v, atol=1e-4, rtol=1e-4)


def test_two_summands_share_no_kernel_if_another_lies_between_them():
    a, b, w, c, e = arrays = torch.randint(-3, 4, [5, 8, 8]).float()
    g = Harness("cpu", engines="reference")
    ta, tb, tw, tc, te = map(g.input, arrays)
    late, early = g.matmul(g.matmul(ta, tb), tw), g.matmul(tc, te)
    outputs = g.output(g.matmul(ta, early)), g.output(g.add(late, early))
    g.build([opgraph.heur_mode.A])
    sibling, total = g.results(*outputs)
    assert torch.equal(sibling, a @ (c @ e)) and torch.equal(total, a @ b @ w + c @ e)


def test_a_flattened_linear_layer_takes_its_epilogue(device):
    x, w, bias, residual = torch.randn(4, 32, 64), torch.randn(64, 48), torch.randn(1, 48), torch.randn(4, 32, 48)
    g = Harness(device)
    flat = g.add(g.matmul(reshaped(g, g.input(x), [128, 64]), g.input(w)), g.input(bias))
    g.set_engines("simd" if device == "cpu" else "nvrtc")
    [y] = g.results(g.output(g.add(reshaped(g, flat, [4, 32, 48]), g.input(residual))))
    assert_close(y, x @ w + bias + residual, atol=1e-4, rtol=1e-4)
    assert len(kernels(g)) == 1


@pytest.mark.parametrize(("channels", "fill", "is_folded"), [(0, 0, True), (1, 0, False), (0, 1, False)])
def test_a_convolution_takes_the_zeros_around_its_image(device, channels, fill, is_folded):
    x, w = torch.randn(2, 4, 9, 8), torch.randn(6, 4 + channels, 3, 3)
    g = Harness(device)
    padded = g.pad(g.input(x), [0, 0, 0, 1], [0, channels, 1, 1], fill)
    [y] = g.results(g.output(g.conv_fprop(padded, g.input(w), [1, 0], [2, 1], [1, 1])))
    image = torch.nn.functional.pad(x, [1, 1, 0, 1, 0, channels], value=fill)
    assert_close(y, torch.conv2d(image, w, None, [2, 1], [1, 0]), atol=1e-4, rtol=1e-4)
    assert any("pad" in kernel for kernel in kernels(g)) != is_folded
