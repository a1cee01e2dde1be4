// A matmul of few rows. A block takes a few columns and its warps share out the depth. The weights go from memory
// straight into the tensor cores' registers: a sum does not care which lane holds which k, so long as A agrees.
//
// Included after an Epilogue, the LaneWeights and the definitions of matmul/skinny.cpp.
#pragma once

#include "skinny_weights.cuh"

constexpr int kStepDepthSize = 4 * kLaneDepthSize;
constexpr int kRoundDepthSize = kWarpCount * kStageCount * kStepDepthSize;
constexpr int kRowGroupCount = ceil_div(kRowCapacity, 8);

using Activations = Vector<Element, kLaneDepthSize>;

/// Where a lane's rows of A and columns of B start. Those past the edge repeat the last, and their sums are dropped.
struct Lines {
  const Element* a_ptrs[kRowGroupCount];
  LaneWeights::Source b[kProductCount];
};

using WarpSums = float[ceil_div(kRowGroupCount, 2)][kProductCount][kColGroupCount][4];

/// A lane's part of 64 bytes of each column.
struct Step {
  Activations a[kRowGroupCount];
  LaneWeights b[kProductCount];

  void fetch(const Lines& lines, Index depth_idx, Index depth_size) {
    if (!kHasWholeRounds && depth_idx >= depth_size) {
      *this = {};
      return;
    }
#pragma unroll
    for (int i = 0; i < kProductCount; ++i) b[i].fetch(lines.b[i], depth_idx);
#pragma unroll
    for (int i = 0; i < kRowGroupCount; ++i) a[i] = load_vector<kLaneDepthSize>(lines.a_ptrs[i], depth_idx);
  }

  unsigned a_pair(int group_idx, int idx) const { return group_idx < kRowGroupCount ? a[group_idx].words[idx] : 0; }

  void multiply(WarpSums& sums) const {
#pragma unroll
    for (int idx = 0; idx < kLaneDepthSize / 2; idx += 2) {
#pragma unroll
      for (int group_idx = 0; group_idx < kRowGroupCount; group_idx += 2) {
        const unsigned a_pairs[4] = {a_pair(group_idx, idx), a_pair(group_idx + 1, idx), a_pair(group_idx, idx + 1),
                                     a_pair(group_idx + 1, idx + 1)};
#pragma unroll
        for (int i = 0; i < kProductCount * kColGroupCount; ++i) {
          const LaneWeights& weights = b[i / kColGroupCount];
          multiply_add<Element>(sums[group_idx / 2][i / kColGroupCount][i % kColGroupCount], a_pairs,
                                weights.pair(i % kColGroupCount, idx), weights.pair(i % kColGroupCount, idx + 1));
        }
      }
    }
  }
};

inline void sum_over_depth(const Lines& lines, Index depth_size, WarpSums& sums) {
  Index depth_idx = threadIdx.x / 32 * kStageCount * kStepDepthSize + threadIdx.x % 4 * kLaneDepthSize;
  Step steps[kStageCount];
#pragma unroll
  for (int i = 0; i < kStageCount; ++i) steps[i].fetch(lines, depth_idx + i * kStepDepthSize, depth_size);
#pragma unroll 1
  for (Index round_idx = 1; round_idx < ceil_div(depth_size, kRoundDepthSize); ++round_idx) {
    depth_idx += kRoundDepthSize;
#pragma unroll
    for (int i = 0; i < kStageCount; ++i) {
      steps[i].multiply(sums);
      steps[i].fetch(lines, depth_idx + i * kStepDepthSize, depth_size);
    }
  }
#pragma unroll
  for (const Step& step : steps) step.multiply(sums);
}

/// Adds up the warps' sums, in order, and hands them to the epilogue.
inline void finish_columns(const WarpSums& warp_sums, const Epilogue& epilogue) {
  const Sizes& sizes = epilogue.sizes;
  auto* shared = reinterpret_cast<float (*)[kProductCount][kRowCapacity][kTileColSize]>(dynamic_shared_memory());
#pragma unroll
  for (int group_idx = 0; group_idx < kRowGroupCount; ++group_idx) {
    const int row_idx = 8 * group_idx + threadIdx.x % 32 / 4;
    if (row_idx >= kRowCapacity) break;
#pragma unroll
    for (int i = 0; i < kProductCount * kColGroupCount; ++i) {
      const float* pair = warp_sums[group_idx / 2][i / kColGroupCount][i % kColGroupCount] + group_idx % 2 * 2;
      float* row = shared[threadIdx.x / 32][i / kColGroupCount][row_idx];
      reinterpret_cast<float2*>(row)[i % kColGroupCount * 4 + threadIdx.x % 4] = {pair[0], pair[1]};
    }
  }
  __syncthreads();
  for (int i = threadIdx.x; i < sizes.row_size * kTileColSize; i += 32 * kWarpCount) {
    const Position at = {static_cast<Index>(blockIdx.y), i / kTileColSize, first_col_idx() + i % kTileColSize};
    if (at.col_idx >= sizes.col_size) continue;
    const Epilogue::Operands operands = epilogue.fetch(at);
    const int sum_idx = LaneWeights::sum_idx(i % kTileColSize);
    Sums sums = {};
#pragma unroll
    for (int j = 0; j < kWarpCount * kProductCount; ++j) {
      sums[j % kProductCount][0] += shared[j / kProductCount][j % kProductCount][i / kTileColSize][sum_idx];
    }
    epilogue.finish(at, operands, sums);
  }
}

inline void multiply_columns(const Element* a_ptr, const Weight* const (&b_ptrs)[kProductCount],
                             const Epilogue& epilogue) {
  const Sizes& sizes = epilogue.sizes;
  const int line_idx = threadIdx.x % 32 / 4;
  Lines lines;
#pragma unroll
  for (int i = 0; i < kRowGroupCount; ++i) {
    lines.a_ptrs[i] = a_ptr + a_line_off(sizes, blockIdx.y, least<Index>(8 * i + line_idx, sizes.row_size - 1));
  }
#pragma unroll
  for (int i = 0; i < kProductCount; ++i) {
    lines.b[i] = LaneWeights::source(sizes, b_ptrs[i], i);
    LaneWeights::prefetch(sizes, b_ptrs[i], i);  // keeps the memory busy while the kernel before this one ends
  }
  wait_for_prior_grid();
  WarpSums sums = {};
  sum_over_depth(lines, sizes.depth_size, sums);
  finish_columns(sums, epilogue);
}
