"""Every name, keyword and default of the cuDNN frontend's Python interface."""

import ast
import inspect
import json
import operator
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import opgraph
from opgraph import _compiled_module

TYPE = "compute_data_type=data_type.NOT_SET"
REST = f"{TYPE}, name=''"
TOP_LEFT = "diagonal_alignment=diagonal_alignment.TOP_LEFT"
WINDOW = f"padding=(), stride=(), dilation=(), convolution_mode=convolution_mode.CROSS_CORRELATION, {REST}"
CLIPS = "negative_slope=None, lower_clip=None, upper_clip=None"
OVERRIDES = "override_uids=None, override_shapes=None, override_strides=None"
PADDING = "use_padding_mask=False, seq_len_q=None, seq_len_kv=None"
CAUSAL = "use_causal_mask=False, use_causal_mask_bottom_right=False"
BAND = f"{TOP_LEFT}, diagonal_band_left_bound=None, diagonal_band_right_bound=None"
PAGING = "paged_attention_k_table=None, paged_attention_v_table=None, paged_attention_max_seq_len_kv=None"
FP8_BACKWARD = f"""attn_scale=None, {PADDING}, {CAUSAL}, {TOP_LEFT}, left_bound=None, right_bound=None,
    use_deterministic_algorithm=False, dropout=None, {REST}, sink_token=None, dSink_token=None"""
TENSOR = """dim, stride, data_type=data_type.NOT_SET, is_virtual=False, is_pass_by_value=False, ragged_offset=None,
    reordering_type=tensor_reordering.NONE, name='', uid=-1"""

