"""Threads and streams, and processes that fork or exit while opgraph is at work."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import opgraph

# For programs that start quickly, without PyTorch.
PRELUDE = """
import os, sys, threading, time
import numpy as np
import opgraph

def product(size, device="cpu"):
    FLOAT = opgraph.data_type.FLOAT
    graph = opgraph.pygraph("", FLOAT, FLOAT, FLOAT, handle=opgraph.create_handle(device))
    x = graph.tensor([1, size, size], [size * size, size, 1])
    y = graph.relu(graph.matmul(x, x)).set_output(True)
    graph.build([opgraph.heur_mode.A])
    return graph, x, y

def is_right(size):
    graph, x, y = product(size)
    return (graph.run({x: np.ones((1, size, size), np.float32)})[y] == size).all()

def work_for_ever(has_started):
    for size in range(200, 10**6):
        assert is_right(size % 300 + 1)
        has_started.set()

def start_daemons():
    for _ in range(3):
        has_started = threading.Event()
        threading.Thread(target=work_for_ever, args=[has_started], daemon=True).start()
        has_started.wait()
"""


def run_program(text):
    """What it prints. It must end well, and say nothing else."""
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", PRELUDE + text]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert (ended.returncode, ended.stderr) == (0, "")
    return ended.stdout


def test_a_process_exits_while_daemon_threads_build_and_run():
    for _ in range(3):
        assert run_program("start_daemons(); print('end')") == "end\n"


def test_a_process_exits_with_graphs_alive(device):
    assert run_program(f"sys.kept = product(64, '{device}'); print('end')") == "end\n"


@pytest.mark.gpu
def test_a_process_exits_as_its_cuda_graphs_let_go_of_their_kernels():
    program = """
import ctypes
cuda, made = ctypes.CDLL("libcuda.so.1"), [ctypes.c_void_p() for _ in range(8)]
opgraph.set_cache_limit(0)
for size, cuda_graph in enumerate(made, 64):
    graph, x, y = product(size, "cuda")
    cuda.cuGraphCreate(ctypes.byref(cuda_graph), 0)
    graph.populate_cuda_graph(opgraph.create_handle("cuda"), {x: 1 << 40, y: 2 << 40}, 3 << 40, cuda_graph.value)
print(sum(cuda.cuGraphDestroy(cuda_graph) for cuda_graph in made))
"""
    assert run_program(program) == "0\n"


def test_children_forked_among_busy_threads_build_run_and_exit():
    program = """
inherited, x, y = product(150)
ones = np.ones((1, 150, 150), np.float32)
inherited.run({x: ones})
start_daemons()
for size in range(100, 110):
    if os.fork() == 0:
        sys.exit(0 if is_right(size) and (inherited.run({x: ones})[y] == 150).all() else 1)
    print(os.wait()[1], end="", flush=True)
"""
    assert run_program(program) == "0" * 10


@pytest.mark.gpu
def test_a_forked_child_is_told_why_it_has_no_gpu():
    program = """
kept = product(64, "cuda")
if os.fork() == 0:
    try:
        product(65, "cuda")
    except Exception as error:
        print("a forked child cannot use CUDA" in str(error) or error, is_right(66))
    sys.exit()
print(os.wait()[1], product(67, "cuda")[0].get_execution_plan_count() > 0)
"""
    assert run_program(program) == "True True\n0 True\n"


@pytest.mark.gpu
def test_a_child_has_the_gpu_if_its_parent_only_imported_opgraph():
    program = """
if os.fork() == 0:
    product(64, "cuda")
    sys.exit()
print(os.wait()[1])
"""
    assert run_program(program) == "0\n"


@pytest.mark.gpu
@pytest.mark.parametrize("engines", ["", "nvrtc", "cudnn,cublaslt"])
def test_one_graph_runs_on_many_threads_and_streams(engines):
    """Every thread must get the bits that its own input gives on its own."""
    dims, count = [2, 4, 256, 64], 8
    inputs = torch.randn(count, *dims, device="cuda").half()
    w = (torch.randn(1, 1, 64, 64, device="cuda") / 8).half()
    FLOAT = opgraph.data_type.FLOAT
    graph = opgraph.pygraph("", torch.float16, torch.float16, FLOAT, handle=opgraph.create_handle("cuda"))
    graph.set_engines(engines)
    x_tensor, w_tensor = graph.tensor_like(inputs[0]), graph.tensor_like(w)
    o, _ = graph.sdpa(graph.matmul(x_tensor, w_tensor), x_tensor, x_tensor, generate_stats=False, attn_scale=0.125)
    y_tensor = graph.matmul(o, w_tensor).set_output(True)
    expected = [graph.run({x_tensor: x, w_tensor: w})[y_tensor] for x in inputs]
    assert graph.get_workspace_size() > 0
    torch.cuda.synchronize()

    def is_right(index):
        stream, handle = torch.cuda.Stream(), opgraph.create_handle("cuda")
        opgraph.set_stream(handle, stream.cuda_stream)
        with torch.cuda.stream(stream):
            workspace = torch.empty(graph.get_workspace_size(), dtype=torch.uint8, device="cuda")
            results = torch.full([200, *dims], torch.nan, dtype=torch.float16, device="cuda")
            for y in results:
                graph.execute({x_tensor: inputs[index], w_tensor: w, y_tensor: y}, workspace, handle=handle)
            return bool((results == expected[index]).all())

    with ThreadPoolExecutor(count) as pool:
        assert list(pool.map(is_right, range(count))) == [True] * count
