"""Collectives: on several local processes with MPI, on one GPU with NCCL, and what needs no communicator."""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import opgraph
import rank_checks
from opgraph import data_type, heur_mode, reduction_mode

ROOT = Path(__file__).parents[2]
FLOAT = data_type.FLOAT

# Everything stays on this machine, in shared memory or on the loopback interface.
LOCAL = {
    "HYDRA_IFACE": "lo",
    "UCX_TLS": "self,sm",
    "FI_PROVIDER": "tcp",
    "FI_TCP_IFACE": "lo",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "NCCL_SOCKET_IFNAME": "lo",
    "NCCL_IB_DISABLE": "1",
    "GLOO_SOCKET_IFNAME": "lo",
}


def mpirun(count, *command):
    if not (shutil.which("mpirun") and importlib.util.find_spec("mpi4py")):
        pytest.skip("needs mpirun and mpi4py")
    environment = os.environ | LOCAL | {"OMP_NUM_THREADS": "1", "MPIEXEC_TIMEOUT": "240"}
    done = subprocess.run(["mpirun", "-n", str(count), *command], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def python_ranks(count, script, *arguments):
    """Through mpi4py's runner, with which one rank's exception ends them all."""
    return mpirun(count, sys.executable, "-m", "mpi4py", ROOT / script, *arguments)


def test_on_three_ranks():
    assert python_ranks(3, "tests/python/rank_checks.py").count("passed") == 3


@pytest.mark.parametrize("count", [2, 4])
def test_the_tensor_parallel_sample(count):
    assert python_ranks(count, "samples/python/tensor_parallel.py").count("relative error") == count


@pytest.mark.parametrize("count", [2, 4])
def test_the_batch_norm_sample(count):
    program = Path(opgraph.__file__).parents[2] / "bin" / "sync_batch_norm"
    if not program.exists():
        pytest.skip("the sample is built only where CMake finds MPI")
    assert mpirun(count, program).count("matches one process") == count


def test_a_communicator_is_given_to_a_handle_and_taken_away():
    program = """
import opgraph
from mpi4py import MPI
handle = opgraph.create_handle("cpu")
for given in MPI.COMM_WORLD, None:
    opgraph.set_communicator(handle, given)
    print(getattr(opgraph.get_communicator(handle), "size", None))
"""
    assert mpirun(1, sys.executable, "-c", program).split() == ["1", "None"]


# With no communicator.


def declare(add, handle=None, dims=(4, 6), **settings):
    graph = opgraph.pygraph("ranks", FLOAT, FLOAT, FLOAT, handle, **settings)
    add(graph, graph.tensor(dims, [dims[1], 1], name="x")).set_output(True).set_name("y")
    return graph


@pytest.mark.parametrize(
    ("add", "message"),
    [
        (lambda g, x: g.all_gather(x), "the attribute world_size is not set"),
        (lambda g, x: g.all_gather(x, 2, world_size=2), 'X "x" [4, 6] has no axis 2'),
        (lambda g, x: g.all_reduce(x, world_size=0), "world_size is 0; it must be a number of ranks"),
        (lambda g, x: g.all_reduce(x, reduction_mode.NORM2), "the mode is NORM2; it must be ADD, AVG, MIN, MAX or MUL"),
        (lambda g, x: g.reduce_scatter(x, world_size=3), "has size 4 on axis 0, which 3 ranks cannot share equally"),
        (lambda g, x: g.all_gather(x, world_size=2).set_dim([4, 6]), "must have dims [8, 6]"),
    ],
)
def test_a_wrong_declaration(add, message):
    with pytest.raises((ValueError, RuntimeError), match=re.escape(message)):
        declare(add).validate()


def test_a_missing_communicator_is_refused_before_anything_is_written(handle):
    graph = declare(lambda g, x: g.all_reduce(g.neg(x).set_output(True).set_name("early"), name="total"), handle)
    early = np.zeros((4, 6), np.float32)
    with pytest.raises(RuntimeError, match='all_reduce "total": the handle has no communicator'):
        graph.run({"x": np.ones((4, 6), np.float32), "early": early})
    assert not early.any()


def test_what_a_cpu_handle_does_not_take():
    with pytest.raises(ValueError, match="a handle on the CPU needs one of mpi4py"):
        opgraph.create_handle("cpu", communicator=0x1000)
    with pytest.raises(TypeError, match="not this str"):
        opgraph.create_handle("cpu", communicator="world")
    assert opgraph.get_communicator(opgraph.create_handle("cpu")) is None


def test_a_part_too_large_for_mpi_is_refused_when_planning():
    graph = declare(lambda g, x: g.all_reduce(x), opgraph.create_handle("cpu"), dims=(2**16, 2**15))
    with pytest.raises(opgraph.cudnnGraphNotSupportedError, match="2147483648 elements; the most is 2147483647"):
        graph.build([heur_mode.A])


def test_a_plan_is_saved_and_loaded_with_no_communicator(tmp_path):
    cpu = opgraph.create_handle("cpu")
    graph = declare(lambda g, x: g.reduce_scatter(g.all_gather(x, world_size=8), world_size=8), cpu)
    graph.save(tmp_path / "plan.json")
    kernels = re.findall(r"kernel \d+: (.*\))", opgraph.load(tmp_path / "plan.json", cpu).explain())
    assert kernels == ["mpi (all_gather of 24 FLOAT)", "mpi (reduce_scatter of 192 FLOAT)"]


@pytest.mark.parametrize("sm_version", [None, 90])
def test_every_plan_keeps_the_order(sm_version):
    """On a GPU the two products would share a kernel, and so swap the first two collectives."""
    if sm_version and opgraph.versions().get("nvrtc", "missing").startswith("missing"):
        pytest.skip("needs NVRTC")
    graph = opgraph.pygraph("ranks", data_type.HALF, data_type.HALF, FLOAT, sm_version=sm_version)
    a, b, c = (graph.tensor([1, rows, 512], [rows * 512, 512, 1]) for rows in [1024, 512, 512])
    graph.all_reduce(graph.matmul(a, b), name="first").set_output(True)
    graph.matmul(a, graph.all_reduce(c, name="second")).set_output(True)
    graph.all_reduce(c, name="unused")
    graph.build_operation_graph()
    graph.create_execution_plans([heur_mode.A, heur_mode.FALLBACK, heur_mode.OPENSOURCE])
    for index in range(graph.get_execution_plan_count()):
        assert re.findall(r'"(\w+)": all_reduce', graph.explain(index)) == ["first", "second", "unused"]


# NCCL, with one rank.


@pytest.fixture(scope="module")
def one_gpu():
    with pytest.MonkeyPatch.context() as patch:
        for name, value in LOCAL.items():
            patch.setenv(name, value)
        communicator = opgraph.nccl_communicator(0, 1, opgraph.make_nccl_id())
        yield rank_checks.Ranks(opgraph.create_handle("cuda", communicator=communicator), 0, 1)


def doubled(handle):
    """A graph with each collective, and its buffers."""
    graph = declare(lambda g, x: g.reduce_scatter(g.all_gather(g.all_reduce(g.add(x, x)), 1)), handle)
    graph.build([heur_mode.A])
    pack = {name: torch.randn(4, 6, device="cuda") for name in "xy"}
    return graph, pack, torch.empty(graph.get_workspace_size(), dtype=torch.uint8, device="cuda")


@pytest.mark.gpu
@pytest.mark.parametrize("check", rank_checks.CHECKS, ids=lambda check: check.__name__)
def test_on_one_gpu(one_gpu, check):
    check(one_gpu)


@pytest.mark.gpu
def test_the_tensor_parallel_sample_on_one_gpu():
    assert "on cuda: relative error" in python_ranks(1, "samples/python/tensor_parallel.py", "cuda")


@pytest.mark.gpu
def test_run_on_a_stream_of_pytorch(one_gpu):
    graph, pack, _ = doubled(one_gpu.handle)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        assert torch.equal(graph.run({"x": pack["x"]})["y"], 2 * pack["x"])


@pytest.mark.gpu
def test_nccl_in_a_cuda_graph(one_gpu):
    handle = opgraph.create_handle("cuda", communicator=opgraph.get_communicator(one_gpu.handle))
    graph, pack, workspace = doubled(handle)
    graph.autotune(pack, workspace)
    with torch.cuda.graph(captured := torch.cuda.CUDAGraph()):
        opgraph.set_stream(handle, torch.cuda.current_stream().cuda_stream)
        graph.execute(pack, workspace)
    pack["x"].normal_()
    captured.replay()
    assert torch.equal(pack["y"], 2 * pack["x"])


@pytest.mark.gpu
def test_a_populated_cuda_graph_runs_but_is_not_updated(one_gpu):
    driver = pytest.importorskip("cuda.bindings.driver")
    graph, pack, workspace = doubled(one_gpu.handle)
    cuda_graph = driver.cuGraphCreate(0)[1]
    graph.populate_cuda_graph(one_gpu.handle, pack, workspace, int(cuda_graph))
    driver.cuGraphLaunch(driver.cuGraphInstantiate(cuda_graph, 0)[1], 0)
    assert torch.equal(pack["y"], 2 * pack["x"])
    with pytest.raises(RuntimeError, match="the plan has collectives; populate a new graph"):
        graph.update_cuda_graph(one_gpu.handle, pack, workspace, int(cuda_graph))


@pytest.mark.gpu
@pytest.mark.usefixtures("one_gpu")
def test_the_communicators_of_pytorch(tmp_path):
    gpu = torch.device("cuda", 0)
    torch.distributed.init_process_group("nccl", f"file://{tmp_path}/store", rank=0, world_size=1, device_id=gpu)
    try:
        group = torch.distributed.group.WORLD
        for communicator in [group, group._get_backend(gpu)._comm_ptr()]:
            graph, pack, workspace = doubled(opgraph.create_handle(gpu, communicator=communicator))
            graph.execute(pack, workspace)
            assert torch.equal(pack["y"], 2 * pack["x"])
    finally:
        torch.distributed.destroy_process_group()


@pytest.mark.gpu
def test_a_wrong_nccl_communicator(one_gpu):
    with pytest.raises(RuntimeError, match="there is no rank 2 in a communicator of size 2"):
        opgraph.nccl_communicator(2, 2, bytes(128))
    with pytest.raises(RuntimeError, match="the id has 3 bytes; one from make_nccl_id has 128"):
        opgraph.nccl_communicator(0, 1, b"abc")
    with pytest.raises(RuntimeError, match="the NCCL communicator is null"):
        opgraph.create_handle("cuda", communicator=0)
    cpu = opgraph.create_handle("cpu", communicator=opgraph.get_communicator(one_gpu.handle))
    with pytest.raises(RuntimeError, match="the handle is for cpu but its NCCL communicator is for cuda:0"):
        declare(lambda g, x: g.all_reduce(x), cpu).run({"x": np.ones((4, 6), np.float32)})
