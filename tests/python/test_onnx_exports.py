"""Real exports: their results against ONNX Runtime's, and what is fused."""

import io
import re

import numpy as np
import pytest
import torch

import opgraph.onnx

onnxruntime = pytest.importorskip("onnxruntime")
transformers = pytest.importorskip("transformers")


def tokens(batch, length):
    ids = np.random.default_rng(0).integers(0, 100, (batch, length))
    mask = np.arange(length) < length - 5 * np.arange(batch)[:, None]
    return {"input_ids": ids, "attention_mask": mask.astype(np.int64)}


def check_results(model, source, inputs):
    want = onnxruntime.InferenceSession(source, providers=["CPUExecutionProvider"]).run(None, inputs)[0]
    np.testing.assert_allclose(model.run(inputs)[model.outputs[0]], want, rtol=1e-4, atol=1e-4, strict=True)


def count_kernels(model, inputs, *ops):
    """How many kernels hold each op."""
    unnamed = re.sub(r'"[^"]*"', "", model.graph(inputs).explain())
    kernels = [set(re.findall(r"\w+", nodes)) for nodes in re.findall(r"nodes: (.*)", unnamed)]
    return [sum(op in kernel for kernel in kernels) for op in ops]


@pytest.mark.published
def test_minilm(device):
    try:
        path = pytest.importorskip("huggingface_hub").hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    except OSError as error:
        pytest.skip(f"the model cannot be downloaded ({error})")
    model = opgraph.onnx.compile(path, device)
    for batch, length in [(1, 9), (2, 128)]:
        inputs = tokens(batch, length) | {"token_type_ids": np.zeros((batch, length), np.int64)}
        check_results(model, path, inputs)
    assert count_kernels(model, inputs, "attention", "gelu_fwd", "reduce_avg", "reduce_max") == [6, 6, 13, 0]


class FirstOutput(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, input_ids, attention_mask):
        return self.model(input_ids=input_ids, attention_mask=attention_mask, use_cache=False)[0]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("kind", "activation", "extra"),
    [
        ("gpt2", "gelu_approx_tanh_fwd", {"bos_token_id": 0, "eos_token_id": 0}),
        ("llama", "swish_fwd", {"num_key_value_heads": 2, "intermediate_size": 256}),
    ],
)
def test_a_layer_that_pytorch_exports(device, kind, activation, extra):
    sizes = {"vocab_size": 100, "hidden_size": 256, "num_hidden_layers": 1, "num_attention_heads": 4}
    layer = FirstOutput(transformers.AutoModel.from_config(transformers.AutoConfig.for_model(kind, **sizes, **extra)))
    examples, file = tokens(2, 16), io.BytesIO()
    torch.onnx.export(
        layer.eval(),
        tuple(map(torch.from_numpy, examples.values())),
        file,
        dynamo=False,
        opset_version=14,
        input_names=list(examples),
        dynamic_axes={name: {0: "batch", 1: "length"} for name in examples},
    )
    model, inputs = opgraph.onnx.compile(file.getvalue(), device), tokens(3, 128)
    check_results(model, file.getvalue(), inputs)
    assert count_kernels(model, inputs, "attention", activation, "reduce_avg", "reduce_max") == [1, 1, 3, 0]
