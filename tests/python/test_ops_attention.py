"""The forms of attention that lowering rewrites, and the ops around attention. The plain options are covered by
test_random_attention.py."""

import pytest
import torch

from block_scales import mx_quantized, tiled_input
from op_checks import I32, INF, NAN, check, column, gradients, inputs, randn
from opgraph import data_type, pointwise_mode, scalar_type

E4M3 = torch.float8_e4m3fn


def scores_of(q, k, scale=1.0):
    return q @ k.repeat_interleave(q.shape[1] // k.shape[1], 1).mT * scale


def attend(scores, v):
    return scores.softmax(-1) @ v.repeat_interleave(scores.shape[1] // v.shape[1], 1)


def amax(x):
    return x.abs().amax().view(1, 1, 1, 1)


def scalars(g, *values):
    return inputs(g, *(torch.full((1, 1, 1, 1), value) for value in values))


def check_roughly(g, expected, error):
    """For kernels that round the weights to 8 or 16 bits: bounds the relative error of each whole result."""
    results = g.results(*(g.output(tensor) for tensor in expected))
    for (tensor, value), result in zip(expected.items(), results, strict=True):
        assert (result.double() - value).norm() <= error * value.norm(), tensor.get_name()


def test_operands_of_different_types(g):
    q, k, v = randn(1, 2, 3, 8), randn(1, 2, 5, 8, dtype=torch.half), randn(1, 2, 5, 4, dtype=torch.bfloat16)
    o, _ = g.sdpa(g.input(q.float()), g.input(k.half()), g.input(v.bfloat16()), generate_stats=False)
    check(g, {o: attend(scores_of(q, k), v)})


def test_one_prefix_sum_serves_as_lengths_and_as_every_offset(g):
    sizes, heads, cols = [3, 1, 5], 2, 8
    q, k, v = (randn(sum(sizes), heads, cols) for _ in range(3))
    sums = g.input(torch.tensor([0, 3, 4, 9], dtype=I32))

    def packed(tensor, data):
        tensor.set_dim([3, heads, 5, cols]).set_stride([2**31 - 1, cols, heads * cols, 1])
        g.pack[tensor.set_ragged_offset(sums).set_ragged_offset_multiplier(heads * cols)] = data.float().to(g.device)
        return tensor

    operands = [packed(g.tensor([1], [1]), x) for x in (q, k, v)]
    o, _ = g.sdpa(*operands, generate_stats=False, use_padding_mask=True, cu_seq_len_q=sums, cu_seq_len_kv=sums)
    [result] = g.results(g.output(packed(o, torch.full_like(q, NAN))))
    sequences = zip(*(x.transpose(0, 1)[None].split(sizes, 2) for x in (q, k, v)), strict=True)
    expected = torch.cat([attend(scores_of(q, k), v) for q, k, v in sequences], 2)
    torch.testing.assert_close(result, expected[0].transpose(0, 1).float())


def test_a_score_modifier_with_indices_and_captures_of_any_rank(g):
    q, k, v, weights = randn(2, 2, 5, 8), randn(2, 1, 7, 8), randn(2, 1, 7, 8), randn(7)
    *operands, captured = inputs(g, q, k, v, weights)
    half = g.by_value(0.5)

    def modify(inner, score):
        distance = inner.sub(inner.gen_index(score, 2), inner.gen_index(captured, 0))
        score = inner.add(inner.mul(score, inner.exp(captured)), inner.mul(distance, half))
        fill = inner.tensor_scalar(-INF, scalar_type.COMPILE_TIME_CONST)
        return inner.diagonal_band_mask(score, fill, comparison_mode=pointwise_mode.CMP_GE)

    distance = torch.arange(5)[:, None] - torch.arange(7)
    scores = (scores_of(q, k) * weights.exp() + distance / 2).where(distance >= 0, -INF)
    check(g, {g.sdpa(*operands, generate_stats=False, score_mod=modify)[0]: attend(scores, v)})


def test_a_score_modifier_may_declare_a_result_larger_than_its_operands(g):
    q, k, v, bias = randn(1, 2, 5, 8), randn(1, 2, 7, 8), randn(1, 2, 7, 8), randn(1, 1, 1, 7)
    *operands, captured = inputs(g, q, k, v, bias)

    def modify(inner, score):
        return inner.add(score, inner.abs(inner.neg(captured).set_dim([1, 2, 5, 7])))

    check(g, {g.sdpa(*operands, generate_stats=False, score_mod=modify)[0]: attend(scores_of(q, k) + bias.abs(), v)})


def test_rng_gives_the_mask_of_dropout(g):
    operands = inputs(g, randn(2, 2, 5, 8), randn(2, 2, 7, 8), randn(2, 2, 7, 8))
    seed, offset = inputs(g, torch.tensor([11]), torch.tensor([3]))
    dump = g.tensor([2, 2, 5, 7], [70, 35, 7, 1])
    g.output(g.sdpa(*operands, generate_stats=False, dropout=(0.25, seed, offset), rng_dump=dump)[0])
    assert torch.equal(*g.results(dump, g.output(g.rng(seed, offset, [2, 2, 5, 7], bernoulli_probability=0.75))))


def test_fp8_forward(g):
    q, k, v = (randn(2, heads, 24, 16, dtype=E4M3) for heads in (4, 2, 2))
    scales = scalars(g, 0.5, 1.5, 3.0, 1 / 64, 64.0, 2.0)
    o, stats, amax_s, amax_o = g.sdpa_fp8(
        *inputs(g, q, k, v, dtype=E4M3), *scales, attn_scale=0.25, generate_stats=True
    )
    scores = scores_of(q * 0.5, k * 1.5, 0.25)
    real = attend(scores, v * 3)
    expected = {o.set_data_type(E4M3): real * 2, stats: scores.logsumexp(-1, True)}
    check_roughly(g, expected | {amax_s: amax(scores.softmax(-1)), amax_o: amax(real)}, 0.05)


def test_fp8_backward(g):
    stored = [randn(2, heads, 24, 16, dtype=E4M3) for heads in (4, 2, 2, 4)]
    q, k, v, do = (x * descale for x, descale in zip(stored, (0.5, 1.5, 3.0, 0.125), strict=True))
    scores = scores_of(q, k, 0.25)
    o = attend(scores, v)
    operands = inputs(g, *stored[:3], o / 2, stored[3], dtype=E4M3)
    scales = scalars(g, 0.5, 1.5, 3.0, 2.0, 0.125, 1 / 64, 1 / 32, 64.0, 2.0, 4.0, 8.0, 32.0)
    results = g.sdpa_fp8_backward(*operands, *inputs(g, scores.logsumexp(-1, True)), *scales, attn_scale=0.25)
    dq, dk, dv = gradients(lambda q, k, v: attend(scores_of(q, k, 0.25), v), do, q, k, v)
    [ds] = gradients(lambda s: attend(s, v), do, scores)
    expected = [dq * 2, dk * 4, dv * 8, amax(dq), amax(dk), amax(dv), amax(ds / 4)]
    check_roughly(g, dict(zip(results, expected, strict=True)), 0.06)


def mx_input(g, x, axis):
    """The declared data and scales, and the values that they stand for."""
    data, exponents, values = mx_quantized(x, axis)
    return g.input(data), tiled_input(g, exponents, axis, has_outer_tiles=axis == -2), values


def test_mxfp8_forward(g):
    sizes = torch.logspace(-2, 2, 160)
    q, k, v = (
        mx_input(g, randn(2, 2, 9, 64), -1),
        mx_input(g, randn(2, 1, 40, 64), -1),
        mx_input(g, randn(2, 1, 40, 160) * sizes, -2),
    )
    o, stats, amax_o = g.sdpa_mxfp8(q[0], k[0], v[0], q[1], k[1], v[1], attn_scale=0.125, generate_stats=True)
    scores = scores_of(q[2], k[2], 0.125)
    real = attend(scores, v[2])
    check_roughly(
        g, {o.set_data_type(data_type.BFLOAT16): real, stats: scores.logsumexp(-1, True), amax_o: amax(real)}, 0.01
    )


def test_mxfp8_backward(g):
    real = {name: randn(1, 2, 40, 64, dtype=torch.bfloat16) for name in ("q", "k", "v", "dO")}
    forms = {name: mx_input(g, x, -1) for name, x in real.items()}
    forms |= {f"{name}_T": mx_input(g, real[name], -2) for name in ("q", "k", "dO")}
    value = {name: form[2] for name, form in forms.items()}
    scores = scores_of(value["q"], value["k"], 0.125)
    o = attend(scores, value["v"]).bfloat16().double()
    keywords = {name: form[0] for name, form in forms.items()} | {
        f"descale_{name}": form[1] for name, form in forms.items()
    }
    keywords |= dict(zip(("o_f16", "dO_f16"), inputs(g, o, real["dO"], dtype=torch.bfloat16), strict=True))
    results = g.sdpa_mxfp8_backward(**keywords, stats=g.input(scores.logsumexp(-1, True).float()), attn_scale=0.125)
    ds = scores.softmax(-1) * (value["dO"] @ value["v"].mT - (real["dO"] * o).sum(-1, True)) * 0.125
    expected = [ds @ value["k_T"], ds.mT @ value["q_T"], scores.softmax(-1).mT @ value["dO_T"]]
    check_roughly(g, dict(zip(results, [*expected, *map(amax, expected)], strict=True)), 0.01)


def test_the_band_mask(g):
    x, q_lengths, kv_lengths = randn(2, 1, 4, 6), column([4, 2], 4), column([5, 6], 4)
    a, *lengths = inputs(g, x, q_lengths, kv_lengths)
    fill, two = g.by_value(-9.0), g.by_value(2, I32)
    i, j = torch.arange(4)[:, None] + kv_lengths - q_lengths, torch.arange(6)
    left = g.diagonal_band_mask(a, fill, *lengths, left_bound=two)
    right = g.diagonal_band_mask(a, fill, *lengths, shift_right_bound=two, comparison_mode=pointwise_mode.CMP_GE)
    check(g, {left: x.where(j + 2 > i, -9), right: x.where(i + 2 >= j, -9)})


@pytest.mark.parametrize("rope_dim", [0, 6])
def test_rope_and_its_gradient(g, rope_dim):
    x, dy, half = randn(2, 3, 5, 10), randn(2, 3, 5, 10), (rope_dim or 10) // 2
    angles = randn(7, 1, 1, half)

    def rotate(x):
        passed, low, high = x.split([10 - 2 * half, half, half], -1)
        turned = torch.complex(low, high) * torch.exp(1j * angles[:5, 0, 0])
        return torch.cat([passed, turned.real, turned.imag], -1) / 2

    a, b, freqs = inputs(g, x, dy, torch.cat([angles, angles], -1))
    backward = g.rope_backward(b, freqs, 0.5, rope_dim)
    check(g, {g.rope(a, freqs, 0.5, rope_dim): rotate(x), backward: gradients(rotate, dy, x)[0]})


def test_attention_over_no_keys_gives_zeros(g):
    o, stats = g.sdpa(*inputs(g, randn(1, 2, 3, 8), randn(1, 2, 0, 8), randn(1, 2, 0, 4)), generate_stats=True)
    check(g, {o: torch.zeros(1, 2, 3, 4), stats: torch.full((1, 2, 3, 1), -INF)})
