"""The `Graph` wrapper and the PyTorch operators."""

from functools import partial

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

import opgraph
from opgraph.experimental.ops import moe_grouped_matmul, scaled_dot_product_attention, sdpa
from opgraph.ops import causal_conv1d

TYPES = dict.fromkeys(["io_data_type", "intermediate_data_type", "compute_data_type"], torch.float32)


@pytest.fixture
def operands(device):
    return [torch.randn(1, *dims, device=device) for dims in [(4, 8), (8, 6), (1, 6)]]


def linear(a, b, bias, **settings):
    with opgraph.Graph(**(TYPES | {"handle": "auto"} | settings)) as graph:
        y = graph.add(graph.matmul(a, b), b=bias, name="add").set_output(True).set_name("y").set_uid(9)
    return graph, y


def test_the_wrapper_is_called_by_position(operands):
    a, b, bias = operands
    graph, y = linear(a, b.requires_grad_(), bias, inputs=["matmul.0::0", b, "add::b"], outputs=["add::OUT_0"])
    assert_close(graph(a * 2, b, bias), a * 2 @ b + bias)
    for entry in (y, "y", 9):
        graph.set_io_tuples([bias, b, a], [entry])
        assert_close(graph(bias, b, a), a @ b + bias)
    with pytest.raises(ValueError, match="takes 3 inputs, but 1"):
        graph(a)


def test_the_wrapper_fills_in_a_mapping(operands, handle):
    a, b, bias = operands
    graph, y = linear(a, b, bias, handle=None, workspace_alloc=False)
    mapping = {"matmul.0::0": a, "matmul.0::1": b, "add::b": bias}
    with pytest.raises(RuntimeError, match="handle"):
        graph(mapping)
    assert graph(mapping, handle=handle) is mapping
    assert_close(mapping.pop("add::OUT_0"), a @ b + bias)
    given = torch.empty_like(a @ b)
    workspace = torch.empty(graph.get_workspace_size(), dtype=torch.uint8, device=a.device)
    assert len(graph(mapping | {y: given}, handle=handle, workspace=workspace)) == 4
    assert_close(given, a @ b + bias)
    for bad in ({}, mapping | {"add::b": 1.0}):
        with pytest.raises(RuntimeError, match="::"):
            graph(bad, handle=handle)


def test_a_norms_mask_goes_from_one_wrapper_to_another(device):
    x, dy = torch.randn(2, 4, 16, device=device)
    scale, zero = torch.ones(1, 16, device=device), torch.zeros(1, 1, device=device)
    with opgraph.Graph(handle="auto", **TYPES) as forward:
        y, *results = forward.layernorm(opgraph.norm_forward_phase.TRAINING, x, scale, None, zero)
        results.append(forward.cmp_gt(y, zero).set_data_type(torch.bool))
        forward.set_io_tuples([x, scale, zero], [each.set_output(True) for each in results])
    mean, inv_variance, mask = forward(x, scale, zero)
    operands = [dy, mask, x, scale, mean, inv_variance]
    with opgraph.Graph(handle="auto", **TYPES) as backward:
        dbias = backward.layernorm_backward(backward.mul(dy, mask), *operands[2:])[2]
        backward.set_io_tuples(operands, [dbias.set_output(True)])
    assert_close(backward(*operands), (dy * (x > mean)).sum(0, keepdim=True))


def test_the_wrapper_declares_an_example_once_and_looks_inside_sequences(operands):
    a = operands[0]
    with opgraph.Graph(handle="auto", **TYPES) as graph:
        results = [graph.concatenate([a, graph.neg(graph.neg(a))], 1), graph.exp(a)]
        graph.set_io_tuples(["concatenate.0::0::0"], [each.set_output(True) for each in results])
    assert_close(graph(a), [torch.cat([a, a], 1), a.exp()])


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (["nowhere"], "no tensor for 'nowhere'"),
        (["add::b", "add::b"], "listed 2 times"),
        (["matmul.0::C"], "is virtual"),
        (["matmul.0::0", "matmul.0::1"], "'add::b' is not virtual"),
        ("add::b", "list or a tuple"),
    ],
)
def test_the_wrapper_refuses_a_wrong_order(inputs, message, operands):
    with pytest.raises(ValueError, match=message):
        linear(*operands, inputs=inputs, outputs=["y"])


