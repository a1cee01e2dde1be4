"""How the PyTorch back end treats shapes, memory, settings and the ops that it lacks."""

import copy
import importlib
import os
import re
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint

import opgraph
from compiled import assert_like_eager, compiled, relative_error
from opgraph.torch._launch import Launch
from opgraph.torch._recording import PlainRecording

CALL_COUNT = 24  # enough for every way of replaying to begin


def perceptron(device):
    return nn.Sequential(nn.Linear(16, 32), nn.GELU(), nn.LayerNorm(32), nn.Linear(32, 8)).to(device)


@pytest.fixture
def replays(monkeypatch):
    """A list that grows with each replay of a CUDA graph."""
    seen = []
    for kind in torch.cuda.CUDAGraph, PlainRecording:
        monkeypatch.setattr(kind, "replay", lambda graph, replay=kind.replay: (seen.append(graph), replay(graph)))
    return seen


def test_importing_opgraph_leaves_pytorch_alone_and_the_entry_point_is_found():
    program = """
import importlib.metadata, sys, opgraph
assert "torch" not in sys.modules
import torch
if not importlib.metadata.entry_points(group="torch_dynamo_backends", name="opgraph"):
    import opgraph.torch  # a bare copy of the package
print(torch.compile(lambda x: x * 2 + 1, backend="opgraph")(torch.ones(2)).tolist(), opgraph.cache_info()["misses"] > 0)
"""
    output = subprocess.run(
        [sys.executable, "-c", program], check=True, stdout=subprocess.PIPE, text=True, env=os.environ
    )
    assert output.stdout == "[3.0, 3.0] True\n"


def test_optimize_works_in_place_and_a_copy_keeps_its_own_weights(device):
    model, report, x = perceptron(device), opgraph.torch.Report(), torch.randn(4, 16, device=device)
    expected = model(x)
    torch._dynamo.reset()
    assert opgraph.optimize(model, report=report) is model
    torch.testing.assert_close(model(x), expected)
    assert (report.region_count, len(report.graphs), report.fallbacks) == (1, 1, [])
    other = copy.deepcopy(model)
    other[3].bias.data += 1
    torch.testing.assert_close(other(x), expected + 1)


def test_the_examples_in_the_manual(capsys):
    manual = Path(__file__).parents[2] / "docs" / "pytorch.md"
    if not manual.exists():
        pytest.skip("the docs are not here")
    torch._dynamo.reset()
    names = {}
    for example in re.findall(r"```python\n(.*?)```", manual.read_text(), re.DOTALL):
        exec(example, names)
    assert (names["model"][2].bias.grad == 8).all()
    assert f"# {capsys.readouterr().out.splitlines()[0]}\n" in example


def test_wrong_options_are_named():
    with pytest.raises(ValueError, match="no option 'frozen'; its options are freeze, cuda_graphs"):
        opgraph.optimize(nn.ReLU(), frozen=True)
    with pytest.raises(TypeError, match="the option 'freeze' takes a bool, not 'no'"):
        opgraph.optimize(nn.ReLU(), freeze="no")
    with pytest.raises(TypeError, match="needs a module or a function, not this str"):
        opgraph.optimize("bert")
    with pytest.raises(TypeError, match="needs an instance of ReLU, not the class"):
        opgraph.optimize(nn.ReLU)
    with pytest.raises(Exception, match="no mode 'fast'"):
        torch.compile(lambda x: x + 1, backend="opgraph", mode="fast")(torch.ones(1))


def test_a_pytorch_that_is_too_old_is_named(monkeypatch):
    monkeypatch.setattr(torch, "__version__", type(torch.__version__)("2.8.1"))
    with pytest.raises(ImportError, match=r"needs PyTorch 2\.9 or later, but this is 2\.8\.1"):
        importlib.reload(opgraph.torch)


def calls_of(monkeypatch, name):
    """A list that grows with the argument of each call of a method of `pygraph`."""
    seen, method = [], getattr(opgraph.pygraph, name)
    monkeypatch.setattr(opgraph.pygraph, name, lambda graph, argument: (seen.append(argument), method(graph, argument)))
    return seen


@pytest.mark.parametrize(
    ("settings", "mode"), [({}, "A"), ({"mode": "max-autotune"}, "B"), ({"options": {"tune": True}}, "B")]
)
def test_tuning_is_on_request(device, monkeypatch, settings, mode):
    modes, x = calls_of(monkeypatch, "create_execution_plans"), torch.randn(8, 8, device=device)
    torch._dynamo.reset()
    torch.testing.assert_close(torch.compile(lambda x: x.sin() + 1, backend="opgraph", **settings)(x), x.sin() + 1)
    assert modes == [[opgraph.heur_mode[mode]]]


