"""Runs a product through each front end of an installed opgraph, and prints its name."""

import sys

import numpy as np
import onnx.parser
import torch

x = np.arange(16, dtype=np.float32).reshape(4, 4)

# Nothing has imported opgraph, so PyTorch has only the entry point to go by.
assert "opgraph" not in sys.modules
np.testing.assert_array_equal(torch.compile(lambda a: a @ a, backend="opgraph")(torch.from_numpy(x)), x @ x)
opgraph = sys.modules["opgraph"]
assert opgraph.cache_info()["misses"] > 0, "no kernel was built"
print("torch")

model = onnx.parser.parse_model("""
    <ir_version: 8, opset_import: ["" : 17]>
    square (float[4, 4] x) => (float[4, 4] y) { y = MatMul(x, x) }
""")
np.testing.assert_array_equal(opgraph.onnx.compile(model).run({"x": x})["y"], x @ x)
print("onnx")
