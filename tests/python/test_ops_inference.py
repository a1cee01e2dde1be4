"""The dims, strides and types that `validate` fills in, and what it refuses."""

import json
import re

import pytest

import opgraph
from helpers import Harness, strides_of
from opgraph import data_type, norm_forward_phase, reduction_mode, resample_mode, tensor_reordering

TRAINING = norm_forward_phase.TRAINING
WINDOW = {"padding": [0, 0], "stride": [1, 1], "dilation": [1, 1]}
INT32 = data_type.INT32


class Declarations(Harness):
    def __init__(self, **settings):
        super().__init__("cpu", **settings)

    def t(self, *dims, name="", stride=None, **options):
        return self.tensor(dims, stride or strides_of(dims), name=name, **options)

    def attention(self, q=(2, 4, 3, 8), k=(2, 2, 5, 8), v=(2, 2, 5, 6), **options):
        operands = (x if isinstance(x, opgraph.tensor) else self.t(*x) for x in (q, k, v))
        return self.sdpa(*operands, generate_stats=True, **options)


LAYOUTS = {
    "pointwise takes its operand's strides": (
        lambda g: g.add(g.t(3, 1), g.t(2, 3, 4, stride=[1, 16, 2])),
        [2, 3, 4],
        [1, 16, 2],
    ),
    "unless they repeat": (lambda g: g.neg(g.t(2, 3, stride=[0, 1])), [2, 3], [3, 1]),
    "a reduction is channels-last": (
        lambda g: g.reduction(g.t(2, 3, 4), reduction_mode.ADD).set_dim([2, 3, 1]),
        [2, 3, 1],
        [3, 1, 3],
    ),
    "a reshape is channels-last": (lambda g: g.reshape(g.t(24)).set_dim([2, 3, 4]), [2, 3, 4], [12, 1, 3]),
    "a virtual slice keeps its gaps": (lambda g: g.slice(g.t(4, 9), [slice(1, 3), slice(0, 9, 2)]), [2, 5], [9, 2]),
    "concatenation follows its first part": (
        lambda g: g.concatenate([g.t(2, 3, stride=[1, 2]), g.t(4, 3)], 0),
        [6, 3],
        [1, 6],
    ),
    "a matmul is row-major": (lambda g: g.matmul(g.t(2, 3, 4, stride=[12, 1, 3]), g.t(1, 4, 5)), [2, 3, 5], [15, 5, 1]),
    "a convolution is channels-last": (
        lambda g: g.conv_fprop(g.t(2, 4, 5, 6), g.t(8, 2, 3, 3), **WINDOW),
        [2, 8, 3, 4],
        [96, 1, 32, 8],
    ),
    "a layer norm's statistics follow X": (
        lambda g: g.layernorm(TRAINING, g.t(2, 3, 4), g.t(1, 1, 4), None, g.t(1))[1],
        [2, 3, 1],
        [3, 1, 1],
    ),
    "attention follows Q": (
        lambda g: g.attention(q=g.t(2, 4, 3, 8, stride=[96, 8, 32, 1]))[0],
        [2, 4, 3, 6],
        [72, 6, 24, 1],
    ),
    "attention's statistics are row-major": (lambda g: g.attention()[1], [2, 4, 3, 1], [12, 3, 1, 1]),
    "the experts' gradient has k fastest": (
        lambda g: g.moe_grouped_matmul_bwd(g.t(1, 9, 5), g.t(1, 9, 4), g.t(3, 1, 1, data_type=INT32)),
        [3, 4, 5],
        [20, 1, 4],
    ),
}


@pytest.mark.parametrize("rule", LAYOUTS)
def test_inferred_layouts(rule):
    declare, dims, strides = LAYOUTS[rule]
    g = Declarations()
    result = declare(g)
    for _ in range(2):
        g.validate()
        assert (result.get_dim(), result.get_stride()) == (dims, strides)


def test_types_come_from_the_graph_and_not_from_the_operands():
    g = Declarations(io_data_type=data_type.HALF, intermediate_data_type=data_type.BFLOAT16)
    x = g.t(4)
    test = g.cmp_gt(x, g.t(4, data_type=INT32))
    y = g.output(g.neg(test))
    g.validate()
    assert [each.get_data_type() for each in (x, test, y)] == [data_type.HALF, data_type.BFLOAT16, data_type.HALF]


