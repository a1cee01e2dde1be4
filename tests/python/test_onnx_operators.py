"""Operators against ONNX Runtime, in the older opsets and the corners that ONNX's node tests leave out."""

import numpy as np
import onnx.parser
import pytest
from onnx import helper, numpy_helper

import opgraph.onnx

onnxruntime = pytest.importorskip("onnxruntime")
RANDOM = np.random.default_rng(0)


def r(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def whole(dtype, *shape):
    limits = np.iinfo(dtype)
    return RANDOM.integers(limits.min, limits.max, shape, dtype, endpoint=True)


def floats(*numbers):
    return np.array(numbers, np.float32)


IMAGE, CUBE = r(2, 4, 7, 6), r(3, 4, 5)
EXTREMES = floats(-1e30, -89, -1, -0.9999, -1e-20, 0, 1e-6, 0.9999, 1, 1.0001, 89, 1e30, np.inf, np.nan)
NONE = floats()

# The opset, the node, its first input, and the others as constants.
CASES = [
    (9, "Clip <min = -0.5>", CUBE),
    (9, "Slice <starts = [1, -3], ends = [9, -1], axes = [0, 2]>", CUBE),
    (10, "Slice", CUBE, [-9, 9], [-(2**63), -(2**63)], [0, -1], [-1, -2]),
    (9, "Pad <pads = [0, 1, 2, 0, 2, -1], value = 3.0>", CUBE),
    (9, 'Pad <pads = [0, 1, 2, 0, 2, 4], mode = "reflect">', CUBE),
    (13, "Pad", whole(np.int64, 2), [1, 1], np.int64(2**62 + 1)),
    (9, "Softmax", CUBE),
    (11, "LogSoftmax <axis = 0>", CUBE),
    (11, "Hardmax", CUBE),
    (9, "Squeeze", r(1, 3, 1)),
    (11, "Unsqueeze <axes = [-1, 0]>", CUBE),
    (11, "ReduceSum <axes = [0, -1], keepdims = 0>", CUBE),
    (13, "ReduceMean <axes = [1]>", whole(np.int8, 3, 7).astype(np.int32)),
    (18, "ReduceL2 <keepdims = 0>", whole(np.int8, 3, 7).astype(np.int64), [1]),
    (9, "Upsample", IMAGE, floats(1, 1, 2, 1.5)),
    (9, 'Upsample <mode = "linear">', IMAGE, floats(1, 1, 2, 3)),
    (10, "Resize", IMAGE, floats(1, 1, 0.6, 0.6)),
    (10, 'Resize <mode = "linear">', IMAGE, floats(1, 1, 0.6, 2.5)),
    (11, 'Resize <coordinate_transformation_mode = "tf_half_pixel_for_nn">', IMAGE, NONE, floats(1, 1, 2, 0.5)),
    (
        11,
        'Resize <coordinate_transformation_mode = "asymmetric", nearest_mode = "floor">',
        r(1, 1, 10),
        NONE,
        floats(1, 1, 0.7),
    ),
    (
        13,
        'Resize <mode = "linear", coordinate_transformation_mode = "align_corners">',
        IMAGE,
        NONE,
        NONE,
        [2, 4, 1, 13],
    ),
    (
        13,
        'Resize <mode = "cubic", coordinate_transformation_mode = "pytorch_half_pixel">',
        IMAGE,
        NONE,
        NONE,
        [2, 4, 9, 1],
    ),
    (9, "BatchNormalization", IMAGE, r(4), r(4), r(4), abs(r(4))),
    (9, "InstanceNormalization", CUBE, r(4), r(4)),
    (9, "LRN <size = 3, alpha = 0.5>", IMAGE),
    (9, "GlobalLpPool <p = 3>", IMAGE),
    (9, "PRelu", IMAGE, r(4, 1, 1)),
    (9, "Gemm <transA = 1, alpha = 0.5, beta = 2.0>", r(5, 3), r(5, 4), r(3, 1)),
    (11, 'Conv <auto_pad = "SAME_LOWER", strides = [2, 3], group = 2>', IMAGE, r(6, 2, 2, 4), r(6)),
    (11, "Conv <dilations = [2], pads = [3, 0]>", CUBE, r(2, 4, 3)),
    (11, "ConvTranspose <strides = [2], pads = [3, 1], output_padding = [1], group = 2>", CUBE, r(4, 3, 3), r(6)),
    (11, "ConvTranspose <strides = [2, 2], output_shape = [14, 11]>", IMAGE, r(4, 2, 3, 3)),
    (11, 'ConvTranspose <strides = [2, 2], auto_pad = "SAME_LOWER">', IMAGE, r(4, 2, 3, 3)),
    (
        12,
        "MaxPool <kernel_shape = [3, 2], pads = [1, 1, 1, 0], strides = [2, 2], ceil_mode = 1>",
        whole(np.int8, 2, 3, 6, 7),
    ),
    (
        19,
        "AveragePool <kernel_shape = [3, 3], pads = [1, 0, 1, 2], strides = [2, 3], "
        "ceil_mode = 1, count_include_pad = 1>",
        IMAGE,
    ),
    (9, "Gather <axis = 1>", CUBE, -1),
    (13, "GatherND <batch_dims = 1>", IMAGE, [[[3, -1], [0, 2]], [[1, 1], [-2, 6]]]),
    (18, 'ScatterND <reduction = "mul">', CUBE, [[1, -1], [1, 3], [0, 0]], r(3, 5)),
    (14, "CumSum <exclusive = 1, reverse = 1>", whole(np.int16, 2, 300).astype(np.int64), -1),
    (12, "ArgMin <axis = 1, select_last_index = 1>", whole(np.int8, 3, 900)),
    (13, "Cast <to = 5>", whole(np.int64, 40)),
    (13, "Cast <to = 12>", whole(np.int32, 40)),
    (14, "Mul", whole(np.uint32, 40), whole(np.uint32, 40)),
    (14, "Sub", whole(np.int16, 40), whole(np.int16, 40)),
    (13, "Mod", whole(np.int64, 40), np.int64(-7)),
    (13, "Pow", np.array([-3, 7, 10]), floats(3, 2, 15)),
    (12, 'Einsum <equation = "bij,...jk,ii->kb...">', r(2, 4, 4), r(3, 4, 5), r(4, 4)),
    (12, 'Einsum <equation = "ba,ca">', r(2, 3), r(4, 3)),
    (10, "MatMulInteger", whole(np.uint8, 2, 9, 70), whole(np.uint8, 70, 8), np.uint8(131), whole(np.uint8, 8)),
    (10, "ConvInteger <pads = [1, 1, 1, 1]>", whole(np.uint8, 1, 3, 5, 5), whole(np.uint8, 2, 3, 3, 3), np.uint8(7)),
    (
        13,
        "QuantizeLinear <axis = -1>",
        np.arange(-9, 9, dtype=np.float32).reshape(9, 2),
        floats(2, 0.01),
        np.int8([1, -3]),
    ),
    (13, 'Resize <coordinate_transformation_mode = "asymmetric", nearest_mode = "floor">', r(14), NONE, NONE, [18]),
    (13, "Resize", r(0, 1, 2, 2), NONE, NONE, [0, 1, 4, 4]),
    (18, 'ScatterElements <reduction = "add">', np.uint8([200, 1]), [0, 0], np.uint8([100, 100])),
    (18, "Pad", CUBE, np.int64([]), np.float32(0), np.int64([])),
    (13, "GatherND", CUBE, np.zeros((2, 0), np.int64)),
    (18, 'ScatterND <reduction = "add">', CUBE, np.zeros((2, 0), np.int64), r(2, 3, 4, 5)),
    (23, "Attention <softcap = -1.0>", IMAGE, r(2, 4, 5, 6), r(2, 4, 5, 6)),
    *((9, name, EXTREMES) for name in ["Sinh", "Cosh", "Asin", "Acos", "Atan", "Asinh", "Acosh", "Atanh"]),
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case[1].split()[0]}-{case[0]}")
def test_gives_what_onnx_runtime_gives(case, device):
    opset, operator, x, *constants = case
    names = ["x", *(f"c{position}" for position in range(len(constants)))]
    graph = helper.make_graph(
        [onnx.parser.parse_node(f"y = {operator} ({', '.join(names)})")],
        "case",
        [helper.make_tensor_value_info("x", helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)],
        [onnx.ValueInfoProto(name="y")],
        [numpy_helper.from_array(np.asarray(array), name) for name, array in zip(names[1:], constants, strict=True)],
    )
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", opset)]).SerializeToString()
    [want] = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"]).run(None, {"x": x})
    got = opgraph.onnx.compile(model, device).run({"x": x})["y"]
    if want.dtype.kind == "f":
        np.testing.assert_allclose(got, want, rtol=2e-5, atol=0 if x is EXTREMES else 1e-5, strict=True)
    else:
        np.testing.assert_array_equal(got, want, strict=True)


@pytest.mark.parametrize("peak_axis", [0, 1])
@pytest.mark.parametrize("keepdims", [0, 1])
def test_logarithm_of_shifted_exponentials(peak_axis, keepdims, device):
    """Only a maximum over the sum's own axis puts a term of 1 in every sum."""
    model = onnx.parser.parse_model(f"""
        <ir_version: 7, opset_import: ["": 12]>
        case (float[3, 3] x) => (y) {{
            peak = ReduceMax <axes = [{peak_axis}]> (x)
            shifted = Sub (x, peak)
            terms = Exp (shifted)
            total = ReduceSum <axes = [1], keepdims = {keepdims}> (terms)
            y = Log (total)
        }}""")
    x = floats([40, 22, 21], [40, 40, 0], [0, -18, -20])
    shifted = x.astype(np.float64) - x.max(peak_axis, keepdims=True)
    want = np.log(np.exp(shifted).sum(1, keepdims=bool(keepdims)))
    np.testing.assert_allclose(opgraph.onnx.compile(model, device).run({"x": x})["y"], want, rtol=2e-5)


def test_a_whole_factor_keeps_a_product_of_integers_exact(device):
    model = onnx.parser.parse_model("""
        <ir_version: 7, opset_import: ["": 13]>
        case (int32[1, 1] a, int32[1, 1] b) => (y) { y = Gemm <alpha = 2.0> (a, b) }""")
    results = opgraph.onnx.compile(model, device).run({"a": [[2**24 + 1]], "b": [[1]]})
    assert results["y"].tolist() == [[2**25 + 2]]
