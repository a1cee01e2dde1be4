"""Building, choosing among plans, storing, and the exceptions on the way."""

import gc
import json
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import opgraph
from helpers import FLOAT, Harness
from opgraph import heur_mode

NotSupported = opgraph.cudnnGraphNotSupportedError


def product(device, size=16, **settings):
    """The graph of relu(a b), its output, and the right value."""
    graph, a, b = Harness(device, **settings), torch.randn(1, size, size), torch.randn(1, size, size)
    y = graph.output(graph.relu(graph.matmul(graph.input(a, "a"), graph.input(b, "b"), name="mm")).set_name("y"))
    return graph, y, torch.relu(a @ b)


def by_name(graph):
    return {tensor.get_name(): array for tensor, array in graph.pack.items()}


def attention(device, **options):
    graph = Harness(device)
    q = graph.input(torch.randn(1, 1, 4, 8))
    return graph, graph.sdpa(q, q, q, **({"generate_stats": False} | options))


def test_every_listed_plan_runs(device):
    graph, y, expected = product(device)
    graph.build()
    assert graph.get_execution_plan_count() == 0 and y.get_dim() == [1, 16, 16]
    graph.create_execution_plans([heur_mode.A, heur_mode.FALLBACK])
    with pytest.raises(RuntimeError):
        graph.get_workspace_size()
    for plan in range(graph.get_execution_plan_count()):
        assert graph.get_plan_name_at_index(plan) in graph.explain(plan)
        torch.testing.assert_close(graph.results(y, plan=plan)[0], expected)
        assert graph.get_behavior_notes() == graph.get_behavior_notes_for_plan_at_index(plan)
        assert graph.get_workspace_size() == graph.get_workspace_size_plan_at_index(plan)


def test_a_plan_is_made_again_from_its_engine_and_knobs(device):
    graph, y, expected = product(device)
    graph.build([heur_mode.A])
    engine, knobs = graph.get_engine_and_knobs_at_index(0)
    assert engine < graph.get_engine_count()
    assert [knob.type for knob in graph.get_knobs_for_engine(engine)] == list(knobs) == [opgraph.knob_type.KERNEL_CFG]
    graph.create_execution_plan(engine, knobs)
    last = graph.get_execution_plan_count() - 1
    assert last > 0 and graph.get_plan_name_at_index(last) == graph.get_plan_name_at_index(0)
    torch.testing.assert_close(graph.results(y, plan=last)[0], expected)


def test_what_depends_on_constants_alone_is_computed_by_prepare(device):
    graph, x, w = Harness(device), torch.randn(1, 8, 8), torch.randn(1, 8, 8)
    constant = graph.input(w, "w")
    y = graph.output(graph.matmul(graph.input(x), graph.exp(constant)))
    graph.build([heur_mode.FALLBACK])
    graph.prepare({constant: graph.pack[constant]})
    graph.pack[constant].neg_()
    torch.testing.assert_close(graph.results(y)[0], x @ w.exp())
    graph.prepare({"w": graph.pack[constant]})
    torch.testing.assert_close(graph.results(y)[0], x @ (-w).exp())
    with pytest.raises(ValueError, match=r'"w".* needs 256 bytes'):
        graph.prepare({constant: graph.pack[constant][0, 0]})


def test_autotune_leaves_a_working_plan_selected(device):
    graph, y, expected = product(device)
    graph.build([heur_mode.A])
    graph.build_plans(opgraph.build_plan_policy.ALL)
    workspace = torch.empty(graph.get_autotune_workspace_size(), dtype=torch.uint8, device=device)
    graph.autotune(graph.pack | {y: expected.to(device, copy=True)}, workspace)
    graph.warmup()
    torch.testing.assert_close(graph.results(y)[0], expected)


