"""Graphs other than attention that libraries of this kind have got wrong, on every engine that takes them."""

import json

import pytest
import torch

import opgraph
from helpers import Harness, assert_close
from rig import Rig, rigs


def floats(values):
    return torch.tensor(values, dtype=torch.float32)


def assert_every_plan_gives(rig, tensor, expected):
    for results in rig.run_every_plan():
        assert results[tensor].tolist() == expected


def test_the_strides_of_unit_axes_mean_nothing(device):
    plan_lists = []
    for a_strides in ([3, 1, 1], [999, 1, 7], [0, 1, 0]):
        plan_lists.append([])
        for rig in rigs(device):
            c = rig.graph.matmul(rig.input(floats([[[1], [2], [3]]]), a_strides), rig.input(floats([[[10, 20]]])))
            assert_every_plan_gives(rig, rig.output(c, [1, 3, 2]), [[[10, 20], [20, 40], [30, 60]]])
            plan_lists[-1] += map(rig.graph.get_plan_name_at_index, range(rig.graph.get_execution_plan_count()))
    assert plan_lists[0] == plan_lists[1] == plan_lists[2]


def difference_as_json(device, name):
    graph = Rig(device).graph
    graph.sub(graph.tensor([2], [1], name=name), graph.tensor([2], [1], name=name)).set_output(True)
    return repr(graph)


@pytest.mark.parametrize("name", ["x", ""])
def test_json_keeps_tensors_of_one_name_apart(device, name):
    graph = Rig(device).graph
    graph.deserialize(difference_as_json(device, name))
    graph.build([opgraph.heur_mode.A])
    (node,) = json.loads(repr(graph))["nodes"]
    a, b, y = int(node["inputs"]["IN_0"]), int(node["inputs"]["IN_1"]), int(node["outputs"]["OUT_0"])
    pack = {a: floats([5, 7]).to(device), b: floats([1, 2]).to(device), y: floats([0, 0]).to(device)}
    graph.execute(pack, torch.empty(graph.get_workspace_size(), dtype=torch.uint8, device=device))
    assert pack[y].tolist() == [4, 5]


def test_json_that_refers_to_a_missing_tensor_is_refused(device):
    description = json.loads(difference_as_json(device, "x"))
    description["nodes"][0]["inputs"]["IN_1"] = "nowhere"
    with pytest.raises((RuntimeError, ValueError, opgraph.cudnnGraphNotSupportedError), match="nowhere"):
        Rig(device).graph.deserialize(json.dumps(description))


def test_two_tensors_may_not_share_a_uid(device):
    graph = Rig(device).graph
    graph.add(graph.tensor([2], [1], name="first", uid=7), graph.tensor([2], [1], name="second", uid=7)).set_output(
        True
    )
    with pytest.raises(RuntimeError, match=r"(?=.*first)(?=.*second)"):
        graph.validate()


def test_one_tensor_may_be_used_twice(device):
    for rig in rigs(device):
        x = rig.input(floats([2, -3]), uid=7)
        assert_every_plan_gives(rig, rig.output(rig.graph.mul(x, x), [2]), [4, 9])


def test_automatic_uids_avoid_the_users(device):
    rig = Rig(device)
    total = rig.graph.add(rig.input(floats([1, 2])), rig.input(floats([10, 20])))
    y = rig.output(rig.graph.sub(total, rig.input(floats([100, 200]), uid=1)), [2])
    assert_every_plan_gives(rig, y, [-89, -178])
    assert len({tensor.get_uid() for tensor in rig.buffers}) == 4


def test_float32_is_not_rounded_to_tf32(device):
    for rig in rigs(device):
        c = rig.graph.matmul(rig.input(torch.full((1, 16, 16), 4097.0)), rig.input(torch.eye(16)[None]))
        assert_every_plan_gives(rig, rig.output(c, [1, 16, 16]), [[[4097] * 16] * 16])


def test_a_float32_convolution_is_not_rounded_to_tf32(device):
    for rig in rigs(device):
        x = rig.input(torch.full((1, 16, 4, 4), 4097.0), [256, 1, 64, 16])
        y = rig.graph.conv_fprop(x, rig.input(torch.eye(16).view(16, 16, 1, 1)), [0, 0], [1, 1], [1, 1])
        assert_every_plan_gives(rig, rig.output(y, [1, 16, 4, 4], strides=[256, 1, 64, 16]), [[[[4097] * 4] * 4] * 16])