def test_deterministic_algorithms_bar_other_plans_from_then_on(device, monkeypatch):
    barred, function = calls_of(monkeypatch, "deselect_numeric_notes"), compiled(lambda x, i: x.index_add(0, i, x))[0]
    inputs = torch.ones(3, device=device), torch.tensor([0, 0, 2], device=device)
    assert (function(*inputs).tolist(), barred) == ([3, 1, 2], [])
    torch.use_deterministic_algorithms(True)
    try:
        assert (function(*inputs).tolist(), barred) == ([3, 1, 2], [[opgraph.numerical_note.NONDETERMINISTIC]])
    finally:
        torch.use_deterministic_algorithms(False)


def test_the_report_is_logged(caplog):
    function, report = compiled(lambda x: x.sort().values + 1)
    with caplog.at_level("INFO", "opgraph.torch"):
        function(torch.ones(2))
    assert str(report) in caplog.messages


def with_sorting(x):
    return (x * 2).t().sort().values.exp() + x.t(), torch.fft.rfft(x).real.sum()


def test_missing_ops_run_in_pytorch_and_are_reported(device):
    x = torch.randn(4, 6, device=device)
    function, report = compiled(with_sorting)
    torch.testing.assert_close(function(x), with_sorting(x))
    first = report.fallbacks[0]
    assert (first.op, first.reason) == ("aten.sort.default", "opgraph has no rule for it")
    assert first.source == f"{__file__}:{with_sorting.__code__.co_firstlineno + 1}"
    assert str(report).startswith(
        f"4 ops run on opgraph, in 3 regions; {len(report.fallbacks)} in PyTorch\n  1 x aten.sort"
    )
    with pytest.raises(Exception, match=r"aten\.sort\.default: opgraph has no rule"):
        compiled(with_sorting, strict=True)[0](x)


def test_shapes_and_numbers_that_depend_on_contents_fall_back(device):
    def selective(x):
        return (x[x > 0] * 2).sum() + x * x.max().item()

    function, report = compiled(selective)
    for _ in range(2):
        x = torch.randn(20, device=device)
        torch.testing.assert_close(function(x), selective(x))
    assert "a shape depends on a tensor's contents" in {each.reason for each in report.fallbacks}


def test_arguments_that_a_rule_cannot_take_fall_back():
    def odd(x, i):
        halves = torch.arange(0.5, 5, dtype=torch.long)
        return x[0, 0].index_add(0, i[0, :1] * 0, x[0, 1]), halves, F.pad(x, (-4, 5), "replicate"), F.avg_pool1d(i, 2)

    inputs = torch.randn(2, 4), torch.tensor([[1, 2, 3, 4]])
    function, report = compiled(odd)
    torch.testing.assert_close(function(*inputs), odd(*inputs))
    assert [each.op.split(".")[1] for each in report.fallbacks] == ["arange", "index_add", "avg_pool2d"]


def test_one_trace_serves_every_batch_and_length(device):
    layer = perceptron(device)

    def model(x):
        heads = layer(x).view(len(x), -1, 2, 4).transpose(1, 2)
        return F.scaled_dot_product_attention(heads, heads, heads, is_causal=True)[:, :, 1:] / x.shape[1]

    function, report = compiled(model, dynamic=True)
    for shape in (3, 5), (2, 9), (3, 5), (6, 7):
        x = torch.randn(*shape, 16, device=device, requires_grad=True)
        ours, theirs = ((y, *torch.autograd.grad(y.square().sum(), x)) for y in (function(x), model(x)))
        torch.testing.assert_close(ours, theirs)
    assert (report.region_count, len(report.graphs), report.fallbacks) == (2, 6, [])


@pytest.mark.parametrize("is_kept", [False, True])
def test_no_call_overwrites_the_result_of_another(device, replays, is_kept):
    model = perceptron(device).requires_grad_(False)
    function, kept = compiled(model)[0], []
    for _ in range(CALL_COUNT):
        x = torch.randn(1, 16, device=device).expand(4, -1)
        kept = [*(kept if is_kept else kept[-1:]), (x, function(x))]
        torch.testing.assert_close(kept[-1][1], model(x))
    for x, y in kept:
        torch.testing.assert_close(y, model(x))
    assert device == "cpu" or len(replays) >= 4


@pytest.mark.gpu
def test_cuda_graphs_can_be_turned_off(replays):
    model, x = perceptron("cuda").requires_grad_(False), torch.randn(4, 16, device="cuda")
    function = compiled(model, cuda_graphs=False)[0]
    for _ in range(CALL_COUNT):
        torch.testing.assert_close(function(x), model(x))
    assert not replays


def test_strided_misaligned_and_empty_inputs(device):
    memory = torch.randn(200, device=device)
    function = compiled(lambda x, w: (x @ w).relu() + x.sum(), strict=True)[0]
    w = memory[:64].view(8, 8)
    for x in memory[:32].view(4, 8), memory[1:33].view(4, 8), memory[:64].view(8, 8).t()[::2], memory[:0].view(0, 8):
        torch.testing.assert_close(function(x, w), (x @ w).relu() + x.sum())


