"""Check and time whole models through opgraph and its peers, side by side. See README.md."""

from __future__ import annotations

import argparse
import fnmatch
import itertools
import json
import math
import multiprocessing
import statistics
import sys
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import torch
import torch._dynamo

import opgraph.torch
from inductor import allow_vector_code
from networks import NETWORKS, Job

Row = dict[str, dict[str, Any]]

PEERS = ("eager", "compile", "onnxruntime")
ROUND_COUNT, ROUND_SECONDS, WARM_UP_RUNS = 5, 0.12, 6
OPENMP_SPIN_SECONDS = 0.25  # for which its idle threads would take cores from another pool


def compiled(system: str, job: Job, report: opgraph.torch.Report) -> Callable[..., Any]:
    """The model as a system runs it."""
    if system == "eager":
        return job.model
    if system == "compile" and job.model.device.type == "cpu":
        allow_vector_code()
        # Dynamo reads the setting too, so it cannot be an option, and it must not reach the other systems.
        return torch._inductor.config.patch(freezing=True)(torch.compile(job.model, dynamic=False).__call__)
    if system == "compile":
        return torch.compile(job.model, mode="reduce-overhead", dynamic=False)
    if system in ("opgraph", "opgraph-frozen"):
        options = {"freeze": system.endswith("frozen"), "report": report}
        return torch.compile(job.model, backend="opgraph", options=options, dynamic=False)
    if system in ("onnxruntime", "opgraph-onnx"):
        import exported  # only these need ONNX's packages

        return (exported.with_onnxruntime if system == "onnxruntime" else exported.with_opgraph)(exported.export(job))
    raise ValueError(f"there is no system {system!r}")


