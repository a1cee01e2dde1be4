// A convolution of few input channels. The channels are padded with zeros to planes of four, and four taps of a plane
// make the depth of one tensor-core instruction. A block arranges the filters of `kTileChannelSize` output channels in
// shared memory once. Each of its warps then works alone, on one tile of `kTileRowSize` x 16 pixels after another.
//
// Included after an Epilogue and the definitions of conv/few_channels.cpp.
#pragma once

#include "planar_conv.cuh"
#include "warp_instructions.cuh"

constexpr int kPlaneCount = ceil_div(kInputChannelSize, 4);
constexpr int kTapCount = kPlaneCount * kRows.tap_count * kCols.tap_count;
constexpr int kStepCount = ceil_div(kTapCount, 4);
constexpr int kPatchRowSize = kRows.patch_size(kTileRowSize);
constexpr int kPatchColSize = kCols.patch_size(16);
constexpr int kPatchSize = kPlaneCount * kPatchRowSize * kPatchColSize;
constexpr int kLaneChannelSize = kTileChannelSize / 8;

/// The four channels of a plane, at one pixel or one tap.
using Quad = uint2;
/// The tensor cores' first operand, for each step and each two of a lane's output channels.
using Filters = Access<4>[kStepCount][kLaneChannelSize / 2][32];
/// For each run of 8 pixels. Lane 4i + j has pixels 2j and 2j + 1, and the output channels from i * kLaneChannelSize.
using TileSums = float[2 * kTileRowSize][kLaneChannelSize / 2][4];

struct Tap {
  int plane_idx;
  int row_idx;
  int col_idx;

  explicit Tap(unsigned idx)
      : plane_idx(kPlaneCount == 1 ? 0 : idx / kCols.tap_count / kRows.tap_count),
        row_idx(idx / kCols.tap_count - plane_idx * kRows.tap_count),
        col_idx(idx % kCols.tap_count) {}
};

inline Quad load_quad(const Element* ptr, int plane_idx, Index channel_stride, bool is_inside) {
  unsigned bits[4];
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const int channel_idx = 4 * plane_idx + i;
    bits[i] = is_inside && channel_idx < kInputChannelSize ? ptr[channel_idx * channel_stride].bits : 0;
  }
  return {bits[0] | bits[1] << 16, bits[2] | bits[3] << 16};
}

inline Index first_channel_idx() { return static_cast<Index>(blockIdx.y) * kTileChannelSize; }

inline void arrange_filters(const Weight* w_ptr, Filters& filters) {
#pragma unroll 5
  for (unsigned i = threadIdx.x; i < kStepCount * 4 * kTileChannelSize; i += 32 * kWarpCount) {
    const unsigned tap_idx = i % (kStepCount * 4);
    const unsigned idx = i / (kStepCount * 4);
    const Index channel_idx = first_channel_idx() + idx;
    const Tap tap(tap_idx);
    const Weight* ptr = w_ptr + (channel_idx * kW.outer + tap.row_idx * kW.row + tap.col_idx * kW.col);
    const Quad quad = load_quad(ptr, tap.plane_idx, kW.channel, tap_idx < kTapCount && channel_idx < kChannelSize);
    Access<4>& weights = filters[tap_idx / 4][idx % kLaneChannelSize / 2][idx / kLaneChannelSize * 4 + tap_idx % 4];
    weights.words[idx % 2] = quad.x;
    weights.words[idx % 2 + 2] = quad.y;
  }
}

struct Tile {
  const Sizes& sizes;
  Index image_idx;
  Index row_idx;
  Index col_idx;

  Tile(const Sizes& all_sizes, Index idx)
      : sizes(all_sizes),
        image_idx(idx / sizes.tile_col_divisor / sizes.tile_row_divisor),
        row_idx(idx / sizes.tile_col_divisor % sizes.tile_row_divisor * kTileRowSize),
        col_idx(idx % sizes.tile_col_divisor * 16) {}

  /// Asks for most of the patch, with two lanes on each row.
  void prefetch_patch(const Element* x_ptr) const {
    constexpr Window rows = kRows;
    constexpr Window cols = kCols;
    const int lane_idx = threadIdx.x % 32;
    const Index x_row_idx = rows.patch_idx(row_idx) + lane_idx / 2;
    const Index x_col_idx = cols.patch_idx(col_idx) + (lane_idx % 2 * 2 + 1) * kPatchColSize / 4;
    if (image_idx >= sizes.batch_size || lane_idx / 2 >= kPatchRowSize || !has_pixel(sizes, x_row_idx, x_col_idx))
      return;
#pragma unroll
    for (int i = 0; i < (sizes.x_channel_stride == 1 ? 1 : kInputChannelSize); ++i) {
      prefetch_element(x_ptr, image_idx * sizes.x_image_stride + i * sizes.x_channel_stride +
                                  x_row_idx * sizes.x_row_stride + x_col_idx * sizes.x_col_stride);
    }
  }

