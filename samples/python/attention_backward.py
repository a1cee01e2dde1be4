"""The gradients of causal attention with dropout. The same seed and offset give back the forward pass's mask."""

import torch

from attention_dropout import DIMS, OFFSET, SEED, declare, forward, reference
from common import check, randn


def main() -> None:
    q, k, v, do = (randn(*DIMS) for _ in range(4))
    o, stats, keep = forward(q, k, v)

    arrays = {"q": q, "k": k, "v": v, "o": o, "do": do, "stats": stats}
    graph, (Q, K, V, Out, dOut, Stats), options = declare(**arrays)
    gradients = graph.sdpa_backward(Q, K, V, Out, dOut, Stats, **options)
    for gradient in gradients:
        gradient.set_output(True).set_dim(q.shape).set_stride(q.stride())
    results = graph.run({**arrays, "seed": SEED, "offset": OFFSET})

    q, k, v = (x.double().requires_grad_() for x in (q, k, v))
    expected = torch.autograd.grad(reference(q, k, v, keep), (q, k, v), do.double())
    for name, gradient, want in zip(("dq", "dk", "dv"), gradients, expected, strict=True):
        check(name, results[gradient], want, 5e-3)


if __name__ == "__main__":
    main()
