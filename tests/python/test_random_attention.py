"""Seeded random attention, forward and backward, with all options together, against PyTorch in float64."""

import pytest
import torch

from attention_problem import Options, Problem
from helpers import random_strides, seeded, seeds


def random_shape(rng, is_aligned):
    def rows():
        return rng.choice([1, rng.randint(2, 20), rng.randint(21, 150), rng.randint(21, 150), rng.randint(129, 300)])

    q_heads = rng.choice([1, 2, 3, 4, 6])
    k_heads, v_heads = (rng.choice([n for n in range(1, 7) if q_heads % n == 0]) for _ in range(2))
    cols = [16, 32, 40, 64, 64, 64, 128, 128, 192, 256] if is_aligned else [1, 3, 5, 12, 20, 33, 64, 100]
    q_rows, qk_cols = rows(), rng.choice(cols)
    return Options(
        batch_size=rng.randint(1, 3),
        q_heads=q_heads,
        k_heads=k_heads,
        v_heads=rng.choice([k_heads, k_heads, v_heads]),
        q_rows=q_rows,
        kv_rows=rng.choice([q_rows, rows()]),
        qk_cols=qk_cols,
        v_cols=rng.choice([qk_cols, qk_cols, rng.choice(cols)]),
        dtype=rng.choice([torch.float16, torch.bfloat16] * 2 + [torch.float32]),
    )


def add_random_options(rng, o):
    density = rng.choice([0.1, 0.25, 0.5])

    def maybe(factor=1.0):
        return rng.random() < density * factor

    o.has_backward = rng.random() < 0.4
    o.is_deterministic = o.has_backward and maybe()
    o.is_scale_on_device, o.has_alibi, o.has_sink, o.has_max_and_sum = maybe(), maybe(), maybe(), maybe()
    o.softcap = 2.0 if maybe() else None
    if maybe():
        o.bias_dims = [rng.choice([1, o.batch_size]), rng.choice([1, o.q_heads]), o.q_rows, o.kv_rows]
    o.right_bound = rng.choice([0, 0, 0, rng.randint(1, 40)]) if rng.random() < 0.5 else None
    o.left_bound = rng.randint(1, o.kv_rows) if maybe() else None
    o.is_bottom_right = (o.left_bound is not None or o.right_bound is not None) and rng.random() < 0.4
    o.dropout = rng.choice(["generated", "given"]) if maybe() else None
    if not o.has_backward:
        o.has_block_mask = maybe(0.5)
        o.page_size = rng.choice([1, 5, 16, 32, 64]) if maybe() else None
    if o.page_size or maybe(1.5):
        o.q_lengths, o.kv_lengths = (
            [rng.choice([rows, rng.randint(0, rows), rng.randint(1, rows)]) for _ in range(o.batch_size)]
            for rows in (o.q_rows, o.kv_rows)
        )
        o.is_ragged = rng.random() < 0.4


@pytest.mark.parametrize("seed", seeds(80, share=0.12))
def test_random_attention(device, seed):
    rng = seeded(seed)
    is_aligned = rng.random() < 0.75
    options = random_shape(rng, is_aligned)
    add_random_options(rng, options)
    print(options)

    def layout(dims):
        if is_aligned:
            return random_strides(rng, dims, fastest=3, gap_unit=8)
        return random_strides(rng, dims, fastest=rng.choice([3, 3, None]))

    Problem(options, layout).check(device)


@pytest.mark.parametrize("seed", seeds(8, share=0.05))
def test_random_masked_training(device, seed):
    """As models train: the bias is a mask, which may leave a query no key at all."""
    rng = seeded(seed)
    o = random_shape(rng, is_aligned=True)
    o.kv_rows += -o.kv_rows % 8
    o.has_backward, o.is_deterministic, o.dropout = True, rng.random() < 0.3, rng.choice([None, "generated"])
    o.bias_dims = [rng.choice([1, size]) for size in o.score_dims[:3]] + [o.kv_rows]
    o.hidden = torch.arange(o.kv_rows) >= torch.randint(rng.randint(0, 1), o.kv_rows + 1, [*o.bias_dims[:3], 1])
    print(o, "empty rows:", bool(o.hidden.all(3).any()))
    Problem(o).check(device)