# Names, and the parameters with which they begin. A parameter that is given no default here may have one.
METHODS = {
    "__init__": f"""name='test_graph', io_data_type=data_type.NOT_SET, intermediate_data_type=data_type.NOT_SET, {TYPE},
        handle=None, sm_count=None, sm_version=None, kernel_cache=None, device_property=None,
        is_dynamic_shape_enabled=False, is_override_shape_enabled=False""",
    "tensor _make_tensor": TENSOR,
    "tensor_like": "input, name=''",
    "tensor_scalar": "value, scalar_type",
    "query_tensor_attributes_of_uid": "uid",
    "matmul": f"A, B, {TYPE}, padding=0.0, name=''",
    "conv_fprop": f"image, weight, {WINDOW}, pre_padding, post_padding",
    "conv_dgrad": f"loss, filter, {WINDOW}, pre_padding, post_padding",
    "conv_wgrad": f"image, loss, {WINDOW}, pre_padding, post_padding",
    "reduction": f"input, mode, {REST}",
    "reshape": "input, name='', reshape_mode=reshape_mode.VIEW_ONLY",
    "transpose": f"input, permutation, {REST}",
    "slice": f"input, slices=(), {REST}",
    "concatenate": "inputs, axis, in_place_index=None, name=''",
    "block_scale_quantize": f"input, block_size, axis=None, transpose=False, {REST}",
    "block_scale_dequantize": f"input, descale, block_size, is_negative_scale=False, {REST}",
    "moe_grouped_matmul": """token, weight, first_token_offset, token_index=None, token_ks=None,
        mode=moe_grouped_matmul_mode.NONE, compute_data_type=data_type.FLOAT, top_k=0, name=''""",
    "moe_grouped_matmul_bwd": "doutput, token, first_token_offset, compute_data_type=data_type.FLOAT, name=''",
    "batchnorm": f"input, scale, bias, in_running_mean, in_running_var, epsilon, momentum, peer_stats=(), {REST}",
    "batchnorm_inference": f"input, mean, inv_variance, scale, bias, {REST}",
    "batchnorm_backward": f"grad, input, scale, mean, inv_variance, peer_stats=(), {REST}",
    "layernorm instancenorm": f"norm_forward_phase, input, scale, bias, epsilon, {REST}",
    "adalayernorm rmsnorm": f"norm_forward_phase, input, scale, bias=None, epsilon, {REST}",
    "layernorm_backward adalayernorm_backward": f"grad, input, scale, mean, inv_variance, {REST}",
    "instancenorm_backward": f"grad, input, scale, mean=None, inv_variance=None, {REST}",
    "rmsnorm_backward": f"grad, input, scale, inv_variance, has_dbias, {REST}",
    """genstats abs ceil cos elu erf exp floor gelu gelu_approx_tanh identity log logical_not neg reciprocal rsqrt
        sigmoid sin softplus sqrt tan tanh""": f"input, {REST}",
    "add sub mul div add_square logical_and logical_or": f"a, b, {REST}",
    "max min mod pow": f"input0, input1, {REST}",
    "cmp_eq cmp_neq cmp_gt cmp_ge cmp_lt cmp_le": f"input, comparison, {REST}",
    "bias": f"input, bias, {REST}",
    "scale": f"input, scale, {REST}",
    "binary_select": f"input0, input1, mask, {REST}",
    "gen_index": f"input, axis, {REST}",
    "relu": f"input, {CLIPS}, {REST}",
    "leaky_relu": f"input, negative_slope, {REST}",
    "swish": f"input, swish_beta=None, {REST}",
    """elu_backward gelu_backward gelu_approx_tanh_backward sigmoid_backward softplus_backward
        tanh_backward""": f"loss, input, {REST}",
    "relu_backward": f"loss, input, {CLIPS}, {REST}",
    "leaky_relu_backward": f"loss, input, negative_slope, {REST}",
    "swish_backward": f"loss, input, {TYPE}, swish_beta=None, name=''",
    "rope": f"input, freqs, output_scale=1.0, rope_dim=0, {REST}",
    "rope_backward": f"dY, freqs, output_scale=1.0, rope_dim=0, {REST}",
    "sdpa scaled_dot_product_flash_attention": f"""q, k, v, is_inference=None, attn_scale=None, bias=None,
        block_mask=None, use_alibi_mask=False, {PADDING}, {CAUSAL}, sliding_window_length=None, {BAND}, dropout=None,
        rng_dump=None, {PAGING}, {REST}, score_mod=None, generate_stats=None,
        implementation=attention_implementation.AUTO, score_max=None, score_sum_exp=None, sink_token=None,
        unfuse_fma=False, cu_seq_len_q=None, cu_seq_len_kv=None""",
    "sdpa_backward scaled_dot_product_flash_attention_backward": f"""q, k, v, o, dO, stats, attn_scale=None, bias=None,
        dBias=None, use_alibi_mask=False, {PADDING}, max_total_seq_len_q=None, max_total_seq_len_kv=None, {CAUSAL},
        sliding_window_length=None, {BAND}, dropout=None, rng_dump=None, use_deterministic_algorithm=False, {REST},
        score_mod=None, score_mod_bprop=None, sink_token=None, dSink_token=None""",
    "sdpa_fp8": f"""q, k, v, descale_q, descale_k, descale_v, descale_s, scale_s, scale_o, is_inference=None,
        attn_scale=None, bias=None, use_alibi_mask=False, {PADDING}, {CAUSAL}, sliding_window=None, {TOP_LEFT},
        left_bound=None, right_bound=None, dropout=None, rng_dump=None, {PAGING}, {REST}, fn=None, generate_stats=None,
        score_max=None, score_sum_exp=None, sink_token=None, unfuse_fma=False, implementation, cu_seq_len_q=None,
        cu_seq_len_kv=None""",
    "sdpa_fp8_backward": f"""q, k, v, o, dO, stats, descale_q, descale_k, descale_v, descale_o, descale_dO, descale_s,
        descale_dP, scale_s, scale_dQ, scale_dK, scale_dV, scale_dP, {FP8_BACKWARD}""",
    "sdpa_mxfp8": f"""q, k, v, descale_q, descale_k, descale_v, attn_scale=None, {CAUSAL}, {BAND}, {REST},
        generate_stats, sink_token=None, unfuse_fma=False""",
    "sdpa_mxfp8_backward": f"""q, q_T, k, k_T, v, o_f16, dO_f16, dO, dO_T, stats, descale_q, descale_q_T, descale_k,
        descale_k_T, descale_v, descale_dO, descale_dO_T, {FP8_BACKWARD}""",
    """validate build_operation_graph create_execution_plans check_support build get_execution_plan_count
        get_engine_count key get_behavior_notes get_behavior_notes_for_plan_at_index get_knobs_for_engine
        create_execution_plan select_behavior_notes deselect_behavior_notes select_numeric_notes deselect_numeric_notes
        deselect_engines deselect_workspace_greater_than populate_cuda_graph update_cuda_graph serialize
        _prepare_variant_pack_template _get_variant_pack_uids_sorted""": "",
    "build_plans": "policy=build_plan_policy.HEURISTICS_CHOICE",
    "build_plan_at_index get_plan_name_at_index get_engine_and_knobs_at_index": "index",
    "get_workspace_size": f"handle=None, {OVERRIDES}",
    "get_workspace_size_plan_at_index": f"index, handle=None, {OVERRIDES}",
    "execute": f"tensor_to_device_buffer, workspace, handle=None, {OVERRIDES}",
    "execute_plan_at_index": f"tensor_to_device_buffer, workspace, index, handle=None, {OVERRIDES}",
    "deserialize": "handle_, pyobj",
    "_execute": f"var_pack, workspace, handle, {OVERRIDES}",
    "_execute_plan_at_index": f"var_pack, workspace, index, handle, {OVERRIDES}",
    "_execute_with_ptrs": "user_ptrs, workspace, handle",
    "_execute_with_raw_ptrs": "user_ptrs_array, n_user, workspace, handle",
}

