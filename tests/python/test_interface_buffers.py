"""What a variant pack may hold, what is refused, and what `run` gives back."""

import ctypes
import gc
import weakref

import ml_dtypes
import numpy as np
import pytest
import torch

import opgraph
from helpers import FLOAT

X = np.array([[-1, 2, -3], [4, -6, 8]], np.float32)
Y = np.maximum(X, 0)


def relu(device="cpu", dtype=FLOAT, y_strides=(3, 1)):
    graph = opgraph.pygraph("relu", dtype, FLOAT, FLOAT, opgraph.create_handle(device))
    x = graph.tensor([2, 3], [3, 1], name="x", uid=1)
    y = graph.relu(x).set_output(True).set_name("y").set_uid(2).set_stride(y_strides)
    graph.build([opgraph.heur_mode.A])
    return graph, x, y


def scratch(graph, device="cpu"):
    return torch.empty(graph.get_workspace_size(), dtype=torch.uint8, device=device)


class OnlyDlpack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def read_only(array):
    view = array.view()
    view.flags.writeable = False
    return view


FORMS = {
    "torch": lambda x: x,
    "requires_grad": lambda x: torch.nn.Parameter(x),
    "flat": lambda x: x.flatten(),
    "bits": lambda x: x.view(torch.uint8),
    "permuted": lambda x: x.T,
    "dlpack": OnlyDlpack,
    "address": lambda x: x.data_ptr(),
}


@pytest.mark.parametrize("form", FORMS)
def test_forms_of_buffer(form, device):
    graph, x, y = relu(device)
    source, result = torch.tensor(X, device=device), torch.zeros(2, 3, device=device)
    graph.execute({x: FORMS[form](source), y: FORMS[form](result)}, scratch(graph, device))
    assert result.tolist() == Y.tolist()


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.float64, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn])
def test_numpy_arrays_run_on_any_device(dtype, device):
    graph, x, y = relu(device, dtype)
    result = graph.run({x: read_only(X.astype(dtype))})[y]
    assert type(result) is np.ndarray and result.dtype == dtype and result.tolist() == Y.tolist()


def test_keys_are_tensors_uids_or_names_and_others_are_ignored():
    graph, x, _ = relu()
    for key in (x, 1, np.int64(1), "x"):
        result = np.zeros_like(X)
        graph.execute({key: X, 2: result, None: None, 99: "junk", opgraph.tensor(): None}, scratch(graph))
        assert result.tolist() == Y.tolist()
    with pytest.raises(TypeError, match="not float"):
        graph.execute({1.5: X}, 0)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (X[0], "needs 24 bytes, but its buffer has 12"),
        (X[::-1], "needs 24 bytes, but its buffer has 12"),
        (torch.ones(5), "needs 24 bytes, but its buffer has 20"),
        (torch.ones(1, 3).expand(2, 3), "needs 24 bytes, but its buffer has 12"),
        (OnlyDlpack(X[0]), "needs 24 bytes, but its buffer has 12"),
        (X.astype(np.float64), r"is declared FLOAT, but its buffer holds DOUBLE \(float64\)"),
        (X.astype(">f4"), r"is declared FLOAT, but its buffer holds another type \(>f4\)"),
        (torch.ones(4, 3, dtype=torch.bfloat16), "is declared FLOAT, but its buffer holds BFLOAT16"),
        (OnlyDlpack(X.astype(np.float64)), "is declared FLOAT, but its buffer holds DOUBLE"),
        (X.tolist(), "needs an address, or an array .* this list"),
        (None, "needs an address, or an array .* this NoneType"),
        (torch.ones(2, 3, device="meta"), "needs an address, or an array in host or CUDA memory"),
    ],
)
def test_a_wrong_buffer_is_refused_by_name_and_nothing_is_written(source, message):
    graph, x, y = relu()
    result = np.full_like(X, 7)
    for call in (graph.execute, graph.bind):
        with pytest.raises(ValueError, match=rf'tensor "x" \(uid 1\) {message}'):
            call({y: result, x: source}, scratch(graph))
    assert (result == 7).all() and '"x"' in opgraph.get_last_error_string()


@pytest.mark.parametrize(("declared", "given"), [(np.float32, np.int64), (np.float32, np.int32), (np.int32, np.int64)])
def test_run_does_not_read_whole_numbers_as_the_bits_of_another_type(declared, given):
    graph, x, y = relu(dtype=declared)
    with pytest.raises(
        ValueError, match=rf'"x" \(uid 1\) is declared \w+, but its array holds {given.__name__.upper()}'
    ):
        graph.run({x: X.astype(given)})
    assert graph.run({x: X.astype(declared).view(np.uint8)})[y].tolist() == Y.tolist()


def test_run_takes_its_inputs_by_key():
    with pytest.raises(TypeError, match="the inputs must map tensors, uids or names to arrays, not be this list"):
        relu()[0].run([X])


