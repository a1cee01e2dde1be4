"""Libraries that are too old or broken, a compiler that fails, and devices that are wrong or full.

A stand-in for a library is loaded first in a new process, because opgraph prefers a copy that is there already. With no
GPU, the graphs are built for an H100 all the same.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import opgraph
from helpers import Harness

SOURCES = Path(__file__).parents[2] / "src"

PROGRAM = """
import ctypes, json, sys
ctypes.CDLL(sys.argv[1])
import opgraph

HALF, FLOAT = opgraph.data_type.HALF, opgraph.data_type.FLOAT

def declare(operation, engines=""):
    graph = opgraph.pygraph("", HALF, HALF, FLOAT, sm_version=90)
    graph.set_engines(engines)
    x = graph.tensor([2, 8, 1024, 1024], [2**23, 2**20, 1024, 1])
    if operation == "convolution":
        x = graph.tensor([8, 64, 32, 32], [65536, 1, 2048, 64])
        y = graph.conv_fprop(x, graph.tensor([64, 64, 3, 3], [576, 1, 192, 64]), [1, 1], [1, 1], [1, 1])
    else:
        y = graph.matmul(x, x) if operation == "matmul" else graph.tanh(x)
    y.set_output(True)
    return graph

def outcome(graph, mode=opgraph.heur_mode.A):
    '''The engines of the plan, or the error.'''
    try:
        graph.build([mode])
        return graph.explain().split()[1].split("_")[-1]
    except opgraph.cudnnGraphNotSupportedError as error:
        return str(error)

print(json.dumps(eval(f"[{sys.argv[2]}]")))
"""


def needs(*engines):
    versions = opgraph.versions()
    is_lacking = any(versions.get(engine, "missing").startswith("missing") for engine in engines)
    return pytest.mark.skipif(is_lacking or not shutil.which("cc"), reason=f"needs a C compiler and {engines}")


@pytest.fixture
def evaluate(tmp_path):
    """Gives the values of expressions in PROGRAM, with a library of that name made from C source."""

    def run(expression, library, source=""):
        path = tmp_path / library
        command = ["cc", "-shared", "-fPIC", f"-Wl,-soname,{library}", "-o", path, "-xc", "-"]
        subprocess.run(command, input=source, text=True, check=True)
        environment = os.environ | {"OPGRAPH_CACHE_BYTES": "0"}
        return json.loads(subprocess.check_output([sys.executable, "-c", PROGRAM, path, expression], env=environment))

    return run


def library_source(importer, **bodies):
    """Every function that a file of opgraph's imports: with the given body, or else doing nothing."""
    names = re.findall(r"OPGRAPH_IMPORT\((\w+)\)", (SOURCES / importer).read_text())
    return "\n".join(f"long {name}(long *a, long *b) {{ {bodies.get(name, 'return 0;')} }}" for name in names)


@needs("cudnn", "nvrtc")
def test_a_cudnn_that_is_too_old_leaves_its_work_to_another_engine(evaluate):
    source = library_source("engines/cudnn/library.h", cudnnGetVersion="return 90100;")
    expression = "opgraph.versions()['cudnn'], *(outcome(declare('convolution', each)) for each in ['', 'cudnn'])"
    version, by_any, by_cudnn = evaluate(expression, "libcudnn.so.9", source)
    assert version == "missing: cuDNN is at 9.1.0; it must be 9.14.0 or later"
    assert "cudnn" not in by_any and "nvrtc" in by_any.split("+")
    assert "cudnn: cuDNN is at 9.1.0; it must be 9.14.0 or later" in by_cudnn


@needs("cublaslt", "nvrtc")
def test_a_library_that_lacks_a_function_is_too_old(evaluate):
    version, by_any = evaluate("opgraph.versions()['cublaslt'], outcome(declare('matmul'))", "libcublasLt.so.13")
    assert re.fullmatch(r"missing: libcublasLt.so.13 is too old: it has no cublasLt\w+", version)
    assert by_any == "nvrtc"


@needs("nvrtc")
def test_a_driver_that_is_too_old_leaves_the_cpu(evaluate):
    expression = "opgraph.cuda_device_count(), 'cuda:0' in opgraph.versions()"
    assert evaluate(expression, "libcuda.so.1", "int cuInit(unsigned flags) { return 0; }") == [0, False]


