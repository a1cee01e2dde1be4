"""make_seeds.py LOG FOLDER: the fuzzers' first inputs, from the graphs that the frontend's log recorded.

Of the graphs that have the same ops and ports, the smallest goes into FOLDER/description, and its plan into FOLDER/plan.
"""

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


log, folder = map(Path, sys.argv[1:])
lines = {line for line in log.read_text().splitlines() if line.startswith("{") and len(line) <= MOST_BYTES}
smallest = {kind_of(each): each for each in sorted(map(json.loads, lines), key=size_of, reverse=True)}
for reader in ("description", "plan"):
    (folder / reader).mkdir(parents=True, exist_ok=True)
for index, description in enumerate(smallest.values()):
    description["context"].pop("engines", None)
    text = json.dumps(description, separators=(",", ":"))
    (folder / "description" / f"seed-{index}").write_text(text)
    graph = opgraph.pygraph(handle=opgraph.create_handle("cpu"))
    graph.deserialize(text)
    graph.build([opgraph.heur_mode.A])
    graph.save(folder / "plan" / f"seed-{index}")
print(f"{len(smallest)} seeds")
