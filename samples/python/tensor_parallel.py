"""A transformer layer whose heads and hidden units are shared among the ranks, and between its blocks the tokens.

mpirun -n 4 python tensor_parallel.py [cpu|cuda]
"""

import sys
from typing import Any

import numpy as np
from mpi4py import MPI

import opgraph

TOKENS, WIDTH, HEAD_SIZE, HIDDEN = 32, 256, 32, 512
FLOAT = opgraph.data_type.FLOAT

Array = np.ndarray[Any, Any]


def run_layer(arrays: dict[str, Array], handle: int) -> Array:
    """The layer on this rank's shares. With no communicator they are the whole, and the graph has no collectives."""
    graph = opgraph.pygraph("layer", FLOAT, FLOAT, FLOAT, handle)
    given = {name: graph.tensor_like(array, name) for name, array in arrays.items()}
    is_split = opgraph.get_communicator(handle) is not None

    def enter(x: opgraph.tensor, scale: str) -> opgraph.tensor:
        """Normalise this rank's tokens, and fetch the others."""
        x = graph.rmsnorm(opgraph.norm_forward_phase.INFERENCE, x, given[scale], epsilon=graph.tensor_scalar(1e-5))[0]
        return graph.all_gather(x, axis=1) if is_split else x

    def leave(x: opgraph.tensor, weight: str) -> opgraph.tensor:
        """Add up the ranks' partial products, and keep this rank's tokens."""
        x = graph.matmul(x, given[weight])
        return graph.reduce_scatter(x, axis=1) if is_split else x

    def reshape(x: opgraph.tensor, *dims: int) -> opgraph.tensor:
        return graph.reshape(x, reshape_mode=opgraph.reshape_mode.LOGICAL, dim=dims)

    heads = arrays["q"].shape[2] // HEAD_SIZE
    x = enter(given["x"], "attention_scale")
    q, k, v = (
        graph.transpose(reshape(graph.matmul(x, given[name]), 1, TOKENS, heads, HEAD_SIZE), [0, 2, 1, 3])
        for name in "qkv"
    )
    o = graph.sdpa(q, k, v, generate_stats=False, attn_scale=HEAD_SIZE**-0.5, use_causal_mask=True)[0]
    x = graph.add(given["x"], leave(reshape(graph.transpose(o, [0, 2, 1, 3]), 1, TOKENS, heads * HEAD_SIZE), "out"))
    y = graph.add(x, leave(graph.gelu(graph.matmul(enter(x, "mlp_scale"), given["up"])), "down")).set_output(True)
    result: Array = graph.run({given[name]: array for name, array in arrays.items()})[y]
    return result


def open_ranks(device: str) -> int:
    """A handle that spans the job: MPI's communicator on the CPU, and on GPUs an NCCL one whose id MPI carries."""
    world = MPI.COMM_WORLD
    if device == "cpu":
        return opgraph.create_handle(device, communicator=world)
    gpu = f"cuda:{world.Split_type(MPI.COMM_TYPE_SHARED).rank}"
    shared_id = world.bcast(opgraph.make_nccl_id() if world.rank == 0 else None)
    return opgraph.create_handle(gpu, communicator=opgraph.nccl_communicator(world.rank, world.size, shared_id, gpu))


def main(device: str = "cpu") -> None:
    rank, size = MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size
    if WIDTH // HEAD_SIZE % size:
        raise SystemExit(f"{size} ranks cannot share {WIDTH // HEAD_SIZE} heads")
    random = np.random.default_rng(0)  # every rank draws the same model
    shapes = {"x": (TOKENS, WIDTH), "attention_scale": (1, WIDTH), "mlp_scale": (1, WIDTH)}
    shapes |= dict.fromkeys(["q", "k", "v", "out"], (WIDTH, WIDTH)) | {"up": (WIDTH, HIDDEN), "down": (HIDDEN, WIDTH)}
    whole = {name: random.standard_normal((1, *dims), np.float32) / dims[0] ** 0.5 for name, dims in shapes.items()}

    split_axes = {"x": 1, "q": 2, "k": 2, "v": 2, "up": 2, "out": 1, "down": 1}
    shares = whole | {name: np.split(whole[name], size, axis)[rank].copy() for name, axis in split_axes.items()}
    got = run_layer(shares, open_ranks(device))

    want = np.split(run_layer(whole, opgraph.create_handle("cpu")), size, axis=1)[rank]
    error = np.linalg.norm(got - want) / np.linalg.norm(want)
    print(f"rank {rank} of {size} on {device}: relative error {error:.1e} against one process")
    if not error <= 1e-5:
        raise SystemExit("the layer is wrong: the tolerance is 1e-05")


if __name__ == "__main__":
    main(*sys.argv[1:])