class Trial:
    """One model on every system, in a process of its own."""

    def __init__(self, name: str, args: argparse.Namespace) -> None:
        self.name, self.args = name, args
        self.is_cuda = args.device == "cuda"
        self.row: Row = {system: {} for system in args.systems}
        self.calls: dict[str, Callable[..., Any]] = {}
        torch.backends.cudnn.allow_tf32 = False
        reference = self.build(torch.float32)
        torch.set_grad_enabled(reference.is_training)
        self.exact = reference.run(reference.model.eval()).clone()
        self.job = self.build(torch.bfloat16) if self.is_cuda else reference
        torch.backends.cudnn.benchmark = True
        self.eager_error = self.error(self.job.model)
        torch.compile(torch.neg, backend="aot_eager")(self.exact)  # loads the tracer, for which no system should pay

    def build(self, dtype: torch.dtype) -> Job:
        torch.manual_seed(0)
        with torch.device(self.args.device):
            return NETWORKS[self.args.device][self.name](dtype)

    def error(self, call: Callable[..., Any]) -> float:
        return float((self.job.run(call).float() - self.exact).norm() / self.exact.norm())

    def check(self, system: str) -> None:
        error = self.row[system]["error"] = self.error(self.calls[system])
        # With dropout the error is mostly the masks' noise, of which every system has the same amount. A peer gets
        # more room, since to drop a less accurate one would flatter opgraph.
        factor = 1.25 if self.job.is_training else 10 if system in PEERS else 2
        if not error <= (tolerance := max(1e-4, factor * self.eager_error)):
            raise ValueError(f"wrong result: relative error {error:.2g}, where {tolerance:.2g} is allowed")

    def for_each_system(self, step: Callable[[str], None]) -> None:
        for system, result in self.row.items():
            try:
                if "failed" not in result:
                    step(system)
            except Exception as error:  # one system's failure is a result, not the end of the run
                self.row[system] = {"failed": f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"}

    def prepare(self) -> Row:
        """Compile. Other trials may be doing so too."""
        self.reports = {system: opgraph.torch.Report() for system in self.row}
        self.for_each_system(self.call_first)
        self.for_each_system(self.warm_up)
        if not self.is_cuda:
            self.for_each_system(self.weigh)
        return self.row

    def call_first(self, system: str) -> None:
        began = time.perf_counter()
        self.calls[system] = compiled(system, self.job, self.reports[system])
        self.check(system)
        self.row[system]["first_call_s"] = round(time.perf_counter() - began, 2)
        print(f"{self.name}: {system}: first call in {self.row[system]['first_call_s']} s", file=sys.stderr)

    def warm_up(self, system: str) -> None:
        self.seconds(system, 1 if system == "eager" or not self.is_cuda else WARM_UP_RUNS)

    def weigh(self, system: str) -> None:
        """The most that a call holds of PyTorch's memory, which is where opgraph's workspace comes from too."""
        with torch.autograd.profiler.profile(profile_memory=True) as profile:
            self.job.run(self.calls[system])
        changes = sorted((x.start_ns(), x.nbytes()) for x in profile.kineto_results.events() if x.name() == "[memory]")
        if changes:
            self.row[system]["peak_mb"] = round(max(itertools.accumulate(size for _, size in changes)) / 1e6, 1)

    def seconds(self, system: str, run_count: int) -> float:
        """The wall time of one run, among several in a row."""
        synchronize = torch.cuda.synchronize if self.is_cuda else torch.cpu.synchronize
        synchronize()
        began = time.perf_counter()
        for _ in range(run_count):
            self.job.run(self.calls[system])
        self.row[system]["host_us"] = round((time.perf_counter() - began) * 1e6 / run_count / self.job.call_count, 1)
        synchronize()
        return (time.perf_counter() - began) / run_count

    def measure(self) -> Row:
        """Time, with the device to itself. The systems take turns, so that they share any drift of its clock."""
        samples: dict[str, list[float]] = {system: [] for system in self.row}

        def sample(system: str) -> None:
            last = samples[system][-1] if samples[system] else self.seconds(system, 1)
            samples[system].append(self.seconds(system, math.ceil(ROUND_SECONDS / last)))
            self.row[system]["us"] = round(statistics.median(samples[system]) * 1e6 / self.job.call_count, 1)

        def sample_on_cpu(system: str) -> None:
            """Other users of a machine only ever add time, so the least is taken."""
            time.sleep(OPENMP_SPIN_SECONDS if system == "onnxruntime" else 0)
            end = time.perf_counter() + ROUND_SECONDS
            while time.perf_counter() < end:
                samples[system].append(self.seconds(system, 1))
            self.row[system]["us"] = round(min(samples[system]) * 1e6, 1)

        for _ in range(ROUND_COUNT):
            self.for_each_system(sample if self.is_cuda else sample_on_cpu)
        self.for_each_system(self.check)
        if self.args.explain:
            self.explain(self.args.explain)
        return self.row

    def profile(self, graph: opgraph.pygraph) -> str:
        """The time of each kernel, on random inputs."""
        inputs = {}
        for port in graph.inputs:
            dtype = opgraph.datatypes._cudnn_to_torch_data_type(port.get_data_type())
            x = inputs[port] = torch.empty_strided(
                port.get_dim(), port.get_stride(), dtype=dtype, device=self.args.device
            )
            memory = x.new_empty(0).set_(x.untyped_storage())
            memory.uniform_(0, 0.02) if dtype.is_floating_point else memory.random_(2 if dtype == torch.bool else 100)
        return graph.profile(inputs).table(40)

    def explain(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for system, report in self.reports.items():
            if report.graphs:
                parts = [str(report), *map(self.profile, report.graphs), *(graph.explain() for graph in report.graphs)]
                (folder / f"{self.name}.{system}.txt").write_text("\n\n".join(parts))


def serve(name: str, args: argparse.Namespace, parent: Connection) -> None:
    trial = Trial(name, args)
    parent.send(trial.prepare())
    parent.recv()
    parent.send(trial.measure())
    parent.recv()  # tearing a process down disturbs the device


class Worker:
    def __init__(self, name: str, args: argparse.Namespace) -> None:
        context = multiprocessing.get_context("spawn")
        self.name, self.systems = name, args.systems
        self.connection, theirs = context.Pipe()
        self.process = context.Process(target=serve, args=(name, args, theirs))
        self.process.start()
        theirs.close()

    def receive(self) -> Row:
        try:
            return self.connection.recv()
        except (EOFError, OSError):
            return {system: {"failed": "its process ended"} for system in self.systems}

    def go_on(self) -> None:
        if self.process.is_alive():
            self.connection.send(None)


def measure(names: list[str], args: argparse.Namespace) -> dict[str, Row]:
    """Compile the models at once, and then time them one at a time."""
    workers = [Worker(name, args) for name in names]
    for worker in workers:
        worker.receive()
    rows = {}
    for worker in workers:
        worker.go_on()
        rows[worker.name] = worker.receive()
    for worker in workers:
        worker.go_on()
    for worker in workers:
        worker.process.join()
    return rows


def report(rows: dict[str, Row], subject: str) -> None:
    """Print a table in Markdown: microseconds for each call, and seconds for the first."""
    systems = list(dict.fromkeys(system for row in rows.values() for system in row))
    timed = [system for system in (subject, "compile") if system in systems]
    table = [["Model", *systems, "Speed-up", *(f"First call: {system}" for system in timed)]]
    table.append(["---", *["--:"] * (len(table[0]) - 1)])
    for name, row in rows.items():
        times = [f"{row.get(system, {}).get('us', math.nan):.0f}" for system in systems]
        firsts = [f"{row.get(system, {}).get('first_call_s', math.nan):.1f}" for system in timed]
        table.append([name, *times, f"{speed_up(row, subject):.2f}", *firsts])
    widths = [max(map(len, column)) for column in zip(*table)]
    for name, *cells in table:
        print("|", " | ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]), "|")
    for system in systems:
        if system not in PEERS:
            values = [speed_up(row, system) for row in rows.values() if system in row]
            mean = math.prod(values) ** (1 / len(values))
            print(f"{system} over the best peer: geomean {mean:.2f}, worst {min(values):.2f}, n={len(values)}")


def speed_up(row: Row, system: str) -> float:
    """0 if the system failed, and NaN if a peer did."""
    times = [row[s].get("us") for s in PEERS if s in row]
    best = min(times) if times and None not in times else math.nan
    return best / row.get(system, {}).get("us", math.inf)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="model names; wildcards allowed")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu", choices=["cuda", "cpu"])
    parser.add_argument(
        "--systems",
        default="opgraph,eager,compile",
        type=lambda text: text.split(","),
        help="comma-separated; the first is the subject",
    )
    parser.add_argument("--jobs", type=int, default=1, help="how many models are compiled at once")
    parser.add_argument("--recorded", type=Path, help="an earlier --json file; supplies the peers that are not run")
    parser.add_argument("--json", type=Path, help="write every figure here")
    parser.add_argument("--explain", type=Path, help="write opgraph's report, profile and plan for each model here")
    return parser.parse_args()


def main() -> int:
    args = parse_arguments()
    names = [name for name in NETWORKS[args.device] if any(fnmatch.fnmatch(name, p) for p in args.patterns)]
    if not names:
        sys.exit(f"no model matches; there are {', '.join(NETWORKS[args.device])}")
    recorded = json.loads(args.recorded.read_text()) if args.recorded else {}
    rows: dict[str, Row] = {}
    for start in range(0, len(names), args.jobs):
        for name, row in measure(names[start : start + args.jobs], args).items():
            rows[name] = row | {s: x for s, x in recorded.get(name, {}).items() if s in PEERS and s not in row}
            for system, result in row.items():
                if "failed" in result:
                    print(f"{name}: {system}: {result['failed']}", file=sys.stderr)
        if args.json:
            args.json.write_text(json.dumps(rows, indent=1) + "\n")
    report(rows, args.systems[0])
    return int(any("failed" in result for row in rows.values() for result in row.values()))


if __name__ == "__main__":
    sys.exit(main())
