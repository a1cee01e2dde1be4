"""Profile, check, trace and draw the attention block of demo.py. Given a folder, it leaves its files there."""

from __future__ import annotations

import sys
import tempfile
from pathlib import Path

import numpy as np

import demo
import opgraph


def look_inside(folder: Path) -> None:
    inputs = demo.make_inputs(np.float16 if opgraph.cuda_device_count() else np.float32)
    graph = demo.declare(inputs)

    print(graph.profile(inputs))

    report = graph.check_kernels(inputs)
    print(report)
    if not report:
        sys.exit("A kernel is wrong.")

    # The queries are virtual, but a trace has them.
    files = graph.trace(inputs, folder / "trace")
    queries, expected = np.load(files["q::C"]), np.load(files["norm::Y"]).astype(np.float64) @ inputs["w_q"]
    error = np.linalg.norm(queries - expected) / np.linalg.norm(expected)
    print(f"{files['q::C'].name}, one of {len(files)} traced tensors: relative error {error:.1e}")
    if not error < 10 * np.finfo(queries.dtype).eps:
        sys.exit("The trace is wrong.")

    (folder / "plan.dot").write_text(graph.to_dot(), encoding="utf-8")
    (folder / "plan.svg").write_text(graph.to_svg(), encoding="utf-8")
    (folder / "workspace.svg").write_text(graph.workspace_to_svg(), encoding="utf-8")


def main(folder: str | None = None) -> None:
    with tempfile.TemporaryDirectory() as temporary:
        look_inside(Path(folder or temporary))


if __name__ == "__main__":
    main(*sys.argv[1:2])
