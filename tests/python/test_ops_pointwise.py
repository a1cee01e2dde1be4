"""Pointwise modes, conversions, reductions and softmax."""

import math

import pytest
import torch
import torch.nn.functional as F

from op_checks import F32, I32, INF, NAN, check, column, gradients, inputs, randn, run_overridden
from opgraph import data_type, pointwise_mode, reduction_mode, scalar_type

UNARY = ["abs", "ceil", "cos", "erf", "exp", "floor", "log", "neg", "reciprocal", "rsqrt", "sin", "sqrt", "tan"]
BINARY = {
    "add": torch.add,
    "sub": torch.sub,
    "mul": torch.mul,
    "max": torch.maximum,
    "min": torch.minimum,
    "mod": torch.fmod,
    "add_square": lambda a, b: a + b * b,
    "cmp_eq": torch.eq,
    "cmp_neq": torch.ne,
    "cmp_gt": torch.gt,
    "cmp_ge": torch.ge,
    "cmp_lt": torch.lt,
    "cmp_le": torch.le,
    "logical_and": torch.logical_and,
    "logical_or": torch.logical_or,
}
ACTIVATIONS = [
    ("relu", {}, F.relu),
    ("relu", {"lower_clip": -0.5, "upper_clip": 1.5}, lambda x: x.clamp(-0.5, 1.5)),
    ("leaky_relu", {"negative_slope": 0.25}, lambda x: F.leaky_relu(x, 0.25)),
    ("tanh", {}, torch.tanh),
    ("sigmoid", {}, torch.sigmoid),
    ("elu", {}, F.elu),
    ("elu", {"alpha": 0.5}, lambda x: F.elu(x, 0.5)),
    ("gelu", {}, F.gelu),
    ("gelu_approx_tanh", {}, lambda x: F.gelu(x, approximate="tanh")),
    ("softplus", {}, F.softplus),
    ("softplus", {"beta": 2.0}, lambda x: F.softplus(x, 2.0)),
    ("swish", {}, F.silu),
    ("swish", {"swish_beta": 1.5}, lambda x: x * torch.sigmoid(1.5 * x)),
]
REDUCTIONS = {
    "ADD": lambda x: x.sum(-1),
    "MUL": lambda x: x.prod(-1),
    "MIN": lambda x: x.amin(-1),
    "MAX": lambda x: x.amax(-1),
    "AMAX": lambda x: x.abs().amax(-1),
    "AVG": lambda x: x.mean(-1),
    "NORM1": lambda x: x.abs().sum(-1),
    "NORM2": lambda x: x.norm(dim=-1),
    "MUL_NO_ZEROS": lambda x: x.where(x != 0, 1).prod(-1),
}


def test_a_mode_needs_no_method_of_its_own(g):
    x = randn(3, 5)
    check(g, {g.output(g.pointwise(pointwise_mode.ELU_FWD, *inputs(g, x), elu_alpha=0.5)): F.elu(x, 0.5)})
    with pytest.raises(TypeError, match="pointwise: mode must be of type pointwise_mode"):
        g.pointwise("ABS")


def test_unary_modes(g):
    x = torch.cat([randn(60), torch.tensor([0.0, INF, -INF, NAN])])
    [a] = inputs(g, x)
    expected = {getattr(g, name)(a, name=name): getattr(torch, name)(x) for name in UNARY}
    check(g, expected | {g.identity(a): x, g.logical_not(a): x == 0})


def test_binary_modes_broadcast(g):
    x, y = (randn(3, 1, 7) * 2).round(), (randn(5, 1) * 2).round() / 2
    a, b = inputs(g, x, y)
    expected = {getattr(g, name)(a, b, name=name): function(x, y) for name, function in BINARY.items()}
    check(g, expected | {g.div(a, b): x / y, g.pow(a, b): x**y, g.binary_select(a, b, a): x.where(x != 0, y)})


def test_integer_arithmetic_is_exact_and_truncates(g):
    x, y = torch.tensor([7, -7, 7, -7, 0, 2**53 + 1]), torch.tensor([2, 2, -2, -2, 5, 3])
    a, b = inputs(g, x, y)
    exact = BINARY | {"div": lambda a, b: a.div(b, rounding_mode="trunc")}
    check(g, {getattr(g, name)(a, b, data_type.INT64, name): function(x, y) for name, function in exact.items()})


def test_a_boolean_compute_type_leaves_the_operands_as_they_are(g):
    x, y = torch.tensor([2**24 + 1, 2, 3], dtype=I32), torch.tensor([2**24, 5, 3], dtype=I32)
    check(g, {g.cmp_gt(*inputs(g, x, y), data_type.BOOLEAN): x > y})