@pytest.mark.parametrize(
    "bar",
    [
        lambda graph: graph.deselect_engines(["eng"]),
        lambda graph: graph.select_numeric_notes([opgraph.numerical_note.FFT]),
        lambda graph: graph.select_behavior_notes([opgraph.behavior_note.REQUIRES_BIAS_INT8x32_REORDER]),
    ],
)
def test_a_filter_can_bar_every_plan(bar, device):
    graph, _, _ = product(device)
    graph.build()
    graph.create_execution_plans([heur_mode.A])
    bar(graph)
    with pytest.raises(NotSupported):
        graph.check_support()
    assert not issubclass(NotSupported, RuntimeError)


def test_engines_are_chosen_for_a_graph_or_a_node():
    graph, _, _ = product("cpu")
    assert "reference" in graph.set_engines("reference").explain().splitlines()[0]
    graph = Harness("cpu")
    x = graph.input(torch.ones(4))
    with graph.using_engines("cudnn"):
        y = graph.relu(x, name="picky")
    graph.output(graph.exp(y))
    with pytest.raises(NotSupported, match="picky"):
        graph.build([heur_mode.A])


def test_a_description_and_a_plan_both_come_back(device, handle, tmp_path):
    graph, y, expected = product(device)
    graph.save(tmp_path / "plan")
    data = graph.serialize()
    assert isinstance(data, list) and bytes(data) == graph.serialize(as_bytes=True)
    copies = [opgraph.pygraph(handle=handle) for _ in range(3)]
    copies[0].deserialize(repr(graph))
    copies[1].deserialize(data)
    copies[2].deserialize(handle, bytearray(data))
    assert json.loads(repr(copies[0])) == json.loads(repr(graph)) and copies[0].key() == graph.key()
    for copy in [*copies, opgraph.load(tmp_path / "plan", handle)]:
        torch.testing.assert_close(copy.run(by_name(graph))["y"].cpu(), expected)
        assert copy.query_tensor_attributes_of_uid(y.get_uid()).get_name() == "y"


@pytest.mark.gpu
def test_a_graph_is_built_from_device_properties_alone(handle):
    text = opgraph.create_device_properties(0).serialize()
    properties = opgraph.create_device_properties(text)
    assert properties.serialize() == text
    graph, y, expected = product("cuda", device_property=properties)
    graph.build([heur_mode.A])
    copy = opgraph.pygraph()
    copy.deserialize(handle, graph.serialize())
    torch.testing.assert_close(copy.run(graph.pack)[y.get_uid()].cpu(), expected)


@pytest.mark.gpu
def test_a_cuda_graph_is_populated_and_updated(handle):
    runtime = pytest.importorskip("cuda.bindings.runtime")
    graph, y, expected = product("cuda")
    graph.build([heur_mode.A])
    workspace = torch.empty(graph.get_workspace_size(), dtype=torch.uint8, device="cuda")
    cuda_graph = runtime.cudaGraphCreate(0)[1]
    for fill in (graph.populate_cuda_graph, graph.update_cuda_graph):
        result = torch.zeros_like(expected, device="cuda")
        addresses = {tensor.get_uid(): array.data_ptr() for tensor, array in (graph.pack | {y: result}).items()}
        fill(handle, addresses, workspace.data_ptr(), int(cuda_graph))
        runtime.cudaGraphLaunch(runtime.cudaGraphInstantiate(cuda_graph, 0)[1], 0)
        torch.testing.assert_close(result.cpu(), expected)


@pytest.mark.parametrize("form", [list, np.array])
def test_shapes_are_overridden_for_one_call(device, form):
    graph, y, _ = product(device, is_override_shape_enabled=True)
    graph.build([heur_mode.A])
    a, b, result = (torch.randn(1, *dims, device=device) for dims in [(5, 3), (3, 40), (5, 40)])
    pack = dict(zip([*graph.pack, y], [a, b, result], strict=True))
    overrides = [each.get_uid() for each in pack], [x.shape for x in pack.values()], [x.stride() for x in pack.values()]
    overrides = [form(each) for each in overrides]
    workspace = torch.empty(graph.get_workspace_size(None, *overrides), dtype=torch.uint8, device=device)
    graph.execute(pack, workspace, None, *overrides)
    torch.testing.assert_close(result.cpu(), torch.relu(a.cpu() @ b.cpu()))


