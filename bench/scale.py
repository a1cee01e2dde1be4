"""What a long-lived service depends on: building that scales with the graph, and memory that stays flat.

    python bench/scale.py [--device cpu|cuda] [growth] [executions] [builds]

Each figure comes from a process of its own. The exit status is 1 if one misses its target. A GPU's memory is read for
the whole device, so nothing else may be using it.
"""

from __future__ import annotations

import argparse
import ctypes
import multiprocessing
import os
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import opgraph

FLOAT = opgraph.data_type.FLOAT
WIDTH = 64
MOST_GROWTH, MOST_SECONDS = 15, 2.0
MOST_DRIFT = 2**20


def matrix(graph: opgraph.pygraph, rows: int = WIDTH) -> opgraph.tensor:
    return graph.tensor([1, rows, WIDTH], [rows * WIDTH, WIDTH, 1])


# Each family appends `count` nodes after `x`, and gives the last result.


def chain(graph: opgraph.pygraph, x: opgraph.tensor, count: int) -> opgraph.tensor:
    y = x
    for _ in range(count // 2):
        y = graph.tanh(graph.add(y, x))
    return y


def layers(graph: opgraph.pygraph, x: opgraph.tensor, count: int) -> opgraph.tensor:
    for _ in range(count // 5):
        hidden = graph.gelu(graph.matmul(graph.softmax(x), matrix(graph)))
        x = graph.add(x, graph.matmul(hidden, matrix(graph)))
    return x


def views(graph: opgraph.pygraph, x: opgraph.tensor, count: int) -> opgraph.tensor:
    for _ in range(count // 2):
        x = graph.add(graph.transpose(x, [0, 2, 1]), x)
    return x


def branches(graph: opgraph.pygraph, x: opgraph.tensor, count: int) -> opgraph.tensor:
    return graph.concatenate([graph.relu(graph.matmul(x, matrix(graph))) for _ in range(count // 2)], 1)


def skips(graph: opgraph.pygraph, x: opgraph.tensor, count: int) -> opgraph.tensor:
    """As in a training step, every result of the first half is read again in the second."""
    saved = [x := graph.tanh(graph.matmul(x, matrix(graph))) for _ in range(count // 4)]
    for each in reversed(saved):
        x = graph.mul(graph.matmul(x, matrix(graph)), each)
    return x


Family = Callable[[opgraph.pygraph, opgraph.tensor, int], opgraph.tensor]


def built(handle: int, family: Family, count: int, rows: int = WIDTH) -> opgraph.pygraph:
    graph = opgraph.pygraph("", FLOAT, FLOAT, FLOAT, handle=handle)
    family(graph, matrix(graph, rows), count).set_output(True)
    graph.build([opgraph.heur_mode.A])
    return graph


def resident_bytes(field: str = "VmRSS") -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def build_cost(device: str, family: Family, count: int) -> tuple[float, int]:
    """Processor seconds and peak bytes to declare and build, once the kernels have been compiled."""
    handle = opgraph.create_handle(device)
    built(handle, family, 20)
    before, began = resident_bytes(), time.process_time()
    built(handle, family, count)
    return time.process_time() - began, resident_bytes("VmHWM") - before


def drift(device: str, step: Callable[[int], object], count: int) -> tuple[int, int]:
    """How many bytes the host and the GPU gain over `count` steps, after a tenth as many to fill the caches."""

    def held() -> tuple[int, int]:
        ctypes.CDLL(None).malloc_trim(0)
        if device == "cpu":
            return resident_bytes(), 0
        import torch

        torch.cuda.synchronize()
        return resident_bytes(), -torch.cuda.mem_get_info()[0]

    held()
    for index in range(count // 10):
        step(index)
    before = held()
    for index in range(count // 10, count // 10 + count):
        step(index)
    after = held()
    return after[0] - before[0], after[1] - before[1]


def execution_drift(device: str) -> tuple[int, int]:
    import torch

    graph = built(opgraph.create_handle(device), layers, 5, rows=8)
    pack = {tensor: torch.randn(tensor.get_dim(), device=device) for tensor in [*graph.inputs, *graph.outputs]}
    workspace = torch.empty(graph.get_workspace_size(), dtype=torch.uint8, device=device)
    return drift(device, lambda _: graph.execute(pack, workspace), 100_000)


def build_drift(device: str) -> tuple[int, int]:
    """Kernels are evicted all the time. On a CPU every shape is new; on a GPU they come round, and load from the disk."""
    handle = opgraph.create_handle(device)
    opgraph.set_cache_limit(2)
    shape_count = 10**6 if device == "cpu" else 3
    return drift(device, lambda index: built(handle, layers, 5, rows=1 + index % shape_count), 10_000)


def in_new_process(function: Callable[..., Any], *arguments: object) -> Any:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


def report(line: str, is_met: bool) -> bool:
    print(line if is_met else f"{line}  MISSED")
    return is_met


def report_growth(device: str, family: Family) -> bool:
    (seconds, size), (large_seconds, large_size) = (
        min(in_new_process(build_cost, device, family, count) for _ in range(3)) for count in (1_000, 10_000)
    )
    growths = large_seconds / seconds, large_size / size
    line = f"{family.__name__:9} 10,000 nodes: {large_seconds:5.2f} s, {large_size / 2**20:4.0f} MiB;"
    is_met = max(growths) <= MOST_GROWTH and (device != "cpu" or large_seconds < MOST_SECONDS)
    return report(f"{line} {growths[0]:4.1f} and {growths[1]:4.1f} times those of 1,000", is_met)


def report_drift(device: str, title: str, function: Callable[[str], tuple[int, int]]) -> bool:
    host, gpu = in_new_process(function, device)
    return report(
        f"{title}: {host // 1024:+} KiB on the host, {gpu // 1024:+} KiB on a GPU", max(host, gpu) <= MOST_DRIFT
    )


def main() -> None:
    parts: dict[str, Callable[[str], list[bool]]] = {
        "growth": lambda device: [report_growth(device, each) for each in (chain, layers, views, branches, skips)],
        "executions": lambda device: [report_drift(device, "100,000 executions", execution_drift)],
        "builds": lambda device: [report_drift(device, "10,000 builds", build_drift)],
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("parts", nargs="*", metavar="part", help="by default, all three")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"there is no part {unknown.pop()!r}")
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")  # or idle threads would count as processor time
    results = [is_met for part in options.parts or parts for is_met in parts[part](options.device)]
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
