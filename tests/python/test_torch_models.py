"""Whole models through the PyTorch back end, against eager PyTorch. No op of theirs falls back.

The tests marked `published` load published weights. The others have the same architectures, small and random.
"""

import copy

import pytest
import torch
from torch.utils._pytree import tree_map_only

import opgraph
from compiled import relative_error

transformers = pytest.importorskip("transformers")

SENTENCES = ["The capital of France is", "Translate to German: the house is wonderful, and so is"]
LAYERS = {"num_hidden_layers": 2, "num_attention_heads": 2, "hidden_size": 64, "intermediate_size": 128}
TOKENS = {"vocab_size": 100, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
GENERATION = {"min_new_tokens": 4, "max_new_tokens": 4, "output_logits": True, "return_dict_in_generate": True}
SMALL = {
    "bert": lambda **more: transformers.BertForMaskedLM(transformers.BertConfig(**LAYERS, **TOKENS, **more)),
    "gpt2": lambda: transformers.GPT2LMHeadModel(transformers.GPT2Config(n_layer=2, n_head=2, n_embd=64, **TOKENS)),
    "t5": lambda: transformers.T5ForConditionalGeneration(
        transformers.T5Config(
            d_model=64,
            d_kv=32,
            d_ff=128,
            num_layers=1,
            num_heads=2,
            decoder_start_token_id=0,
            dropout_rate=0.0,
            **TOKENS,
        )
    ),
    "whisper": lambda: transformers.WhisperForConditionalGeneration(
        transformers.WhisperConfig(
            d_model=96, encoder_layers=1, decoder_layers=1, max_source_positions=50, decoder_start_token_id=1, **TOKENS
        )
    ),
    "resnet": lambda: transformers.ResNetForImageClassification(
        transformers.ResNetConfig(embedding_size=16, hidden_sizes=[32, 64], depths=[1, 1], num_labels=10)
    ),
    "vit": lambda: transformers.ViTForImageClassification(
        transformers.ViTConfig(image_size=32, num_labels=10, **LAYERS)
    ),
}
PUBLISHED = {
    "bert": ("BertForMaskedLM", "google-bert/bert-base-uncased"),
    "gpt2": ("GPT2LMHeadModel", "openai-community/gpt2"),
    "t5": ("T5ForConditionalGeneration", "google-t5/t5-small"),
    "whisper": ("WhisperForConditionalGeneration", "openai/whisper-tiny"),
    "resnet": ("ResNetForImageClassification", "microsoft/resnet-50"),
    "vit": ("ViTForImageClassification", "google/vit-base-patch16-224"),
}


@pytest.fixture(autouse=True)
def fresh_and_without_tf32():
    torch._dynamo.reset()
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield


def small_inputs(name, device):
    if name in ("resnet", "vit"):
        return {"pixel_values": torch.randn(2, 3, 32, 32, device=device)}
    ids = torch.randint(3, 100, (2, 8), device=device)
    if name == "whisper":
        return {"input_features": torch.randn(2, 80, 100, device=device), "decoder_input_ids": ids, "use_cache": False}
    mask = torch.tensor([[1] * 8, [0] * 3 + [1] * 5], device=device)
    return {"input_ids": ids * mask, "attention_mask": mask}


def published(name, device):
    """A model with its published weights, and inputs for it."""
    class_name, repository = PUBLISHED[name]
    try:
        model = getattr(transformers, class_name).from_pretrained(repository, dtype=torch.float32).to(device)
    except OSError as error:
        pytest.skip(f"{repository} cannot be downloaded ({error})")
    if name in ("resnet", "vit"):
        return model, {"pixel_values": torch.rand(1, 3, 224, 224, device=device)}
    if name == "whisper":
        tone = torch.arange(32000).mul(0.17).sin().numpy()
        extractor = transformers.WhisperFeatureExtractor.from_pretrained(repository)
        start = torch.tensor([[50258, 50259]], device=device)
        features = extractor(tone, sampling_rate=16000, return_tensors="pt").input_features.to(device)
        return model, {"input_features": features, "decoder_input_ids": start, "use_cache": False}
    tokenizer = transformers.AutoTokenizer.from_pretrained(
        repository, padding_side="left" if name == "gpt2" else "right"
    )
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    return model, tokenizer(SENTENCES, padding=True, return_tensors="pt").to(device)


@torch.no_grad()
def predict(name, model, inputs, **settings):
    """The logits of one call, or of each step of `generate` along with its tokens."""
    if name not in ("gpt2", "t5"):
        return model(**inputs).logits, None
    generated = model.generate(**inputs, **GENERATION, **settings, disable_compile=True)
    return torch.stack(generated.logits), generated.sequences.tolist()


def assert_predicts_like_eager(name, model, inputs, freeze=False, **settings):
    exact, tokens = predict(name, model.eval(), inputs, **settings)
    report = opgraph.torch.Report()
    opgraph.optimize(model, fullgraph=True, freeze=freeze, report=report)
    logits, our_tokens = predict(name, model, inputs, **settings)
    assert report.graphs
    assert {each.reason for each in report.fallbacks} <= {"its tensors are on cpu and cuda:0"}  # a new cache's length
    assert relative_error(logits, exact) < 2e-5
    assert our_tokens == tokens


@pytest.mark.parametrize("name", SMALL)
def test_small_model(name, device):
    settings = {"cache_implementation": "static"} if name in ("gpt2", "t5") else {}
    assert_predicts_like_eager(name, SMALL[name]().to(device), small_inputs(name, device), freeze=True, **settings)


def test_small_model_with_a_cache_that_grows(device):
    assert_predicts_like_eager("gpt2", SMALL["gpt2"]().to(device), small_inputs("gpt2", device))


@pytest.mark.published
@pytest.mark.parametrize("name", PUBLISHED)
def test_published_model(name, device):
    assert_predicts_like_eager(name, *published(name, device))


@pytest.mark.gpu
@pytest.mark.parametrize("name", SMALL)
def test_small_model_in_16_bits_errs_no_more_than_eager(name):
    model, inputs = SMALL[name]().cuda().half().eval(), small_inputs(name, "cuda")
    inputs = tree_map_only(torch.Tensor, lambda x: x.half() if x.is_floating_point() else x, inputs)
    inputs |= {"decoder_input_ids": inputs["input_ids"], "use_cache": False} if name == "t5" else {}
    with torch.no_grad():
        wide = tree_map_only(torch.Tensor, lambda x: x.float() if x.is_floating_point() else x, inputs)
        exact, eager = copy.deepcopy(model).float()(**wide).logits, model(**inputs).logits
        opgraph.optimize(model, fullgraph=True, strict=True)
        errors = [relative_error(model(**inputs).logits, exact) for _ in range(8)]
    assert max(errors) < 1.5 * relative_error(eager, exact)


def losses(model, batches):
    optimizer, found = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9), []
    for batch in batches:
        optimizer.zero_grad()
        loss = model(**batch).loss
        loss.backward()
        optimizer.step()
        found.append(loss.item())
    return found