def test_the_wrapper_refuses_misuse(operands):
    with opgraph.Graph(handle="auto", **TYPES) as graph:
        graph.exp(operands[0], name="twice").set_output(True)
        with pytest.raises(ValueError, match="twice"):
            graph.exp(operands[0], name="twice")
        for misuse in (graph.__enter__, graph, lambda: graph.build_plans()):
            with pytest.raises(RuntimeError):
                misuse()
    with pytest.raises(KeyError), opgraph.Graph():
        raise KeyError


def assert_same_with_gradients(function, reference, inputs, tolerance=1e-4):
    """`reference` gets float64 copies on the CPU."""
    ours = [x.detach().requires_grad_() for x in inputs]
    theirs = [x.detach().double().cpu().requires_grad_() for x in inputs]
    got, want = function(*ours), reference(*theirs)
    weights = torch.randn_like(got)
    got_all = [got, *torch.autograd.grad(got, ours, weights)]
    want_all = [want, *torch.autograd.grad(want, theirs, weights.double().cpu())]
    assert_close([x.double().cpu() for x in got_all], want_all, rtol=tolerance, atol=tolerance)


def conv1d_reference(x, weight, bias=None, activation="identity"):
    y = F.conv1d(F.pad(x, (weight.shape[1] - 1, 0)), weight[:, None], bias, groups=x.shape[1])
    return F.silu(y) if activation == "silu" else y


@pytest.fixture
def conv1d_operands(device):
    return [torch.randn(dims, device=device) for dims in [(2, 5, 19), (5, 4), (5,)]]


@pytest.mark.parametrize(("count", "activation"), [(2, "identity"), (3, "silu")])
def test_causal_conv1d(count, activation, conv1d_operands):
    ours, theirs = (partial(each, activation=activation) for each in (causal_conv1d, conv1d_reference))
    assert_same_with_gradients(ours, theirs, conv1d_operands[:count])


def test_causal_conv1d_on_addresses(conv1d_operands):
    x, weight, bias = inputs = [each.requires_grad_() for each in conv1d_operands]
    y, dy, gradients = torch.empty_like(x), torch.randn_like(x), [torch.zeros_like(each) for each in inputs]
    sizes, expected = (*x.shape, weight.shape[1]), conv1d_reference(x.double(), weight.double(), bias.double(), "silu")
    opgraph.causal_conv1d_forward(0, *(each.data_ptr() for each in (*inputs, y)), *sizes, 0, 1)
    opgraph.causal_conv1d_backward(0, *(each.data_ptr() for each in (*inputs, dy, *gradients)), *sizes, 0, 0, 1)
    assert_close([y, *gradients], [expected.float(), *torch.autograd.grad(expected, inputs, dy.double())])


def test_causal_conv1d_refuses_bad_arguments(conv1d_operands):
    x, weight, bias = conv1d_operands
    for arguments in [
        (x[0], weight),
        (x, weight[1:]),
        (x, weight, bias[1:]),
        (x, weight.to("meta")),
        (x, weight, bias, ""),
    ]:
        with pytest.raises(ValueError, match="causal_conv1d"):
            causal_conv1d(*arguments)
    with pytest.raises(TypeError, match="float16"):
        causal_conv1d(x, weight.half())


def attention_reference(q, k, v, is_visible):
    return F.scaled_dot_product_attention(q, k, v, is_visible, enable_gqa=True)


ROWS, COLS = torch.arange(6)[:, None], torch.arange(9)


