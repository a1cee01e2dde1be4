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
constexpr Index kTileRowCount = ceil_div(kRows.output_size, kTileRowSize);
constexpr Index kTileColCount = ceil_div(kCols.output_size, 16);
constexpr int kGroupCount = kTileChannelSize / 8;

/// The four channels of a plane, at one pixel or one tap.
using Quad = uint2;
/// For each step and each two groups of 8 output channels, what each lane gives the tensor cores.
using Filters = Quad[kStepCount][kGroupCount / 2][32][2];
using TileSums = float[kTileRowSize][kGroupCount][4];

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

/// The output channels are dealt out so that a lane's sums from four groups are for eight neighbouring channels.
inline void arrange_filters(const Weight* w_ptr, Filters& filters) {
#pragma unroll 5
  for (unsigned i = threadIdx.x; i < kStepCount * 4 * kTileChannelSize; i += 32 * kWarpCount) {
    const unsigned tap_idx = i % (kStepCount * 4);
    const unsigned idx = i / (kStepCount * 4);
    const Index channel_idx = first_channel_idx() + idx;
    const Tap tap(tap_idx);
    const Weight* ptr = w_ptr + (channel_idx * kW.outer + tap.row_idx * kW.row + tap.col_idx * kW.col);
    const int group_idx = idx / 32 * 4 + idx % 8 / 2;
    const int lane_idx = (idx % 32 / 8 * 2 + idx % 2) * 4 + tap_idx % 4;
    filters[tap_idx / 4][group_idx / 2][lane_idx][group_idx % 2] =
        load_quad(ptr, tap.plane_idx, kW.channel, tap_idx < kTapCount && channel_idx < kColSize);
  }
}

struct Tile {
  Index image_idx;
  Index row_idx;
  Index col_idx;

  void fetch_patch(const Element* x_ptr, Quad* patch) const {
    constexpr Window rows = kRows;
    constexpr Window cols = kCols;
    const Element* image_ptr = x_ptr + image_idx * kX.outer;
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
        quads[i] = load_quad(image_ptr + (x_row_idx * kX.row + x_col_idx * kX.col), plane_idx, kX.channel,
                             rows.has_input(x_row_idx) && cols.has_input(x_col_idx));
      }
#pragma unroll
      for (int i = 0; i < kBatchCount; ++i) {
        if (first_idx + 32 * i < kPatchSize) patch[first_idx + 32 * i] = quads[i];
      }
    }
  }

  void finish(const TileSums& tile_sums, const Epilogue& epilogue) const {
    const int lane_idx = threadIdx.x % 32;
    constexpr int kCount = 2 * 2 * kGroupCount / kWidth;
#pragma unroll
    for (int tile_row_idx = 0; tile_row_idx < kTileRowSize; ++tile_row_idx) {
      if (kRows.output_size % kTileRowSize != 0 && row_idx + tile_row_idx >= kRows.output_size) return;
      // Calls `visit` on each vector of the lane's two pixels, with the first of its 2 * kGroupCount sums for that
      // pixel.
      const auto for_each_vector = [&](auto visit) {
#pragma unroll
        for (int i = 0; i < kCount; ++i) {
          const int half_idx = i / (kCount / 2);
          const int sum_idx = i % (kCount / 2) * kWidth;
          const Index y_col_idx = col_idx + 8 * half_idx + lane_idx / 4;
          const Position at = {image_idx, (row_idx + tile_row_idx) * kCols.output_size + y_col_idx,
                               first_channel_idx() + sum_idx / 8 * 32 + lane_idx % 4 * 8 + sum_idx % 8};
          if ((kCols.output_size % 16 == 0 || y_col_idx < kCols.output_size) &&
              (kColSize % kTileChannelSize == 0 || at.col_idx < kColSize)) {
            visit(i, at, half_idx, sum_idx);
          }
        }
      };
      Epilogue::Operands operands[kCount];
      for_each_vector([&](int i, Position at, int, int) { operands[i] = epilogue.fetch(at); });
      for_each_vector([&](int i, Position at, int half_idx, int sum_idx) {
        Sums sums;
#pragma unroll
        for (int j = 0; j < kWidth; ++j)
          sums[0][j] = tile_sums[tile_row_idx][(sum_idx + j) / 2][2 * half_idx + (sum_idx + j) % 2];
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
    unsigned pixels[kTileRowSize][4];
#pragma unroll
    for (int i = 0; i < 2 * kTileRowSize; ++i) {
      const Quad quad = is_real ? tap_ptr[i / 2 * rows.stride * kPatchColSize + i % 2 * 8 * cols.stride] : Quad{0, 0};
      pixels[i / 2][i % 2] = quad.x;
      pixels[i / 2][i % 2 + 2] = quad.y;
    }
#pragma unroll
    for (int group_idx = 0; group_idx < kGroupCount; group_idx += 2) {
      const uint4 weights = reinterpret_cast<const uint4&>(filters[step_idx][group_idx / 2][lane_idx]);
#pragma unroll
      for (int i = 0; i < kTileRowSize; ++i) {
        multiply_add<Element>(sums[i][group_idx], pixels[i], weights.x, weights.y);
        multiply_add<Element>(sums[i][group_idx + 1], pixels[i], weights.z, weights.w);
      }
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
  for (Index tile_idx = blockIdx.x * kWarpCount + threadIdx.x / 32;
       tile_idx < kBatchSize * kTileRowCount * kTileColCount; tile_idx += gridDim.x * kWarpCount) {
    const Tile tile = {tile_idx / kTileColCount / kTileRowCount,
                       tile_idx / kTileColCount % kTileRowCount * kTileRowSize, tile_idx % kTileColCount * 16};
    __syncwarp();
    tile.fetch_patch(x_ptr, patch);
    __syncwarp();
    TileSums sums = {};
    multiply_patch(patch, filters, sums);
    tile.finish(sums, epilogue);
  }
}
