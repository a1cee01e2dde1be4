"""to_dot, to_svg and workspace_to_svg. Graphviz, where it is installed, is the judge of the dot."""

import itertools
import json
import re
import shutil
import subprocess
from xml.etree import ElementTree

import pytest
import torch

import opgraph
from helpers import Harness

HOSTILE_NAMES = ['"]; evil [label="', "<b>&amp;</b>", "\\N \\G \\", "</text><script/>", "größe 层", "a\x1b[2J\nb\uffff"]
SHOWN_NAMES = [*HOSTILE_NAMES[:-1], "a?[2J?b???"]


def block(device="cpu"):
    """Three kernels. The first one's result is read by both others."""
    g = Harness(device, name="block")
    x = g.softmax(g.input(torch.randn(64, 128), "x"), name="weights")
    y = g.matmul(g.transpose(x, [1, 0]), g.input(torch.randn(64, 32), "w"), name="up")
    g.output(g.relu(g.mul(g.matmul(x, y, name="down"), g.tensor_scalar(0.25)))).set_name("y")
    return g


def hostile():
    g = Harness("cpu", name=HOSTILE_NAMES[1])
    x = g.input(torch.ones(8, 8))
    for name in HOSTILE_NAMES:
        x = g.matmul(x, g.input(torch.ones(8, 8), name), name=name)
    g.output(x)
    return g


def graphviz(dot, output_format):
    if shutil.which("dot") is None:
        pytest.skip("needs Graphviz")
    done = subprocess.run(["dot", f"-T{output_format}"], input=dot, capture_output=True, encoding="utf-8", check=True)
    assert done.stderr == ""
    return done.stdout


def elements(svg, tag):
    return ElementTree.fromstring(svg).findall(f".//{{*}}{tag}")


def texts(svg):
    return [element.text for element in elements(svg, "text")]


def corners(rectangle):
    x, y, width, height = (float(rectangle.get(key)) for key in ["x", "y", "width", "height"])
    return x, y, x + width, y + height


def test_dot_has_a_cluster_for_each_kernel(device):
    g = block(device)
    drawn = json.loads(graphviz(g.to_dot(), "json0"))
    titles = ["".join(re.findall(r"<b>(.*?)</b>", each["label"])) for each in drawn["objects"]]
    members = [[titles[index] for index in each["nodes"]] for each in drawn["objects"] if "nodes" in each]
    clusters = {heading: nodes for heading, *nodes in members}
    assert list(clusters) == re.findall(r"^kernel \d+: \w+", g.explain(), re.MULTILINE)
    assert "exp" in next(iter(clusters.values()))
    assert sum(nodes.count("matmul") for nodes in clusters.values()) == 2
    assert not any("transpose" in nodes for nodes in clusters.values())
    edges = {(titles[edge["tail"]], titles[edge["head"]]) for edge in drawn["edges"]}
    assert {("w", "matmul"), ("transpose", "matmul"), ("relu_fwd", "y"), ("x", "reduce_max")} <= edges


def test_the_declared_graph_is_drawn_with_no_plan():
    g = block()
    dot = g.to_dot(partition=False)
    assert "cluster" not in dot
    assert re.findall(r"^  n\d+ \[label=<<b>(\w+)", dot, re.MULTILINE) == [
        *["softmax", "transpose", "matmul", "matmul", "mul", "relu_fwd"]
    ]
    assert "<b>mul</b> 0.25" in dot
    assert "f32[128, 32]" in dot
    assert dot.count("->") == 9
    assert g.get_execution_plan_count() == 0


def test_names_stay_text_in_dot():
    shown = texts(graphviz(hostile().to_dot(), "svg"))
    assert [shown.count(name) for name in SHOWN_NAMES] == [2, 3, 2, 2, 2, 2]


def test_names_stay_text_in_svg():
    g = hostile()
    assert [texts(g.to_svg()).count(name) for name in SHOWN_NAMES] == [2, 3, 2, 2, 2, 2]
    for svg in [g.to_svg(), g.workspace_to_svg()]:
        assert elements(svg, "script") == []
    assert SHOWN_NAMES[3] + "::C" in "".join(title.text for title in elements(g.workspace_to_svg(), "title"))