@pytest.mark.parametrize(("name", "step_count"), [("bert", 50), ("t5", 4), ("resnet", 4)])
def test_the_training_loss_follows_eager(name, step_count, device):
    settings = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0} if name == "bert" else {}
    model, batches = SMALL[name](**settings).to(device), [small_inputs(name, device) for _ in range(2)]
    for batch in batches:
        batch["labels"] = batch["input_ids"].clone() if "input_ids" in batch else torch.tensor([1, 7], device=device)
        batch |= {"use_cache": False} if name == "t5" else {}
    batches *= step_count // 2
    expected = losses(copy.deepcopy(model), batches)
    assert expected[-1] < 0.95 * expected[1]
    actual = losses(opgraph.optimize(model, fullgraph=True, strict=True), batches)
    assert actual == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("name", ["bert", "resnet"])
def test_a_model_is_exported_as_one_graph(name, device):
    model, inputs = SMALL[name]().to(device).eval(), small_inputs(name, device)
    exported = opgraph.torch.export(model, kwargs=inputs)
    assert (list(exported.inputs), list(exported.outputs)) == (list(inputs), ["logits"])
    assert {each.get_name() for each in exported.constants} & set(model.state_dict())
    results = exported.graph.run({exported.inputs[key]: x for key, x in inputs.items()} | exported.constants)
    assert relative_error(results["logits"], model(**inputs).logits) < 2e-5


def test_export_takes_a_lone_tensor_whole():
    assert opgraph.torch.export(torch.nn.ReLU(), torch.zeros(1, 3)).inputs["input"].get_dim() == [1, 3]


def test_export_names_what_it_cannot_take():
    class Sorting(torch.nn.Module):
        def forward(self, x):
            return x.sort().values

    x = torch.randn(4, 3)
    with pytest.raises(NotImplementedError, match=r"1 x aten\.sort\.default: opgraph has no rule for it"):
        opgraph.torch.export(Sorting(), [x])
    with pytest.raises(NotImplementedError, match=r"changes .*running_mean.*; is it in eval mode"):
        opgraph.torch.export(torch.nn.BatchNorm1d(3), [x])
    with pytest.raises(NotImplementedError, match="draws random numbers"):
        opgraph.torch.export(torch.nn.Dropout(), [x])
