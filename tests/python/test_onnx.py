"""`opgraph.onnx.compile`: inputs, files, folding and refusals. The operators' values are in test_onnx_suite.py."""

import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from onnx import helper, numpy_helper

import opgraph.onnx
from opgraph.command import main
from opgraph.onnx import UnsupportedModelError, backend

RANDOM = np.random.default_rng(0)
X, W = RANDOM.standard_normal((5, 16), np.float32), RANDOM.standard_normal((16, 8), np.float32)
Y = np.maximum(X @ W, 0)
LAYER = "g (float[n, 16] x) => (float[n, 8] y) { p = MatMul (x, w)  y = Relu (p) }"


def parse(text, opset=21, **initializers):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}, "my": 1]> {text}')
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in initializers.items())
    return model


def close(got, want):
    np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-5, strict=True)


def raises(kind, message):
    return pytest.raises(kind, match=re.escape(message))


@pytest.fixture
def layer(device):
    return opgraph.onnx.compile(parse(LAYER, w=W), device)


def test_inputs_bind_named_dims(layer):
    for count in (5, 1, 0, 5):
        close(layer.run({"x": X[:count]})["y"], Y[:count])
    assert layer.graph({"x": X}) is layer.graph({"x": X + 1})


def test_many_shapes_share_the_weights_and_few_keep_packed_copies(layer):
    for count in range(1, 6):
        close(layer.run({"x": X[:count]})["y"], Y[:count])
    programs = list(layer._programs.values())
    assert [program.is_prepared for program in programs] == [True] * 4 + [False]
    assert len({address for program in programs for address in program._addresses.values()}) == 1


def test_kernels_have_the_names_of_the_nodes(layer):
    assert '"p": matmul' in layer.graph({"x": X}).explain()


def test_the_caller_binds_named_dims(device):
    model = opgraph.onnx.compile(parse(LAYER, w=W), device, dims={"n": 5})
    assert model.graph().outputs[0].get_dim() == [5, 8]
    with raises(ValueError, 'the input "x" has the shape [2, 16], but needs [n = 5, 16]'):
        model.run({"x": X[:2]})
    with raises(ValueError, """the model has no dim "m"; its named dims are ['n']"""):
        opgraph.onnx.compile(parse(LAYER, w=W), device, dims={"m": 5})


def misaligned(x):
    return np.frombuffer(b" " + x.tobytes(), x.dtype, offset=1).reshape(x.shape)


@pytest.mark.parametrize(
    "form",
    [np.asfortranarray, np.ndarray.tolist, lambda x: x.astype(">f4"), lambda x: x[::-1].copy()[::-1], misaligned],
)
def test_any_array_of_the_right_elements_will_do(layer, form):
    close(layer.run({"x": form(X)})["y"], Y)


@pytest.mark.parametrize(
    ("kind", "fit", "unfit"), [("uint8", [0, 255], [-1]), ("int8", [], [300]), ("bool", [1, 0], [2])]
)
def test_whole_numbers_take_the_declared_type_if_it_holds_them(kind, fit, unfit):
    model = opgraph.onnx.compile(parse(f"g ({kind}[n] x) => ({kind}[n] y) {{ y = Identity (x) }}"), "cpu")
    np.testing.assert_array_equal(model.run({"x": fit})["y"], np.array(fit, kind), strict=True)
    with raises(ValueError, f'the input "x" is {kind}, which cannot hold all of its numbers'):
        model.run({"x": unfit})
    with raises(ValueError, f'the input "x" has the type float64, but needs {kind}'):
        model.run({"x": [0.5]})


@pytest.mark.parametrize("inputs", [X, [X]])
def test_inputs_go_by_name(layer, inputs):
    for method in layer.run, layer.graph:
        with raises(TypeError, "the inputs must be a mapping from the names ['x'], not this"):
            method(inputs)


def test_tensors_give_tensors(layer, device):
    x = torch.from_numpy(X).to(device).T.contiguous().T.requires_grad_()
    torch.testing.assert_close(layer.run({"x": x})["y"], torch.from_numpy(Y).to(device))


def test_threads_share_a_model_and_outputs_are_not_reused(layer):
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda step: layer.run({"x": X[: step % 5] * step})["y"], range(40)))
    for step, y in enumerate(results):
        np.testing.assert_allclose(y, Y[: step % 5] * step, atol=1e-3)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({}, "the inputs ['x'] are missing"),
        ({"x": X, "z": X}, "the model has no input 'z'; its inputs are ['x']"),
        ({"x": X.astype(np.float64)}, 'the input "x" has the type float64, but needs float32'),
        ({"x": [[1], [1, 2]]}, 'the input "x" has rows of different lengths'),
        ({"x": X[0]}, 'the input "x" has the shape [16], but needs [n, 16]'),
    ],
)
def test_bad_inputs_are_named(layer, inputs, message):
    with raises(ValueError, message):
        layer.run(inputs)


