"""The whole models of models.py: architectures from the transformers library, with random weights."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
import transformers

PROMPT_LENGTH, DECODE_STEPS, CACHE_LENGTH = 64, 16, 256
WHISPER_SMALL = dict(
    d_model=768,
    **{f"{part}_layers": 12 for part in ("encoder", "decoder")},
    **{f"{part}_attention_heads": 12 for part in ("encoder", "decoder")},
    **{f"{part}_ffn_dim": 3072 for part in ("encoder", "decoder")},
)
MINILM = dict(hidden_size=384, num_hidden_layers=6, intermediate_size=1536)


@dataclass
class Job:
    model: torch.nn.Module
    run: Callable[[Callable[..., Any]], torch.Tensor]  # takes the model or a compiled form; returns what is checked
    inputs: dict[str, torch.Tensor] | None = None  # if `run` is one call of the model on these
    call_count: int = 1
    is_training: bool = False


def rounded(x: Any, dtype: torch.dtype) -> Any:
    """A tensor or a model in `dtype`, with values that a float32 reference can share."""
    return x.to(torch.bfloat16).to(dtype)


def single_call(model: torch.nn.Module, dtype: torch.dtype, **inputs: torch.Tensor) -> Job:
    return Job(rounded(model.eval(), dtype), lambda call: call(**inputs)[0], inputs)


def tokens(batch_size: int, length: int) -> dict[str, torch.Tensor]:
    """Sentences that fill between half of the length and all of it."""
    lengths = torch.linspace(length, length // 2, batch_size)
    mask = (torch.arange(length) < lengths[:, None]).long()
    return {"input_ids": torch.randint(1000, 30000, (batch_size, length)) * mask, "attention_mask": mask}


def bert(batch_size: int, length: int, dtype: torch.dtype, **sizes: int) -> Job:
    return single_call(transformers.BertModel(transformers.BertConfig(**sizes)), dtype, **tokens(batch_size, length))


def resnet(batch_size: int, dtype: torch.dtype) -> Job:
    model = transformers.ResNetForImageClassification(transformers.ResNetConfig(num_labels=1000))
    images = rounded(torch.randn(batch_size, 3, 224, 224), dtype).to(memory_format=torch.channels_last)
    return single_call(model.to(memory_format=torch.channels_last), dtype, pixel_values=images)


def vit(batch_size: int, dtype: torch.dtype) -> Job:
    model = transformers.ViTForImageClassification(transformers.ViTConfig(num_labels=1000))
    return single_call(model, dtype, pixel_values=rounded(torch.randn(batch_size, 3, 224, 224), dtype))


def whisper_encoder(dtype: torch.dtype) -> Job:
    model = transformers.WhisperModel(transformers.WhisperConfig(**WHISPER_SMALL)).encoder
    return single_call(model, dtype, input_features=rounded(torch.randn(1, 80, 3000), dtype))


def decode(model: Any, dtype: torch.dtype, encoded_length: int = 0) -> Job:
    """Steps of one token after a prompt, with a static cache. The tokens are fixed, so every system has the same."""
    model, prompt = rounded(model.eval(), dtype), torch.randint(1000, 30000, (1, PROMPT_LENGTH))
    own = transformers.StaticCache(model.config, max_cache_len=CACHE_LENGTH)
    key, context = "input_ids", {"past_key_values": own, "use_cache": True}
    if encoded_length:
        encoded = rounded(torch.randn(1, encoded_length, model.config.d_model), dtype)
        cross = transformers.StaticCache(model.config, max_cache_len=encoded_length)
        key = "decoder_input_ids"
        context["past_key_values"] = transformers.EncoderDecoderCache(own, cross)
        context["encoder_outputs"] = transformers.modeling_outputs.BaseModelOutput(encoded)
    with torch.no_grad():
        model(**{key: prompt}, **context)
    lengths = [layer.cumulative_length for layer in own.layers]
    starts = [length.clone() for length in lengths]

    def run(call: Callable[..., Any]) -> torch.Tensor:
        torch._foreach_copy_(lengths, starts)
        token = prompt[:, -1:]
        for _ in range(DECODE_STEPS):
            token = token + 1
            logits = call(**{key: token}, **context).logits
        return logits

    return Job(model, run, call_count=DECODE_STEPS)


def gpt2_decode(dtype: torch.dtype) -> Job:
    return decode(transformers.GPT2LMHeadModel(transformers.GPT2Config()), dtype)


def t5_decode(dtype: torch.dtype) -> Job:
    return decode(transformers.T5ForConditionalGeneration(transformers.T5Config()), dtype, encoded_length=128)


def whisper_decode(dtype: torch.dtype) -> Job:
    model = transformers.WhisperForConditionalGeneration(transformers.WhisperConfig(**WHISPER_SMALL))
    return decode(model, dtype, encoded_length=1500)


def bert_training(batch_size: int, length: int, dtype: torch.dtype) -> Job:
    """Masked language modelling under autocast, with dropout and fused AdamW. A rate of 0 keeps the weights equal."""
    model = transformers.BertForMaskedLM(transformers.BertConfig()).train()
    inputs = tokens(batch_size, length)
    is_guessed = (torch.rand(batch_size, length) < 0.15) & inputs["attention_mask"].bool()
    inputs["labels"] = torch.where(is_guessed, inputs["input_ids"], -100)
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.0, fused=True)

    def run(call: Callable[..., Any]) -> torch.Tensor:
        optimizer.zero_grad()
        with torch.autocast(model.device.type, dtype, enabled=dtype != torch.float32):
            loss = call(**inputs).loss
        loss.backward()
        optimizer.step()
        return model.bert.encoder.layer[0].intermediate.dense.weight.grad

    return Job(model, run, is_training=True)


# Each takes the type of the floats, and builds on the default device.
NETWORKS: dict[str, dict[str, Callable[[torch.dtype], Job]]] = {
    "cuda": {
        **{f"bert_{b}x{s}": partial(bert, b, s) for b, s in [(1, 16), (1, 128), (8, 128), (32, 256)]},
        "gpt2_decode": gpt2_decode,
        "t5_decode": t5_decode,
        "whisper_encoder": whisper_encoder,
        "whisper_decode": whisper_decode,
        **{f"resnet50_{b}": partial(resnet, b) for b in (1, 64)},
        **{f"vit_{b}": partial(vit, b) for b in (1, 64)},
        "bert_training_32x128": partial(bert_training, 32, 128),
    },
    "cpu": {
        **{f"minilm_{b}x128": partial(bert, b, 128, **MINILM) for b in (1, 8)},
        **{f"bert_{b}x128": partial(bert, b, 128) for b in (1, 8)},
        **{f"resnet50_{b}": partial(resnet, b) for b in (1, 8)},
    },
}
