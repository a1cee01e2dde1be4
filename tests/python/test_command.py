"""The `opgraph` command."""

import codecs
import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

import opgraph
from opgraph.command import main, models

FLOAT, TYPES = opgraph.data_type.FLOAT, opgraph.data_type
RANDOM = np.random.default_rng(0)
X, W = RANDOM.standard_normal((8, 16), np.float32), RANDOM.standard_normal((16, 4), np.float32)
Y = np.maximum(X @ W, 0)


def new_graph(io_type=FLOAT):
    return opgraph.pygraph("layer", io_type, FLOAT, FLOAT)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    """A folder with a layer whose weights and output are column-major, and its inputs."""
    monkeypatch.chdir(tmp_path)
    graph = new_graph()
    x, w = graph.tensor([8, 16], [16, 1], name="x", uid=7), graph.tensor([16, 4], [1, 16], name="w")
    graph.relu(graph.matmul(x, w, name="proj")).set_output(True).set_name("y").set_dim([8, 4]).set_stride([1, 8])
    Path("layer.json").write_text(repr(graph))
    graph.save("layer.plan")
    np.save("x.npy", X)
    np.save("w.npy", W)
    np.savez("both.npz", x=X, w=W, other=X)


@pytest.fixture
def command(capsys):
    """Runs a command line, and returns what it prints: on standard output if it is to succeed, else on the other."""

    def run(line, status=0):
        try:
            assert main(line.split()) == status, capsys.readouterr().err
        except SystemExit as exit_:
            assert exit_.code == status
        printed = capsys.readouterr()
        return printed.err if status else printed.out

    return run


@pytest.fixture(params=["layer.json", "layer.plan"])
def file(request):
    return request.param


def test_info_lists_the_libraries_or_a_files_tensors(command, file):
    assert [line.split()[0] for line in command("info").splitlines()] == list(opgraph.versions())
    head, _, *rows = command(f"info {file}").splitlines()
    assert head == f"{file}: a " + ("plan file" if file.endswith("plan") else "graph description")
    assert {" ".join(row.split()[:2] + row.split()[3:]) for row in rows} == {
        "input x FLOAT [8, 16] [16, 1]",
        "input w FLOAT [16, 4] [1, 16]",
        "output y FLOAT [8, 4] [1, 8]",
    }


def test_explain_follows_the_planning_options(command, file, device):
    assert f" on {device}" in command(f"explain {file}")
    assert "kernel 0: reference" in command(f"explain {file} --device cpu --engines reference")
    assert ": 2 kernels" in command(f"explain {file} --mode fallback")


def test_explain_plans_for_a_gpu_that_is_absent(command, file):
    if opgraph.versions().get("cublaslt", "missing").startswith("missing"):
        pytest.skip("needs the CUDA libraries")
    assert "_cublaslt on cuda:0" in command(f"explain {file} --sm 90 --engines cublaslt")


@pytest.mark.parametrize("inputs", ["x=x.npy w=w.npy", "both.npz", "w.npy x.npy", "7=x.npy both.npz"])
def test_run_takes_and_gives_numpy_files(command, file, inputs):
    printed = command(f"run {file} -o out.npz {inputs}")
    assert printed.startswith(f"y  FLOAT [8, 4]  min 0, mean {Y.mean():.5g}"[:-2])
    np.testing.assert_allclose(np.load("out.npz")["y"], Y, atol=1e-5)
    command(f"run {file} {inputs} -o out.npy")
    np.testing.assert_allclose(np.load("out.npy"), Y, atol=1e-5)


def test_arrays_are_taken_as_people_save_them(command):
    np.save("x.npy", np.asfortranarray(X[None], ">f8"))
    np.savez_compressed("w.npz", w=W)
    Path("edited.json").write_bytes(codecs.BOM_UTF8 + Path("layer.json").read_bytes().replace(b"\n", b"\r\n"))
    command("run edited.json x.npy w.npz -o out.npy")
    np.testing.assert_allclose(np.load("out.npy"), Y, atol=1e-5)


def test_types_that_numpy_lacks_travel_as_float32(command):
    ml_dtypes = pytest.importorskip("ml_dtypes")
    graph = new_graph(TYPES.BFLOAT16)
    graph.neg(graph.tensor([8, 16], [16, 1])).set_output(True)
    Path("neg.json").write_text(repr(graph))
    np.save("raw.npy", X.astype(ml_dtypes.bfloat16))
    for given in ["x.npy", "raw.npy"]:
        command(f"run neg.json {given} -o out.npy")
        np.testing.assert_array_equal(np.load("out.npy"), -X.astype(ml_dtypes.bfloat16).astype(np.float32), strict=True)


def test_run_checks_and_traces(command, file):
    printed = command(f"run {file} both.npz --check --trace steps")
    assert "traced 2 tensors into steps" in printed
    assert "with the reference: none differs" in printed
    np.testing.assert_allclose(np.load("steps/0_proj_C.npy"), X @ W, atol=1e-5)


def test_a_difference_has_its_own_status(monkeypatch):
    monkeypatch.setattr(opgraph.pygraph, "check_kernels", lambda *_: False)
    assert main(["run", "layer.plan", "both.npz", "--check"]) == 3


def test_made_up_inputs_repeat(command):
    assert (
        command("run layer.plan --random") == command("run layer.json --random") != command("run layer.plan both.npz")
    )


def test_inputs_that_are_made_up_beside_given_ones_are_named(capsys):
    assert main(["profile", "layer.plan", "x.npy"]) == 0
    assert capsys.readouterr().err == "opgraph: no array was given for w: making them up\n"