FUNCTIONS = {
    "create_handle": "",
    "destroy_handle get_stream": "handle",
    "set_stream": "handle, stream",
    "graph": """handle, name='cudnn_graph', io_data_type=data_type.HALF, intermediate_data_type=data_type.FLOAT,
        compute_data_type=data_type.FLOAT""",
    "jit": "heur_modes=heur_mode.A, kwargs",
    "graph_cache": "key_fn, maxsize=256",
    "Graph": "handle=None, inputs=None, outputs=None, heuristics=None, workspace_alloc=True, kwargs",
    "wrapper.get_default_handle": "stream=None",
    "ops.causal_conv1d": "x, weight, bias=None, activation='identity'",
    "causal_conv1d_forward": "stream, x, weight, bias, out, batch, dim, seq_len, kernel_size, data_type, activation",
    "causal_conv1d_backward": """stream, x, weight, bias, dy, dx, dweight, dbias, batch, dim, seq_len, kernel_size,
        data_type, dw_data_type, activation""",
    "experimental.ops.scaled_dot_product_attention": """query, key, value, attn_mask=None, dropout_p=0.0,
        is_causal=False, scale=None, enable_gqa=False, diagonal_alignment=0, left_bound=-1, right_bound=-1,
        seq_len_q=None, seq_len_kv=None, cumulative_seq_len_q=None, cumulative_seq_len_kv=None""",
    "experimental.ops.moe_grouped_matmul": """token, weight, first_token_offset, token_index=None, token_ks=None,
        mode='none', top_k=1""",
}

# Members in the order of their values, from 0. A dash stands for a value that Python lacks.
ENUMS = {
    "data_type": """NOT_SET FLOAT DOUBLE HALF INT8 INT32 INT8x4 UINT8 UINT8x4 INT8x32 BFLOAT16 INT64 BOOLEAN FP8_E4M3
        FP8_E5M2 FAST_FLOAT_FOR_FP8 FP8_E8M0 FP4_E2M1 INT4""",
    "heur_mode": "A B FALLBACK OPENSOURCE",
    "build_plan_policy": "HEURISTICS_CHOICE ALL",
    "norm_forward_phase": "NOT_SET INFERENCE TRAINING",
    "reduction_mode": "NOT_SET ADD MUL MIN MAX AMAX AVG NORM1 NORM2 MUL_NO_ZEROS",
    "tensor_reordering": "NONE INT8x32 F16x16 F8_128x4",
    "diagonal_alignment": "TOP_LEFT BOTTOM_RIGHT",
    "attention_implementation": "AUTO COMPOSITE UNIFIED",
    "moe_grouped_matmul_mode": "- NONE GATHER SCATTER",
    "scalar_type": "RUNTIME_PARAM COMPILE_TIME_CONST",
    "reshape_mode": "- VIEW_ONLY LOGICAL",
    "convolution_mode": "- CONVOLUTION CROSS_CORRELATION",
    "behavior_note": """- RUNTIME_COMPILATION REQUIRES_FILTER_INT8x32_REORDER REQUIRES_BIAS_INT8x32_REORDER
        SUPPORTS_CUDA_GRAPH_NATIVE_API CUBLASLT_DEPENDENCY""",
    "numerical_note": """- TENSOR_CORE DOWN_CONVERT_INPUTS REDUCED_PRECISION_REDUCTION FFT NONDETERMINISTIC WINOGRAD
        WINOGRAD_TILE_4x4 WINOGRAD_TILE_6x6 WINOGRAD_TILE_13x13 STRICT_NAN_PROP""",
    "knob_type": """NOT_SET SWIZZLE TILE_SIZE EDGE MULTIPLY SPLIT_K_BUF TILEK STAGES REDUCTION_MODE SPLIT_K_SLC IDX_MODE
        SPECFILT KERNEL_CFG WORKSPACE TILE_CGA_M TILE_CGA_N BLOCK_SIZE OCCUPANCY ARRAY_SIZE_PER_THREAD SPLIT_COLS
        TILE_ROWS TILE_COLS LOAD_SIZE CTA_COUNT STREAM_K SPLIT_P_SLC TILE_M TILE_N WARP_SPEC_CFG SWAP_AB
        INPUT_TMA_ENABLE OUTPUT_TMA_ENABLE""",
}

