"""A matrix product with a bias and an activation after it, built step by step and run on the caller's buffers."""

import torch

import opgraph
from common import DEVICE, check, randn


def main() -> None:
    x, weight, bias = randn(4, 64, 128), randn(1, 128, 256), randn(1, 1, 256)

    handle = opgraph.create_handle(DEVICE)
    types = opgraph.data_type
    graph = opgraph.pygraph("epilogue", types.HALF, types.FLOAT, types.FLOAT, handle)
    X, W, B = graph.tensor_like(x), graph.tensor_like(weight), graph.tensor_like(bias)
    Y = graph.relu(graph.bias(graph.matmul(X, W), B)).set_output(True)

    graph.validate()
    graph.build_operation_graph()
    graph.create_execution_plans([opgraph.heur_mode.A, opgraph.heur_mode.FALLBACK])
    graph.check_support()
    graph.build_plans()
    print(graph.explain())

    y = x.new_empty(Y.get_dim())
    workspace = torch.empty(graph.get_workspace_size(), dtype=torch.uint8, device=DEVICE)
    graph.execute({X: x, W: weight, B: bias, Y: y}, workspace, handle)
    check("y", y, torch.relu(x.float() @ weight.float() + bias), 1e-3)


if __name__ == "__main__":
    main()