def test_profile_needs_no_inputs(command, file):
    assert 'f32[8, 16] f32[16, 4]  "proj": matmul' in command(f"profile {file}")


def test_dot_draws_in_each_form(command, file):
    assert "subgraph cluster" in command(f"dot {file}")
    assert "cluster" not in command(f"dot {file} --declared")
    assert "workspace" in command(f"dot {file} --workspace")
    assert command(f"dot {file} -o a.svg") == command(f"dot {file} -o a.dot") == ""
    assert Path("a.svg").read_text().startswith("<svg")
    assert Path("a.dot").read_text().startswith("digraph")


def test_names_stay_harmless(command):
    graph = new_graph()
    x = graph.tensor([2], [1], name="\x1b[2Jx")
    for name in ["../up", "file", "twin", "twin"]:
        graph.neg(x, name="\x1b]0;").set_output(True).set_name(name)
    Path("names.json").write_text(repr(graph))
    assert "\x1b" not in "".join(command(f"{verb} names.json") for verb in ["info", "explain", "profile", "dot"])
    command("run names.json --random -o out.npz")
    assert zipfile.ZipFile("out.npz").namelist() == [".._up.npy", "file.npy", "4.npy", "5.npy"]


def test_another_format_needs_only_a_reader(command, monkeypatch):
    def read(request):
        graph = request.new_graph()
        x = graph.tensor(request.arrays["x"].shape, [16, 1], FLOAT)
        w = graph.tensor_like(W)
        y = graph.matmul(x, w, compute_data_type=FLOAT).set_output(True).set_data_type(FLOAT)
        request.finish(graph)
        return models.Model("a test", graph, {"x": x}, {"y": y}, {w: W})

    monkeypatch.setitem(models.READERS, ".test", read)
    command("run model.test x.npy -o out.npy")
    np.testing.assert_allclose(np.load("out.npy"), X @ W, atol=1e-5)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("info none.json", "none.json: No such file or directory"),
        ("info .", ".: Is a directory"),
        ("info x.npy", "x.npy: it is not text, so it is neither a plan file nor a graph description"),
        ("info cut.plan", "cut.plan: the plan file"),
        ("info cut.plan --replan", "cut.plan: the plan file has no description that can be read"),
        ("info misspelt.json", "strid"),
        ("info layer.json --device tpu", 'device must be "cpu", "cuda" or "cuda:N", not \'tpu\''),
        ("info layer.json --dim n=2", "layer.json: --dim is for the named dims of an .onnx model"),
        ("explain layer.json --engines fast", 'names "fast"; the engines are'),
        ("run layer.plan w.npy", "give these inputs as NAME=FILE.npy, or pass --random:\n  x: FLOAT [8, 16]\n"),
        ("run layer.plan z=x.npy", "the graph has no input 'z'; it has w, x"),
        ("run layer.plan x=w.npy", "input x needs dims [8, 16], but its array has dims [16, 4]"),
        ("run layer.plan x=none.npy", "none.npy: No such file or directory"),
        ("run layer.plan x=layer.json", "layer.json is not a .npy or .npz file"),
        ("run layer.plan x=cut.npy", "cut.npy cannot be read"),
        ("run layer.plan x=pickled.npy", "pickled.npy cannot be read: Object arrays cannot be loaded"),
        ("run layer.plan x=words.npy", "input x needs an array of numbers"),
        ("run layer.plan x=both.npz", "both.npz is an archive, whose keys are its names: leave out x="),
        ("run integers.json x.npy", "input x is int32, which cannot hold all the values of its float32 array"),
        ("run integers.json --random -o x.npy", "the graph has 2 outputs, so x.npy must end in .npz"),
        ("run layer.plan both.npz -o none/out.npz", "there is no folder none"),
        ("dot layer.plan --workspace -o a.dot", "the workspace is drawn as SVG, so a.dot must end in .svg"),
    ],
)
def test_a_failure_names_its_cause_and_changes_nothing(command, line, message):
    Path("cut.plan").write_bytes(Path("layer.plan").read_bytes()[:200])
    Path("cut.npy").write_bytes(Path("x.npy").read_bytes()[:200])
    Path("misspelt.json").write_text(json.dumps(json.loads(Path("layer.json").read_text())).replace("stride", "strid"))
    np.save("pickled.npy", np.array([{}]))
    np.save("words.npy", np.array(["a"]))
    graph = new_graph(TYPES.INT32)
    x = graph.tensor([8, 16], [16, 1], name="x")
    graph.neg(graph.abs(x).set_output(True)).set_output(True)
    Path("integers.json").write_text(repr(graph))

    before = {path: path.read_bytes() for path in Path().iterdir()}
    printed = command(line, status=1)
    assert "opgraph: error: " in printed
    assert message in printed
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize("line", ["", "fly", "run", "run layer.plan -o out.txt", "run layer.plan --sm 90"])
def test_wrong_usage(command, line):
    assert command(line, status=2).startswith("usage: opgraph")


@pytest.mark.parametrize("verb", ["info", "explain", "run", "profile", "dot"])
def test_help(command, verb):
    assert f"    {verb} " in command("--help")
    assert command(f"{verb} --help").startswith(f"usage: opgraph {verb}")


def test_the_package_runs_as_a_module_and_minds_a_closed_pipe():
    module = [sys.executable, "-m", "opgraph"]
    assert subprocess.check_output([*module, "--version"], text=True) == f"opgraph {opgraph.versions()['opgraph']}\n"
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*module, "dot", "layer.json"], stdout=writer, stderr=subprocess.PIPE, check=False)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")
