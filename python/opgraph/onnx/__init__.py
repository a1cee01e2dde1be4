"""Runs ONNX models, on a GPU or a CPU.

>>> model = opgraph.onnx.compile("model.onnx", device="cuda")
>>> model.run({"input_ids": ids, "attention_mask": mask})["last_hidden_state"]
"""

from . import backend
from .errors import UnsupportedModelError
from .model import Model, compile, lower
from .operators import supported_operators

__all__ = ["Model", "UnsupportedModelError", "backend", "compile", "lower", "supported_operators"]
