"""Compare a graph's results with values that PyTorch computes in float64."""

import torch

from opgraph import data_type, heur_mode

NAN, INF = float("nan"), float("inf")
F32, I32 = torch.float32, torch.int32


def randn(*dims, dtype=F32):
    """Float64 numbers that `dtype` holds exactly."""
    return torch.randn(dims).to(dtype).double()


def inputs(g, *values, dtype=F32):
    """Declares each value as an input; floats take `dtype`."""
    return [g.input(x.detach().to(dtype) if x.is_floating_point() else x) for x in values]


def column(values, rank=3):
    return torch.tensor(values, dtype=I32).view(-1, *[1] * (rank - 1))


def check(g, expected, tolerance=2e-5):
    """Runs the graph, with the keys of `expected` as outputs. One that has no type yet takes the graph's."""
    for tensor, value in expected.items():
        if tensor.get_data_type() == data_type.NOT_SET and not value.is_floating_point():
            tensor.set_data_type(value.dtype)
        g.output(tensor)
    for (tensor, value), result in zip(expected.items(), g.results(*expected), strict=True):
        bound = tolerance if value.is_floating_point() else 0
        name = tensor.get_name()
        wide = torch.float64 if value.is_floating_point() else torch.int64
        torch.testing.assert_close(
            result.to(wide),
            value.detach().to(wide),
            rtol=bound,
            atol=bound,
            equal_nan=True,
            msg=lambda text, name=name: f"{name}: {text}",
        )


def gradients(function, dy, *operands):
    leaves = [x.detach().requires_grad_() for x in operands]
    return torch.autograd.grad(function(*leaves), leaves, dy)


def run_overridden(g, pack):
    """Builds, then executes with the shapes of `pack`'s arrays in place of those declared. Gives them as they end."""
    g.build([heur_mode.A])
    arrays = {tensor: array.to(g.device) for tensor, array in pack.items()}
    g.execute(
        arrays,
        torch.empty(g.get_workspace_size(), dtype=torch.uint8, device=g.device),
        override_uids=[tensor.get_uid() for tensor in arrays],
        override_shapes=[list(array.shape) for array in arrays.values()],
        override_strides=[list(array.stride()) for array in arrays.values()],
    )
    return {tensor: array.cpu() for tensor, array in arrays.items()}
