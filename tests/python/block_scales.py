"""Block scaling, written from the formats' definitions."""

import torch

from opgraph import data_type, tensor_reordering


def tiled(scales):
    """The bytes of [..., m, k] scales in the layout F8_128x4, as [batch, tiles of m, the rest]."""
    m_size, k_size = scales.shape[-2:]
    m_tiles, k_tiles = -(-m_size // 128), -(-k_size // 4)
    m, k = torch.arange(m_size)[:, None], torch.arange(k_size)
    places = (m // 128 * k_tiles + k // 4) * 512 + m % 32 * 16 + m % 128 // 32 * 4 + k % 4
    matrices = scales.reshape(-1, m_size * k_size)
    result = torch.zeros(len(matrices), m_tiles * k_tiles * 512, dtype=torch.uint8)
    result[:, places.flatten()] = matrices
    return result.view(len(matrices), m_tiles, -1)


def tiled_input(g, exponents, axis, has_outer_tiles=False):
    """Declares E8M0 scales, with padded dims, whose blocks run along `axis` (-1 or -2)."""
    matrices = exponents.movedim(axis, -1)
    padded = [*matrices.shape[:-2], -(-matrices.shape[-2] // 128) * 128, -(-matrices.shape[-1] // 4) * 4]
    layout = torch.empty(padded).movedim(-1, axis)
    tensor = g.tensor(layout.shape, layout.stride(), data_type.FP8_E8M0, reordering_type=tensor_reordering.F8_128x4)
    tiles = tiled((matrices + 127).to(torch.uint8))
    g.pack[tensor] = (tiles.transpose(0, 1) if has_outer_tiles else tiles).flatten().to(g.device)
    return tensor


def spread(scales, size, axis, block=32):
    return scales.repeat_interleave(block, axis).narrow(axis, 0, size)


def mx_quantized(x, axis):
    """The E4M3 data, the exponent of each block of 32, and the values that they stand for."""
    amax = torch.stack([block.abs().amax(axis) for block in x.split(32, axis)], axis)
    exponents = (amax / 448).log2().ceil()
    scales = spread(2**exponents, x.shape[axis], axis)
    data = (x / scales).to(torch.float8_e4m3fn)
    return data, exponents, data.double() * scales
