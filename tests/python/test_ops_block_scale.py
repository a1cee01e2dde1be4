"""Block-scale quantize and dequantize."""

import pytest
import torch

from block_scales import mx_quantized, spread, tiled, tiled_input
from op_checks import check, inputs, randn
from opgraph import data_type, tensor_reordering

E2M1 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, 0, -0.5, -1, -1.5, -2, -3, -4, -6]).double()
INT4 = torch.tensor([*range(8), *range(-8, 0)]).double()


def buffer(g, tensor, byte_count):
    """Binds an output to plain bytes."""
    g.pack[tensor] = torch.zeros(byte_count, dtype=torch.uint8, device=g.device)
    return g.output(tensor)


@pytest.mark.parametrize(("dims", "axis"), [((2, 5, 96), 2), ((2, 64, 3), 1), ((1, 3, 40), 2)])
def test_quantize_to_mxfp8(g, dims, axis):
    x = randn(*dims)
    data, exponents, _ = mx_quantized(x, axis)
    y, scale = g.block_scale_quantize(*inputs(g, x), 32, axis)
    y.set_data_type(data_type.FP8_E4M3), scale.set_data_type(data_type.FP8_E8M0)
    check(g, {y: data, scale: 2**exponents}, tolerance=0)


def test_quantize_to_nvfp4_rounds_the_scale_up(g):
    x = (randn(1, 40, 32) * torch.logspace(-3.5, 2.5, 40).view(40, 1)).float().double()
    x[0, 0, :16] = 0
    y, scale = g.block_scale_quantize(*inputs(g, x), 16)
    y, scale = buffer(g, y.set_data_type(data_type.FP4_E2M1), 640), g.output(scale, dtype=data_type.FP8_E4M3)
    pairs, scales = g.results(y, scale)

    ladder = torch.arange(127, dtype=torch.uint8).view(torch.float8_e4m3fn).double()
    expected_scales = ladder[torch.searchsorted(ladder, x.view(1, 40, 2, 16).abs().amax(-1) / 6)]
    assert torch.equal(scales.double(), expected_scales)
    exact = (x / spread(expected_scales, 32, 2, 16)).nan_to_num().flatten()
    codes = torch.stack([pairs & 15, pairs >> 4], -1).flatten().long()
    assert torch.equal(E2M1[codes], E2M1[(exact[:, None] - E2M1).abs().argmin(-1)])


@pytest.mark.parametrize("axis", [1, 2])
def test_quantize_writes_tiled_scales(g, axis):
    x = randn(2, 130, 160).movedim(2, axis)
    data, exponents, values = mx_quantized(x, axis)
    expected = tiled((exponents.movedim(axis, 2) + 127).to(torch.uint8)).flatten()
    y, scale = g.block_scale_quantize(*inputs(g, x), 32, axis)
    scale.set_data_type(data_type.FP8_E8M0).set_reordering_type(tensor_reordering.F8_128x4)
    restored = g.block_scale_dequantize(y.set_data_type(data.dtype), scale, [32, 1] if axis == 1 else [32])
    scales, restored = g.results(buffer(g, scale, len(expected)), g.output(restored))
    assert torch.equal(scales, expected)
    assert torch.equal(restored.double(), values)


@pytest.mark.parametrize(("axis", "size"), [(0, 512 * 4), (1, 2 * 256 * 4), (2, 2 * 128 * 8)])
@pytest.mark.parametrize("is_transposed", [False, True])
def test_run_makes_room_for_tiled_scales_whichever_axis_is_blocked(g, axis, size, is_transposed):
    x = randn(2, 130, 3).mT if is_transposed else randn(2, 3, 130)
    y, scale = g.block_scale_quantize(*inputs(g, x), 32, axis)
    y.set_data_type(data_type.FP8_E4M3)
    scale.set_data_type(data_type.FP8_E8M0).set_reordering_type(tensor_reordering.F8_128x4).set_output(True)
    assert g.run(g.pack)[scale].nbytes == size


def test_a_transposing_quantize_puts_the_axis_fastest(g):
    y, scale = g.block_scale_quantize(*inputs(g, randn(2, 64, 8)), 32, 1, True)
    g.validate()
    assert (y.get_stride(), scale.get_dim(), scale.get_stride()) == ([64, 1, 128], [2, 2, 8], [2, 1, 4])


def test_a_matmul_of_tiled_mxfp8_operands(g):
    a_data, a_exponents, a = mx_quantized(randn(2, 130, 160), 2)
    b_data, b_exponents, b = mx_quantized(randn(2, 24, 160).mT, 1)
    left = g.block_scale_dequantize(g.input(a_data), tiled_input(g, a_exponents, -1), [1, 32])
    right = g.block_scale_dequantize(g.input(b_data), tiled_input(g, b_exponents, -2), [32, 1])
    check(g, {g.matmul(left, right): a @ b}, tolerance=1e-4)


@pytest.mark.parametrize(("dtype", "values"), [(data_type.FP4_E2M1, E2M1), (data_type.INT4, INT4)])
def test_dequantize_with_blocks_that_do_not_divide(g, dtype, values):
    codes, scales = torch.randint(16, (1, 10, 12), dtype=torch.uint8), randn(1, 4, 3)
    x = g.tensor(codes.shape, codes.stride(), dtype)
    g.pack[x] = (codes[..., ::2] | codes[..., 1::2] << 4).to(g.device)
    expected = values[codes.long()] * spread(spread(scales, 10, 1, 4), 12, 2, 6)
    check(g, {g.block_scale_dequantize(x, *inputs(g, scales), [4, 6]): expected})


def test_a_lone_block_size_finds_its_axis(g):
    x, scales = randn(2, 8, 5), randn(2, 2, 5)
    check(g, {g.block_scale_dequantize(*inputs(g, x, scales), [4]): x * spread(scales, 8, 1, 4)})