@pytest.mark.parametrize("batch_size", [1, 2, 3])
def test_an_override_may_misstate_the_dims_of_an_output(batch_size, device):
    graph = Harness(device, is_override_shape_enabled=True)
    q = graph.tensor([2, 2, 4, 8], [64, 32, 8, 1], uid=1)
    graph.sdpa(q, q, q, generate_stats=False)[0].set_output(True).set_uid(2)
    graph.build([heur_mode.A])
    x, result = torch.randn(2, batch_size, 2, 4, 8, device=device)
    workspace = torch.empty(graph.get_workspace_size(), dtype=torch.uint8, device=device)
    graph.execute({1: x, 2: result}, workspace, None, [1, 2], [x.shape, [batch_size, 4, 2, 8]], [x.stride()] * 2)
    torch.testing.assert_close(result.cpu(), (x.cpu() @ x.cpu().mT).softmax(-1) @ x.cpu())


def test_attention_that_drops_nothing_needs_no_seed(device):
    graph, x = Harness(device), torch.randn(1, 1, 4, 8)
    q, seed = graph.input(x), graph.tensor([1] * 4, [1] * 4, opgraph.data_type.INT64)
    o = graph.sdpa(q, q, q, generate_stats=False, dropout=(0.0, seed, seed))[0].set_output(True)
    torch.testing.assert_close(graph.run(graph.pack)[o].cpu(), (x @ x.mT).softmax(-1) @ x)


@pytest.mark.parametrize(("value", "name"), [(0.5, "FLOAT"), (-(2**31), "INT32"), (2**53 + 1, "INT64")])
def test_a_stored_scalar_keeps_its_type_and_value(value, name, device):
    member = opgraph.data_type[name]
    graph = Harness(device, member, compute_data_type=member)
    scalar = graph.tensor_scalar(value, opgraph.scalar_type.COMPILE_TIME_CONST)
    assert scalar.get_data_type() == member and scalar.get_has_compile_time_constant()
    zero = graph.input(torch.zeros(1, dtype=opgraph.datatypes._cudnn_to_torch_data_type(member)))
    assert graph.results(graph.output(graph.add(zero, scalar)))[0].item() == value


def test_the_cache_limit_is_reported():
    limit = opgraph.cache_info()["limit"]
    opgraph.set_cache_limit(3)
    info = opgraph.cache_info()
    opgraph.set_cache_limit(limit)
    assert info["entries"] <= info["limit"] == 3


@pytest.mark.parametrize(
    ("error", "message", "act"),
    [
        (ValueError, "product", lambda g, x: g.matmul(x, x, name="product")),
        (ValueError, "empty", lambda g, x: g.relu(g.tensor([], [], name="empty"))),
        (RuntimeError, "sum", lambda g, x: g.add(x, None, name="sum")),
        (RuntimeError, "twin", lambda g, x: g.add(x.set_uid(5), g.tensor([1], [1], name="twin", uid=5))),
        (RuntimeError, "step", lambda g, x: g.slice(x, [slice(None), slice(None, None, -1)])),
        (ValueError, "but 1 slices", lambda g, x: g.slice(x, [slice(None)])),
        (RuntimeError, "77", lambda g, x: g.query_tensor_attributes_of_uid(77)),
        (NotSupported, "truncated", lambda g, x: g.deserialize("{")),
        (NotSupported, "plan", lambda g, x: g.deserialize([1, 2, 3])),
        (TypeError, "operand 1 must be of type tensor, not torch.Tensor", lambda g, x: g.add(x, torch.ones(1))),
        (TypeError, "compute_data_type", lambda g, x: g.exp(x, "name")),
        (TypeError, "mode", lambda g, x: g.reduction(x, heur_mode.A)),
        (TypeError, "permutation", lambda g, x: g.transpose(x, [1.5, 0])),
        (RuntimeError, "axis", lambda g, x: g.softmax(x, axis=0.5)),
        (TypeError, "axis", lambda g, x: g.softmax(x, axis="1")),
        (TypeError, "colour", lambda g, x: g.exp(x, colour=1)),
        (TypeError, "epsilon", lambda g, x: g.rmsnorm(opgraph.norm_forward_phase.INFERENCE, x, x)),
        (TypeError, "array", lambda g, x: g.tensor_like([1, 2])),
        (ValueError, "tpu", lambda g, x: opgraph.create_handle("tpu")),
        (RuntimeError, "CUDA device", lambda g, x: opgraph.create_handle("cuda:99")),
        (RuntimeError, "not a handle", lambda g, x: opgraph.pygraph(handle=0xDEAD0000)),
    ],
)
def test_bad_input_raises(error, message, act):
    graph = Harness("cpu")
    with pytest.raises(error, match=message):
        act(graph, graph.input(torch.ones(2, 3)))
        graph.validate()