  void fetch_patch(const Element* x_ptr, Quad* patch) const {
    constexpr Window rows = kRows;
    constexpr Window cols = kCols;
    const Element* image_ptr = x_ptr + image_idx * sizes.x_image_stride;
    constexpr int kBatchCount = least<int>(ceil_div(kPatchSize, 32), 16);
#pragma unroll 1
    for (unsigned first_idx = threadIdx.x % 32; first_idx < kPatchSize; first_idx += 32 * kBatchCount) {
      Quad quads[kBatchCount];
#pragma unroll
      for (int i = 0; i < kBatchCount; ++i) {
        const unsigned idx = first_idx + 32 * i;
        const int plane_idx = kPlaneCount == 1 ? 0 : idx / kPatchColSize / kPatchRowSize;
        const Index x_row_idx =
            rows.patch_idx(row_idx) + static_cast<int>(idx / kPatchColSize) - plane_idx * kPatchRowSize;
        const Index x_col_idx = cols.patch_idx(col_idx) + static_cast<int>(idx % kPatchColSize);
        quads[i] = load_quad(image_ptr + (x_row_idx * sizes.x_row_stride + x_col_idx * sizes.x_col_stride), plane_idx,
                             sizes.x_channel_stride, has_pixel(sizes, x_row_idx, x_col_idx));
      }
#pragma unroll
      for (int i = 0; i < kBatchCount; ++i) {
        if (first_idx + 32 * i < kPatchSize) patch[first_idx + 32 * i] = quads[i];
      }
    }
  }

  void finish(const TileSums& tile_sums, const Epilogue& epilogue) const {
    constexpr int kVectorCount = kLaneChannelSize / kWidth;
    const int lane_idx = threadIdx.x % 32;
    // Calls `visit(i, at)` on the lane's vectors of a row: those of its first pixel, then of the three others.
    const auto for_each_vector = [&](int tile_row_idx, auto visit) {
#pragma unroll
      for (int i = 0; i < 4 * kVectorCount; ++i) {
        const Index y_row_idx = row_idx + tile_row_idx;
        const Index y_col_idx = col_idx + i / kVectorCount / 2 * 8 + lane_idx % 4 * 2 + i / kVectorCount % 2;
        const Index channel_idx = first_channel_idx() + lane_idx / 4 * kLaneChannelSize + i % kVectorCount * kWidth;
        if (is_within<kTileRowSize>(y_row_idx, sizes.y_row_size) && is_within<16>(y_col_idx, sizes.y_col_size) &&
            is_within<kTileChannelSize>(channel_idx, kChannelSize)) {
          visit(i, Position{image_idx, y_row_idx * sizes.y_col_size + y_col_idx, channel_idx});
        }
      }
    };
#pragma unroll
    for (int tile_row_idx = 0; tile_row_idx < kTileRowSize; ++tile_row_idx) {
      Epilogue::Operands operands[4 * kVectorCount];
      for_each_vector(tile_row_idx, [&](int i, Position at) { operands[i] = epilogue.fetch(at); });
      for_each_vector(tile_row_idx, [&](int i, Position at) {
        const int pixel_idx = i / kVectorCount;
        Sums sums;
#pragma unroll
        for (int j = 0; j < kWidth; ++j) {
          const int idx = i % kVectorCount * kWidth + j;
          sums[0][j] = tile_sums[2 * tile_row_idx + pixel_idx / 2][idx / 2][idx % 2 * 2 + pixel_idx % 2];
        }
        epilogue.finish(at, operands[i], sums);
      });
    }
  }
};

inline void multiply_patch(const Quad* patch, const Filters& filters, TileSums& sums) {
  constexpr Window rows = kRows;
  constexpr Window cols = kCols;
  const unsigned lane_idx = threadIdx.x % 32;
#pragma unroll
  for (int step_idx = 0; step_idx < kStepCount; ++step_idx) {
    // A tap past the last must give zeros, not whatever is there: its weight of 0 would not silence an infinity.
    const bool is_real = 4 * step_idx + lane_idx % 4 < kTapCount;
    const Tap tap(4 * step_idx + lane_idx % 4);
    const Quad* tap_ptr = patch + (tap.plane_idx * kPatchRowSize + rows.tap_idx(tap.row_idx)) * kPatchColSize +
                          cols.tap_idx(tap.col_idx) + lane_idx / 4 * cols.stride;
    Quad pixels[2 * kTileRowSize];
#pragma unroll
    for (int i = 0; i < 2 * kTileRowSize; ++i) {
      pixels[i] = is_real ? tap_ptr[i / 2 * rows.stride * kPatchColSize + i % 2 * 8 * cols.stride] : Quad{0, 0};
    }
#pragma unroll
    for (int pair_idx = 0; pair_idx < kLaneChannelSize / 2; ++pair_idx) {
      const Access<4> weights = filters[step_idx][pair_idx][lane_idx];
#pragma unroll
      for (int i = 0; i < 2 * kTileRowSize; ++i)
        multiply_add<Element>(sums[i][pair_idx], weights.words, pixels[i].x, pixels[i].y);
    }
  }
}

inline void convolve_tiles(const Element* x_ptr, const Weight* w_ptr, const Epilogue& epilogue) {
  Filters& filters = *reinterpret_cast<Filters*>(dynamic_shared_memory());
  Quad* patch = reinterpret_cast<Quad*>(&filters + 1) + threadIdx.x / 32 * kPatchSize;
  wait_for_prior_grid();
  arrange_filters(w_ptr, filters);
  __syncthreads();
#pragma unroll 1
  for (Index tile_idx = blockIdx.x * kWarpCount + threadIdx.x / 32; tile_idx < epilogue.sizes.tile_count;
       tile_idx += gridDim.x * kWarpCount) {
    const Tile tile(epilogue.sizes, tile_idx);
    __syncwarp();
    tile.fetch_patch(x_ptr, patch);
    Tile(epilogue.sizes, tile_idx + gridDim.x * kWarpCount).prefetch_patch(x_ptr);
    __syncwarp();
    TileSums sums = {};
    multiply_patch(patch, filters, sums);
    tile.finish(sums, epilogue);
  }
}