@pytest.mark.parametrize(
    ("options", "is_visible"),
    [
        ({}, None),
        ({"is_causal": True}, COLS <= ROWS),
        ({"is_causal": True, "diagonal_alignment": 1, "left_bound": 2}, (COLS <= ROWS + 3) & (COLS > ROWS + 1)),
        ({"seq_len_kv": torch.tensor([9, 4], dtype=torch.int32)}, torch.tensor([9, 4]).view(2, 1, 1, 1) > COLS),
    ],
)
def test_attention(options, is_visible, device):
    q, k, v = (torch.randn(2, *dims, device=device).transpose(1, 2) for dims in [(6, 4, 8), (9, 2, 8), (9, 2, 16)])
    options = {key: value.to(device) if torch.is_tensor(value) else value for key, value in options.items()}
    sdpa._fprop_cache.clear(), sdpa._bprop_cache.clear()
    for _ in range(2):
        ours = partial(scaled_dot_product_attention, enable_gqa=True, **options)
        assert_same_with_gradients(ours, partial(attention_reference, is_visible=is_visible), [q, k, v])
    assert len(sdpa._fprop_cache) == len(sdpa._bprop_cache) == 1


def test_attention_on_packed_sequences(device):
    lengths, starts = (torch.tensor(each, dtype=torch.int32, device=device) for each in ([3, 5], [0, 3, 8]))

    def ours(*packed):
        padded = [F.pad(x, (0, 0, 0, 0, 0, 2)).unflatten(0, (2, 5)).transpose(1, 2) for x in packed]
        offsets = dict.fromkeys(["cumulative_seq_len_q", "cumulative_seq_len_kv"], starts * packed[0].stride(0))
        o = scaled_dot_product_attention(*padded, seq_len_q=lengths, seq_len_kv=lengths, **offsets)
        return o.transpose(1, 2).flatten(0, 1)[:8]

    def reference(*packed):
        is_same_sequence = torch.block_diag(torch.ones(3, 3), torch.ones(5, 5)).bool()
        return attention_reference(*(x.transpose(0, 1) for x in packed), is_same_sequence).transpose(0, 1)

    assert_same_with_gradients(ours, reference, [torch.randn(8, 2, size, device=device) for size in (8, 8, 16)])


def test_attention_refuses_what_it_lacks():
    q, k = torch.ones(1, 4, 2, 8), torch.ones(1, 2, 2, 8)
    for error, word, options in [
        (NotImplementedError, "attn_mask", {"attn_mask": q}),
        (NotImplementedError, "dropout", {"dropout_p": 0.1}),
        (ValueError, "enable_gqa", {}),
    ]:
        with pytest.raises(error, match=word):
            scaled_dot_product_attention(q, k, k, **options)


@pytest.mark.parametrize("mode", ["none", "gather", "scatter"])
def test_moe_grouped_matmul(mode, device):
    slots, experts = torch.randperm(8), torch.tensor([0, 0, 0, 0, 0, 1, 1, 1])
    routing = [each.int().to(device) for each in (torch.tensor([0, 3, 3, 5]), slots // 2, slots % 2)]

    def reference(token, weight):
        rows = token[0, slots // 2] if mode == "gather" else token[0]
        products = torch.einsum("tk,tkn->tn", rows, weight[experts])
        return (products[slots.argsort()] if mode == "scatter" else products)[None]

    def ours(token, weight):
        return moe_grouped_matmul(token, weight, *routing, mode=mode, top_k=2)

    inputs = [torch.randn(dims, device=device) for dims in [(1, 4 if mode == "gather" else 8, 6), (2, 6, 10)]]
    assert_same_with_gradients(ours, reference, inputs)


def test_moe_grouped_matmul_refuses_missing_routing():
    x = torch.ones(1, 1, 1)
    for word, options in [
        ("mode", {"mode": "both"}),
        ("token_index", {"mode": "gather"}),
        ("token_ks", {"mode": "scatter", "token_index": x}),
    ]:
        with pytest.raises(ValueError, match=word):
            moe_grouped_matmul(x, x, x, **options)


def test_the_operators_compile_into_one_graph(conv1d_operands):
    def model(conv1d, attention, x, weight, bias):
        y = conv1d(x, weight, bias, "silu")[:, None]
        return attention(y, y, y, is_causal=True)

    ours = torch.compile(
        partial(model, causal_conv1d, scaled_dot_product_attention), backend="aot_eager", fullgraph=True
    )
    assert_same_with_gradients(ours, partial(model, conv1d_reference, F.scaled_dot_product_attention), conv1d_operands)