@pytest.mark.parametrize("size", [6, 20000])
def test_inputs_are_mutated_in_place(device, size):
    def step(a, b, counter):
        before = a.clone()
        a.copy_(b + counter)
        b[1:].mul_(0.5).add_(before[:-1].sin())
        counter += 1
        return before + a, a

    ours = [torch.randn(size, device=device), torch.randn(2 * size, device=device)[::2], torch.tensor(0, device=device)]
    theirs = copy.deepcopy(ours)
    function = compiled(step, strict=True)[0]
    for _ in range(CALL_COUNT):
        total, alias = function(*ours)
        torch.testing.assert_close([total, *ours], [step(*theirs)[0], *theirs], rtol=1e-4, atol=1e-4)
        assert alias.data_ptr() == ours[0].data_ptr()


def test_interleaved_inputs_that_move_are_both_written(device):
    def step(even, odd):
        even.add_(1).mul_(2)
        odd.sub_(1).mul_(3)

    function, arrays = compiled(step)[0], [torch.zeros(8192, 2, device=device) for _ in range(CALL_COUNT)]
    for array in arrays:
        function(*(array[:, column] for column in range(2)))
    assert torch.stack(arrays).flatten(0, 1).unique(dim=0).tolist() == [[2, -3]]


def test_inputs_that_overlap(device):
    def step(a, b):
        a.mul_(0.5)
        return (a + b).cos()

    ours = torch.randn(12, device=device)
    theirs, function = ours.clone(), compiled(step)[0]
    for _ in range(CALL_COUNT):
        torch.testing.assert_close([function(ours[:8], ours[4:]), ours], [step(theirs[:8], theirs[4:]), theirs])


def test_views_share_memory_and_copies_do_not(device):
    def function(x):
        y = x + 1
        return x[1], y, y.t(), y.clone(), x.clone()

    x = torch.zeros(2, 3, device=device)
    results = compiled(function, strict=True)[0](x)
    x += 5
    results[1].mul_(3)
    assert [each.flatten()[0].item() for each in results] == [5, 3, 3, 1, 0]


def test_batch_norm_keeps_its_running_statistics(device):
    theirs = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4)).to(device, torch.float64)
    ours = copy.deepcopy(theirs)
    function = compiled(ours, strict=True)[0]
    for _ in range(6):
        x = torch.randn(2, 3, 6, 6, device=device, dtype=torch.float64)
        torch.testing.assert_close(function(x), theirs(x))
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


def test_frozen_weights_are_prepared_again_when_they_change(device):
    def network():
        return nn.Sequential(nn.Conv2d(8, 8, 3), nn.BatchNorm2d(8), nn.ReLU()).to(device, torch.float64).eval()

    first, second, x = network(), network(), torch.randn(2, 8, 6, 6, device=device, dtype=torch.float64)
    function, report = compiled(lambda model, x: model(x), freeze=True)
    with torch.no_grad():
        for model in [first] * 5 + [second, first]:
            torch.testing.assert_close(function(model, x), model(x))
        assert len(report.graphs) == 2
        first[1].running_var.mul_(4)
        first[0].weight.neg_()
        torch.testing.assert_close(function(first, x), first(x))
    memory = weakref.ref(second[0].weight.untyped_storage())
    del second
    assert memory() is None


def test_frozen_weights_follow_a_fused_optimiser(device):
    model, x = nn.Linear(64, 64, device=device), torch.randn(32, 64, device=device)
    frozen, optimiser = compiled(model, freeze=True)[0], torch.optim.AdamW(model.parameters(), lr=0.5, fused=True)
    for _ in range(2):
        with torch.no_grad():
            assert relative_error(frozen(x), model(x)) < 1e-5
        model(x).sum().backward()
        optimiser.step()


def test_autocast_chooses_the_types(device):
    model, x = perceptron(device), torch.randn(2, 2, 8, 16, device=device)

    def function(x):
        return F.scaled_dot_product_attention(x, x, model(x))

    exact, ours = function(x), compiled(function, strict=True)[0]
    with torch.autocast(device, torch.bfloat16):
        y = ours(x)
    assert y.dtype == torch.bfloat16
    assert 1e-4 < relative_error(y, exact) < 2e-2
    gradients = (torch.autograd.grad(each.float().square().sum(), model[0].weight)[0] for each in (y, exact))
    assert relative_error(*gradients) < 3e-2


def test_numbers_that_change_between_calls(device):
    def function(x, factor, count):
        return (x * factor + count)[:count]

    x, ours = torch.randn(8, device=device), compiled(function, dynamic=None)[0]
    for arguments in (0.5, 2), (1.5, 3), (-2.0, 5):
        torch.testing.assert_close(ours(x, *arguments), function(x, *arguments))


