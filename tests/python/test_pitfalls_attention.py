"""Attention graphs that libraries of this kind have got wrong, on every engine that takes them.

Q is 0, K is 1 and row j of V is j + 1, so a row of O is the mean of j + 1 over the keys that it sees. That tests masks
and indexing but not the product of Q and K, so the last test repeats the cases with random data.
"""

import math

import pytest
import torch

import opgraph
from attention_problem import Options, Problem, per_batch
from helpers import assert_close, strides_of
from rig import Packing, Rig, rigs

INF = math.inf


def operands(b, h, s_q, s_kv, *, d=8, d_v=8, kv_heads=None, dtype=torch.float32):
    kv_heads = kv_heads or h
    v = torch.arange(1, s_kv + 1, dtype=dtype).view(-1, 1).repeat(b, kv_heads, 1, d_v)
    return torch.zeros(b, h, s_q, d, dtype=dtype), torch.ones(b, kv_heads, s_kv, d, dtype=dtype), v


def assert_rows(actual, rows):
    """`rows` has one number for all, for each row, or for each batch and row."""
    rows = torch.atleast_2d(torch.tensor(rows, dtype=torch.float64))
    assert_close(actual, rows[:, None, :, None].expand(actual.shape), floor=1)


def declared(rig, keywords):
    def declare(value):
        if isinstance(value, tuple):
            return tuple(map(declare, value))
        return rig.input(value) if torch.is_tensor(value) else value

    return {name: declare(value) for name, value in keywords.items()}


def check_forward(device, qkv, o_rows, stats_rows=None, offsets=(0, 0, 0), **keywords):
    q, _, v = qkv
    for rig in rigs(device):
        tensors = [rig.input(x, offset=offset) for x, offset in zip(qkv, offsets, strict=True)]
        o, stats = rig.graph.sdpa(*tensors, generate_stats=stats_rows is not None, **declared(rig, keywords))
        rig.output(o, [*q.shape[:3], v.shape[3]], q.dtype)
        if stats:
            rig.output(stats, [*q.shape[:3], 1])
        for results in rig.run_every_plan():
            assert_rows(results[o], o_rows)
            if stats:
                assert_rows(results[stats], stats_rows)


def check_backward(device, qkv, o_rows, stats_rows, dv_value, **keywords):
    """With dO = 1. K's rows are equal and Q is 0, so dQ and dK vanish."""
    q, _, v = qkv
    o = torch.tensor(o_rows, dtype=q.dtype).view(-1, 1).expand(*q.shape[:3], v.shape[3])
    stats = torch.tensor(stats_rows).view(-1, 1).expand(*q.shape[:3], 1)
    for rig in rigs(device):
        tensors = [rig.input(x) for x in (*qkv, o, torch.ones_like(o), stats)]
        gradients = rig.graph.sdpa_backward(*tensors, **declared(rig, keywords))
        dq, dk, dv = (rig.output(tensor, x.shape, x.dtype) for tensor, x in zip(gradients, qkv, strict=True))
        for results in rig.run_every_plan():
            for gradient in (dq, dk):
                assert_close(results[gradient], torch.zeros(results[gradient].shape).double(), floor=v.shape[3])
            assert_rows(results[dv], dv_value)


def lengths(q, kv):
    return {"use_padding_mask": True, "seq_len_q": per_batch(q), "seq_len_kv": per_batch(kv)}


@pytest.fixture(params=[torch.float32, torch.float16], ids=["float32", "float16"])
def dtype(request):
    """The vendors' kernels take only 16-bit attention."""
    return request.param


def test_a_row_with_every_key_masked_gives_zeros(device, dtype):
    qkv = operands(1, 1, 2, 4, dtype=dtype)
    bias = torch.tensor([[[[0] * 4, [-INF] * 4]]], dtype=dtype)
    check_forward(device, qkv, [2.5, 0], [math.log(4), -INF], bias=bias)
    check_backward(device, qkv, [2.5, 0], [math.log(4), -INF], 0.25, bias=bias)


def test_a_batch_entry_may_have_no_keys(device, dtype):
    qkv = operands(2, 1, 2, 4, dtype=dtype)
    check_forward(device, qkv, [[0], [2]], [[-INF], [math.log(3)]], **lengths([2, 2], [0, 3]))


