"""A tour: declare an attention block, look at its plans, run it, save it, and run it again in another process.

It needs only NumPy, and runs on a GPU if there is one, else on the CPU.
"""

from __future__ import annotations

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import opgraph

BATCH, TOKENS, HEADS, HEAD_SIZE = 2, 128, 4, 64
WIDTH = HEADS * HEAD_SIZE

Arrays = dict[str, NDArray[Any]]


def make_inputs(dtype: Any) -> Arrays:
    random = np.random.default_rng(0)
    inputs = {name: random.normal(0, WIDTH**-0.5, (1, WIDTH, WIDTH)) for name in ("w_q", "w_k", "w_v", "w_o")}
    inputs |= {"x": random.normal(0, 1, (BATCH, TOKENS, WIDTH)), "gain": random.uniform(0.5, 1.5, (1, 1, WIDTH))}
    return {name: array.astype(dtype) for name, array in inputs.items()}


def declare(inputs: Arrays) -> opgraph.pygraph:
    """y = x + causal_attention(rmsnorm(x)), with its four projections."""
    dtype = inputs["x"].dtype
    graph = opgraph.pygraph("block", dtype, dtype, opgraph.data_type.FLOAT)
    t = {name: graph.tensor_like(array, name) for name, array in inputs.items()}
    logical = opgraph.reshape_mode.LOGICAL

    inference, epsilon = opgraph.norm_forward_phase.INFERENCE, graph.tensor_scalar(1e-5)
    normed, _ = graph.rmsnorm(inference, t["x"], t["gain"], epsilon=epsilon, name="norm")

    def heads(name: str) -> opgraph.tensor:
        projected = graph.matmul(normed, t[f"w_{name}"], name=name)
        split = graph.reshape(projected, f"split_{name}", logical, dim=[BATCH, TOKENS, HEADS, HEAD_SIZE])
        return graph.transpose(split, [0, 2, 1, 3], name=f"heads_{name}")

    q, k, v = heads("q"), heads("k"), heads("v")
    o, _ = graph.sdpa(q, k, v, attn_scale=HEAD_SIZE**-0.5, use_causal_mask=True, generate_stats=False, name="attention")
    merged = graph.reshape(graph.transpose(o, [0, 2, 1, 3]), "merge", logical, dim=[BATCH, TOKENS, WIDTH])
    y = graph.add(graph.matmul(merged, t["w_o"], name="out"), t["x"], name="residual")
    y.set_name("y").set_output(True)
    return graph


def reference(inputs: Arrays) -> NDArray[Any]:
    a = {name: array.astype(np.float64) for name, array in inputs.items()}
    normed = a["x"] / np.sqrt((a["x"] ** 2).mean(-1, keepdims=True) + 1e-5) * a["gain"]
    q, k, v = ((normed @ a[f"w_{name}"]).reshape(BATCH, TOKENS, HEADS, -1).swapaxes(1, 2) for name in "qkv")
    weights = np.tril(np.exp(q @ k.swapaxes(2, 3) * HEAD_SIZE**-0.5))
    o = weights / weights.sum(-1, keepdims=True) @ v
    return np.asarray(a["x"] + o.swapaxes(1, 2).reshape(BATCH, TOKENS, WIDTH) @ a["w_o"])


def run_and_check(graph: opgraph.pygraph, inputs: Arrays) -> None:
    got, want = graph.run(inputs)["y"], reference(inputs)
    error = np.linalg.norm(got - want) / np.linalg.norm(want)
    print(f"y {list(got.shape)} in {got.dtype}: relative error {error:.1e} against NumPy in float64")
    if not error < 10 * np.finfo(got.dtype).eps:
        sys.exit("The result is wrong.")


def tour(inputs: Arrays) -> None:
    for name, text in opgraph.versions().items():
        print(f"{name:10} {text}")

    graph = declare(inputs)
    began = time.perf_counter()
    graph.build([opgraph.heur_mode.A, opgraph.heur_mode.FALLBACK])
    print(f"\nPlanned and compiled in {time.perf_counter() - began:.2f} s. The plans, best first:")
    for index in range(graph.get_execution_plan_count()):
        print(f"{index:3}  {graph.get_plan_name_at_index(index)}")
    print(f"\n{graph.explain()}\n")
    run_and_check(graph, inputs)

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "block.plan")
        graph.save(path)
        print(f"Saved the plan ({path.stat().st_size} bytes). A second process loads and runs it:", flush=True)
        subprocess.run([sys.executable, __file__, "--plan", path], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plan", help="only load this plan file and run it")
    plan = parser.parse_args().plan
    inputs = make_inputs(np.float16 if opgraph.cuda_device_count() else np.float32)
    if plan:
        run_and_check(opgraph.load(plan), inputs)
    else:
        tour(inputs)


if __name__ == "__main__":
    main()