TORCH_TYPES = {
    "float16": "HALF",
    "bfloat16": "BFLOAT16",
    "float32": "FLOAT",
    "float64": "DOUBLE",
    "int8": "INT8",
    "int32": "INT32",
    "int64": "INT64",
    "uint8": "UINT8",
    "bool": "BOOLEAN",
    "float8_e4m3fn": "FP8_E4M3",
    "float8_e5m2": "FP8_E5M2",
    "float8_e8m0fnu": "FP8_E8M0",
    "float4_e2m1fn_x2": "FP4_E2M1",
}


def each_name(table):
    return [pytest.param(name, text, id=name) for names, text in table.items() for name in names.split()]


def assert_parameters(function, text):
    expected = [entry.strip().partition("=") for entry in text.split(",") if entry]
    actual = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    assert [each.name for each in actual[: len(expected)]] == [name for name, _, _ in expected]
    for parameter, (_, _, default) in zip(actual, expected, strict=False):
        assert not default or parameter.default == eval(default, vars(opgraph)), parameter.name
    assert not text or all(each.default is not each.empty for each in actual[len(expected) :])


def run_python(code):
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(("name", "text"), each_name(METHODS))
def test_method(name, text):
    assert_parameters(getattr(opgraph.pygraph, name), text)


@pytest.mark.parametrize(("name", "text"), each_name(FUNCTIONS))
def test_function(name, text):
    assert_parameters(operator.attrgetter(name)(opgraph), text)


@pytest.mark.parametrize(("name", "text"), each_name(ENUMS))
def test_enum(name, text):
    enum = getattr(opgraph, name)
    assert enum is getattr(_compiled_module, name)
    expected = {word: value for value, word in enumerate(text.split()) if word != "-"}
    assert list(enum.__members__)[: len(expected)] == list(expected)
    for word, value in expected.items():
        member = getattr(enum, word)
        assert (member.name, member.value, int(member), str(member)) == (word, value, value, f"{name}.{word}")
        assert member and {member: True}[enum(value)] and getattr(member, word) is member


def test_versions():
    assert [int(part) for part in opgraph.__version__.split(".")] >= [1, 25, 0]
    major, minor, patch = map(int, opgraph.backend_version_string().split("."))
    assert opgraph.backend_version() == major * 10000 + minor * 100 + patch >= 92301
    assert "opgraph" in opgraph.versions()


def test_handles_are_integers_until_destroyed():
    handle = opgraph.create_handle()
    assert type(handle) is int and handle != 0 and opgraph.get_stream(handle) == 0
    opgraph.destroy_handle(handle)
    with pytest.raises(RuntimeError, match="destroyed"):
        opgraph.get_stream(handle)


def test_a_kernel_cache_is_deserialized_once():
    cache = opgraph.create_kernel_cache()
    text = cache.serialize()
    cache.deserialize(text)
    with pytest.raises(RuntimeError):
        cache.deserialize(text)


def test_knob():
    knob = opgraph.knob(opgraph.knob_type.STAGES, 8, 2, 3)
    assert (knob.type, knob.max_value, knob.min_value, knob.stride) == (opgraph.knob_type.STAGES, 8, 2, 3)
    with pytest.raises(AttributeError):
        knob.stride = 1


