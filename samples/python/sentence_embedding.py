"""Embed sentences with all-MiniLM-L6-v2, declared as one graph from token ids to embeddings, and compare them.

It needs NumPy, safetensors and tokenizers, and huggingface_hub unless the model is a folder.
"""

from __future__ import annotations

import argparse
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file
from tokenizers import Tokenizer

import opgraph

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
MAX_TOKENS = 256  # the model was published with this limit
FLOAT = opgraph.data_type.FLOAT


def find_model(model: str) -> Path:
    """The folder of a model, which is downloaded if `model` is a name on the hub."""
    if Path(model).is_dir():
        return Path(model)
    from huggingface_hub import snapshot_download

    return Path(snapshot_download(model, allow_patterns=["config.json", "model.safetensors", "tokenizer.json"]))


def tokenize(folder: Path, sentences: Sequence[str]) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """The token ids [batch, tokens], padded at the end, and the length of each sentence."""
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.enable_truncation(MAX_TOKENS)
    tokenizer.enable_padding()
    encodings = tokenizer.encode_batch(list(sentences))
    ids = np.array([each.ids for each in encodings], np.int32)
    return ids, np.array([sum(each.attention_mask) for each in encodings], np.int32)


class Encoder:
    """A BERT encoder with mean pooling, for one batch of tokens. Activations are [batch, tokens, width]."""

    def __init__(
        self, folder: Path, ids: NDArray[np.int32], lengths: NDArray[np.int32], handle: int, dtype: Any
    ) -> None:
        self.config = json.loads((folder / "config.json").read_text())
        self.weights = {name: array.astype(dtype) for name, array in load_file(folder / "model.safetensors").items()}
        self.batch_size, self.token_size = ids.shape
        self.graph = opgraph.pygraph("encoder", dtype, dtype, FLOAT, handle)
        self.arrays: dict[opgraph.tensor, NDArray[Any]] = {}
        self.lengths = self.input("lengths", lengths.reshape(-1, 1, 1, 1))

        x = self.embed(ids)
        for index in range(self.config["num_hidden_layers"]):
            x = self.layer(x, f"encoder.layer.{index}")
        self.embeddings = self.pool(x).set_output(True).set_data_type(FLOAT)

    def run(self) -> NDArray[Any]:
        return np.asarray(self.graph.run(self.arrays)[self.embeddings][:, 0])

    def input(self, name: str, array: NDArray[Any]) -> opgraph.tensor:
        declared = self.graph.tensor_like(array, name).set_is_pass_by_value(False)
        self.arrays[declared] = array
        return declared

    def vector(self, name: str) -> opgraph.tensor:
        return self.input(name, self.weights[name][None, None])

    def view(self, x: opgraph.tensor, *trailing_dims: int) -> opgraph.tensor:
        dims = [self.batch_size, self.token_size, *trailing_dims]
        return self.graph.reshape(x, reshape_mode=opgraph.reshape_mode.LOGICAL, dim=dims)

    def dense(self, x: opgraph.tensor, name: str) -> opgraph.tensor:
        weight = self.input(f"{name}.weight", self.weights[f"{name}.weight"].T[None])
        return self.graph.bias(self.graph.matmul(x, weight, name=name), self.vector(f"{name}.bias"))

    def norm(self, x: opgraph.tensor, name: str) -> opgraph.tensor:
        scale, bias = self.vector(f"{name}.LayerNorm.weight"), self.vector(f"{name}.LayerNorm.bias")
        epsilon = self.graph.tensor_scalar(self.config["layer_norm_eps"])
        y: opgraph.tensor = self.graph.layernorm(opgraph.norm_forward_phase.INFERENCE, x, scale, bias, epsilon)[0]
        return y

    def embed(self, ids: NDArray[np.int32]) -> opgraph.tensor:
        def table(name: str, rows: slice) -> opgraph.tensor:
            return self.input(name, self.weights[f"embeddings.{name}_embeddings.weight"][None, rows])

        words = self.graph.gather(table("word", slice(None)), self.input("ids", ids[..., None]), axis=1)
        x = self.graph.add(words, table("position", slice(self.token_size)))
        return self.norm(self.graph.add(x, table("token_type", slice(1))), "embeddings")

    def attend(self, x: opgraph.tensor, name: str) -> opgraph.tensor:
        graph, width, head_count = self.graph, self.config["hidden_size"], self.config["num_attention_heads"]
        head_size, swap = width // head_count, [0, 2, 1, 3]
        q, k, v = (
            graph.transpose(self.view(self.dense(x, f"{name}.{part}"), head_count, head_size), swap)
            for part in ("query", "key", "value")
        )
        o, _ = graph.sdpa(
            q,
            k,
            v,
            attn_scale=head_size**-0.5,
            use_padding_mask=True,
            seq_len_q=self.lengths,
            seq_len_kv=self.lengths,
            generate_stats=False,
            name=name,
        )
        return self.view(graph.transpose(o, swap), width)

    def layer(self, x: opgraph.tensor, name: str) -> opgraph.tensor:
        attended = self.dense(self.attend(x, f"{name}.attention.self"), f"{name}.attention.output.dense")
        x = self.norm(self.graph.add(attended, x), f"{name}.attention.output")
        inner = self.graph.gelu(self.dense(x, f"{name}.intermediate.dense"))
        return self.norm(self.graph.add(self.dense(inner, f"{name}.output.dense"), x), f"{name}.output")

    def pool(self, x: opgraph.tensor) -> opgraph.tensor:
        """The mean of the real tokens, scaled to length 1; the sum has the same direction."""
        graph, batch_size, modes = self.graph, self.batch_size, opgraph.reduction_mode
        lengths = graph.reshape(self.lengths, dim=[batch_size, 1, 1]).set_data_type(opgraph.data_type.INT32)
        is_real = graph.cmp_lt(graph.gen_index(x, axis=1), lengths)
        total = graph.reduction(graph.mul(x, is_real), modes.ADD).set_data_type(FLOAT)
        total.set_dim([batch_size, 1, self.config["hidden_size"]])
        return graph.div(total, graph.reduction(total, modes.NORM2).set_dim([batch_size, 1, 1]).set_data_type(FLOAT))


def embed(sentences: Sequence[str], model: str = MODEL, device: str | None = None) -> NDArray[Any]:
    """A unit vector for each sentence, computed in half precision on a GPU and in float32 on the CPU."""
    device = device or ("cuda" if opgraph.cuda_device_count() else "cpu")
    folder, dtype = find_model(model), np.float32 if device == "cpu" else np.float16
    return Encoder(folder, *tokenize(folder, sentences), opgraph.create_handle(device), dtype).run()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sentences", nargs="+")
    parser.add_argument("--model", default=MODEL, help="a name on the Hugging Face hub, or a folder")
    parser.add_argument("--device", help="cpu, cuda or cuda:N; by default a GPU if there is one")
    args = parser.parse_args()
    embeddings = embed(args.sentences, args.model, args.device)
    print("Cosine similarities:")
    for sentence, similarities in zip(args.sentences, embeddings @ embeddings.T, strict=True):
        print(" ".join(f"{value:6.3f}" for value in similarities), "", sentence)


if __name__ == "__main__":
    main()