def test_rows_past_the_length_may_hold_nan(device, dtype):
    q, k, v = operands(1, 1, 2, 8, dtype=dtype)
    k[:, :, 3:] = v[:, :, 3:] = math.nan
    check_forward(device, (q, k, v), 2, **lengths([2], [3]))


def test_an_empty_batch_runs_on_null_pointers(device):
    for rig in rigs(device):
        qkv = [rig.graph.tensor([0, 2, 4, 8], [64, 32, 8, 1]) for _ in range(3)]
        o, _ = rig.graph.sdpa(*qkv, generate_stats=False)
        o.set_output(True)
        rig.build().graph.build_plans()
        assert o.get_dim() == [0, 2, 4, 8]
        rig.graph.execute(dict.fromkeys([*qkv, o], 0), 0)


def test_causal_masks_with_more_queries_than_keys(device, dtype):
    qkv = operands(1, 1, 4, 2, dtype=dtype)
    check_forward(device, qkv, [0, 0, 1, 1.5], use_causal_mask_bottom_right=True)
    check_forward(device, qkv, [1, 1.5, 1.5, 1.5], use_causal_mask=True)


def test_a_left_bound_counts_the_diagonal_and_leaves_the_right_open(device, dtype):
    qkv = operands(1, 1, 4, 4, dtype=dtype)
    check_forward(device, qkv, [1, 1.5, 2.5, 3.5], diagonal_band_left_bound=2, diagonal_band_right_bound=0)
    check_forward(device, qkv, [2.5, 2.5, 3, 3.5], diagonal_band_left_bound=2)


@pytest.mark.parametrize("s_kv", [300, 1])
def test_every_plan_takes_a_single_query(device, s_kv):
    qkv = operands(2, 8, 1, s_kv, kv_heads=2, dtype=torch.float16)
    mean, stats = (s_kv + 1) / 2, math.log(s_kv)
    check_forward(device, qkv, mean, stats)
    check_backward(device, qkv, [mean], [stats], 4 / s_kv)


@pytest.mark.parametrize("bias", [[0, 0, -INF, -INF], [True, True, False, False]], ids=["float32", "boolean"])
def test_a_bias_keeps_its_own_type(device, bias):
    check_forward(device, operands(1, 1, 1, 4, dtype=torch.float16), 1.5, bias=torch.tensor([[[bias]]]))


def test_a_bias_of_another_type_than_declared_is_refused(device):
    rig = Rig(device)
    qkv = operands(1, 1, 1, 4, dtype=torch.float16)
    bias = rig.input(torch.zeros(1, 1, 1, 4, dtype=torch.float16), name="mask")
    o, _ = rig.graph.sdpa(*map(rig.input, qkv), generate_stats=False, bias=bias)
    rig.output(o, [1, 1, 1, 8], torch.float16)
    rig.build().graph.build_plans()
    pack = {tensor: buffer.upload(device) for tensor, buffer in rig.buffers.items()}
    workspace = torch.empty(rig.graph.get_workspace_size(), dtype=torch.uint8, device=device)
    with pytest.raises(ValueError, match=r"(?is)(?=.*mask)(?=.*(half|float16))(?=.*(float32|float\b))"):
        rig.graph.execute(pack | {bias: torch.zeros(1, 1, 1, 4, device=device)}, workspace)
    rig.graph.execute(pack | {bias: torch.zeros(8, dtype=torch.uint8, device=device)}, workspace)
    assert_rows(rig.buffers[o].read(is_output=True), 2.5)


@pytest.mark.parametrize(("q_strides", "o_strides"), [([0, 32, 8, 1], None), ([96, 8, 24, 1], [96, 8, 24, 1])])
def test_the_layout_of_o_is_inferred_from_q_without_overlap(device, q_strides, o_strides):
    q, k, v = operands(2, 3, 4, 4)
    for rig in rigs(device):
        o, _ = rig.graph.sdpa(rig.input(q, q_strides), rig.input(k), rig.input(v), generate_stats=False)
        o.set_output(True)
        rig.graph.validate()
        rig.output(o, o.get_dim(), strides=o.get_stride())
        assert o.get_stride()[3] == 1
        assert o_strides in (None, o.get_stride())
        assert len(rig.buffers[o].positions.unique()) == q.numel()
        for results in rig.run_every_plan():
            assert_rows(results[o], 2.5)


