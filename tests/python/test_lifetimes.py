"""Code and prepared memory last as long as a stream or a CUDA graph may use them."""

import gc
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import opgraph
from helpers import FLOAT, assert_close

pytestmark = pytest.mark.gpu


@pytest.fixture(autouse=True)
def no_cache():
    """Which would keep the kernels alive."""
    limit = opgraph.cache_info()["limit"]
    opgraph.set_cache_limit(0)
    yield
    opgraph.set_cache_limit(limit)


class Call:
    """A built graph of one output, on buffers that outlive it. It runs on PyTorch's current stream."""

    def __init__(self, declare, *inputs, engines=""):
        self.handle = opgraph.create_handle("cuda")
        self.graph = opgraph.pygraph("", inputs[0].dtype, inputs[0].dtype, FLOAT, handle=self.handle)
        self.graph.set_engines(engines)
        self.pack = {self.graph.tensor_like(x): x for x in inputs}
        result = declare(self.graph, *self.pack).set_output(True)
        self.graph.build([opgraph.heur_mode.A])
        self.y = torch.empty_strided(result.get_dim(), result.get_stride(), dtype=inputs[0].dtype, device="cuda")
        self.pack[result] = self.y
        self.workspace = torch.empty(self.graph.get_workspace_size(), dtype=torch.uint8, device="cuda")

    def __call__(self, **overrides):
        opgraph.set_stream(self.handle, torch.cuda.current_stream().cuda_stream)
        self.graph.execute(self.pack, self.workspace, self.handle, **overrides)

    def drop_graph(self):
        self.graph, self.pack = None, list(self.pack.values())
        gc.collect()


def captured(work):
    cuda_graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(cuda_graph):
        work()
    return cuda_graph


def loop():
    x = torch.randn(512, 512, device="cuda")
    return Call(lambda g, x: g.tanh(x), x), x.double().tanh()


def attention():
    x = torch.randn(2, 2, 256, 64, device="cuda").half()
    call = Call(lambda g, x: g.sdpa(x, x, x, generate_stats=False, attn_scale=0.02)[0], x, engines="cudnn")
    return call, (x.double() @ x.double().mT * 0.02).softmax(3) @ x.double()


def prepared():
    a, w = torch.randn(1, 8, 1024, device="cuda"), torch.randn(1, 1024, 1024, device="cuda")
    call = Call(lambda g, a, w: g.matmul(a, g.tanh(w)), a, w)
    call.graph.prepare({list(call.pack)[1]: w})
    return call, a.double() @ w.double().tanh()


every_kind = pytest.mark.parametrize("make", [loop, attention, prepared])


@every_kind
def test_a_cuda_graph_outlives_the_graph_that_it_was_captured_from(make):
    call, expected = make()
    cuda_graph = captured(call)
    call.drop_graph()
    for other, _ in (prepared(), loop()):  # take the place of what has been freed
        other()
    cuda_graph.replay()
    assert_close(call.y, expected, slack=2)


def test_a_cuda_graph_outlives_the_overrides_that_a_plan_keeps():
    x = torch.randn(512, 256, device="cuda")
    call = Call(lambda g, x: g.softmax(x), x)
    uids = [tensor.get_uid() for tensor in call.pack]

    def run(rows, cols):
        call(override_uids=uids, override_shapes=[[rows, cols]] * 2, override_strides=[[cols, 1]] * 2)

    cuda_graph = captured(lambda: run(4, 4099))
    for rows in range(240, 512):
        run(rows, 256)
    cuda_graph.replay()
    assert_close(call.y.flatten()[: 4 * 4099], x.flatten()[: 4 * 4099].view(4, -1).double().softmax(1).flatten())


@every_kind
def test_a_graph_may_be_dropped_while_its_work_is_queued(make):
    call, expected = make()
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**9)
        call()
    call.drop_graph()
    prepared()
    torch.cuda.synchronize()
    assert_close(call.y, expected, slack=2)


@every_kind
def test_dropping_a_graph_does_not_end_a_capture(make):
    call, _ = make()
    call()
    count = torch.zeros(1, device="cuda")
    captured(lambda: (count.add_(1), call.drop_graph(), count.add_(1))).replay()
    assert count.item() == 2


def test_prepare_refuses_a_stream_that_is_being_captured():
    call, expected = prepared()
    weight = list(call.pack)[1]

    def work():
        call()
        with pytest.raises(RuntimeError, match="call it before the capture"):
            call.graph.prepare({weight: call.pack[weight]}, call.handle)

    captured(work).replay()
    assert_close(call.y, expected, slack=2)


@pytest.mark.parametrize("action", ["prepare", "autotune", "profile"])
def test_a_thread_may_wait_for_its_work_while_another_captures(action):
    call, expected = prepared()
    weight, count = list(call.pack)[1], torch.zeros(1, device="cuda")
    arguments = {
        "prepare": [{weight: call.pack[weight]}],
        "autotune": [call.pack, call.workspace],
        "profile": [call.pack],
    }
    with ThreadPoolExecutor() as pool:
        work = getattr(call.graph, action)
        captured(lambda: (count.add_(1), pool.submit(work, *arguments[action]).result(), count.add_(1))).replay()
    assert count.item() == 2
    call()
    assert_close(call.y, expected, slack=2)


def test_cudnn_runs_on_one_stream_while_another_captures():
    """A grouped convolution forks to streams of cuDNN's own."""
    x, w = torch.randn(4, 96, 28, 28, device="cuda"), torch.randn(96, 24, 3, 3, device="cuda")
    expected = torch.nn.functional.conv2d(x.double(), w.double(), stride=2, padding=1, groups=4)

    def convolve(g, x, w):
        return g.conv_fprop(x, w, [1, 1], [2, 2], [1, 1]).set_stride(expected.stride())

    recorded, direct = (Call(convolve, x, w, engines="cudnn") for _ in range(2))
    direct()
    direct.y.zero_()
    side = torch.cuda.Stream()

    def both():
        recorded()
        with torch.cuda.stream(side):
            direct()

    captured(both).replay()
    torch.cuda.synchronize()
    assert_close(recorded.y, expected)
    assert_close(direct.y, expected)