@needs("cublaslt", "nvrtc")
def test_a_failed_compilation_gives_way_to_another_engine_or_to_its_log(evaluate):
    source = "#include <string.h>\n" + library_source(
        "engines/nvrtc/compiler.cpp",
        nvrtcCompileProgram="return 6;",
        nvrtcGetErrorString='return (long)"NVRTC_ERROR_COMPILATION";',
        nvrtcGetProgramLogSize="*b = 16; return 0;",
        nvrtcGetProgramLog='strcpy((char *)b, "the log"); return 0;',
    )
    expression = "outcome(declare('matmul'), opgraph.heur_mode.OPENSOURCE), outcome(declare('tanh'))"
    matmul, tanh = evaluate(expression, "libnvrtc.so.13", source)
    assert matmul == "cublaslt"
    assert "nvrtc: NVRTC_ERROR_COMPILATION: the log" in tanh


def test_a_graph_is_usable_after_a_build_for_a_device_that_is_not_there(device):
    g = Harness(device)
    y = g.output(g.neg(g.input(torch.ones(3))))
    g.set_engines("nvrtc" if device == "cpu" else "simd")
    with pytest.raises(opgraph.cudnnGraphNotSupportedError, match=f"no engine on {device}"):
        g.build([opgraph.heur_mode.A])
    with pytest.raises(RuntimeError, match=r"no CUDA device 99|no usable CUDA device|without CUDA"):
        opgraph.create_handle("cuda:99")
    g.set_engines("")
    assert g.results(y)[0].tolist() == [-1, -1, -1]


@pytest.mark.gpu
def test_a_graph_is_usable_after_a_call_on_the_wrong_device():
    g = Harness("cuda")
    x = g.input(torch.ones(3))
    y = g.output(g.neg(x))
    g.build([opgraph.heur_mode.A])
    with pytest.raises((RuntimeError, ValueError), match=r"cuda:0.*cpu|cpu.*cuda:0"):
        g.execute({x: torch.ones(3), y: torch.ones(3)}, None, handle=opgraph.create_handle("cpu"))
    assert g.results(y)[0].tolist() == [-1, -1, -1]


@pytest.mark.gpu
def test_a_graph_is_usable_after_the_gpu_ran_out_of_memory():
    """The overridden shapes call for an intermediate of 64 TiB, and tuning for buffers of 1 TiB."""
    g = Harness("cuda", is_override_shape_enabled=True)
    x = g.input(torch.ones(1, 4, 1))
    w = g.input(torch.ones(1, 1, 4))
    y = g.output(g.matmul(g.matmul(x, w), x))
    g.build([opgraph.heur_mode.A])
    size = 2**22
    long_x, long_y = torch.ones(2, size, device="cuda")
    with pytest.raises(RuntimeError, match="CUDA could not allocate memory: out of memory"):
        g.execute(
            {x: long_x, w: long_x, y: long_y},
            torch.empty(g.get_workspace_size(), dtype=torch.uint8, device="cuda"),
            override_uids=[tensor.get_uid() for tensor in (x, w, y)],
            override_shapes=[[1, size, 1], [1, 1, size], [1, size, 1]],
            override_strides=[[size, 1, 1], [size, size, 1], [size, 1, 1]],
        )
    assert g.results(y)[0].flatten().tolist() == [4] * 4

    large = Harness("cuda")
    large.output(large.tanh(large.tensor([2**19, 2**19], [2**19, 1])))
    large.build([opgraph.heur_mode.B])
    assert "nvrtc" in large.explain()


@pytest.mark.skipif(opgraph.cuda_device_count() > 0, reason="a graph is planned for the GPU that is there")
def test_an_sm_version_that_is_no_generation_is_refused():
    graph = opgraph.pygraph("", torch.half, torch.half, torch.float, sm_version=9)
    graph.relu(graph.tensor([4], [1])).set_output(True)
    with pytest.raises((RuntimeError, ValueError), match="the SM version 9 is no generation of GPU"):
        graph.build([opgraph.heur_mode.A])
