"""The kernels that layers of real networks get on an H100. Planning needs no device; the shared cases check numbers."""

import math
import re

import pytest

import opgraph

BFLOAT16, FLOAT = opgraph.data_type.BFLOAT16, opgraph.data_type.FLOAT

pytestmark = pytest.mark.skipif(
    opgraph.versions().get("nvrtc", "missing").startswith("missing"), reason="needs the GPU engines"
)


@pytest.fixture
def g():
    return opgraph.pygraph("", BFLOAT16, BFLOAT16, FLOAT, sm_version=90)


def row_major(dims):
    return [math.prod(dims[axis + 1 :]) for axis in range(len(dims))]


def channels_last(dims):
    _, c, h, w = dims
    return [h * w * c, 1, w * c, c]


def image(g, *dims):
    return g.tensor(dims, channels_last(dims))


def convolve(g, x, *dims):
    return g.conv_fprop(x, image(g, *dims), [dims[2] // 2] * 2, [1, 1], [1, 1])


def kernels(g):
    """The label and the nodes of each."""
    g.validate()
    g.build_operation_graph()
    g.create_execution_plans([opgraph.heur_mode.A])
    return re.findall(r"kernel \d+: (.*)\n +nodes: (.*)", g.explain())


def test_a_convolution_writes_channels_first_itself(g):
    dims = [128, 128, 28, 28]
    y = g.relu(convolve(g, g.tensor(dims, row_major(dims)), 128, 128, 3, 3))
    y.set_output(True).set_stride(row_major(dims))
    copy, (label, nodes) = kernels(g)
    assert "loop" in copy[0]
    assert "Hopper" in label and "relu" in nodes


@pytest.mark.parametrize(("mode", "dims"), [("ADD", [1, 1, 4096]), ("AMAX", [1, 1, 1])])
def test_a_reduction_joins_the_product_before_it(g, mode, dims):
    y = g.relu(g.matmul(g.tensor([1, 8192, 1024], [1, 1024, 1]), g.tensor([1, 1024, 4096], [1, 4096, 1])))
    y.set_output(True)
    g.reduction(y, mode=getattr(opgraph.reduction_mode, mode)).set_output(True).set_dim(dims).set_data_type(FLOAT)
    [(label, _)] = kernels(g)
    assert "Hopper" in label


def test_a_scale_that_is_computed_does_not_end_the_epilogue(g):
    y = convolve(g, image(g, 64, 32, 56, 56), 256, 32, 1, 1)
    g.relu(g.mul(y, g.rsqrt(image(g, 1, 256, 1, 1)))).set_output(True)
    _, (_, nodes) = kernels(g)
    assert "matmul" in nodes and "relu" in nodes


def test_pooling_makes_no_padded_copy(g):
    y, _ = g.resample(
        image(g, 64, 64, 112, 112),
        opgraph.resample_mode.MAXPOOL,
        window=[3, 3],
        stride=[2, 2],
        pre_padding=[1, 1],
        post_padding=[1, 1],
    )
    y.set_output(True)
    assert len(kernels(g)) == 1


def test_convolutions_around_a_concatenation_keep_their_tensor_cores(g):
    skip = g.relu(convolve(g, image(g, 8, 32, 64, 64), 32, 32, 3, 3))
    joined = g.concatenate([skip, g.relu(convolve(g, skip, 32, 32, 3, 3))], axis=1)
    convolve(g, joined, 32, 64, 3, 3).set_output(True)
    assert [label for label, _ in kernels(g) if "without tensor cores" in label] == []


def test_the_gradient_of_an_odd_vocabulary_needs_no_padded_copy(g):
    logits = g.tensor([1, 4096, 30522], [1, 30522, 1])
    gradient = g.exp(logits)
    g.matmul(gradient, g.tensor([1, 30522, 768], [1, 768, 1])).set_output(True)
    g.matmul(g.transpose(gradient, [0, 2, 1]), g.tensor([1, 4096, 768], [1, 768, 1])).set_output(True)
    assert len(kernels(g)) == 3
    assert float(re.search(r"kernels, ([\d.]+) us", g.explain())[1]) < 800


def test_a_strided_1x1_convolution_is_not_cut_into_tiny_products(g):
    g.conv_fprop(image(g, 64, 1024, 14, 14), image(g, 2048, 1024, 1, 1), [0, 0], [2, 2], [1, 1]).set_output(True)
    assert all("cublaslt" not in label for label, _ in kernels(g))


def test_a_product_that_stores_bits_is_built_as_it_was_planned(g):
    """Tiles of 16 columns would suit these sizes, but would store half a byte at a time."""
    y = g.matmul(g.tensor([1, 128, 4096], [1, 4096, 1]), g.tensor([1, 4096, 64], [1, 1, 4096]))
    g.cmp_gt(y, g.tensor([1, 1, 64], [1, 1, 1])).set_output(True).set_data_type(opgraph.data_type.BIT)
    g.set_engines("nvrtc")
    kernels(g)
    for index in range(g.get_execution_plan_count()):
        planned = re.findall(r"kernel \d+: .*", g.explain(index))
        g.build_plan_at_index(index)
        assert re.findall(r"kernel \d+: .*", g.explain(index)) == planned