def ragged(g, *dims):
    return g.t(*dims, name="packed", ragged_offset=g.t(3, data_type=INT32))


UNSUPPORTED = opgraph.cudnnGraphNotSupportedError
REFUSALS = [
    (lambda g: g.tensor([], [], name="x"), ValueError, 'tensor "x" is an input, but its dims are not set'),
    (
        lambda g: g.tensor([2, 3], [1], name="x"),
        ValueError,
        'tensor "x" has dims [2, 3] but strides [1]; they need one rank',
    ),
    (
        lambda g: g.t(2, name="x", stride=[-1]),
        RuntimeError,
        'tensor "x" has dims [2] and strides [-1]; none may be negative',
    ),
    (lambda g: g.t(*[1] * 17, name="x"), RuntimeError, 'tensor "x" has rank 17; the most is 16'),
    (lambda g: g.t(2**40, 2**40, name="x"), RuntimeError, "is too large to address"),
    (lambda g: g.add(g.t(2**40, 1), g.t(2**40)), RuntimeError, "is too large to address"),
    (
        lambda g: g.t(2, name="x").set_alignment(12),
        RuntimeError,
        'tensor "x" has alignment 12; it needs a power of two',
    ),
    (
        lambda g: g.t(2, name="x", is_pass_by_value=True),
        RuntimeError,
        "is passed by value but has dims [2]; it needs one element",
    ),
    (
        lambda g: (g.t(2, name="x", uid=7), g.t(2, name="y", uid=7)),
        RuntimeError,
        'tensor "y" has uid 7, which tensor "x" has already',
    ),
    (
        lambda g: g.neg(g.t(2, name="x", is_virtual=True)),
        RuntimeError,
        'tensor "x" [2] is read, but no earlier node makes it',
    ),
    (
        lambda g: g.output(g.neg(g.t(2, 3), name="n"), strides=[1, 1]),
        RuntimeError,
        'pointwise "n": output "n::OUT_0" [2, 3] has strides [1, 1], with which it overlaps itself',
    ),
    (lambda g: g.neg(g.t(2, data_type=data_type.INT8x4)), UNSUPPORTED, "has type INT8x4, which the op does not take"),
    (
        lambda g: g.neg(g.t(2).set_vector_count_and_dimension(4, 1)),
        RuntimeError,
        "a positive count and one of its axes",
    ),
    (lambda g: g.neg(g.t(2, reordering_type=tensor_reordering.INT8x32)), UNSUPPORTED, "which is private to cuDNN"),
    (lambda g: g.neg(ragged(g, 2, 3)), UNSUPPORTED, 'tensor "packed" [2, 3] is ragged; only'),
    (
        lambda g: g.neg(g.t(2, reordering_type=tensor_reordering.F8_128x4)),
        UNSUPPORTED,
        "has the layout F8_128x4; only block scales may",
    ),
    (
        lambda g: g.add(g.t(2, 3), g.t(4, name="y")),
        ValueError,
        'IN_1 "y" [4] does not broadcast against the other operands\' [2, 3]',
    ),
    (lambda g: g.neg(g.t(2, 3)).set_dim([3]), ValueError, "cannot hold the operands' dims [2, 3]"),
    (lambda g: g.gen_index(g.t(2, 3, name="x"), 2), RuntimeError, 'IN_0 "x" [2, 3] has no axis 2'),
    (lambda g: g.reduction(g.t(4), reduction_mode.NOT_SET), ValueError, "the attribute mode is not set"),
    (
        lambda g: g.reduction(g.t(4, name="x"), reduction_mode.ADD).set_dim([2]),
        ValueError,
        '[2] must be 1 or that of X "x" [4]',
    ),
    (lambda g: g.reshape(g.t(6)), ValueError, "has no dims; set them on it or on the attributes"),
    (lambda g: g.reshape(g.t(6, name="x")).set_dim([4]), ValueError, 'X "x" [6] has 6 elements but Y'),
    (lambda g: g.transpose(g.t(2, 3), [1, 1]), RuntimeError, "the permutation [1, 1] must list each axis"),
    (lambda g: g.slice(g.t(4), [slice(None, None, -1)]), RuntimeError, "the steps [-1] must be positive"),
    (
        lambda g: g.concatenate([g.t(2, 3, name="x"), g.t(2, 4, name="y")], 0),
        ValueError,
        'input "y" [2, 4] and input "x" [2, 3] may differ only on axis 0',
    ),
    (
        lambda g: g.gather(g.t(4), g.t(2, name="i")),
        RuntimeError,
        'INDEX "i" [2] has type FLOAT; it needs an integer type',
    ),
    (lambda g: g.gather(g.t(0), g.t(2, data_type=INT32)), ValueError, "has nothing to gather on axis 0"),
    (
        lambda g: g.scatter(g.t(4, 3), g.t(2, 1, data_type=INT32), g.t(5, 3, name="u")),
        ValueError,
        'UPDATES "u" [5, 3] must broadcast to [2, 3]',
    ),
    (lambda g: g.pad(g.t(4), [-1], [0]), RuntimeError, "pre_padding [-1] needs an entry of 0 or more for each axis"),
    (
        lambda g: g.matmul(g.t(8, 4, name="x"), g.t(5, 2, name="w"), name="proj"),
        ValueError,
        'matmul "proj": A "x" [8, 4] has k = 4 but B "w" [5, 2] has k = 5; they must be equal',
    ),
    (lambda g: g.matmul(g.t(2, 3, 4), g.t(3, 4, 5)), ValueError, "must be equal or 1"),
    (lambda g: g.matmul(g.t(4, name="x"), g.t(4, 5)), ValueError, 'A "x" [4] has rank 1; it needs rank 2 to 16'),
    (lambda g: g.conv_fprop(g.t(1, 4, 5, 5), g.t(2, 4, 3, 3)), ValueError, "the attribute pre_padding is not set"),
    (
        lambda g: g.conv_fprop(g.t(1, 4, 5, 5), g.t(2, 3, 3, 3), **WINDOW),
        ValueError,
        "has 4 channels, which must be a multiple of the 3",
    ),
    (
        lambda g: g.conv_fprop(g.t(1, 4, 5, 5), g.t(3, 2, 3, 3), **WINDOW),
        ValueError,
        "has 3 filters, which must be a multiple of the 2 groups",
    ),
    (
        lambda g: g.conv_fprop(g.t(1, 4, 5, 2), g.t(2, 4, 3, 3), **WINDOW),
        ValueError,
        "does not fit in the padded X [1, 4, 5, 2] on axis 3",
    ),
    (
        lambda g: g.conv_fprop(g.t(1, 4, 5, 5), g.t(2, 4, 3, 3), [0, 0], [0, 1], [1, 1]),
        RuntimeError,
        "stride [0, 1] needs 2 entries, each 1 or more",
    ),
    (
        lambda g: g.conv_dgrad(g.t(1, 2, 3, 3), g.t(2, 4, 3, 3), **WINDOW),
        ValueError,
        "has no dims; they cannot be inferred, so set them",
    ),
    (
        lambda g: g.conv_dgrad(g.t(1, 2, 3, 3), g.t(2, 4, 3, 3), **WINDOW).set_dim([1, 4, 6, 6]),
        ValueError,
        "DY [1, 2, 3, 3] must have dims [1, 2, 4, 4]",
    ),
    (
        lambda g: g.layernorm(TRAINING, g.t(2, 4), g.t(3), None, g.t(1)),
        ValueError,
        "SCALE [3] must broadcast to [2, 4]",
    ),
    (lambda g: g.layernorm(TRAINING, g.t(2, 4), g.t(4), None, g.t(2)), ValueError, "EPSILON [2] must have dims [1]"),
    (
        lambda g: g.group_norm(TRAINING, g.t(2, 6, 3), None, None, g.t(1), 4),
        RuntimeError,
        "group_count is 4, which must divide the 6 channels",
    ),
    (
        lambda g: g.instancenorm_backward(g.t(2, 3, 4), g.t(2, 3, 4), g.t(3)),
        ValueError,
        "it needs the saved MEAN and INV_VARIANCE, or EPSILON",
    ),
    (
        lambda g: g.resample(g.t(1, 1, 4), resample_mode.MAXPOOL, [5], [1]),
        ValueError,
        "the window of 5 does not fit in the padded X [1, 1, 4] on axis 2",
    ),
    (
        lambda g: g.rng(1, dim=[4], bernoulli_probability=1.5),
        RuntimeError,
        "the probability is 1.5; it must be from 0 to 1",
    ),
    (
        lambda g: g.block_scale_dequantize(g.t(2, 70), g.t(2, 2), [32]),
        ValueError,
        "scale [2, 2] must have dims [2, 3] or larger",
    ),
    (
        lambda g: g.rope(g.t(1, 1, 4, 5), g.t(4, 1, 1, 5)),
        RuntimeError,
        "it rotates 5 features of INPUT [1, 1, 4, 5]; that must be even",
    ),
    (lambda g: g.attention(q=(4, 3, 8)), ValueError, "Q [4, 3, 8] has rank 3; it needs rank 4"),
    (
        lambda g: g.attention(k=(2, 3, 5, 8)),
        UNSUPPORTED,
        "has 4 heads, which must be a multiple of the 3 of K [2, 3, 5, 8]",
    ),
    (lambda g: g.attention(v=(2, 2, 6, 6)), ValueError, "V [2, 2, 6, 6] must have dims [2, 2, 5, 6]"),
    (lambda g: g.attention(bias=g.t(3, 4)), ValueError, "Bias [3, 4] must broadcast to [2, 4, 3, 5]"),
    (lambda g: g.attention(use_padding_mask=True), ValueError, "the padding mask needs sequence lengths"),
    (lambda g: g.attention(diagonal_band_right_bound=-1), RuntimeError, "the right bound is -1; it must be 0 or more"),
    (
        lambda g: g.attention(dropout=(1.0, g.t(1), g.t(1))),
        ValueError,
        "the dropout probability is 1; it must be at least 0 and less than 1",
    ),
    (
        lambda g: g.attention(q=ragged(g, 2, 4, 3, 8)),
        UNSUPPORTED,
        'Q "packed" [2, 4, 3, 8] is ragged, so it needs SEQ_LEN_Q',
    ),
    (
        lambda g: g.attention(v=(9, 2, 2, 6), paged_attention_v_table=g.t(2, 1, 2, 1, data_type=INT32)),
        ValueError,
        "and the pages of V [9, 2, 2, 6] do not hold 5 keys",
    ),
]


