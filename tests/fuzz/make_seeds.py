"""make_seeds.py LOG FOLDER: the fuzzers' first inputs, from the graphs that the frontend's log recorded.

Of the graphs with the same ops and ports, the smallest goes into FOLDER/description, and its plan into FOLDER/plan.
"""

import copy
import json
import math
import sys
from pathlib import Path

import opgraph

MOST_BYTES = 12_000


def kind_of(description):
    return frozenset((node["tag"], *node["inputs"], "subgraph" in node) for node in description["nodes"])


def size_of(description):
    return sum(math.prod(tensor["dim"]) for tensor in description["tensors"].values())


def plan_of(description):
    graph = opgraph.pygraph(handle=opgraph.create_handle("cpu"))
    graph.deserialize(json.dumps(description))
    graph.build([opgraph.heur_mode.A])
    return json.loads(graph.serialize(as_bytes=True))


def loosened(description):
    """Without the dims that can be inferred, so that a mutant's results follow its inputs and it stays valid."""
    for reference in [reference for node in description["nodes"] for reference in node["outputs"].values()]:
        looser = copy.deepcopy(description)
        looser["tensors"][str(reference)] |= {"dim": [], "stride": []}
        try:
            plan_of(looser)
            description = looser
        except (RuntimeError, ValueError, opgraph.cudnnGraphNotSupportedError):
            continue
    return description


log, folder = map(Path, sys.argv[1:])
lines = {line for line in log.read_text().splitlines() if line.startswith("{") and len(line) <= MOST_BYTES}
smallest = {kind_of(each): each for each in sorted(map(json.loads, lines), key=size_of, reverse=True)}
for index, description in enumerate(smallest.values()):
    description["context"].pop("engines", None)
    description = loosened(description)
    for reader, seed in {
        "description": description,
        "plan": plan_of(description) | {"description": description},
    }.items():
        (folder / reader).mkdir(parents=True, exist_ok=True)
        (folder / reader / f"seed-{index}").write_text(json.dumps(seed, separators=(",", ":")))
print(f"{len(smallest)} seeds")
