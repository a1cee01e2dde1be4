"""What must hold on every rank of a job. test_collectives.py starts this under mpirun, and calls it with one GPU.

It imports no PyTorch, which would take each process seconds.
"""

import itertools
import tempfile
from dataclasses import dataclass
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opgraph
from opgraph import data_type, heur_mode, reduction_mode

COMBINERS = {"ADD": np.sum, "AVG": np.mean, "MIN": np.min, "MAX": np.max, "MUL": np.prod}


@dataclass
class Ranks:
    handle: int
    rank: int
    size: int

    def graph(self, compute_type=data_type.FLOAT):
        return opgraph.pygraph("ranks", data_type.FLOAT, data_type.FLOAT, compute_type, self.handle)

    def draw(self, *dims, seed=0, dtype=np.float32):
        """Small integers for all the ranks, whose sums and products are exact in any type and order."""
        return np.random.default_rng(seed).integers(-4, 5, (self.size, *dims)).astype(dtype)

    def share(self, whole, axis):
        return np.split(whole, self.size, axis)[self.rank]


def output(tensor, dtype=np.float32):
    return tensor.set_output(True).set_data_type(dtype)


def check_every_mode_and_type(ranks):
    for dtype in [np.float32, np.float64, np.float16, ml_dtypes.bfloat16, np.int32, np.int64, np.int8]:
        graph, every = ranks.graph(data_type.NOT_SET), ranks.draw(2 * ranks.size, 5, dtype=dtype)
        x, wanted = graph.tensor(every.shape[1:], [5, 1], dtype), {}
        for name, combine in COMBINERS.items():
            want, mode = combine(every.astype(np.float64), axis=0), reduction_mode[name]
            result_type = np.float32 if name == "AVG" and np.issubdtype(dtype, np.integer) else dtype
            wanted[output(graph.all_reduce(x, mode), result_type)] = want.astype(result_type)
            wanted[output(graph.reduce_scatter(x, mode), result_type)] = ranks.share(want, 0).astype(result_type)
        wanted[output(graph.all_gather(x), dtype)] = np.concatenate(every)
        results = graph.run({x: every[ranks.rank]})
        for tensor, want in wanted.items():
            assert_array_equal(results[tensor].astype(np.float64), want.astype(np.float64), tensor.get_name())


def check_large_integers_stay_exact(ranks):
    graph, every = ranks.graph(data_type.INT64), ranks.draw(7, dtype=np.int64) + 2**60
    x = graph.tensor_like(every[0])
    y = output(graph.all_reduce(x), np.int64)
    assert_array_equal(graph.run({x: every[ranks.rank]})[y], every.sum(0))


def check_booleans_and_half_bytes(ranks):
    graph, every = ranks.graph(), ranks.draw(2, 3)
    x = graph.tensor_like(every[0])
    is_positive = graph.cmp_gt(x, graph.tensor_scalar(0.0)).set_data_type(data_type.BOOLEAN)
    wanted = {
        output(graph.all_reduce(is_positive, reduction_mode.MAX), bool): (every > 0).any(0),
        output(graph.all_gather(is_positive, 1), bool): np.concatenate(every > 0, 1),
        output(graph.all_gather(graph.identity(x).set_data_type(data_type.INT4), 1)): np.concatenate(every, 1),
    }
    results = graph.run({x: every[ranks.rank]})
    for tensor, want in wanted.items():
        assert_array_equal(results[tensor], want)


