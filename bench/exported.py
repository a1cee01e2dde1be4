"""A model of networks.py as an ONNX file, and the systems that run one."""

from __future__ import annotations

import io
import warnings
from collections.abc import Callable
from typing import Any

import onnxruntime
import torch

import opgraph.onnx
from networks import Job


class Positional(torch.nn.Module):
    """The exporter passes inputs by position, and wants plain tensors back."""

    def __init__(self, model: torch.nn.Module, names: list[str]) -> None:
        super().__init__()
        self.model, self.names = model, names

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return tuple(self.model(**dict(zip(self.names, inputs, strict=True))).values())


def export(job: Job) -> bytes:
    if job.inputs is None:
        raise ValueError("only a model that is called once can be exported")
    file, names = io.BytesIO(), list(job.inputs)
    with warnings.catch_warnings(action="ignore"):
        model = Positional(job.model, names).eval()
        torch.onnx.export(model, tuple(job.inputs.values()), file, input_names=names, opset_version=17, dynamo=False)
    return file.getvalue()


def on_tensors(run: Callable[[dict[str, Any]], Any]) -> Callable[..., Any]:
    return lambda **inputs: [torch.from_numpy(x) for x in run({name: x.numpy() for name, x in inputs.items()})]


def with_onnxruntime(model: bytes) -> Callable[..., Any]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    options.add_session_config_entry("session.force_spinning_stop", "1")  # or its threads would slow the next system
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return on_tensors(lambda inputs: session.run(None, inputs))


def with_opgraph(model: bytes) -> Callable[..., Any]:
    compiled = opgraph.onnx.compile(model, device="cpu")
    return on_tensors(lambda inputs: compiled.run(inputs).values())
