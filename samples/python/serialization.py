"""A built graph goes to bytes and back. The copy has no tensor objects, so its buffers are named by uid."""

from enum import IntEnum

import torch

import opgraph
from common import DEVICE, check, randn


class Uid(IntEnum):
    IMAGE = 1
    FILTER = 2
    RESULT = 3


def build(image: torch.Tensor, filters: torch.Tensor, handle: int) -> bytes:
    types = opgraph.data_type
    graph = opgraph.pygraph("convolution", types.HALF, types.FLOAT, types.FLOAT, handle)
    X, W = graph.tensor_like(image).set_uid(Uid.IMAGE), graph.tensor_like(filters).set_uid(Uid.FILTER)
    graph.conv_fprop(X, W, padding=[1, 1], stride=[1, 1], dilation=[1, 1]).set_output(True).set_uid(Uid.RESULT)
    graph.build([opgraph.heur_mode.A])
    return bytes(graph.serialize())


def main() -> None:
    image, filters = randn(2, 16, 14, 14), randn(32, 16, 3, 3)
    handle = opgraph.create_handle(DEVICE)
    data = build(image, filters, handle)

    graph = opgraph.pygraph(handle=handle)
    graph.deserialize(data)
    result = graph.run({Uid.IMAGE: image, Uid.FILTER: filters})[Uid.RESULT]
    check("result", result, torch.nn.functional.conv2d(image.double(), filters.double(), padding=1), 1e-3)


if __name__ == "__main__":
    main()
