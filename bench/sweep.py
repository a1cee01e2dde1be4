"""Plot the share of the floor that opgraph reaches as one size varies, to show cliffs between the workloads' sizes."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable

import torch

from run import measure
from workloads import Case, Target
from workloads.matmul import linear
from workloads.norm import rms_case
from workloads.pointwise import softmax_nodes

ELEMENT_COUNT = 2**25
ROW_LENGTHS = (8, 17, 32, 100, 128, 333, 1024, 1537, 4096, 4097, 12288, 32768, 50257, 131072, 200001, 262144)
MATMUL_ROWS = (1, 2, 3, 4, 8, 9, 16, 17, 24, 32, 33, 48, 64)
BAR_WIDTH = 50


def softmax(t: Target, cols: int) -> Case:
    rows = ELEMENT_COUNT // cols
    return Case(
        inputs=lambda: dict(x=t.randn(1, rows, cols)),
        graph=lambda g, x: softmax_nodes(g, x, [1, rows, 1]),
        torch=lambda x: torch.softmax(x, -1),
    )


def rms(t: Target, cols: int) -> Case:
    return rms_case(t, ELEMENT_COUNT // cols, cols)


def matmul(t: Target, rows: int, k: int = 4096, n: int = 14336) -> Case:
    return Case(
        inputs=lambda: dict(x=t.randn(1, rows, k), w=t.weight(k, n)),
        graph=lambda g, x, w: g.matmul(x, w),
        torch=linear,
        flops=2 * rows * k * n,
    )


SWEEPS: dict[str, tuple[Callable[[Target, int], Case], str, tuple[int, ...]]] = {
    "softmax": (softmax, "row length", ROW_LENGTHS),
    "rms": (rms, "row length", ROW_LENGTHS),
    "matmul": (matmul, "rows", MATMUL_ROWS),
}


def plot(name: str, system: str) -> bool:
    """Print a bar for each size, and return whether every result was right."""
    make, varied, sizes = SWEEPS[name]
    target, is_right = Target("cuda"), True
    print(f"{name}\n{varied:>10}{'floor':>8}{'time':>8}  share of the floor")
    for size in sizes:
        row = measure(name, make(target, size), target, [system])
        if "failed" in row[system]:
            print(f"{size:10}  {row[system]['failed']}", flush=True)
            is_right = False
            continue
        floor, time = row["floor_us"], row[system]["us"]
        print(
            f"{size:10}{floor:8.1f}{time:8.1f}  {floor / time:4.0%} {'#' * round(BAR_WIDTH * floor / time)}", flush=True
        )
    return is_right


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sweeps", nargs="*", help=f"any of {', '.join(SWEEPS)}; all by default")
    parser.add_argument("--system", default="opgraph", help="as in run.py")
    args = parser.parse_args()
    if unknown := set(args.sweeps) - set(SWEEPS):
        parser.error(f"there is no sweep named {', '.join(sorted(unknown))}")
    if not torch.cuda.is_available():
        parser.error("the floors are a GPU's, and there is none")
    torch.cuda.set_stream(torch.cuda.Stream())
    failures = [name for name in args.sweeps or SWEEPS if not plot(name, args.system)]
    return int(bool(failures))


if __name__ == "__main__":
    sys.exit(main())
