"""Causal attention with dropout. The mask is dumped only so that the result can be checked."""

from __future__ import annotations

from typing import Any

import torch

import opgraph
from common import DEVICE, check, randn

DIMS = BATCH, HEADS, TOKENS, HEAD_SIZE = 2, 4, 128, 64
PROBABILITY = 0.25
SEED, OFFSET = (torch.full([1, 1, 1, 1], value, device=DEVICE) for value in (42, 0))


def declare(**arrays: torch.Tensor) -> tuple[opgraph.pygraph, list[opgraph.tensor], dict[str, Any]]:
    """A graph, a tensor named after each array, and the options that the forward and backward passes must share."""
    types = opgraph.data_type
    graph = opgraph.pygraph("attention", types.HALF, types.FLOAT, types.FLOAT, opgraph.create_handle(DEVICE))
    dropout = PROBABILITY, graph.tensor_like(SEED, "seed"), graph.tensor_like(OFFSET, "offset")
    options = {"attn_scale": HEAD_SIZE**-0.5, "use_causal_mask": True, "dropout": dropout}
    return graph, [graph.tensor_like(array, name) for name, array in arrays.items()], options


def forward(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """The output, the softmax statistics that the backward pass needs, and the mask of what was kept."""
    keep = torch.zeros(BATCH, HEADS, TOKENS, TOKENS, device=DEVICE)
    graph, (Q, K, V, Keep), options = declare(q=q, k=k, v=v, keep=keep)
    Out, Stats = graph.sdpa(Q, K, V, generate_stats=True, rng_dump=Keep, **options)
    Out.set_output(True).set_dim(q.shape).set_stride(q.stride())
    Stats.set_output(True).set_data_type(torch.float32)
    results = graph.run({Q: q, K: k, V: v, Keep: keep, "seed": SEED, "offset": OFFSET})
    return results[Out], results[Stats], keep


def reference(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, keep: torch.Tensor) -> torch.Tensor:
    scores = q.double() @ k.double().mT * HEAD_SIZE**-0.5
    is_future = torch.ones(TOKENS, TOKENS, dtype=torch.bool, device=DEVICE).triu(1)
    return (scores.masked_fill(is_future, -torch.inf).softmax(-1) * keep / (1 - PROBABILITY)) @ v.double()


def main() -> None:
    q, k, v = randn(*DIMS), randn(*DIMS), randn(*DIMS)
    o, _, keep = forward(q, k, v)
    check("o", o, reference(q, k, v, keep), 2e-3)
    visible_count = BATCH * HEADS * TOKENS * (TOKENS + 1) // 2
    check("the share kept", keep.tril().sum() / visible_count, torch.tensor(1 - PROBABILITY), 2e-2)


if __name__ == "__main__":
    main()