def test_missing_null_and_read_only_buffers_are_refused():
    graph, x, y = relu()
    for pack, message in [({x: X}, "has no buffer"), ({x: X, y: read_only(Y)}, "read-only"), ({x: X, y: 0}, "null")]:
        with pytest.raises(ValueError, match=f'"y".*{message}'):
            graph.execute(pack, scratch(graph))


def test_a_small_workspace_is_refused(handle, device):
    graph, x = opgraph.pygraph("chain", FLOAT, FLOAT, FLOAT, handle), torch.ones(1, 64, 64, device=device)
    a = graph.tensor_like(x)
    y = graph.matmul(graph.matmul(a, a), a).set_output(True)
    graph.build([opgraph.heur_mode.FALLBACK])
    for workspace in (scratch(graph, device)[1:], None):
        with pytest.raises(ValueError, match="workspace"):
            graph.execute({a: x, y: torch.empty_like(x)}, workspace)


def test_a_scalar_passed_by_value_is_read_at_each_call(handle, device):
    graph, factor = opgraph.pygraph("scale", FLOAT, FLOAT, FLOAT, handle), torch.full([1, 1], 2.0)
    source, result = torch.tensor(X, device=device), torch.zeros(2, 3, device=device)
    x, c = graph.tensor_like(source), graph.tensor_like(factor)
    assert c.get_is_pass_by_value() == (device == "cuda") and not x.get_is_pass_by_value()
    y = graph.mul(x, c.set_is_pass_by_value(True)).set_output(True)
    graph.build([opgraph.heur_mode.A])
    bound = graph.bind({x: source, c: factor, y: result}, scratch(graph, device))
    for value in (2, 3):
        factor.fill_(value)
        bound()
        assert result.tolist() == (X * value).tolist()


def test_bind_keeps_its_buffers_and_graph_alive():
    graph, x, y = relu()
    source, result = X.copy(), np.zeros_like(X)
    bound, watched = graph.bind({x: source, y: result}, scratch(graph)), weakref.ref(source)
    del graph, x, y, source
    gc.collect()
    bound()
    assert result.tolist() == Y.tolist() and watched() is not None
    del bound
    assert watched() is None


def test_a_bound_graph_refuses_to_run_once_its_graph_has_grown():
    graph, x, y = relu()
    bound = graph.bind({x: X, y: np.zeros_like(X)}, scratch(graph))
    x.set_dim([200, 3]), y.set_dim([200, 3])
    graph.build([opgraph.heur_mode.A])
    with pytest.raises(ValueError, match="bind it again"):
        bound()


def test_the_pointer_forms_of_execute():
    graph, _, _ = relu()
    graph._prepare_variant_pack_template()
    assert graph._get_variant_pack_uids_sorted() == [1, 2]
    result, workspace = np.zeros_like(X), scratch(graph)
    pointers, address = [opgraph._compiled_module._get_data_ptr(each) for each in (X, result)], workspace.data_ptr()
    array = (ctypes.c_void_p * 2)(*pointers)
    for call in (
        lambda: graph._execute(dict(enumerate(pointers, 1)), address, 0),
        lambda: graph._execute_plan_at_index(dict(enumerate(pointers, 1)), address, 0, 0),
        lambda: graph._execute_with_ptrs(pointers, address, 0),
        lambda: graph._execute_with_raw_ptrs(ctypes.addressof(array), 2, address, 0),
    ):
        result.fill(7)
        call()
        assert result.tolist() == Y.tolist()
    with pytest.raises(ValueError):
        graph._execute_with_ptrs(pointers[:1], address, 0)