def test_an_input_with_an_initializer_may_be_given(device):
    model = opgraph.onnx.compile(parse(LAYER.replace("x)", "x, float[16, 8] w)", 1), w=W), device)
    close(model.run({"x": X})["y"], Y)
    close(model.run({"x": X, "w": 2 * W})["y"], 2 * Y)


def test_outputs_may_be_inputs_constants_or_each_other(device):
    text = (
        "g (float[n, 16] x) => (float x, float w, float a, float b, int64 s) {a = Neg(x) b = Identity(a) s = Shape(x)}"
    )
    results = opgraph.onnx.compile(parse(text, w=W), device).run({"x": X})
    for name, want in {"x": X, "w": W, "a": -X, "b": -X, "s": np.array([5, 16])}.items():
        close(results[name], want)


def test_shape_arithmetic_leaves_no_kernel_or_argument(device):
    text = """g (float[n, 16] x) => (float y) {
        s = Shape (x)  rows = Gather (s, first)  twice = Add (rows, rows)  wanted = Concat <axis = 0> (twice, rest)
        z = Reshape (x, wanted)  size = Cast <to = 1> (twice)  root = Sqrt (size)  y = Div (z, root) }"""
    model = opgraph.onnx.compile(parse(text, first=np.array([0]), rest=np.array([-1])), device, dims={"n": 5})
    close(model.run({"x": X})["y"], X.reshape(10, 8) / np.float32(10**0.5))
    assert len(model.graph().inputs) == 1
    assert re.search(r"\b1 kernel", model.graph().explain())


def test_equal_constant_nodes_may_want_different_outputs(device):
    text = """g () => (float a, int64 i) {
        a, "" = MaxPool <kernel_shape = [8]> (w)  b, i = MaxPool <kernel_shape = [8]> (w) }"""
    results = opgraph.onnx.compile(parse(text, w=W[None]), device).run({})
    close(results["a"][0, :, 0], W.max(1))
    close(results["i"][0, :, 0], W.argmax(1) + 8 * np.arange(16))


def test_a_long_chain_of_constants_folds(device):
    steps = " ".join(f"c{step + 1} = Add (c{step}, one)" for step in range(700))
    text = f"g (float[1] x) => (float y) {{ {steps} y = Tile (x, c700) }}"
    assert (
        opgraph.onnx.compile(parse(text, c0=np.array([0]), one=np.array([1])), device).run({"x": [1]})["y"].size == 700
    )


def test_a_small_input_may_decide_shapes_and_branches(device):
    text = """g (float[5, 16] x, int64[2] s, bool c) => (float y) {
        z = Reshape (x, s)
        y = If (c) <then_branch = a () => (float t) { t = Neg (z) },
                    else_branch = b () => (float e) { e = Abs (z) }> }"""
    model = opgraph.onnx.compile(parse(text), device)
    for shape, is_negated in [([8, 10], True), ([2, 40], True), ([8, 10], False), ([8, 10], True)]:
        close(model.run({"x": X, "s": shape, "c": is_negated})["y"], (-X if is_negated else abs(X)).reshape(shape))


def test_a_shape_that_depends_on_much_data_is_refused(device):
    text = "g (int64[100] x) => (float y) { s = ReduceMax (x)  y = ConstantOfShape (s) }"
    with raises(UnsupportedModelError, 'ConstantOfShape "y": it depends on the elements of the input "x"'):
        opgraph.onnx.compile(parse(text), device)


FUNCTION = '<domain: "my", opset_import: ["": 21, "my": 1]>'


def test_a_local_function_runs_through_its_body(device):
    text = f"""g (float[5, 16] x) => (float y) {{ a = my.Leak <slope = 0.5> (x)  y = my.Leak (a) }}
        {FUNCTION} Leak <slope: float = 0.25> (x) => (y) {{ y = LeakyRelu <alpha: float = @slope> (x) }}"""
    close(opgraph.onnx.compile(parse(text), device).run({"x": X})["y"], np.where(X > 0, X, X / 8))


def test_one_error_names_all_that_is_unsupported():
    text = f"""g (float[5, 16] x, string[1] s, bool c) => (float y) {{
        a = Det (x)  b = my.Magic (a)  d = my.Wrapped (b)  e = Bernoulli (d)  f = Cast <to = 13> (e)
        y = If (c) <then_branch = a () => (float t) {{ t = NonZero (f) }},
                    else_branch = b () => (float e) {{ e = Det (f) }}> }}
        {FUNCTION} Wrapped (x) => (y) {{ y = Unique (x) }}"""
    names = "Bernoulli, Det, NonZero, Unique, my.Magic, the type STRING, the type UINT64"
    with raises(UnsupportedModelError, f"opgraph does not support {names}"):
        opgraph.onnx.compile(parse(text))
    assert not backend.is_compatible(parse(text))


