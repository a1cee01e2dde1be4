"""Views, concatenation, gather, scatter and padding."""

import pytest
import torch
import torch.nn.functional as F

from op_checks import I32, check, inputs, randn
from opgraph import data_type, reshape_mode, scatter_mode


@pytest.mark.parametrize(
    ("dims", "strides"),
    [([2, 4, 3], [12, 1, 4]), ([6, 4], [4, 1]), ([4, 1, 6], [1, 99, 4]), ([2, 2, 2, 3], [3, 12, 6, 1])],
)
@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1)])
def test_a_view_only_reshape_reads_the_same_memory(g, dims, strides, order):
    x = randn(2, 3, 4).permute(order)
    view = g.reshape(*inputs(g, x)).set_dim(dims).set_stride(strides)
    check(g, {g.output(g.neg(view), dims): -x.as_strided(dims, strides)})


def test_a_logical_reshape_ignores_the_strides(g):
    x = randn(2, 3, 4).permute(2, 0, 1)
    y = g.reshape(*inputs(g, x), reshape_mode=reshape_mode.LOGICAL)
    check(g, {g.output(y, [8, 3], [1, 8]): x.reshape(8, 3)})


def test_a_reshape_swaps_the_axes_of_a_slice(g):
    x = randn(2, 3, 8)
    part = g.slice(*inputs(g, x), [slice(None), slice(None), slice(2, 6)])
    check(g, {g.output(g.neg(g.reshape(part).set_dim([2, 4, 3]).set_stride([24, 1, 8])), [2, 4, 3]): -x[..., 2:6].mT})


@pytest.mark.parametrize("lanes", [4, 32])
def test_vectorised_tensors_count_vectors(g, lanes):
    def in_vectors(x):
        return x.unflatten(1, (-1, lanes)).movedim(2, -1).contiguous()

    def declare(tensor, stored):
        g.pack[tensor] = stored.to(g.device)
        tensor.set_dim(stored.shape[:-1]).set_stride([stride // lanes for stride in stored.stride()[:-1]])
        return tensor.set_vector_count_and_dimension(lanes, 1).set_data_type(stored.dtype)

    x, w = (torch.randint(-2, 3, dims, dtype=torch.int8) for dims in [(2, 64, 5, 4), (32, 64, 3, 3)])
    expected = in_vectors(F.conv2d(x.double(), w.double()).relu().clamp(max=127).to(torch.int8))
    a, b = (declare(g.tensor([1], [1]), in_vectors(each)) for each in (x, w))
    sums = g.conv_fprop(a, b, padding=[0, 0], stride=[1, 1], dilation=[1, 1], compute_data_type=data_type.INT32)
    y = declare(g.relu(sums).set_output(True), torch.full_like(expected, -1))
    g.validate()
    assert (sums.get_dim(), y.get_dim()) == ([2, 32, 3, 2], [2, 32 // lanes, 3, 2])
    assert torch.equal(g.results(y)[0], expected)
    g.pack[y] = g.pack[y].flatten()[:-1]
    with pytest.raises(Exception, match=f"needs {expected.numel()} bytes"):
        g.results(y)


def test_slices_and_transposes(g):
    x = randn(4, 5, 7)
    [a] = inputs(g, x)
    slices = (slice(1, 3), slice(None, None, 2), slice(-5, None, 3))
    part, turned = g.slice(a, slices), g.transpose(a, [2, 0, 1])
    check(
        g,
        {
            part: x[slices],
            turned: x.permute(2, 0, 1),
            g.transpose(g.slice(a, slices), [1, 0, 2]): x[slices].transpose(0, 1),
        },
    )
    assert part.get_stride() == [6, 2, 1]
    assert turned.get_stride() == [1, 35, 7]


def test_a_view_converts_to_its_own_type(g):
    x = randn(3, 4) * 10
    whole = g.transpose(*inputs(g, x), [1, 0]).set_data_type(torch.int8)
    check(g, {g.neg(whole): -x.float().round().T})


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_concatenate_mixed_types(g, axis):
    x, y = randn(2, 3, 4), randn(2, 3, 4, dtype=torch.half)
    a, b = g.input(x.float()), g.input(y.half())
    check(g, {g.concatenate([a, b, g.neg(a), a], axis): torch.cat([x, y, -x, x], axis)})


def test_gather_wraps_negative_indices_and_clamps_the_rest(g):
    table, index = randn(5, 3), torch.tensor([[4], [-1], [-5], [0], [9], [-9]])
    check(g, {g.gather(*inputs(g, table, index)): table[[4, 4, 0, 0, 4, 0]]})


def test_gather_along_the_last_axis(g):
    x, index = randn(2, 3, 6), torch.randint(6, (2, 3, 4), dtype=I32)
    check(g, {g.gather(*inputs(g, x, index), -1): x.gather(-1, index.long())})


def test_scatter_replaces_in_order_and_skips_bad_indices(g):
    x, updates, index = randn(4, 3), randn(5, 3), torch.tensor([[1], [-1], [1], [4], [-5]])
    expected = torch.stack([x[0], updates[2], x[2], updates[1]])
    check(g, {g.scatter(*inputs(g, x, index, updates)): expected})


def test_scatter_adds(g):
    x, updates, index = randn(3, 4), randn(3, 9), torch.randint(4, (3, 9))
    check(g, {g.scatter(*inputs(g, x, index, updates), 1, scatter_mode.ADD): x.scatter_add(1, index, updates)})


def test_pad(g):
    x = randn(2, 3, 4)
    check(g, {g.pad(*inputs(g, x), [0, 1, 2], [1, 0, 3], -2.5): F.pad(x, [2, 3, 1, 0, 0, 1], value=-2.5)})


def test_pad_with_a_value_that_only_the_output_holds(g):
    check(g, {g.pad(*inputs(g, torch.tensor([7], dtype=torch.int8)), [1], [0], 0.5): torch.tensor([0.5, 7])})


def test_pad_keeps_the_sign_of_a_zero_that_its_operand_cannot_hold(g):
    [y] = g.results(g.output(g.pad(*inputs(g, torch.tensor([7], dtype=torch.int8)), [1], [0], -0.0)))
    assert y.tolist() == [0, 7] and y.signbit().tolist() == [True, False]


@pytest.mark.parametrize("is_joined_first", [True, False])
def test_a_stored_scalar_serves_readers_of_different_ranks(g, is_joined_first):
    x, z = randn(3), randn(2, 2, 2, 2)
    (a, b), seven = inputs(g, x, z), g.tensor_scalar(7.0)
    readers = [
        lambda: (g.concatenate([a, seven], 0), F.pad(x, [0, 1], value=7)),
        lambda: (g.add(b, seven), z + 7),
        lambda: (g.mul(a, seven), x * 7),
    ]
    expected = dict(reader() for reader in (readers if is_joined_first else reversed(readers)))
    for result in expected:
        g.output(result)
    g.validate()
    check(g, expected)