def test_a_notebook_draws_the_graph_at_each_stage_without_graphviz(monkeypatch):
    monkeypatch.setenv("PATH", "")
    g = block()
    assert {"block", "6 operations, as declared", "softmax", "x", "f32[64, 128]", "0.25"} <= set(texts(g._repr_svg_()))
    assert g.get_execution_plan_count() == 0
    g.build([opgraph.heur_mode.A])
    kernels = [text for text in texts(g._repr_svg_()) if text.startswith("kernel ")]
    assert kernels == re.findall(r"^kernel \d+: \w+", g.explain(), re.MULTILINE)
    assert g.to_svg()._repr_svg_() == g._repr_svg_()
    assert g.workspace_to_svg()._repr_svg_().startswith("<svg")
    g.neg(g.inputs[0])
    assert "7 operations, as declared" in texts(g._repr_svg_())


def test_a_wrapped_graph_draws_itself():
    a = torch.ones(4, 4)
    with opgraph.Graph(handle=opgraph.create_handle("cpu"), io_data_type=a.dtype, compute_data_type=a.dtype) as graph:
        graph.matmul(a, a, name="square").set_output(True)
    assert "square" in texts(graph._repr_svg_())
    assert "cluster" in graph.to_dot()


def test_graphs_that_are_empty_or_not_valid_are_drawn():
    g = Harness("cpu")
    assert "0 operations, as declared" in texts(g._repr_svg_())
    g.relu(g.matmul(g.input(torch.ones(2, 3)), g.input(torch.ones(4, 5))))
    assert {"matmul", "f32[2, 3]", "f32[4, 5]", "relu_fwd"} <= set(texts(g._repr_svg_()))
    graphviz(g.to_dot(partition=False), "svg")


def test_rails_join_each_result_to_its_readers_and_to_nothing_else():
    svg = block().to_svg(partition=False)
    stations = [f"{circle.get('cx')} {circle.get('cy')}" for circle in elements(svg, "circle")[-6:]]
    rails = [re.findall(r"[\d.]+ [\d.]+", path.get("d")) for path in elements(svg, "path")]
    joined = [[row for row, station in enumerate(stations) if station in rail] for rail in rails]
    assert joined == [[0, 1, 3], [1, 2], [2, 3], [3, 4], [4, 5]]
    columns = [station.split()[0] for station in stations]
    assert columns[0] not in columns[1:3], "the softmax's rail runs through another node"


def test_no_text_overlaps_another_or_leaves_the_picture():
    g = block()
    g.output(g.concatenate([g.input(torch.ones(2, 2), "a long name " * index) for index in range(12)], axis=0))
    svg = g.to_svg()
    spans = []
    for text in elements(svg, "text"):
        width = 7.2 * len(text.text)
        left = float(text.get("x")) - {None: 0, "end": width}[text.get("text-anchor")]
        spans.append((float(text.get("y")), left, left + width))
    assert not any(a[0] == b[0] and a[2] > b[1] for a, b in itertools.pairwise(sorted(spans)))
    assert max(right for _, _, right in spans) < float(ElementTree.fromstring(svg).get("width")) < 1100


def test_the_workspace_picture_shows_where_and_when_each_buffer_lives(device):
    svg = block(device).workspace_to_svg()
    buffers = {}
    for rectangle in elements(svg, "rect"):
        if match := re.fullmatch(r"(.*), at byte \d+, from kernel (\d+) to (\d+)", rectangle.findtext("{*}title", "")):
            buffers[re.split("[,:]", match[1])[0], int(match[2]), int(match[3])] = corners(rectangle)
    weights, up = buffers["weights", 0, 2], buffers["up", 1, 2]
    assert weights[0] < up[0] < up[2] == pytest.approx(weights[2], abs=2)
    assert weights[3] - weights[1] == pytest.approx(2 * (up[3] - up[1]), rel=0.1)  # 32 KiB and 16
    for a, b in itertools.combinations(buffers.values(), 2):
        assert a[2] <= b[0] or b[2] <= a[0] or a[3] <= b[1] + 1 or b[3] <= a[1] + 1


def test_a_plan_with_no_workspace_says_so():
    g = Harness("cpu", engines="reference")
    g.output(g.relu(g.input(torch.ones(4))))
    assert "the plan needs no workspace" in texts(g.workspace_to_svg())
