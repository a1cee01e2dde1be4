"""Runs a function through the PyTorch back end and eagerly, and compares the two."""

import torch
from torch.utils._pytree import tree_leaves, tree_map

import opgraph.torch


def compiled(function, dynamic=False, **options):
    """The function as one graph of Dynamo's, and its report."""
    torch._dynamo.reset()
    report = opgraph.torch.Report()
    options["report"] = report
    return torch.compile(function, backend="opgraph", fullgraph=True, dynamic=dynamic, options=options), report


def relative_error(got, exact):
    return float((got.detach().double() - exact.detach().double()).norm() / exact.detach().double().norm())


def results_and_gradients(function, inputs):
    results = tree_leaves(function(*inputs))
    leaves = [x for x in inputs if x.requires_grad]
    losses = [
        (y * torch.arange(y.numel(), device=y.device).view(y.shape).cos()).sum() for y in results if y.requires_grad
    ]
    return results, torch.autograd.grad(sum(losses), leaves, allow_unused=True) if losses else ()


def assert_like_eager(function, *inputs, **tolerances):
    """The results, their strides and the gradients of the inputs that require them agree, and nothing falls back."""
    expected = results_and_gradients(function, inputs)
    actual = results_and_gradients(compiled(function, strict=True)[0], inputs)
    torch.testing.assert_close(actual, expected, equal_nan=True, **tolerances)
    assert tree_map(long_strides, actual[0]) == tree_map(long_strides, expected[0])


def long_strides(x):
    return str([stride for size, stride in zip(x.shape, x.stride(), strict=True) if size > 1])
