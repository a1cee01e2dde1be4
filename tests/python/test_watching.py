"""What the environment turns on for a whole process: the log, the check, NVTX ranges and the progress bar."""

import os
import pty
import re
import shutil
import subprocess
import sys

import pytest

import opgraph

PROGRAM = """
import sys
import numpy as np
import opgraph

FLOAT = opgraph.data_type.FLOAT
graph = opgraph.pygraph("g", FLOAT, FLOAT, FLOAT)
x = np.ones((64, 64), np.float32)
X = graph.tensor_like(x)
graph.matmul(graph.matmul(X, X, name="square"), graph.transpose(X, [1, 0]), name="cube").set_output(True)
graph.build([opgraph.heur_mode[sys.argv[1]]])
graph.run({X: x})
"""

# The least that NVTX asks of a tool: to fill in the table of the functions that it wants to hear.
NVTX_TOOL = r"""
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>

static nvtxDomainHandle_t create(const char* name) { return fprintf(stderr, "domain %s\n", name), nullptr; }
static int push(nvtxDomainHandle_t, const nvtxEventAttributes_t* event) {
  return fprintf(stderr, "push %s\n", event->message.ascii);
}
static int pop(nvtxDomainHandle_t) { return fprintf(stderr, "pop\n"); }

extern "C" int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_export_table) {
  NvtxFunctionTable table;
  unsigned size;
  auto* callbacks = (const NvtxExportTableCallbacks*)get_export_table(NVTX_ETID_CALLBACKS);
  callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE2, &table, &size);
  *table[NVTX_CBID_CORE2_DomainCreateA] = (NvtxFunctionPointer)create;
  *table[NVTX_CBID_CORE2_DomainRangePushEx] = (NvtxFunctionPointer)push;
  *table[NVTX_CBID_CORE2_DomainRangePop] = (NvtxFunctionPointer)pop;
  return 1;
}
"""


def start(mode, stderr, ending="", **variables):
    environment = {name: value for name, value in os.environ.items() if name not in ("OPGRAPH_LOG", "OPGRAPH_CHECK")}
    return subprocess.Popen([sys.executable, "-c", PROGRAM + ending, mode], stderr=stderr, env=environment | variables)


def on_a_pipe(mode="A", **variables):
    process = start(mode, subprocess.PIPE, **variables)
    printed = process.communicate()[1].decode()
    assert process.returncode == 0, printed
    return printed


def on_a_terminal(mode, **variables):
    screen, terminal = pty.openpty()
    process = start(mode, terminal, **({"TERM": "xterm"} | variables))
    os.close(terminal)
    printed = b""
    with open(screen, "rb", buffering=0) as file, pytest.raises(OSError, match="Input/output"):  # Linux's end of file
        while True:
            printed += file.read(4096)
    assert process.wait() == 0, printed
    return printed.decode()


def test_the_log_has_the_plan():
    assert re.search(r'opgraph: built\nkernel 0: .*\n  nodes: "square": matmul', on_a_pipe(OPGRAPH_LOG="1"))


def test_the_checking_mode_meets_every_kernel_of_a_plain_run():
    assert re.findall(r"checked (kernel \d)", on_a_pipe(OPGRAPH_CHECK="1", OPGRAPH_LOG="1")) == ["kernel 0", "kernel 1"]


def test_the_checking_mode_fails_a_call_whose_kernel_differs():
    two_outputs_in_one_buffer = """
graph = opgraph.pygraph("g", FLOAT, FLOAT, FLOAT, opgraph.create_handle("cpu"))
X = graph.tensor_like(x)
first = graph.exp(X).set_output(True)
second = graph.neg(first).set_output(True)
shared = np.empty_like(x)
graph.run({X: x, first: shared, second: shared})
"""
    process = start("A", subprocess.PIPE, two_outputs_in_one_buffer, OPGRAPH_CHECK="1")
    assert re.search(rb"RuntimeError: OPGRAPH_CHECK: kernel 0, .*: exp; neg\n  its result", process.communicate()[1])


@pytest.mark.gpu
def test_the_checking_mode_lets_a_cuda_graph_be_captured():
    capture = """
import torch
x, captured = torch.ones(64, 64, device="cuda"), torch.cuda.CUDAGraph()
with torch.cuda.graph(captured):
    [y] = graph.run({X: x}).values()
captured.replay()
assert (y == 64 * 64).all()
"""
    on_a_pipe(ending=capture, OPGRAPH_CHECK="1")


def test_a_tool_hears_an_nvtx_range_for_each_kernel(tmp_path):
    headers = os.path.join(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "include")
    if "nvrtc" not in opgraph.versions() or not os.path.isdir(f"{headers}/nvtx3") or not shutil.which("c++"):
        pytest.skip("needs a build with CUDA, its headers and a compiler")
    tool = tmp_path / "tool.so"
    subprocess.run(
        ["c++", "-shared", "-fPIC", "-I", headers, "-xc++", "-", "-o", tool], input=NVTX_TOOL.encode(), check=True
    )
    heard = on_a_pipe(NVTX_INJECTION64_PATH=str(tool))
    ranges = r'domain opgraph\npush 0 \w+: "square": matmul\n.*?pop\npush 1 \w+: "cube": matmul\n.*pop\n'
    assert re.search(ranges, heard, re.DOTALL), heard


def test_tuning_shows_its_progress_on_a_terminal_and_erases_it():
    printed = on_a_terminal("B", OPGRAPH_PROGRESS_DELAY="0")
    assert re.match(r"\ropgraph: timing kernels \[[#.]{24}\] 1/\d+, \d+ s left\x1b\[K", printed)
    assert printed.endswith("\r\x1b[K")
    assert "\n" not in printed


def test_progress_shows_nowhere_else():
    assert on_a_pipe("B", OPGRAPH_PROGRESS_DELAY="0") == ""
    assert on_a_terminal("B", OPGRAPH_PROGRESS_DELAY="0", TERM="dumb") == ""
    assert on_a_terminal("B", OPGRAPH_PROGRESS_DELAY="inf") == ""
