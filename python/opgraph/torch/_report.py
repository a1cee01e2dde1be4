"""What the back end did with a model."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass, field

from torch import fx

from .._pygraph import pygraph


@dataclass(frozen=True)
class Fallback:
    """An op that runs in PyTorch."""

    op: str
    reason: str
    source: str  # the file and line of the model that led to it, where PyTorch knows them

    @staticmethod
    def of(node: fx.Node, reason: str) -> Fallback:
        op = str(node.target) if hasattr(node.target, "_schema") else getattr(node.target, "__name__", node.target)
        frames = re.findall(r'File "(.*)", line (\d+)', node.stack_trace or "")
        return Fallback(op, reason, ":".join(frames[-1]) if frames else "")

    def __str__(self) -> str:
        return f"{self.op}: {self.reason}" + (f" ({self.source})" if self.source else "")


@dataclass(eq=False)
class Report:
    """Pass one as the option `report`. It fills as the model is compiled and run."""

    lowered_op_count: int = 0
    region_count: int = 0
    fallbacks: list[Fallback] = field(default_factory=list)
    graphs: list[pygraph] = field(default_factory=list)  # one for each region and shape that has run

    def add(self, other: Report) -> None:
        self.lowered_op_count += other.lowered_op_count
        self.region_count += other.region_count
        self.fallbacks += other.fallbacks

    def __str__(self) -> str:
        ops = "1 op runs" if self.lowered_op_count == 1 else f"{self.lowered_op_count} ops run"
        regions = "1 region" if self.region_count == 1 else f"{self.region_count} regions"
        summary = f"{ops} on opgraph, in {regions}; {len(self.fallbacks)} in PyTorch"
        return "\n".join([summary, *(f"  {count} x {each}" for each, count in Counter(self.fallbacks).items())])