def check_every_axis_with_another_layout_on_each_rank(ranks):
    every = ranks.draw(ranks.size, 2 * ranks.size, 3 * ranks.size)
    orders = list(itertools.permutations(range(3)))

    def laid_out(array, number):
        """With gaps that hold 99, and the axes in some order."""
        order = orders[(number + ranks.rank) % len(orders)]
        memory = np.full((*array.transpose(order).shape, 1 + (number + ranks.rank) % 2), 99, np.float32)
        view = memory[..., 0].transpose(np.argsort(order))
        view[...] = array
        return view, memory

    for axis in [0, 1, -1]:
        graph, own = ranks.graph(), laid_out(every[ranks.rank], axis)[0]
        x = graph.tensor_like(own)
        wanted = {
            graph.all_reduce(x): every.sum(0),
            graph.all_gather(x, axis): np.concatenate(every, axis),
            graph.reduce_scatter(x, axis=axis): ranks.share(every.sum(0), axis),
        }
        pack = {x: own}
        for number, (tensor, want) in enumerate(wanted.items()):
            pack[tensor] = laid_out(np.zeros_like(want), number)[0]
            output(tensor).set_dim(want.shape).set_stride([step // 4 for step in pack[tensor].strides])
        graph.run(pack)
        for tensor, want in wanted.items():
            assert_array_equal(pack[tensor], want)
            assert (pack[tensor].base == 99).sum() == pack[tensor].base.size - want.size


def check_results_inside_a_concatenation(ranks):
    graph, every = ranks.graph(), ranks.draw(6, 1)
    x = graph.tensor_like(every[0])
    y = output(graph.concatenate([graph.all_reduce(x), graph.all_reduce(x, reduction_mode.MAX)], 1)).set_stride([2, 1])
    assert_array_equal(graph.run({x: every[ranks.rank]})[y], np.concatenate([every.sum(0), every.max(0)], 1))


def check_constants_repeats_and_empty_tensors(ranks):
    graph, every = ranks.graph(), ranks.draw(1)
    repeated, empty = graph.tensor([4], [0]), graph.tensor([0, 3], [3, 1])
    numbers = output(graph.all_gather(graph.tensor_scalar(float(ranks.rank))))
    total, nothing = output(graph.all_reduce(repeated)), output(graph.all_gather(empty, 1))
    results = graph.run({repeated: np.broadcast_to(every[ranks.rank], 4), empty: np.zeros((0, 3), np.float32)})
    assert_array_equal(results[numbers].ravel(), range(ranks.size))
    assert_array_equal(results[total], np.repeat(every.sum(), 4))
    assert results[nothing].shape == (0, 3 * ranks.size)


def check_an_output_in_its_inputs_buffer_on_one_rank(ranks):
    graph, every = ranks.graph(), ranks.draw(100)
    x, own = graph.tensor_like(every[0]), every[ranks.rank].copy()
    y = output(graph.all_reduce(x))
    assert_array_equal(graph.run({x: own, y: own} if ranks.rank == 0 else {x: own})[y], every.sum(0))


def check_none_is_dropped_or_merged(ranks):
    """Rank 0 sends one tensor three times and uses one result; the others send three, and use all."""
    graph, every = ranks.graph(), ranks.draw(8)
    x = graph.tensor_like(every[0])
    sums = [graph.all_reduce(graph.mul(x, graph.tensor_scalar(n)) if ranks.rank else x) for n in [2.0, 3.0, 4.0]]
    used = {n: output(sums[n]) for n in (range(3) if ranks.rank else [1])}
    results = graph.run({x: every[ranks.rank]})
    for n, tensor in used.items():
        assert_array_equal(results[tensor], every[0] + (n + 2) * every[1:].sum(0))


def tangled(ranks):
    """A graph that would swap its first two collectives if its two products shared a kernel, and what it gives."""
    graph = ranks.graph()
    a, b, c = (ranks.draw(1, 64, 64, seed=seed) for seed in range(3))
    A, B, C = (graph.tensor_like(array[0], name) for name, array in zip("abc", [a, b, c], strict=True))
    first = graph.all_reduce(graph.matmul(A, B))
    second = graph.matmul(A, graph.all_reduce(C, reduction_mode.MAX))
    output(graph.all_reduce(graph.relu(graph.add(first, second)))).set_name("y")
    pack = {"a": a[ranks.rank], "b": b[ranks.rank], "c": c[ranks.rank]}
    return graph, pack, np.maximum((a @ b).sum(0) + a @ c.max(0), 0).sum(0)


def check_ranks_with_different_plans(ranks):
    graph, pack, want = tangled(ranks)
    graph.build_operation_graph()
    graph.create_execution_plans([heur_mode.A, heur_mode.FALLBACK, heur_mode.OPENSOURCE])
    for turn in range(8):
        graph.build_plan_at_index((turn + ranks.rank) % graph.get_execution_plan_count())
        assert_array_equal(graph.run(pack)["y"], want)


def check_timing_on_one_rank_alone(ranks):
    graph, pack, want = tangled(ranks)
    graph.build([heur_mode.B if ranks.rank == 0 else heur_mode.A])
    if ranks.rank == 0:
        assert "all_reduce" in str(graph.profile(pack))
    assert_array_equal(graph.run(pack)["y"], want)


def check_a_plan_file_on_another_handle(ranks):
    graph, pack, want = tangled(ranks)
    with tempfile.TemporaryDirectory() as folder:
        graph.save(Path(folder, "plan.json"))
        loaded = opgraph.load(Path(folder, "plan.json"), ranks.handle)
    assert_array_equal(loaded.run(pack)["y"], want)


def check_a_refused_call_sends_nothing(ranks):
    """The second collective is at fault. Had rank 0 sent the first, the ranks would now be out of step."""
    if ranks.rank == 0:
        graph = ranks.graph()
        x = graph.tensor([3], [1])
        output(graph.all_gather(graph.all_reduce(x), name="wide", world_size=ranks.size + 1))
        with pytest.raises(RuntimeError, match=f'all_gather "wide": its world_size is {ranks.size + 1} but the commun'):
            graph.run({x: np.ones(3, np.float32)})
    check_large_integers_stay_exact(ranks)


def check_a_wide_sum_of_16_bit_floats(ranks):
    graph, own = ranks.graph(), np.full(4, 60000, np.float16)
    x = graph.tensor_like(own)
    total, mean = output(graph.all_reduce(x)), output(graph.all_reduce(x, reduction_mode.AVG), np.float16)
    results = graph.run({x: own})
    assert_array_equal(results[total], np.full(4, 60000 * ranks.size))
    assert_allclose(results[mean], own, rtol=1e-3)


CHECKS = [function for name, function in list(globals().items()) if name.startswith("check_")]


def with_host_buffers(world):
    """Autotuning and `prepare` on one rank alone, and other shapes. Returns a built graph."""
    ranks = Ranks(opgraph.create_handle("cpu", communicator=world), world.rank, world.size)
    graph, pack, want = tangled(ranks)
    graph.build_operation_graph()
    graph.create_execution_plans([heur_mode.A])
    graph.build_plans(opgraph.build_plan_policy.ALL)
    if world.rank == 0:
        graph.autotune(pack | {"y": np.empty_like(want)}, np.empty(graph.get_autotune_workspace_size(), np.uint8))
        graph.prepare(pack)
    assert_array_equal(graph.run(pack)["y"], want)

    graph = opgraph.pygraph("ranks", data_type.FLOAT, handle=ranks.handle, is_override_shape_enabled=True)
    x = graph.tensor([2, 3], [3, 1], uid=1)
    output(graph.all_gather(x, 1)).set_uid(2)
    graph.build([heur_mode.A])
    every, got = ranks.draw(5, 3), np.empty((5, 3 * world.size), np.float32)
    shapes = [[1, 2], [[5, 3], got.shape], [[3, 1], [got.shape[1], 1]]]
    graph.execute(
        {1: every[world.rank], 2: got}, np.empty(graph.get_workspace_size(None, *shapes), np.uint8), None, *shapes
    )
    assert_array_equal(got, np.concatenate(every, 1))
    return graph


def main():
    from mpi4py import MPI

    world = MPI.COMM_WORLD
    for communicator in [world, world.Split(world.rank % 2)]:
        handle = opgraph.create_handle("cpu", communicator=communicator)
        for check in CHECKS if communicator is world else [check_large_integers_stay_exact]:
            check(Ranks(handle, communicator.rank, communicator.size))
    graph = with_host_buffers(world)
    with pytest.raises(RuntimeError, match="the MPI communicator is null"):
        opgraph.create_handle("cpu", communicator=MPI.COMM_NULL)

    rank = world.rank
    MPI.Finalize()
    with pytest.raises(RuntimeError, match="MPI has been finalized"):
        graph.run({1: np.ones((2, 3), np.float32)})
    with pytest.raises(RuntimeError, match="MPI is not running"):
        opgraph.create_handle("cpu", communicator=world)
    print(f"rank {rank} passed")


if __name__ == "__main__":
    main()