def test_an_output_that_overlaps_itself_is_refused(device):
    rig = Rig(device)
    o, _ = rig.graph.sdpa(*map(rig.input, operands(2, 3, 4, 4)), generate_stats=False)
    rig.output(o, [2, 3, 4, 8], strides=[0, 32, 8, 1])
    with pytest.raises((RuntimeError, ValueError), match="overlap"):
        rig.graph.validate()


def test_packed_keys_have_offsets_of_their_own(device, dtype):
    q, k, v = operands(2, 4, 3, 3, kv_heads=1, dtype=dtype)
    v[1] += 2

    def placement(x):
        token_size = x.shape[1] * x.shape[3]
        packing = Packing([0, 2 * token_size, 5 * token_size], [2, 3])
        return {"strides": strides_of(x.shape, [0, 2, 1, 3]), "packing": packing}

    for rig in rigs(device):
        tensors = [rig.input(x, **placement(x)) for x in (q, k, v)]
        o, _ = rig.graph.sdpa(*tensors, generate_stats=False, **declared(rig, lengths([2, 3], [2, 3])))
        rig.output(o, q.shape, dtype, **placement(q))
        for results in rig.run_every_plan():
            assert_rows(results[o], [[1.5, 1.5, 0], [4, 4, 4]])


@pytest.mark.parametrize(("d", "d_v"), [(5, 3), (192, 192), (256, 256)])
def test_every_head_size_runs_both_ways(device, dtype, d, d_v):
    qkv = operands(1, 1, 2, 4, d=d, d_v=d_v, dtype=dtype)
    check_forward(device, qkv, 2.5)
    check_backward(device, qkv, [2.5, 2.5], [math.log(4)] * 2, 0.5)


def test_buffers_may_be_less_aligned_than_declared(device, dtype):
    for offsets in [(0, 0, 0), (1, 3, 5)]:
        check_forward(device, operands(1, 1, 4, 4, dtype=dtype), 2.5, offsets=offsets)


def test_the_cache_tells_scales_strides_and_types_apart(device):
    def run(scale, k_row_stride=8, dtype=torch.float32):
        q, k, v = operands(1, 1, 1, 2, dtype=dtype)
        q[..., 0], k[..., 0] = 1, torch.tensor([0, 1])
        rig = Rig(device)
        tensors = rig.input(q), rig.input(k, [32, 32, k_row_stride, 1]), rig.input(v)
        o, _ = rig.graph.sdpa(*tensors, generate_stats=False, attn_scale=scale)
        rig.output(o, q.shape, dtype)
        assert_rows(rig.run()[o], 1 + 1 / (1 + math.exp(-scale)))
        return rig.graph.key()

    keys = [run(1.0), run(2.0), run(1.0, k_row_stride=16), run(1.0, dtype=torch.float16)]
    assert len(set(keys)) == len(keys)
    before = opgraph.cache_info()
    assert run(1.0) == keys[0]
    after = opgraph.cache_info()
    assert after["misses"] == before["misses"]
    assert after["memory_hits"] > before["memory_hits"]


RANDOM_REPEATS = {
    "no keys": {"batch_size": 2, "q_rows": 2, "q_lengths": [2, 2], "kv_lengths": [0, 3]},
    "nan past the length": {"q_rows": 2, "kv_rows": 8, "q_lengths": [2], "kv_lengths": [3]},
    "bottom right": {"kv_rows": 2, "right_bound": 0, "is_bottom_right": True},
    "top left": {"kv_rows": 2, "right_bound": 0},
    "window": {"left_bound": 2, "right_bound": 0},
    "left bound": {"left_bound": 2},
    "one query": {"batch_size": 2, "q_heads": 8, "k_heads": 2, "v_heads": 2, "q_rows": 1, "kv_rows": 300},
    "one query and key": {"batch_size": 2, "q_heads": 8, "k_heads": 2, "v_heads": 2, "q_rows": 1, "kv_rows": 1},
    "bias": {"q_rows": 2, "bias_dims": [1, 1, 2, 4]},
    "packed": {"batch_size": 2, "q_heads": 4, "q_lengths": [2, 3], "kv_lengths": [2, 3], "is_ragged": True},
    "heads of 5 and 3": {"q_rows": 2, "qk_cols": 5, "v_cols": 3},
    "heads of 192": {"q_rows": 2, "qk_cols": 192, "v_cols": 192},
    "heads of 256": {"q_rows": 2, "qk_cols": 256, "v_cols": 256},
}


