"""Each Python sample checks its own numbers, and ends the program if they are wrong."""

import importlib
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

SAMPLES = Path(__file__).parents[2] / "samples" / "python"
SENTENCES = ["A cat sleeps on the warm windowsill.", "A kitten is napping in the sun.", "Rates rose again.", "Hi"]


@pytest.mark.parametrize(
    "name",
    [
        "epilogue",
        "serialization",
        "mixed_precision",
        "attention_dropout",
        "attention_backward",
        "paged_attention",
        "onnx_model",
        "seeing_inside",
        "torch_model",
    ],
)
def test_sample(name, capsys):
    importlib.import_module(name).main()
    assert "relative error" in capsys.readouterr().out


def test_demo_is_right_in_both_processes():
    output = subprocess.run([sys.executable, SAMPLES / "demo.py"], check=True, stdout=subprocess.PIPE, text=True).stdout
    assert output.count("relative error") == 2


@pytest.fixture(scope="module")
def minilm():
    """The sample, the model's folder, and the embeddings that the transformers library gives."""
    sample = pytest.importorskip("sentence_embedding")
    try:
        folder = sample.find_model(os.environ.get("OPGRAPH_TEST_MINILM", sample.MODEL))
    except OSError as error:
        pytest.skip(f"the model cannot be downloaded; set OPGRAPH_TEST_MINILM to its folder ({error})")
    transformers = pytest.importorskip("transformers")
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_file=str(folder / "tokenizer.json"), pad_token="[PAD]")
    tokens = tokenizer(SENTENCES, padding=True, return_tensors="pt")
    with torch.no_grad():
        states = transformers.BertModel.from_pretrained(folder, dtype=torch.float32)(**tokens).last_hidden_state
    mask = tokens["attention_mask"][..., None]
    return sample, folder, torch.nn.functional.normalize((states * mask).sum(1) / mask.sum(1)).numpy()


def test_sentence_embeddings_match_transformers_on_the_cpu(minilm):
    sample, folder, expected = minilm
    np.testing.assert_allclose(sample.embed(SENTENCES, folder, "cpu"), expected, rtol=0, atol=1e-4)


@pytest.mark.gpu
def test_sentence_embeddings_match_transformers_in_half_precision(minilm):
    sample, folder, expected = minilm
    embeddings = sample.embed(SENTENCES, folder, "cuda")
    assert ((embeddings * expected).sum(1) / np.linalg.norm(embeddings, axis=1)).min() >= 0.999


def test_the_examples_in_the_manual():
    manual = Path(__file__).parents[2] / "docs" / "python.md"
    if not manual.exists():
        pytest.skip("the docs are not here")
    names = {}
    for example in re.findall(r"```python\n(.*?)```", manual.read_text(), re.DOTALL):
        exec(example, names)
    assert (names["y"] == 64).all()
    torch.testing.assert_close(names["c"], names["a"] @ names["b"])
