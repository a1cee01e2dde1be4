"""PyTorch models on opgraph: `torch.compile(model, backend="opgraph")`, or `opgraph.optimize(model)`."""

from __future__ import annotations

import torch

if torch.__version__ < "2.9":  # it compares as a version
    raise ImportError(f"opgraph's back end needs PyTorch 2.9 or later, but this is {torch.__version__}")

from ._backend import backend
from ._export import Exported, export
from ._report import Fallback, Report

__all__ = ["Exported", "Fallback", "Report", "backend", "export"]

if "opgraph" not in torch.compiler.list_backends():  # the package is on the path, but its entry point is not
    torch._dynamo.register_backend(backend, name="opgraph")