@pytest.mark.parametrize(
    ("name", "initial", "value"),
    [
        ("name", "", "x"),
        ("data_type", opgraph.data_type.NOT_SET, opgraph.data_type.HALF),
        ("dim", [], [2, 3]),
        ("stride", [], [3, 1]),
        ("is_virtual", False, True),
        ("is_pass_by_value", False, True),
        ("uid", 0, 2**40),
        ("reordering_type", opgraph.tensor_reordering.NONE, opgraph.tensor_reordering.F8_128x4),
        ("alignment", 16, 4),
        ("ragged_offset_multiplier", 1, 64),
    ],
)
def test_tensor_property(name, initial, value):
    tensor = opgraph.tensor()
    assert getattr(tensor, f"get_{name}")() == initial
    assert getattr(tensor, f"set_{name}")(value) is tensor
    assert getattr(tensor, f"get_{name}")() == value


def test_other_tensor_methods():
    tensor = opgraph.tensor().set_name("x").set_dim(torch.Size([2, 3])).set_stride((3, 1)).set_output(False)
    assert tensor.set_ragged_offset(opgraph.tensor()).set_vector_count_and_dimension(4, 1).set_data_type() is tensor
    assert (tensor.get_is_virtual(), tensor.get_vector_count(), tensor.get_vector_dimension()) == (True, 4, 1)
    assert not tensor.get_has_compile_time_constant()
    assert json.loads(repr(tensor))["dim"] == [2, 3]


@pytest.mark.parametrize(("name", "member"), [entry for entry in TORCH_TYPES.items() if hasattr(torch, entry[0])])
def test_torch_type(name, member):
    dtype, expected, datatypes = getattr(torch, name), opgraph.data_type[member], opgraph.datatypes
    assert datatypes._torch_to_cudnn_data_type(dtype) == datatypes._library_type(dtype) == expected
    assert datatypes._cudnn_to_torch_data_type(expected) == dtype
    assert opgraph.pygraph().tensor([1], [1], dtype).get_data_type() == expected


def test_types_that_have_no_match():
    datatypes = opgraph.datatypes
    assert datatypes.is_torch_available() and datatypes._is_torch_tensor(torch.ones(1))
    assert datatypes._torch_to_cudnn_data_type(torch.uint64) is None
    assert datatypes._cudnn_to_torch_data_type(opgraph.data_type.INT8x4) is None
    with pytest.raises(TypeError, match="uint64"):
        opgraph.tensor().set_data_type(torch.uint64)


def test_every_public_name_has_a_docstring():
    functions = [getattr(opgraph, name) for name in opgraph.__all__]
    functions += [value for name, value in inspect.getmembers(opgraph.pygraph) if not name.startswith("_")]
    assert [each for each in functions if not inspect.getdoc(each)] == []


def stub_names(body):
    names = {node.name for node in body if isinstance(node, (ast.ClassDef, ast.FunctionDef))}
    names |= {node.target.id for node in body if isinstance(node, ast.AnnAssign)}
    return {name for name in names if not name.startswith("_")}


def test_the_stub_describes_the_compiled_module():
    folder = Path(opgraph.__file__).parent
    assert (folder / "py.typed").exists()
    body = ast.parse((folder / "_compiled_module.pyi").read_text()).body
    assert stub_names(body) == {name for name in vars(_compiled_module) if not name.startswith("_")}
    for node in (node for node in body if isinstance(node, ast.ClassDef) and not node.name.startswith("_")):
        actual = getattr(_compiled_module, node.name)
        if hasattr(actual, "__members__"):
            assert {line.targets[0].id: line.value.value for line in node.body} == {m.name: m.value for m in actual}
        else:
            assert stub_names(node.body) == {name for name in vars(actual) if not name.startswith("_")}


def test_no_array_library_is_imported_until_it_is_used():
    run_python("""
import sys, opgraph
assert not {"torch", "numpy"} & set(sys.modules)
import numpy
x = numpy.array([-1, 2], "float32")
graph = opgraph.pygraph("relu", x.dtype, x.dtype, x.dtype)
y = graph.relu(graph.tensor_like(x, "x")).set_output(True)
assert graph.run({"x": x})[y].tolist() == [0, 2] and "torch" not in sys.modules
""")


def test_install_as_cudnn():
    run_python("""
import opgraph
opgraph.install_as_cudnn()
opgraph.install_as_cudnn()
import cudnn, cudnn.wrapper, cudnn._compiled_module
from cudnn.datatypes import _library_type
assert cudnn is opgraph and cudnn.wrapper.Graph is opgraph.Graph and _library_type is opgraph.datatypes._library_type
assert callable(cudnn.graph) and cudnn.wrapper.__name__ == "opgraph.wrapper"
""")