@pytest.mark.parametrize(
    "options",
    [
        {"generate_stats": None},
        {"is_inference": True},
        {"generate_stats": 1},
        {"attn_scale": "1"},
        {"diagonal_band_left_bound": 1.5},
        {"use_causal_mask": True, "use_causal_mask_bottom_right": True},
        {"use_causal_mask": True, "diagonal_band_right_bound": 0},
        {"sliding_window_length": 2, "diagonal_band_left_bound": 2},
        {"dropout": (0.5, None, None)},
        {"dropout": (opgraph.tensor(),)},
    ],
)
def test_attention_options_that_clash(options):
    with pytest.raises(RuntimeError, match="sdpa: "):
        attention("cpu", **options)


def test_backward_attention_settles_clashes():
    graph = Harness("cpu")
    flags = {"use_causal_mask": True, "use_causal_mask_bottom_right": True, "sliding_window_length": 9}
    graph.sdpa_backward(*[graph.tensor([], [])] * 6, **flags, diagonal_band_left_bound=3, diagonal_band_right_bound=2)
    [node] = json.loads(repr(graph))["nodes"]
    settled = [node[f"diagonal_{key}"] for key in ("alignment", "band_left_bound", "band_right_bound")]
    assert settled == ["BOTTOM_RIGHT", 3, 2]


def test_a_score_modifier_runs_when_the_graph_is_built(device):
    calls = []

    def flatten(subgraph, score):
        calls.append((type(subgraph), score.get_dim()))
        return subgraph.mul(score, zero)

    graph, (o, stats) = attention(device, score_mod=flatten)
    zero = graph.by_value(0.0, rank=4)
    graph.output(o, [1, 1, 4, 8])
    graph.validate()
    assert stats is None and calls == []
    [result], v = graph.results(o), next(iter(graph.pack.values())).cpu()
    assert calls == [(opgraph.pygraph, [1, 1, 4, 4])]
    torch.testing.assert_close(result, v.mean(2, keepdim=True).expand_as(v))


@pytest.mark.parametrize(("error", "modifier"), [(ZeroDivisionError, lambda *_: 1 / 0), (TypeError, lambda *_: None)])
def test_a_score_modifiers_exception_reaches_the_caller(error, modifier):
    graph, (o, _) = attention("cpu", score_mod=modifier)
    graph.output(o, [1, 1, 4, 8])
    with pytest.raises(error):
        graph.build()


def test_a_graph_that_its_score_modifier_refers_to_is_collected():
    owners = []
    graph, _ = attention("cpu", score_mod=lambda _, score, owners=owners: score)
    owners.append(graph)
    watched = weakref.ref(graph)
    del graph, owners
    gc.collect()
    assert watched() is None


def lets_another_thread_run(call):
    """With no switches forced, the other thread gets its turn only if `call` releases the GIL."""
    may_run, turns = threading.Event(), []
    other = threading.Thread(target=lambda: may_run.wait() and turns.append(True))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        other.start()
        may_run.set()
        return any(call() or turns for _ in range(20000))
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_the_gil_is_released_while_building_and_executing():
    graph, _, _ = product("cpu")
    assert lets_another_thread_run(lambda: graph.build([heur_mode.A]))
    pack, workspace = {name: np.zeros(256, np.float32) for name in "aby"}, np.zeros(graph.get_workspace_size(), "uint8")
    assert lets_another_thread_run(lambda: graph.execute(pack, workspace))
    assert lets_another_thread_run(graph.bind(pack, workspace))
    assert not lets_another_thread_run(lambda: graph.get_execution_plan_count() < 0)


