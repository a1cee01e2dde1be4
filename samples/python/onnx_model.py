"""An ONNX model with a named batch dim, compiled once and run at two sizes."""

import numpy as np
import onnx.parser
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator

import opgraph.onnx

CLASSIFIER = """
<ir_version: 10, opset_import: ["": 20]>
classifier (float[batch, 3, 16, 16] image) => (float[batch, 10] probabilities) {
    features = Conv <pads = [1, 1, 1, 1]> (image, filters)
    active = Relu (features)
    pooled = MaxPool <kernel_shape = [4, 4], strides = [4, 4]> (active)
    flat = Flatten (pooled)
    logits = MatMul (flat, weights)
    probabilities = Softmax (logits)
}
"""


def main() -> None:
    random = np.random.default_rng(0)
    proto = onnx.parser.parse_model(CLASSIFIER)
    for name, shape in {"filters": (8, 3, 3, 3), "weights": (128, 10)}.items():
        proto.graph.initializer.append(numpy_helper.from_array(random.standard_normal(shape, np.float32) / 8, name))

    model = opgraph.onnx.compile(proto)  # or a path
    for batch in (1, 32):
        inputs = {"image": random.standard_normal((batch, 3, 16, 16), np.float32)}
        got = model.run(inputs)["probabilities"]
        [want] = ReferenceEvaluator(proto).run(None, inputs)
        error = np.linalg.norm(got - want) / np.linalg.norm(want)
        print(f"probabilities {list(got.shape)}: relative error {error:.1e}")
        if not error <= 1e-5:
            raise SystemExit("the probabilities are wrong")
    print(model.graph(inputs).explain())


if __name__ == "__main__":
    main()