def test_a_mode_with_no_integer_form_computes_in_float(g):
    [x] = inputs(g, torch.tensor([1, 2, 4], dtype=I32))
    check(g, {g.reciprocal(x, data_type.INT32): torch.tensor([1, 0.5, 0.25])})


@pytest.mark.parametrize(("name", "options", "function"), ACTIVATIONS)
def test_activations_and_their_gradients(g, name, options, function):
    x, dy = torch.cat([randn(90) * 3, torch.tensor([-80.0, 80.0])]).float().double(), randn(92)
    a, b = inputs(g, x, dy)
    forward, backward = getattr(g, name)(a, **options), getattr(g, f"{name}_backward")(b, a, **options)
    check(g, {forward: function(x), backward: gradients(function, dy, x)[0]})


def test_hard_activations(g):
    x = randn(50) * 4
    [a] = inputs(g, x)
    check(g, {g.hard_sigmoid(a): F.hardsigmoid(x), g.hard_swish(a): F.hardswish(x)})


def test_gen_index_takes_only_the_shape(g):
    [x] = inputs(g, torch.full((2, 3, 4), NAN))
    rows, cols = torch.arange(3, dtype=I32).view(3, 1), torch.arange(4.0)
    check(g, {g.gen_index(x, 1): rows.expand(2, 3, 4), g.gen_index(x, -1): cols.expand(2, 3, 4)})


def test_scalars_may_have_any_rank(g):
    x = randn(2, 3)
    scaled = g.mul(g.by_value(3.0, rank=5), *inputs(g, x))
    check(g, {g.add(scaled, g.tensor_scalar(0.5, scalar_type.COMPILE_TIME_CONST)): 3 * x + 0.5})


def test_an_output_may_be_larger_than_the_operands(g):
    x = randn(1, 3)
    check(g, {g.output(g.neg(*inputs(g, x)), [2, 4, 3]): -x.expand(2, 4, 3)})


@pytest.mark.parametrize("mode", REDUCTIONS)
def test_reductions(g, mode):
    x = randn(3, 4, 5)
    x[1, 2, 3] = 0
    [a] = inputs(g, x)
    expected = {}
    for dims, axes in (([3, 4, 1], [2]), ([1, 4, 1], [0, 2]), ([1, 1, 1], [0, 1, 2])):
        rows = x.movedim(axes, list(range(3 - len(axes), 3))).reshape(math.prod(dims), -1)
        expected[g.output(g.reduction(a, getattr(reduction_mode, mode)), dims)] = REDUCTIONS[mode](rows).view(dims)
    check(g, expected)


@pytest.mark.parametrize("mode", ["ADD", "MAX", "AVG", "MUL"])
def test_a_reduction_over_groups_of_rows(g, mode):
    x = randn(1, 9, 4)
    a, offsets = inputs(g, x, column([0, 2, 7]))
    expected = torch.stack([REDUCTIONS[mode](rows.mT) for rows in x.split([2, 5, 2], 1)])
    check(g, {g.reduction(a, getattr(reduction_mode, mode), group_offset=offsets): expected})


def test_a_reduction_over_groups_follows_overrides(g):
    a, offsets = g.tensor([1, 8, 4], [32, 4, 1]), g.tensor([2, 1, 1], [1, 1, 1], I32)
    y = g.output(g.neg(g.reduction(a, reduction_mode.ADD, group_offset=offsets)), [2, 1, 4])
    x = randn(1, 6, 5).float()
    pack = {a: x, offsets: column([0, 1, 4]), y: torch.zeros(3, 1, 5)}
    torch.testing.assert_close(
        run_overridden(g, pack)[y], -torch.stack([rows.sum(1) for rows in x.split([1, 3, 2], 1)])
    )


def test_32_bit_arithmetic_wraps_round(g):
    x = torch.tensor([[2**31 - 1, 65536, -(2**31), 2**31 - 3]], dtype=I32)
    a, b = inputs(g, x, x.mT)
    whole = {"compute_data_type": data_type.INT32}
    total = g.reduction(a, reduction_mode.ADD, **whole).set_dim([1, 1])
    expected = {g.add(a, a, **whole): x + x, g.mul(a, a, **whole): x * x, g.matmul(a, b, **whole): x @ x.mT}
    check(g, expected | {total: x.sum(1, keepdim=True).int()})


def test_softmax(g):
    x, sink = randn(3, 5, 7) * 30, randn(3, 1, 1) * 30
    x, sink = x.to(F32).double(), sink.to(F32).double()
    a, b = inputs(g, x, sink)
    with_sink = torch.cat([x, sink.expand(3, 5, 1)], -1).softmax(-1)[..., :-1]
    check(g, {g.softmax(a): x.softmax(-1), g.softmax(a, 1): x.softmax(1), g.softmax(a, sink=b): with_sink})
