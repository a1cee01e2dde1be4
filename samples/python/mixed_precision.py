"""bfloat16 activations times int8 weights, with a scale for each column: the weights are widened inside the graph."""

import torch

import opgraph
from common import DEVICE, check, randn


def main() -> None:
    x = randn(1, 32, 256, dtype=torch.bfloat16)
    weight = torch.randint(-127, 128, (1, 256, 128), dtype=torch.int8, device=DEVICE)
    scale = randn(1, 1, 128, dtype=torch.float32) / 127

    types = opgraph.data_type
    graph = opgraph.pygraph("mixed", types.BFLOAT16, types.FLOAT, types.FLOAT, opgraph.create_handle(DEVICE))
    X, W, S = graph.tensor_like(x), graph.tensor_like(weight), graph.tensor_like(scale)
    widened = graph.identity(W).set_data_type(types.BFLOAT16)
    Y = graph.mul(graph.matmul(X, widened), S).set_output(True)

    y = graph.run({X: x, W: weight, S: scale})[Y]
    check("y", y, x.double() @ weight.double() * scale, 1e-2)


if __name__ == "__main__":
    main()