def test_floor_division_of_floats_by_zero(device):
    a, b = torch.tensor([[2.0, -3.0, 0.0, 7.0], [0.0, 0.0, 0.0, -2.0]], device=device)
    assert_like_eager(lambda a, b: (a // b, a // 0, 5 // b), a, b)


def test_the_seed_decides_dropout(device):
    function = compiled(lambda x: F.dropout(x.exp().sin() + 1), strict=True)[0]
    x, runs = torch.randn(256, device=device), []
    for _ in range(2):
        torch.manual_seed(3)
        runs.append([function(x).tolist() for _ in range(CALL_COUNT)])
    assert runs[0] == runs[1]
    assert len(set(map(tuple, runs[0]))) == CALL_COUNT


def test_checkpointing(device):
    def block(x):
        return F.scaled_dot_product_attention(x.sin(), x, x).exp()

    x = torch.randn(1, 2, 5, 8, device=device, requires_grad=True)
    assert_like_eager(lambda x: checkpoint(block, x, use_reentrant=False), x)


def test_threads_share_a_compiled_model(device):
    model = perceptron(device).requires_grad_(False)
    function, errors = compiled(model)[0], []
    inputs = torch.randn(4, CALL_COUNT, 4, 16, device=device)
    function(inputs[0, 0])

    def work(batches):
        errors.extend(relative_error(function(x), model(x)) for x in batches)

    threads = [threading.Thread(target=work, args=[batches]) for batches in inputs]
    for step in threading.Thread.start, threading.Thread.join:
        for thread in threads:
            step(thread)
    assert len(errors) == 4 * CALL_COUNT
    assert max(errors) < 1e-5


@pytest.mark.gpu
def test_other_threads_may_draw_random_numbers_while_a_model_is_recorded(monkeypatch):
    model, x, drawn = perceptron("cuda").requires_grad_(False), torch.randn(4, 16, device="cuda"), []
    function, pack = compiled(model)[0], Launch.pack

    def draw_and_pack(*arguments):
        with ThreadPoolExecutor() as pool:
            drawn.append(pool.submit(torch.rand, 1, device="cuda").result())
        return pack(*arguments)

    monkeypatch.setattr(Launch, "pack", draw_and_pack)
    for _ in range(CALL_COUNT):
        torch.testing.assert_close(function(x), model(x))
    assert 2 < len(drawn) < CALL_COUNT


@pytest.mark.gpu
@pytest.mark.parametrize("option", ["freeze", "tune"])
def test_the_callers_capture_may_meet_a_new_size(option):
    model, x = perceptron("cuda").requires_grad_(False), torch.zeros(300, 16, device="cuda")
    function = torch.compile(model, backend="opgraph", dynamic=True, options={option: True})
    function(torch.zeros(24, 16, device="cuda"))
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        y = function(x)
    x.normal_()
    graph.replay()
    torch.testing.assert_close(y, model(x))


@pytest.mark.gpu
def test_tf32_follows_pytorch(monkeypatch):
    a, b = torch.randn(2, 512, 512, device="cuda")
    function, exact = compiled(lambda a, b: a @ b)[0], a.double() @ b.double()
    assert relative_error(function(a, b), exact) < 1e-6
    monkeypatch.setattr(torch.backends.cuda.matmul, "allow_tf32", True)
    assert 1e-5 < relative_error(function(a, b), exact) < 1e-3


@pytest.mark.gpu
def test_work_goes_on_the_current_stream():
    model, x = perceptron("cuda").requires_grad_(False), torch.zeros(4, 16, device="cuda")
    function = compiled(model)[0]
    for step in range(CALL_COUNT):
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream() if step % 6 == 0 else torch.cuda.default_stream()):
            torch.cuda._sleep(2_000_000)
            x.normal_()
            torch.testing.assert_close(function(x), model(x))


@pytest.mark.gpu
def test_the_caller_may_capture_a_compiled_model():
    model, x = perceptron("cuda").requires_grad_(False), torch.zeros(4, 16, device="cuda")
    function, graph = compiled(model)[0], torch.cuda.CUDAGraph()
    function(x)
    with torch.cuda.graph(graph):
        y = function(x)
    x.normal_()
    graph.replay()
    torch.testing.assert_close(y, model(x))


@pytest.mark.gpu
def test_tensors_on_both_devices():
    def function(x, scale):
        return (x * scale.exp()).cpu() + 1, torch.where(x > 0, x, torch.tensor(2.0))

    inputs = torch.randn(5, device="cuda"), torch.tensor(0.5)
    ours, report = compiled(function)
    torch.testing.assert_close(ours(*inputs), function(*inputs))
    assert {each.reason for each in report.fallbacks} == {"its tensors are on cpu and cuda:0"}
