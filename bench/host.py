"""Host time to queue a plan of one kernel, by each way of calling it, beside a bare launch through PyTorch."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable

import torch

import opgraph


def microseconds(call: Callable[[], object], count: int = 200, repeats: int = 25) -> float:
    """The median over batches that are short enough not to fill the device's queue."""
    samples = []
    for _ in range(repeats):
        torch.cuda.synchronize()
        began = time.perf_counter()
        for _ in range(count):
            call()
        samples.append((time.perf_counter() - began) * 1e6 / count)
    return statistics.median(samples)


def main() -> None:
    a, b, out = (torch.randn(1024, device="cuda") for _ in range(3))
    types = opgraph.data_type
    graph = opgraph.pygraph(io_data_type=types.FLOAT, intermediate_data_type=types.FLOAT, compute_data_type=types.FLOAT)
    x, y = graph.tensor_like(a), graph.tensor_like(b)
    pack = {x: a, y: b, graph.add(x, y).set_output(True): out}
    graph.build([opgraph.heur_mode.A])
    calls = {
        "bind": graph.bind(pack),
        "execute": lambda: graph.execute(pack, None),
        "torch.add(out=)": lambda: torch.add(a, b, out=out),
    }
    for name, call in calls.items():
        print(f"{name:16}{microseconds(call):6.2f} us")


if __name__ == "__main__":
    main()
