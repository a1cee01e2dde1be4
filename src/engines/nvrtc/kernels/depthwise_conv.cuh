// A depthwise convolution, channels last. A thread takes `kWidth` channels of a few columns and walks down the rows. It
// reads each input row once, `kAheadRowCount` rows before it needs it, and keeps the filters in registers.
//
// Included after an Epilogue and the definitions of conv/depthwise.cpp.
#pragma once

#include "planar_conv.cuh"

constexpr int kAheadRowCount = 2;
constexpr int kTapCount = kRows.tap_count * kCols.tap_count;
constexpr int kPatchRowSize = kRows.patch_size(kThreadRowSize);
constexpr int kPatchColSize = kCols.patch_size(kThreadColSize);
constexpr int kBlockChannelSize = kChannelThreadCount * kWidth;

using PatchRow = Vector<Element, kWidth>[kPatchColSize];
using Filters = Accumulator[kTapCount][kWidth];

/// The outputs of one thread.
struct Strip {
  const Sizes& sizes;
  Index image_idx;
  Index row_idx;
  Index col_idx;
  Index channel_idx;

  void fetch(const Element* x_ptr, Index patch_row_idx, PatchRow& row) const {
    constexpr Window rows = kRows;
    constexpr Window cols = kCols;
    const Index x_row_idx = rows.patch_idx(row_idx);
    const Index x_col_idx = cols.patch_idx(col_idx);
    const Element* patch_ptr = x_ptr + (image_idx * sizes.x_image_stride + x_row_idx * sizes.x_row_stride +
                                        x_col_idx * sizes.x_col_stride + channel_idx);
#pragma unroll
    for (int i = 0; i < kPatchColSize; ++i) {
      row[i] = {};
      if (has_pixel(sizes, x_row_idx + patch_row_idx, x_col_idx + i)) {
        row[i] = load_vector<kWidth>(patch_ptr, patch_row_idx * sizes.x_row_stride + Index{i} * sizes.x_col_stride);
      }
    }
  }

  void finish(int strip_row_idx, const Sums (&sums)[kThreadColSize], const Epilogue& epilogue) const {
    const auto position = [&](int i) {
      return Position{image_idx, (row_idx + strip_row_idx) * sizes.y_col_size + col_idx + i, channel_idx};
    };
    const auto is_inside = [&](int i) {
      return is_within<kThreadRowSize>(row_idx + strip_row_idx, sizes.y_row_size) &&
             is_within<kThreadColSize>(col_idx + i, sizes.y_col_size);
    };
    Epilogue::Operands operands[kThreadColSize];
#pragma unroll
    for (int i = 0; i < kThreadColSize; ++i) {
      if (is_inside(i)) operands[i] = epilogue.fetch(position(i));
    }
#pragma unroll
    for (int i = 0; i < kThreadColSize; ++i) {
      if (is_inside(i)) epilogue.finish(position(i), operands[i], sums[i]);
    }
  }
};

/// A thread's filters lie far apart in memory, so the block reads them together. The whole block must call this.
inline void fetch_filters(const Weight* w_ptr, Index first_channel_idx, Filters& filters) {
  __shared__ __align__(16) Accumulator shared[kTapCount][kBlockChannelSize];
#pragma unroll 4
  for (unsigned i = threadIdx.x; i < kTapCount * kBlockChannelSize; i += kThreadCount) {
    const int tap_idx = i % kTapCount;
    const Index channel_idx = least<Index>(first_channel_idx + i / kTapCount, kChannelSize - 1);
    const Index w_off =
        channel_idx * kW.outer + tap_idx / kCols.tap_count * kW.row + tap_idx % kCols.tap_count * kW.col;
    shared[tap_idx][i / kTapCount] = round_to<Accumulator>(load(w_ptr, w_off));
  }
  __syncthreads();
#pragma unroll
  for (int i = 0; i < kTapCount * kWidth; ++i) {
    filters[i / kWidth][i % kWidth] = shared[i / kWidth][threadIdx.x % kChannelThreadCount * kWidth + i % kWidth];
  }
}

inline void add_filter_row(const PatchRow& row, const Filters& filters, int row_tap_idx, Sums (&sums)[kThreadColSize]) {
  constexpr Window cols = kCols;
#pragma unroll
  for (int col_tap_idx = 0; col_tap_idx < cols.tap_count; ++col_tap_idx) {
#pragma unroll
    for (int i = 0; i < kThreadColSize * kWidth; ++i) {
      const auto x = row[i / kWidth * cols.stride + cols.tap_idx(col_tap_idx)][i % kWidth];
      sums[i / kWidth][0][i % kWidth] +=
          round_to<Accumulator>(x) * filters[row_tap_idx * cols.tap_count + col_tap_idx][i % kWidth];
    }
  }
}

inline void convolve_strip(const Element* x_ptr, const Weight* w_ptr, const Epilogue& epilogue) {
  constexpr Window rows = kRows;
  constexpr unsigned kChannelBlockCount = ceil_div(kChannelSize, kBlockChannelSize);
  const Index first_channel_idx = blockIdx.x % kChannelBlockCount * kBlockChannelSize;
  const Index strip_idx = static_cast<Index>(blockIdx.x / kChannelBlockCount) * (kThreadCount / kChannelThreadCount) +
                          threadIdx.x / kChannelThreadCount;
  const Sizes& sizes = epilogue.sizes;
  const Strip strip = {sizes, strip_idx / sizes.strip_col_divisor / sizes.strip_row_divisor,
                       strip_idx / sizes.strip_col_divisor % sizes.strip_row_divisor * kThreadRowSize,
                       strip_idx % sizes.strip_col_divisor * kThreadColSize,
                       first_channel_idx + static_cast<Index>(threadIdx.x % kChannelThreadCount * kWidth)};
  const bool has_work = strip.image_idx < sizes.batch_size && strip.channel_idx < kChannelSize;

  wait_for_prior_grid();
  PatchRow patch[kPatchRowSize];
#pragma unroll
  for (int i = 0; i < least(kAheadRowCount, kPatchRowSize); ++i) {
    if (has_work) strip.fetch(x_ptr, i, patch[i]);
  }
  Filters filters;
  fetch_filters(w_ptr, first_channel_idx, filters);
  if (!has_work) return;

  Sums sums[kThreadRowSize][kThreadColSize] = {};
#pragma unroll
  for (int patch_row_idx = 0; patch_row_idx < kPatchRowSize; ++patch_row_idx) {
    const int ahead_idx = patch_row_idx + kAheadRowCount;
    if (ahead_idx < kPatchRowSize) strip.fetch(x_ptr, ahead_idx, patch[ahead_idx]);
#pragma unroll
    for (int tap_idx = 0; tap_idx < rows.tap_count; ++tap_idx) {
      const int distance = patch_row_idx - rows.tap_idx(tap_idx);
      if (distance < 0 || distance % rows.stride != 0 || distance / rows.stride >= kThreadRowSize) continue;
      add_filter_row(patch[patch_row_idx], filters, tap_idx, sums[distance / rows.stride]);
    }
    const int past_first = patch_row_idx + 1 - rows.patch_size(1);
    if (past_first >= 0 && past_first % rows.stride == 0) {
      strip.finish(past_first / rows.stride, sums[past_first / rows.stride], epilogue);
    }
  }
}