@pytest.mark.parametrize("opset", [6, 99])
def test_other_opsets_are_refused(opset):
    with raises(UnsupportedModelError, f"Add of opset {opset}"):
        opgraph.onnx.compile(parse("g (float[2] x) => (float y) { y = Add (x, x) }", opset))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = MatMul (x, x)", 'MatMul "y": FLOAT[5, 16] cannot be multiplied by FLOAT[5, 16]'),
        ("y = Add (x, w)", 'Add "y": the shapes [5, 16] and [16, 8] do not broadcast'),
        ("y = Relu (z)", 'Relu "y" reads "z", which no earlier node makes'),
        ("z = Relu (x)", 'no node makes the output "y"'),
        ("y = Relu (x, x)", 'Relu "y" has 2 inputs, but needs 1 to 1'),
        ("y = Relu <alpha = 1.0> (x)", 'Relu "y" has the attribute alpha, which the operator lacks'),
        ("y = Softmax <axis = 0.5> (x)", 'Softmax "y" has an attribute axis of type FLOAT, but needs INT'),
        ("y = Concat (x, x)", 'Concat "y" lacks the attribute axis'),
        ("y = Softmax <axis = 2> (x)", 'Softmax "y": a tensor of rank 2 has no axis 2'),
        ("y = BitwiseNot (x)", 'BitwiseNot "y": its input X is FLOAT, but takes no floats'),
        ("y = Gather (x, w)", 'Gather "y": its input indices is FLOAT, but takes no floats'),
        ("y = Tile (x, w)", 'Tile "y": its input repeats is FLOAT, but takes no floats'),
        ("y = Flatten <axis = 3> (x)", 'Flatten "y": FLOAT[5, 16] cannot be cut at axis 3'),
        ("y = LRN <size = 0> (x)", 'LRN "y": its size is 0, but must be 1 or more'),
        ("p = Constant <value_ints = [-4, 0, -2, 0]> ()  y = Pad (x, p)", "take more from FLOAT[5, 16] than there is"),
        ("y = Constant ()", 'Constant "y": it needs one value, but has 0'),
        (f"y = my.F (x) }} {FUNCTION} F (x) => (y) {{ y = my.F (x)", "the function F calls itself"),
    ],
)
def test_an_invalid_model_names_its_node(body, message):
    with raises(ValueError, message):
        opgraph.onnx.compile(parse(f"g (float[5, 16] x) => (float y) {{ {body} }}", w=W))


def test_an_unknown_form_of_gelu_is_refused():
    with raises(UnsupportedModelError, "approximate = 'fast'"):
        opgraph.onnx.compile(parse('g (float[2] x) => (float y) { y = Gelu <approximate = "fast"> (x) }'))


def test_what_is_no_model():
    with raises(TypeError, "an ONNX model is a path, bytes or a ModelProto, not this GraphProto"):
        opgraph.onnx.compile(parse(LAYER).graph)
    with raises(ValueError, "the data is not an ONNX model: it has no graph with outputs"):
        opgraph.onnx.compile(onnx.ModelProto())


@pytest.mark.parametrize("name", [b"Relu", b"rows", b"image"])
def test_a_name_that_is_damaged(name):
    content = parse("g (float[rows] image) => (float y) { y = Relu (image) }").SerializeToString()
    with raises(ValueError, "the model is damaged: the name b'\\xff"):
        opgraph.onnx.compile(content.replace(name, b"\xff" + name[1:]))


def test_models_past_the_limits(tmp_path, monkeypatch):
    with (tmp_path / "large.onnx").open("wb") as file:
        file.truncate(2**31)
    with raises(ValueError, "large.onnx is past the 2 GiB that an ONNX file can hold"):
        opgraph.onnx.compile(tmp_path / "large.onnx")
    monkeypatch.setattr(opgraph.onnx.reading, "_MOST_NODES", 1000)
    doubling = (f"{FUNCTION} F{n} (x) => (y) {{ z = my.F{n + 1} (x)  y = my.F{n + 1} (z) }}" for n in range(30))
    with raises(ValueError, "the model has more than 1000 nodes"):
        opgraph.onnx.compile(parse(f"g (float x) => (float y) {{ y = my.F0 (x) }} {' '.join(doubling)}"))


@pytest.mark.parametrize("content", [b"", b"not a model", parse(LAYER, w=W).SerializeToString()[:300]])
def test_a_file_that_is_no_model(tmp_path, content):
    (tmp_path / "bad.onnx").write_bytes(content)
    with raises(ValueError, "bad.onnx is not an ONNX model"):
        opgraph.onnx.compile(tmp_path / "bad.onnx")


