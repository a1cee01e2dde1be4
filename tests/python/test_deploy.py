"""`opgraph.deploy` on the models of each front end. test_deployed_files.py has what they share."""

import ml_dtypes
import numpy as np
import pytest
import torch
from torch import nn

import deployment
import opgraph
from c_model import CModel


def test_the_sample_in_c(capsys):
    deployment.main()
    assert "relative error" in capsys.readouterr().out


class Tagger(nn.Module):
    """It has tied weights, a buffer, an unused input, and results of several types, of which one is an input."""

    def __init__(self):
        super().__init__()
        self.embedding, self.head = nn.Embedding(50, 16), nn.Linear(16, 50, bias=False)
        self.head.weight = self.embedding.weight
        self.register_buffer("shift", torch.randn(16))

    def forward(self, ids, mask, unused, scale):
        logits = self.head(self.embedding(ids) + self.shift).transpose(0, 1) * scale
        return {"logits": logits.masked_fill(~mask.T[..., None], -1), "ids": ids, "count": mask.sum()}


def test_a_module_with_several_inputs_and_outputs(tmp_path, device):
    def draw():
        return {"ids": torch.randint(50, (2, 7)), "mask": torch.rand(2, 7) < 0.7, "unused": torch.zeros(3)}

    model = Tagger().eval()
    opgraph.deploy(model, draw() | {"scale": 0.5}, tmp_path, device=device)
    parameters = "const int64_t* in_ids, const uint8_t* in_mask, const float* in_unused, float* out_logits, "
    assert parameters + "int64_t* out_ids, int64_t* out_count)" in " ".join((tmp_path / "model.h").read_text().split())
    assert (tmp_path / "model.safetensors").stat().st_size < 2 * model.head.weight.nbytes

    inputs = draw()
    with torch.no_grad():
        want = model(**inputs, scale=0.5)
    got = {name: torch.zeros(array.shape, dtype=array.dtype) for name, array in want.items()}
    with CModel(tmp_path, device) as deployed:
        deployed.run(in_ids=inputs["ids"], in_mask=inputs["mask"], **{f"out_{name}": got[name] for name in got})
    torch.testing.assert_close(got, want, rtol=1e-5, atol=1e-5)


def test_16_bit_channels_last_weights_on_the_device(tmp_path, device):
    model = nn.Conv2d(8, 16, 3).to(device, torch.bfloat16, memory_format=torch.channels_last)
    x = torch.randn(2, 8, 9, 9, device=device, dtype=torch.bfloat16)
    opgraph.deploy(model, x.contiguous(memory_format=torch.channels_last), tmp_path, device=device)
    y = x.new_zeros(2, 16, 7, 7)
    with CModel(tmp_path, device) as deployed:
        deployed.run(in_input=x, out_output=y)
    torch.testing.assert_close(y.float(), model.float()(x.float()), rtol=2**-7, atol=2**-7)


def test_results_whose_names_would_be_equal_are_all_kept(tmp_path):
    class Nested(nn.Module):
        def forward(self, x):
            return {"a_b": x + 1, "a": {"b": x + 2}}

    opgraph.deploy(Nested(), torch.zeros(2), tmp_path, device="cpu")
    first, second = torch.zeros(2, 2)
    with CModel(tmp_path, "cpu") as deployed:
        deployed.run(in_x=torch.zeros(2), out_a_b=first, out_a_b_2=second)
    assert (first.tolist(), second.tolist()) == ([1, 1], [2, 2])


def test_a_compiled_module_keeps_its_names_and_takes_a_numpy_example(tmp_path):
    opgraph.deploy(
        torch.compile(nn.Linear(3, 2), backend="eager"), np.zeros((4, 3), np.float32), tmp_path, device="cpu"
    )
    assert "#define MODEL_IN_INPUT_SIZE 12 /* FLOAT [4, 3] */" in (tmp_path / "model.h").read_text()
    assert b'"weight":' in (tmp_path / "model.safetensors").read_bytes()


def test_what_would_run_in_pytorch_is_named_and_nothing_is_written(tmp_path):
    class Spectrum(nn.Module):
        def forward(self, x):
            return torch.linalg.eigvalsh(x.lgamma())

    with pytest.raises(NotImplementedError, match=r"(?s)(?=.*aten\.lgamma)(?=.*aten\._linalg_eigh)"):
        opgraph.deploy(Spectrum(), torch.rand(3, 3), tmp_path / "out")
    assert list(tmp_path.iterdir()) == []


def onnx_model(text, **initializers):
    onnx = pytest.importorskip("onnx")
    model = onnx.parser.parse_model('<ir_version: 10, opset_import: ["" : 21]>' + text)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in initializers.items())
    return model


@pytest.mark.parametrize("is_on_disk", [False, True])
def test_an_onnx_model_with_a_named_dim_and_4_bit_weights(tmp_path, device, is_on_disk):
    w, x = np.arange(-8, 7).reshape(3, 5), np.float32(torch.randint(-4, 5, (4, 3)).tolist())
    model = onnx_model(
        """layer (float[batch, 3] x) => (float[batch, 5] y, float total) {
            dequantized = DequantizeLinear(w, scale)
            product = MatMul(x, dequantized)
            y = Relu(product)
            total = ReduceSum<keepdims = 0>(y)
        }""",
        w=w.astype(ml_dtypes.int4),
        scale=np.array(0.5, np.float32),
    )
    if is_on_disk:
        (tmp_path / "layer.onnx").write_bytes(model.SerializeToString())
    arguments = (tmp_path / "layer.onnx", {"x": x}) if is_on_disk else (model, x)
    opgraph.deploy(*arguments, tmp_path, device=device)
    y, total = np.zeros((4, 5), np.float32), np.zeros((), np.float32)
    with CModel(tmp_path, device) as deployed:
        deployed.run(in_x=-x, out_y=y, out_total=total)
    np.testing.assert_array_equal(y, np.maximum(-x @ w / 2, 0))
    assert total == y.sum() > 0


@pytest.mark.parametrize(
    ("text", "examples", "message"),
    [
        ("(float[2, 2] x) => (int64[1, n] y) { d = Det(x)\n y = NonZero(d) }", [], "Det, NonZero"),
        ("(float[n] x) => (float[n] y) { y = Relu(x) }", [], 'the input "x" needs an example'),
        ("(float[1] x) => (float[1] y) { y = Relu(x) }", [[1], [2]], "2 examples are given"),
        ("(float[2] x, int64[2] s) => (float[a, b] y) { y = Reshape(x, s) }", [[1, 2], [2, 1]], r"inputs \['s'\]"),
    ],
)
def test_an_onnx_model_that_cannot_be_deployed(tmp_path, text, examples, message):
    with pytest.raises((ValueError, NotImplementedError), match=message):
        opgraph.deploy(onnx_model("refused " + text), examples, tmp_path / "out")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("name", ["", "2nd", "my-model", "../up", "a\n", "modèle", "opgraph", "a" * 65])
def test_a_name_that_c_cannot_take(tmp_path, name):
    with pytest.raises(ValueError, match="must be a letter and then"):
        opgraph.deploy(nn.ReLU(), torch.zeros(1), tmp_path, name=name)


def test_what_is_no_model(tmp_path):
    with pytest.raises(TypeError, match="or an ONNX model, not this ndarray"):
        opgraph.deploy(np.zeros(1), (), tmp_path)