def test_threads_share_a_graph_that_none_has_built(handle):
    graph = opgraph.pygraph("square", FLOAT, FLOAT, FLOAT, handle)
    x = graph.tensor([64], [1])
    y = graph.mul(x, x).set_output(True)
    with ThreadPoolExecutor(8) as pool:
        squares = pool.map(lambda value: set(graph.run({x: np.full(64, value, np.float32)})[y]), range(64))
    assert list(squares) == [{value**2} for value in range(64)]


def test_the_decorators_build_once_for_each_key(handle):
    @opgraph.jit(heur_modes=[heur_mode.A], unused=True)
    @opgraph.graph_cache(key_fn=lambda size: size, maxsize=2)
    def declare(size):
        with opgraph.graph(handle) as (graph, tensors):
            tensors += [x := graph.tensor([size], [1]), graph.neg(x).set_output(True)]
        return graph, tensors

    graph, (x, y) = declare(1)
    assert graph.run({x: np.ones(1, np.float16)})[y].tolist() == [-1]
    assert declare(2)[0] is not graph and declare(1) == (graph, [x, y])
    assert declare(3)[0] is not declare(1)[0] is not graph


def test_run_and_save_follow_changes_to_a_built_graph(tmp_path):
    graph = opgraph.pygraph("", FLOAT, FLOAT, FLOAT, opgraph.create_handle("cpu"))
    x = graph.tensor([2], [1], name="x")
    inner = graph.neg(x)
    y = graph.abs(inner).set_output(True)
    assert graph.run({x: torch.ones(2)})[y].tolist() == [1, 1]

    for tensor in (x, inner, y):
        tensor.set_dim([3])
    assert graph.run({x: torch.ones(3)})[y].tolist() == [1, 1, 1]
    inner.set_output(True)
    assert graph.run({x: torch.ones(3)})[inner].tolist() == [-1, -1, -1]
    graph.add(y, y).set_output(True).set_name("twice")
    graph.save(tmp_path / "plan")
    loaded = opgraph.load(tmp_path / "plan", opgraph.create_handle("cpu"))
    assert loaded.run({"x": torch.ones(3)})["twice"].tolist() == [2, 2, 2]
    assert "kernel 0: reference" in graph.set_engines("reference").explain()


def test_a_description_that_lacks_its_score_modifier_says_so():
    graph, seen = opgraph.pygraph("", FLOAT, FLOAT, FLOAT), []

    def modify(inner, score):
        seen.append(json.loads(repr(graph))["fault"])
        raise KeyError("the bias")

    q = graph.tensor([1, 1, 4, 8], [32, 32, 8, 1])
    graph.sdpa(q, q, q, generate_stats=False, score_mod=modify)[0].set_output(True)
    with pytest.raises(Exception, match=r"(?s)not a whole graph: its score modifiers could not run.*the bias"):
        opgraph.pygraph().deserialize(repr(graph))
    assert seen == ["its score modifiers could not run: a score modifier of the graph is still running"]


def test_a_stored_integer_is_exact_or_refused():
    graph = opgraph.pygraph(compute_data_type=torch.int64)
    x = graph.tensor([1], [1], torch.int64)
    numbers = np.int64(2**53 + 1), np.int32(2**24 + 1)
    sums = [graph.add(x, graph.tensor_scalar(each)).set_output(True).set_data_type(torch.int64) for each in numbers]
    results = graph.run({x: np.zeros(1, np.int64)})
    assert [results[each].item() for each in sums] == [2**53 + 1, 2**24 + 1]
    with pytest.raises(ValueError, match=f"INT64 cannot hold {2**64}"):
        graph.tensor_scalar(2**64)
