"""The tests that come with the `onnx` package, through `opgraph.onnx.backend`, at their own tolerances.

A GPU compiles kernels for each node test, and so takes one in fifty unless OPGRAPH_TEST_SHARD or OPGRAPH_TEST_FILTER
says which.
"""

import os
import re
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.backend.test import BackendTest
from onnx.backend.test.case.node import collect_testcases
from onnx.reference import ReferenceEvaluator

from opgraph.onnx import UnsupportedModelError, backend

try:
    import onnxruntime
except ImportError:
    onnxruntime = None

LIGHT_MODELS = Path(onnx.__file__).parent / "backend" / "test" / "data" / "light"
LIGHT_NAMES = "bvlc_alexnet densenet121 inception_v1 inception_v2 resnet50 shufflenet squeezenet vgg19 zfnet512"
LEAST_PASSES = 1200
DEVICES = ["CPU", pytest.param("CUDA", marks=pytest.mark.gpu)]

# These expect NumPy's float16 results, which round every step. Tensor cores round otherwise, and land two units in the
# last place away, so on a GPU they are held to the float32 result instead.
ROUNDED_ATTENTION = re.compile(r"test_attention_4d(_causal|_gqa_with_past_and_present)?_fp16(_expanded)?")

# Releases of onnx store different results for these, so they are held to ONNX Runtime's. From 1.24 the average counts
# what ceil_mode adds as padding, as ONNX Runtime and PyTorch do not. Before it, Resize aligns to a fractional size.
DISPUTED = re.compile(
    r"test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"
    if tuple(map(int, onnx.__version__.split(".")[:2])) >= (1, 24)
    else r"test_resize_downsample_scales_(linear|cubic)_align_corners"
)


def arrays(tensors):
    return [numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else np.asarray(x) for x in tensors]


def attention_in_float32(case, inputs):
    names, outputs = ([each.name for each in ports] for ports in (case.model.graph.input, case.model.graph.output))
    node = onnx.helper.make_node("Attention", names, outputs, is_causal=int("causal" in case.name))
    results = ReferenceEvaluator(node).run(
        None, {name: x.astype(np.float32) for name, x in zip(names, inputs, strict=True)}
    )
    return [result.astype(np.float16) for result in results]


def from_onnx_runtime(case, inputs):
    session = onnxruntime.InferenceSession(case.model.SerializeToString(), providers=["CPUExecutionProvider"])
    return session.run(None, {port.name: x for port, x in zip(case.model.graph.input, inputs, strict=True)})


def run_case(case, device):
    prepared = backend.prepare(case.model, device)
    for inputs, expected in case.data_sets:
        if device != "CPU" and ROUNDED_ATTENTION.fullmatch(case.name):
            expected = attention_in_float32(case, inputs)
        if DISPUTED.fullmatch(case.name):
            expected = from_onnx_runtime(case, inputs)
        BackendTest.assert_similar_outputs(arrays(expected), prepared.run(arrays(inputs)), case.rtol, case.atol)


def is_refused_by_name(case, message):
    """Whether the message has one of the model's operators, or a type."""
    words = set(re.findall(r"\w+", message))
    return "the type" in message or words & {"sequence", "optional", *re.findall(r'op_type: "(\w+)"', str(case.model))}


def run_cases(cases, device):
    """The names of those that pass, and the messages of those that are refused and of those that go wrong."""
    passed, refused, wrong = [], {}, {}
    for case in cases:
        try:
            run_case(case, device)
            passed.append(case.name)
        except UnsupportedModelError as error:
            (refused if is_refused_by_name(case, str(error)) else wrong)[case.name] = str(error)
        except Exception as error:
            wrong[case.name] = f"{type(error).__name__}: {error}"
    return passed, refused, wrong


@pytest.mark.parametrize("device", DEVICES)
def test_each_node_test_passes_or_is_refused_by_name(device):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        every_case = collect_testcases(None)
    text = os.environ.get("OPGRAPH_TEST_FILTER", "")
    usual = "0/1" if device == "CPU" or text else "0/50"
    shard, count = map(int, os.environ.get("OPGRAPH_TEST_SHARD", usual).split("/"))
    cases = [case for case in every_case if text in case.name][shard::count]
    is_whole = len(cases) == len(every_case)
    cases = [case for case in cases if onnxruntime or not DISPUTED.fullmatch(case.name)]
    passed, refused, wrong = run_cases(cases, device)
    print(f"{len(passed)} pass, {len(refused)} are refused, {len(wrong)} go wrong")
    assert not wrong, "\n".join(f"{name}: {message}" for name, message in wrong.items())
    assert len(passed) >= (LEAST_PASSES if is_whole else 1)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", LIGHT_NAMES.split())
def test_light_model(name, device):
    prepared = backend.prepare(onnx.load(LIGHT_MODELS / f"light_{name}.onnx"), device)
    [port] = prepared.model.inputs.values()
    size = np.prod(port.shape)
    image = (np.arange(size).reshape(port.shape) / size).astype(np.float32)  # what the package's runner feeds them
    expected = arrays([onnx.load_tensor(LIGHT_MODELS / f"light_{name}_output_0.pb")])
    BackendTest.assert_similar_outputs(expected, prepared.run([image]), 2e-3 if name == "densenet121" else 1e-3, 1e-7)
