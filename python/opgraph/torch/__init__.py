"""PyTorch models on opgraph: `torch.compile(model, backend="opgraph")`, or `opgraph.optimize(model)`."""

from __future__ import annotations

import torch

from ._backend import backend
from ._report import Fallback, Report

__all__ = ["Fallback", "Report", "backend"]

if "opgraph" not in torch.compiler.list_backends():  # the package is on the path, but its entry point is not
    torch._dynamo.register_backend(backend, name="opgraph")