@pytest.mark.parametrize("strides", [(3, 1), (1, 2), (8, 2)])
@pytest.mark.parametrize("library", ["numpy", "torch", "jax.numpy", pytest.param("cupy", marks=pytest.mark.gpu)])
def test_run_returns_arrays_of_the_callers_library(library, strides, device, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    source = torch.tensor(X, device=device) if library == "torch" else pytest.importorskip(library).asarray(X)
    graph, x, y = relu(device, y_strides=strides)
    results = graph.run({x: source})
    assert list(results) == [y] and results["y"] is results[2] is results[y]
    assert type(results[y]) is type(source) and results[y].tolist() == Y.tolist()
    like = graph.tensor_like(source)
    assert (like.get_dim(), like.get_stride(), like.get_data_type()) == ([2, 3], [3, 1], FLOAT)


def test_run_writes_an_output_that_is_given_and_leaves_its_gaps(device):
    graph, x, y = relu(device, y_strides=(6, 2))
    memory = np.full((2, 6), 7, np.float32)
    graph.run({x: X, y: memory[:, ::2]})
    assert memory[:, ::2].tolist() == Y.tolist() and (memory[:, 1::2] == 7).all()


def test_run_refuses_what_it_would_misread(device):
    graph, x, _ = relu(device)
    with pytest.raises(ValueError, match=r'"x" .* strides \[3, 1\], but its array has \[2, 3\] and \[1, 2\]'):
        graph.run({x: np.asfortranarray(X)})
    with pytest.raises(ValueError, match=r'"x" .* has dims \[2, 3\] .* but its array has \[4, 3\]'):
        graph.run({x: np.vstack([X, X])})
    assert graph.run({x: X[None]})["y"].tolist() == graph.run({x: X.ravel()})["y"].tolist() == Y.tolist()
    with pytest.raises(ValueError, match=r'"x" .* needs 24 bytes'):
        graph.run({x: X[0]})
    with pytest.raises(ValueError, match=r'"x" .* has no buffer'):
        graph.run({})


def test_run_gives_plain_bytes_for_packed_elements(handle):
    graph, source = opgraph.pygraph("narrow", FLOAT, FLOAT, FLOAT, handle), np.array([0.5, 1, 6, -6], np.float32)
    x = graph.tensor_like(source)
    y = graph.identity(x).set_output(True).set_data_type(opgraph.data_type.FP4_E2M1)
    assert graph.run({x: source})[y].tolist() == [0x21, 0xF7]


@pytest.mark.gpu
def test_a_buffer_on_the_wrong_device_is_refused():
    on_host, on_gpu = torch.tensor(X), torch.tensor(X, device="cuda")
    for source in (on_host, X, OnlyDlpack(X)):
        with pytest.raises(ValueError, match=r'"x" .* must be on cuda:0, but its buffer is on the host'):
            relu("cuda")[0].execute({"x": source, "y": on_gpu}, 0)
    with pytest.raises(ValueError, match=r'"x" .* must be on the host, but its buffer is on cuda:0'):
        relu("cpu")[0].execute({"x": on_gpu, "y": on_host}, 0)


@pytest.mark.gpu
def test_a_gpu_reads_pinned_memory():
    graph, x, y = relu("cuda")
    source, result = torch.tensor(X).pin_memory(), torch.zeros(2, 3, device="cuda")
    graph.execute({x: source, y: result}, scratch(graph, "cuda"))
    assert result.tolist() == Y.tolist()


@pytest.mark.gpu
def test_run_follows_the_current_stream_and_bind_the_handles():
    graph, x, y = relu("cuda")
    source, result = torch.zeros(2, 3, device="cuda"), torch.zeros(2, 3, device="cuda")
    handle, recording = opgraph.create_handle("cuda"), torch.cuda.CUDAGraph()
    bound = graph.bind({x: source, y: result}, scratch(graph, "cuda"), handle)
    bound()
    with torch.cuda.graph(recording):
        ran = graph.run({x: source})[y]
        opgraph.set_stream(handle, torch.cuda.current_stream().cuda_stream)
        bound()
    source.copy_(torch.tensor(X))
    recording.replay()
    assert ran.tolist() == result.tolist() == Y.tolist()


def test_results_say_why_they_lack_a_key():
    graph, x, _ = relu()
    results = graph.run({x: X})
    with pytest.raises(KeyError, match=r'tensor "x" is not an output; call set_output\(True\)'):
        results[x]
    with pytest.raises(KeyError, match="0 outputs have the uid or name 'z'"):
        results["z"]


@pytest.mark.parametrize("is_own_first", [True, False])
def test_two_graphs_with_equal_uids_may_share_a_pack(is_own_first):
    (graph, x, y), (_, other_x, other_y) = relu(), relu()
    own, other = {x: X, y: np.zeros_like(X)}, {other_x: -X, other_y: np.zeros_like(X)}
    pack = own | other if is_own_first else other | own
    graph.execute(pack, scratch(graph))
    assert (own[y] == Y).all() and not other[other_y].any()
    assert (graph.run(pack)[y] == Y).all() and not other[other_y].any()
    assert (graph.run({other_x: X})[y] == Y).all()


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (torch.ones(2, 3, dtype=torch.complex64).conj(), r"pass its resolve_conj\(\)"),
        (torch.ones(2, 3, dtype=torch.complex64).conj().imag, r"pass its resolve_neg\(\)"),
        (np.zeros((2, 3), [("x", "f4"), ("flag", "u1")])["x"], "strides are not whole elements"),
        (np.ones((2, 3), np.uint64), "uint64"),
    ],
)
def test_an_array_that_would_be_misread_is_refused(array, message):
    graph, x, _ = relu()
    for misuse in (graph.tensor_like, lambda array: graph.run({x: array})):
        with pytest.raises((TypeError, ValueError), match=message):
            misuse(array)


def test_a_bound_graph_notices_that_its_arguments_have_changed_places():
    graph, x, y = relu()
    source = X.copy()
    bound = graph.bind({x: source, y: np.zeros_like(X)}, scratch(graph))
    x.set_uid(10)
    graph.build([opgraph.heur_mode.A])
    with pytest.raises(ValueError, match="bind it again"):
        bound()
    assert (source == X).all()