@pytest.mark.parametrize("name", RANDOM_REPEATS)
def test_with_random_data(device, dtype, name):
    Problem(Options(dtype=dtype, has_backward=True, **RANDOM_REPEATS[name])).check(device)


def test_a_row_with_no_key_is_zero_beside_an_infinite_value_on_the_cpu():
    q, k, v = operands(1, 1, 3, 1)
    check_forward("cpu", (q, k, v * INF), [0, 0, INF], use_causal_mask_bottom_right=True)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("s_q", [1, 256])
def test_unfuse_fma_keeps_huge_scores_from_overflowing(device, dtype, s_q):
    """A head's keys are all the same, so its scores are, however they round."""
    _, _, v = operands(1, 8, s_q, 128, d_v=128, dtype=dtype)
    q, k = ((torch.randn(1, 8, rows, 128) * 8000).to(dtype) for rows in (s_q, 1))
    check_forward(device, (q, k.repeat(1, 1, 128, 1), v), 64.5, attn_scale=0.7, unfuse_fma=True)


def test_the_maximum_of_scores_keeps_a_nan(device, dtype):
    q, k, v = operands(1, 1, 2, 4, dtype=dtype)
    k[:, :, 2] = math.nan
    for rig in rigs(device):
        largest = rig.output(None, [1, 1, 2, 1])
        o, _ = rig.graph.sdpa(*map(rig.input, (q, k, v)), generate_stats=False, score_max=largest)
        rig.output(o, q.shape, dtype)
        for results in rig.run_every_plan():
            assert results[largest].isnan().all()


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.float64])
def test_a_dropout_mask_may_hold_nan_where_a_bias_hides_the_key(device, dtype):
    qkv = operands(1, 1, 4, 4, dtype=dtype)
    is_visible = torch.eye(4, dtype=torch.bool).view(1, 1, 4, 4)
    one = torch.ones(1, 1, 1, 1)
    mask = torch.where(is_visible, 1, math.nan).to(dtype)
    check_forward(device, qkv, [1, 2, 3, 4], bias=is_visible, dropout=(mask, one))
    check_backward(device, qkv, [1, 2, 3, 4], [0.0] * 4, 1, bias=is_visible, dropout=(mask, one, one))


def test_the_derivative_of_a_modifier_may_be_nan_where_it_hides_the_key(device):
    """The score is log(relu(x)), so the weights are relu(x) over their sum."""
    q, k, v, do = (torch.randn(1, 2, 64, 32) for _ in range(4))
    leaves = [x.double().requires_grad_() for x in (q, k, v)]
    weights = (leaves[0] @ leaves[1].mT).relu()
    o = weights / weights.sum(3, keepdim=True) @ leaves[2]
    stats = weights.sum(3, keepdim=True).log()
    expected = torch.autograd.grad(o, leaves, do.double())
    rectified = []

    def modify(graph, x):
        rectified.append(graph.relu(x))
        return graph.log(rectified[-1])

    keywords = {"score_mod": modify, "score_mod_bprop": lambda graph, gradient: graph.div(gradient, rectified[-1])}
    for rig in rigs(device):
        tensors = [rig.input(x.detach().float()) for x in (q, k, v, o, do, stats)]
        gradients = [rig.output(t, q.shape) for t in rig.graph.sdpa_backward(*tensors, attn_scale=1.0, **keywords)]
        for results in rig.run_every_plan():
            for gradient, wanted in zip(gradients, expected, strict=True):
                assert_close(results[gradient], wanted)
