"""What changing shapes cost: compilations, host time for each new shape, and run time beside static plans."""

from __future__ import annotations

import argparse
import math
import random
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

import opgraph
from run import CPU_ROUND_COUNT, ROTATE_BYTES, Call, time_us
from workloads import Builder, Case, Target
from workloads.block import bert_layer, llama_decode

Shape = tuple[int, ...]
Tensors = dict[str, torch.Tensor]


@dataclass(frozen=True)
class Series:
    """A layer, and the shapes that it meets, in order."""

    name: str
    case: Callable[[Shape], Case]
    dims: Callable[[Shape], dict[str, list[int]]]  # of the inputs that change
    declared: Shape
    shapes: list[Shape]


def decode(target: Target) -> Series:
    _, heads, _, width = llama_decode(target, 1).inputs()["k"].shape
    return Series(
        "decode",
        case=lambda shape: llama_decode(target, *shape),
        dims=lambda shape: {name: [1, heads, shape[0], width] for name in "kv"},
        declared=(512,),
        shapes=[(length,) for length in range(1, 1001)],
    )


def encoder(target: Target) -> Series:
    def case(shape: Shape) -> Case:
        layer, flat, dims = bert_layer(target, *shape), [1, math.prod(shape), 768], [*shape, 768]
        return Case(
            inputs=layer.inputs,
            graph=lambda g, x, **rest: g.view(layer.graph(g, g.view(x, flat), **rest), dims),
            torch=lambda x, **rest: layer.torch(x.view(flat), **rest).view(dims),
        )

    most_batch, longest = target.pick((32, 512), (4, 128))
    pairs = [(batch, length) for batch in range(1, most_batch + 1) for length in range(16, longest + 1)]
    shapes: list[Shape] = list(random.Random(0).sample(pairs, 200))
    return Series("encoder", case, lambda shape: {"x": [*shape, 768]}, (most_batch // 2, longest // 2), shapes)


class Layer:
    """A series' graph, declared for one shape."""

    def __init__(self, series: Series, shape: Shape, inputs: Tensors, handle: int, is_dynamic: bool) -> None:
        types, dtype = opgraph.data_type, inputs["x"].dtype
        self.graph = opgraph.pygraph(
            io_data_type=dtype,
            intermediate_data_type=types.FLOAT,
            compute_data_type=types.FLOAT,
            handle=handle,
            is_dynamic_shape_enabled=is_dynamic,
        )
        self.builder = Builder(opgraph, self.graph, dtype)
        self.inputs = {name: self.graph.tensor(x.shape, x.stride(), x.dtype) for name, x in inputs.items()}
        self.output = series.case(shape).graph(self.builder, **self.inputs).set_output(True).set_data_type(dtype)

    def build(self) -> Layer:
        self.graph.build([opgraph.heur_mode.A])
        return self

    def call(self, inputs: Tensors, overridden: list[str], workspace: torch.Tensor) -> tuple[Callable[[], None], Any]:
        """A function that runs the layer, and its output."""
        output = torch.empty_like(inputs["x"])
        pack = {self.inputs[name]: x for name, x in inputs.items()} | {self.output: output} | self.builder.scalars
        changed = [self.inputs[name] for name in overridden] + ([self.output] if overridden else [])
        overrides = {
            "override_uids": [tensor.get_uid() for tensor in changed],
            "override_shapes": [list(pack[tensor].shape) for tensor in changed],
            "override_strides": [list(pack[tensor].stride()) for tensor in changed],
        }
        return partial(self.graph.execute, pack, workspace, **(overrides if changed else {})), output


class Trial:
    def __init__(self, series: Series, target: Target) -> None:
        self.series, self.target = series, target
        self.handle = opgraph.create_handle(device=target.device)
        if target.device == "cuda":
            opgraph.set_stream(handle=self.handle, stream=torch.cuda.current_stream().cuda_stream)
        self.weights = series.case(series.declared).inputs()
        self.changing = list(series.dims(series.declared))
        largest = max(
            math.prod(dims) for shape in [series.declared, *series.shapes] for dims in series.dims(shape).values()
        )
        self.pools = {name: target.randn(largest) for name in self.changing}
        self.workspace = torch.empty(target.pick(1 << 30, 1 << 27), dtype=torch.uint8, device=target.device)

    def inputs(self, shape: Shape) -> Tensors:
        changed = self.series.dims(shape).items()
        return self.weights | {name: self.pools[name][: math.prod(dims)].view(dims) for name, dims in changed}

    def layer(self, shape: Shape, is_dynamic: bool) -> Layer:
        return Layer(self.series, shape, self.inputs(shape), self.handle, is_dynamic)

    def meet_shapes(self, step: Callable[[Shape], Callable[[], object]]) -> None:
        """Times `step(shape)()` for each shape. Code that is found on disk counts as compiled."""
        times, compiling_count = [], 0
        for shape in self.series.shapes:
            action, before = step(shape), compilation_count()
            began = time.perf_counter()
            action()
            milliseconds = 1e3 * (time.perf_counter() - began)
            if compilation_count() == before:
                times.append(milliseconds)
            else:
                compiling_count += 1
        print(
            f"  {compiling_count} of {len(self.series.shapes)} shapes compile; the others take "
            f"{statistics.median(times):.2f} ms (median), {statistics.mean(times):.2f} (mean), {max(times):.1f} (most)"
        )

    def override(self, layer: Layer, shape: Shape) -> Callable[[], object]:
        """Planning the shape, which a first call would do before it launches."""
        call, _ = layer.call(self.inputs(shape), self.changing, self.workspace)
        return partial(layer.graph.get_workspace_size, **call.keywords)  # type: ignore[attr-defined]

    def new_graph(self, shape: Shape) -> Callable[[], object]:
        return self.layer(shape, is_dynamic=True).build

    def checked_calls(self, layer: Layer, shape: Shape, overridden: list[str]) -> list[Call]:
        inputs = self.inputs(shape)
        call, output = layer.call(inputs, overridden, self.workspace)
        call()
        expected = self.series.case(shape).torch(**{name: x.float() for name, x in inputs.items()})
        error = ((output.float() - expected).norm() / expected.norm()).item()
        if not error < self.target.pick(2e-2, 1e-4):
            raise SystemExit(f"{self.series.name} {shape}: the relative error is {error:.2g}")
        byte_size = sum(x.nbytes for x in inputs.values())
        copy_count = self.target.pick(math.ceil(ROTATE_BYTES / byte_size), 1)
        sets = [{name: x.clone() for name, x in inputs.items()} for _ in range(copy_count)]
        return [layer.call(x, overridden, self.workspace)[0] for x in sets]

    def run_times(self, *rivals: list[Call]) -> list[float]:
        rounds = [[time_us(x, self.target, 5) for x in rivals] for _ in range(self.target.pick(1, CPU_ROUND_COUNT))]
        return [min(times) for times in zip(*rounds, strict=True)]

    def compare(self, count: int, declared: Layer | None) -> None:
        """Static plans beside the declared graph with overrides, or with none beside a dynamic graph for each shape."""
        ordered = sorted(self.series.shapes, key=math.prod)
        ratios = []
        for shape in (ordered[(2 * i + 1) * len(ordered) // (2 * count)] for i in range(count)):
            layer = declared or self.layer(shape, is_dynamic=True).build()
            static, dynamic = self.run_times(
                self.checked_calls(self.layer(shape, is_dynamic=False).build(), shape, []),
                self.checked_calls(layer, shape, self.changing if declared else []),
            )
            ratios.append(dynamic / static)
            print(f"  {shape!s:12}{static:9.1f} us static{dynamic:9.1f} us dynamic{ratios[-1]:7.3f}")
        print(
            f"  dynamic over static: {statistics.geometric_mean(ratios):.3f} (geometric mean), {max(ratios):.3f} (most)"
        )


def compilation_count() -> int:
    info = opgraph.cache_info()
    return int(info["compilations"] + info["disk_hits"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("series", nargs="*", default=["decode", "encoder"], help="decode, encoder or both")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--compare", type=int, default=10, help="how many shapes to run beside static plans")
    parser.add_argument("--graphs", action="store_true", help="build a graph for each shape, in place of overrides")
    options = parser.parse_args()
    target = Target(options.device)
    if target.device == "cuda":
        torch.cuda.set_stream(torch.cuda.Stream())
    for name in options.series:
        print(name)
        trial = Trial({"decode": decode, "encoder": encoder}[name](target), target)
        before = compilation_count()
        declared = trial.layer(trial.series.declared, is_dynamic=True).build()
        trial.meet_shapes(trial.new_graph if options.graphs else partial(trial.override, declared))
        print(f"  {compilation_count() - before} kernels compiled in all")
        if options.compare:
            trial.compare(options.compare, None if options.graphs else declared)


if __name__ == "__main__":
    main()