def test_padding_may_be_uneven(device):
    for rig in rigs(device):
        x, w = rig.input(torch.ones(1, 1, 4, 4)), rig.input(torch.ones(1, 1, 3, 3))
        y = rig.graph.conv_fprop(x, w, pre_padding=[1, 1], post_padding=[0, 0], stride=[2, 2], dilation=[1, 1])
        assert_every_plan_gives(rig, rig.output(y, [1, 1, 2, 2]), [[[[4, 6], [6, 9]]]])


def test_a_transpose_alone_runs(device):
    for rig in rigs(device):
        y = rig.graph.transpose(rig.input(floats([[1, 2, 3], [4, 5, 6]])), [1, 0])
        assert_every_plan_gives(rig, rig.output(y, [3, 2]), [[1, 4], [2, 5], [3, 6]])


@pytest.mark.parametrize("mode", ["VIEW_ONLY", "LOGICAL"])
def test_a_reshape_alone_runs(device, mode):
    for rig in rigs(device):
        x = rig.input(floats([[1, 2, 3], [4, 5, 6]]))
        y = rig.graph.reshape(x, reshape_mode=getattr(opgraph.reshape_mode, mode))
        assert_every_plan_gives(rig, rig.output(y, [3, 2]), [[1, 2], [3, 4], [5, 6]])


@pytest.mark.parametrize(("rows", "cols", "dtype"), [(4, 2**17, torch.float32), (512, 32000, torch.bfloat16)])
def test_a_scaled_softmax_of_huge_numbers_sums_to_1(device, rows, cols, dtype):
    """Long rows are read twice, and the product must round alike both times."""
    x = torch.full([rows, cols], -1e9, dtype=dtype)
    x[1], x[2, 5] = -2e38, -0.9e9
    g = Harness(device, dtype)
    [y] = g.results(g.output(g.softmax(g.mul(g.input(x), g.input(floats([[1 / 0.7]]))))))
    assert_close(y[:3], (x[:3].double() / 0.7).softmax(1))


def test_a_product_plus_its_negated_maximum_is_0(device):
    g = Harness(device, torch.bfloat16)
    z = g.mul(g.input(torch.full([512, 32000], -1e9, dtype=torch.bfloat16)), g.input(floats([[1 / 0.7]])))
    [y] = g.results(g.output(g.add(z, g.neg(g.reduction(z, opgraph.reduction_mode.MAX).set_dim([512, 1])))))
    assert not y.any()


WRAPPING = {
    "sum": (lambda g, x, y: g.cmp_gt(g.add(x, y), x), lambda x, y: x + y > x),
    "difference": (lambda g, x, y: g.cmp_lt(g.sub(x, y), x), lambda x, y: x - y < x),
    "product": (lambda g, x, y: g.div(g.mul(x, y), y), lambda x, y: torch.div(x * y, y, rounding_mode="trunc")),
    "negative": (lambda g, x, y: g.cmp_eq(g.neg(x), x), lambda x, y: -x == x),
    "magnitude": (lambda g, x, y: g.cmp_lt(g.abs(x), g.sub(y, y)), lambda x, y: x.abs() < 0),
}


@pytest.mark.parametrize("dtype", [torch.int32, torch.int64])
@pytest.mark.parametrize("name", WRAPPING)
def test_what_follows_an_integer_overflow_sees_the_wrapped_value(device, name, dtype):
    x = torch.tensor([torch.iinfo(dtype).min, torch.iinfo(dtype).max, 7, 0], dtype=dtype)
    y = torch.full_like(x, 3)
    declare, compute = WRAPPING[name]
    rig = Rig(device, compute_type=dtype)
    result = rig.output(declare(rig.graph, rig.input(x), rig.input(y)), [4], dtype)
    assert_every_plan_gives(rig, result, compute(x, y).to(dtype).tolist())


def test_the_scales_of_an_fp8_product_may_be_neighbours_in_one_array(device):
    ones, rig = torch.ones(1, 512, 512).to(torch.float8_e4m3fn), Rig(device)
    y = rig.graph.matmul(rig.input(ones), rig.input(ones, [1, 1, 512]))
    for offset, scale in [(1, 0.5), (2, 3.0)]:
        y = rig.graph.mul(y, rig.input(floats([[[scale]]]), offset=offset))
    rig.output(y, ones.shape, torch.bfloat16)
    assert (rig.run()[y] == 768).all()
