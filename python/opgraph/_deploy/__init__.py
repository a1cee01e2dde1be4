"""`deploy`: a model as files that a C program runs."""

from __future__ import annotations

import importlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .._handles import open_device
from ..datatypes import _is_instance
from .flags import c_flags
from .header import check_model_name
from .package import WholeGraph, write_package

__all__ = ["c_flags", "deploy"]


def _export(model: Any, example_inputs: Any) -> WholeGraph:
    """The front ends are imported on need, since each brings its own package."""
    if not isinstance(example_inputs, Mapping | tuple | list):
        example_inputs = [example_inputs]
    if _is_instance(model, "torch.nn", "Module"):
        arguments = ((), example_inputs) if isinstance(example_inputs, Mapping) else (example_inputs, {})
        whole: WholeGraph = importlib.import_module("..torch", __name__).export(model, *arguments)
    elif isinstance(model, str | bytes | os.PathLike) or _is_instance(model, "onnx", "ModelProto"):
        whole = importlib.import_module("..onnx.export", __name__).export(model, example_inputs)
    else:
        raise TypeError(f"deploy takes a torch.nn.Module or an ONNX model, not this {type(model).__name__}")
    return whole


def deploy(
    model: Any, example_inputs: Any, folder: str | os.PathLike[str], *, name: str = "model", device: object = None
) -> None:
    """Write NAME.plan.json, NAME.safetensors and NAME.h, with which a C program runs the model: see docs/deploying.md.

    `model` is a PyTorch module, or an ONNX model as a path, bytes or a `ModelProto`. `example_inputs` is one array, a
    tuple or list of them, or a mapping by name; they fix the shapes. The kernels are compiled for `device`, by default
    a GPU if there is one. After an error the folder is as it was.
    """
    check_model_name(name)
    handle = open_device(device)
    write_package(_export(model, example_inputs), Path(folder), name, handle)
