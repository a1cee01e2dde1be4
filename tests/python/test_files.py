"""Plan files and graph descriptions, as they are stored, edited and damaged."""

import json
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

import opgraph
from helpers import Harness

X, W = torch.arange(6.0).view(1, 2, 3) - 2, torch.arange(12.0).view(1, 3, 4) / 4
WANT = (X @ W * 0.1).relu()
Refused = opgraph.cudnnGraphNotSupportedError


def layer(device):
    g = Harness(device)
    product = g.matmul(g.input(X, "x").set_uid(1), g.input(W, "w").set_uid(2))
    g.output(g.relu(g.mul(product, g.tensor_scalar(0.1, opgraph.scalar_type.RUNTIME_PARAM)))).set_uid(3)
    return g


def result_of(g, device):
    y = torch.empty(1, 2, 4, device=device)
    g.execute(
        {1: X.to(device), 2: W.to(device), 3: y}, torch.empty(g.get_workspace_size(), dtype=torch.uint8, device=device)
    )
    return y.cpu()


def described(text, device):
    g = opgraph.pygraph(handle=opgraph.create_handle(device))
    g.deserialize(text)
    g.build([opgraph.heur_mode.A])
    return g


@pytest.fixture
def plan_file(device, tmp_path):
    g = layer(device)
    g.build([opgraph.heur_mode.A])
    g.save(tmp_path / "plan.json")
    return tmp_path / "plan.json"


@pytest.mark.parametrize(
    "path", sorted((Path(__file__).parents[1] / "stored").glob("plan-*.json")), ids=lambda p: p.stem
)
def test_a_plan_of_each_format_version_still_runs(device, handle, path):
    assert_close(result_of(opgraph.load(path, handle), device), WANT)


@pytest.mark.parametrize(
    "path", sorted((Path(__file__).parents[1] / "stored").glob("graph-*.json")), ids=lambda p: p.stem
)
def test_a_description_of_each_format_version_still_runs(device, path):
    assert_close(result_of(described(path.read_text(), device), device), WANT)


def test_a_reformatted_plan_file_loads(device, handle, plan_file):
    text = json.dumps(json.loads(plan_file.read_text()), indent=2).replace("\n", "\r\n")
    plan_file.write_bytes(text.encode("utf-8-sig"))
    assert_close(result_of(opgraph.load(plan_file, handle), device), WANT)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[: len(text) // 2], "the plan file is truncated"),
        (lambda text: text.replace("RELU_FWD", "TANH_FWD"), "the plan file has been altered"),
        (lambda text: text.replace('"format_version":1', '"format_version":9'), "is 9, newer than the 1"),
        (
            lambda text: json.dumps(json.loads(text)["description"]),
            "not an opgraph plan file: it is a graph description",
        ),
        (lambda text: "", "the plan file is empty"),
        (lambda text: "[" * 100_000, "nested more than 32 levels"),
    ],
)
def test_a_damaged_plan_file_says_how(handle, plan_file, damage, message):
    plan_file.write_text(damage(plan_file.read_text()))
    with pytest.raises(Refused, match=message):
        opgraph.load(plan_file, handle)


def test_an_edited_description_reads_the_same(device):
    def reversed_keys(pairs):
        return dict(reversed(pairs))

    text = json.dumps(json.loads(repr(layer(device)), object_pairs_hook=reversed_keys, parse_int=float), indent="\t")
    assert_close(result_of(described("\ufeff" + text.replace("\n", "\r\n"), device), device), WANT)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"stride"', '"strides"', r'description.tensors.1 has the unknown key "strides"; its keys are name, '),
        ('"RELU_FWD"', '"RELU"', r'description.nodes\[2\].mode is "RELU"; it must be one of NOT_SET, ADD, '),
        ('"MATMUL"', '"GEMM"', r'description.nodes\[0\].tag is "GEMM", which names no operation'),
        ('"B": 2', '"B": 9', r'description.nodes\[0\].inputs.B refers to "9", which is not among the tensors'),
        ('"uid": 2', '"uid": 2, "uid": 7', 'has the key "uid" twice in one object, at line [0-9]+'),
        ('"uid": 2', '"uid": 2.5', "description.tensors.2.uid is 2.5; it must be a 64-bit integer"),
    ],
)
def test_a_mistake_in_a_description_is_located(device, old, new, message):
    with pytest.raises(Refused, match=message):
        described(repr(layer(device)).replace(old, new), device)


def test_a_path_that_the_system_refuses_raises_its_error(device, handle, tmp_path):
    with pytest.raises(FileNotFoundError, match="none/plan"):
        layer(device).save(tmp_path / "none" / "plan.json")
    with pytest.raises(IsADirectoryError):
        opgraph.load(tmp_path, handle)


@pytest.mark.parametrize("name", ['"}, "x": {"', "a\\b\n\t\0", "../%s{}", "名前 🙂", "1"])
def test_a_name_stays_text(device, handle, tmp_path, name):
    g = Harness(device, name=name)
    g.output(g.neg(g.input(X, name), name=name)).set_name(name)
    g.save(tmp_path / "plan.json")
    for text in (repr(g), repr(opgraph.load(tmp_path / "plan.json", handle))):
        description = json.loads(text)
        named = [description["context"], *description["nodes"], *description["tensors"].values()]
        assert [each["name"] for each in named] == [name] * 4