@pytest.mark.parametrize(("declare", "error", "message"), REFUSALS, ids=[message for _, _, message in REFUSALS])
def test_refusals(declare, error, message):
    g = Declarations()
    declare(g)
    with pytest.raises(error, match=re.escape(message)):
        g.validate()


def test_a_score_modifier_must_be_pointwise():
    g = Declarations()
    g.output(g.attention(score_mod=lambda inner, score: inner.softmax(score))[0])
    with pytest.raises(UNSUPPORTED, match=r"its score modifier holds softmax.*, but may hold only pointwise nodes"):
        g.build()


@pytest.mark.parametrize(
    ("edit", "error", "message"),
    [
        ({"tag": "RANDOM", "inputs": {}}, UNSUPPORTED, "the op is internal to opgraph and cannot be declared"),
        ({"tag": "BROADCAST", "inputs": {"X": 1}}, ValueError, "has no dims"),
        ({"tag": "SOFTMAX", "inputs": {}}, ValueError, "X is not given"),
        ({"tag": "SOFTMAX", "inputs": {"X": 2}}, RuntimeError, "is read, but no earlier node makes it"),
    ],
)
def test_refusals_that_only_json_can_reach(edit, error, message):
    g = Declarations()
    g.softmax(g.t(4, uid=1)).set_uid(2)
    description = json.loads(repr(g)) | {"nodes": [{"outputs": {"Y": 2}} | edit]}
    g = Declarations()
    g.deserialize(json.dumps(description))
    with pytest.raises(error, match=message):
        g.validate()