@pytest.fixture
def saved(tmp_path):
    """A model whose weights follow another tensor in a file beside it."""
    path = tmp_path / "model" / "layer.onnx"
    path.parent.mkdir()
    model = parse(LAYER, odd=np.ones(3, np.uint8), w=W)
    onnx.save(model, path, save_as_external_data=True, location="layer.data", size_threshold=0)
    return path


def test_external_data(saved, device):
    close(opgraph.onnx.compile(str(saved), device).run({"x": X})["y"], Y)


def test_external_data_in_a_cache_of_links(saved, tmp_path):
    for name in ("layer.onnx", "layer.data"):
        (tmp_path / "snapshot").mkdir(exist_ok=True)
        (tmp_path / "snapshot" / name).symlink_to(saved.with_name(name))
    close(opgraph.onnx.compile(tmp_path / "snapshot" / "layer.onnx").run({"x": X})["y"], Y)


@pytest.mark.parametrize("way", ["parent", "absolute", "link"])
def test_external_data_stays_inside_the_folder(saved, tmp_path, way):
    outside = saved.with_name("layer.data").rename(tmp_path / "layer.data")
    saved.with_name("link").symlink_to(outside)
    model = onnx.load(saved, load_external_data=False)
    model.graph.initializer[0].external_data[0].value = {"parent": "../layer.data", "absolute": str(outside)}.get(
        way, way
    )
    saved.write_bytes(model.SerializeToString())
    with raises(ValueError, "which is outside the folder of the model"):
        opgraph.onnx.compile(saved)


def test_external_data_that_is_short_or_lost(saved):
    with raises(ValueError, "pass the path of the model"):
        opgraph.onnx.compile(onnx.load(saved, load_external_data=False))
    data = saved.with_name("layer.data")
    data.write_bytes(data.read_bytes()[:-1])
    with raises(ValueError, 'the tensor "w" cannot be read: it needs 512 bytes'):
        opgraph.onnx.compile(saved)
    data.unlink()
    with raises(ValueError, "layer.data, which is not a file"):
        opgraph.onnx.compile(saved)


def test_the_backend_runs_a_node_and_names_outputs():
    assert backend.supports_device("CPU") and not backend.supports_device("CUDA:99")
    close(backend.run_node(helper.make_node("MatMul", ["a", "b"], ["c"]), [X, W])["c"], X @ W)
    close(backend.run_model(parse(LAYER, w=W), X).y, Y)


def test_the_command_takes_a_model(saved, monkeypatch, capsys):
    monkeypatch.chdir(saved.parent)
    np.save("x.npy", X)
    assert main(["run", "layer.onnx", "x.npy", "-o", "y.npy"]) == 0
    close(np.load("y.npy"), Y)
    assert main(["info", "layer.onnx", "--dim", "n=7"]) == 0
    assert "FLOAT [7, 8]" in capsys.readouterr().out


@pytest.mark.parametrize(("file", "array"), [("x", X.astype(np.float64)), ("x", X[None]), ("x", X[0]), ("rows", X)])
def test_the_command_takes_arrays_as_people_save_them(saved, monkeypatch, file, array):
    monkeypatch.chdir(saved.parent)
    np.save(file, array)
    assert main(["run", "layer.onnx", f"{file}.npy", "-o", "y.npy"]) == 0
    close(np.load("y.npy"), Y[: array.size // 16])


def test_the_command_takes_inputs_that_no_kernel_reads(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    onnx.save(parse("g (float[5, 16] x, int64[2] s, float[5, 16] u) => (float y) { y = Reshape (x, s) }"), "m.onnx")
    np.save("x.npy", X)
    np.save("s.npy", [8, 10])
    assert main(["run", "m.onnx", "x.npy", "s.npy", "u=x.npy", "-o", "y.npy"]) == 0
    close(np.load("y.npy"), X.reshape(8, 10))
    assert [main([verb, "m.onnx", "s.npy"]) for verb in ("explain", "dot", "info")] == [0, 0, 0]
    assert "FLOAT [8, 10]" in capsys.readouterr().out.splitlines()[-1]


def test_the_command_names_a_damaged_file_once(tmp_path, capsys):
    (tmp_path / "bad.onnx").write_bytes(b"not a model")
    assert main(["info", str(tmp_path / "bad.onnx")]) == 1
    assert capsys.readouterr().err.count("bad.onnx") == 1


def test_the_manual_lists_the_operators():
    manual = Path(__file__).parents[2] / "docs" / "onnx.md"
    if not manual.exists():
        pytest.skip("the docs are not here")
    assert set(opgraph.onnx.supported_operators()) <= set(re.findall(r"\w+", manual.read_text()))
