// A product of any two operands that can be read element by element. A block takes one tile of the result and one
// split of the depth. If there are several splits, a second kernel adds their partial sums in order.
//
// Included after an Epilogue and the constants of matmul/tiled.cpp.
#pragma once

#include "epilogue.cuh"

constexpr int kThreadRowSize = kTileRowSize * kTileColSize / kThreadCount / kThreadColSize;

/// Whether `idx / kDivisor` is a whole number from 0 to `size`.
template <int kDivisor>
inline bool is_on_grid(Index idx, Index size) {
  return idx >= 0 && idx % kDivisor == 0 && idx / kDivisor < size;
}

/// One operand's part of a step, on its way through registers into shared memory.
template <class Factor, int kTileSize>
struct Panel {
  static constexpr int kElementCount = kTileSize * kTileDepthSize;
  static constexpr int kPerThread = ceil_div(kElementCount, kThreadCount);
  using Shared = Accumulator[kTileDepthSize][kTileSize + 4];

  Accumulator values[kPerThread];

  /// Calls `visit(i, outer_idx, depth_idx)` on the thread's elements. Neighbouring threads are neighbours in memory.
  template <class Visit>
  static void for_each_element(Visit visit) {
#pragma unroll
    for (int i = 0; i < kPerThread; ++i) {
      const unsigned idx = i * kThreadCount + threadIdx.x;
      if (kElementCount < kThreadCount && idx >= kElementCount) return;
      if (Factor::kIsDepthFastest) {
        visit(i, idx / kTileDepthSize, idx % kTileDepthSize);
      } else {
        visit(i, idx % kTileSize, idx / kTileSize);
      }
    }
  }

  void fetch(const Factor& factor, Index batch_idx, Index first_outer_idx, Index outer_size, Index first_depth_idx) {
    for_each_element([&](int i, int outer_idx, int depth_idx) {
      const bool is_inside =
          first_outer_idx + outer_idx < outer_size && first_depth_idx + depth_idx < factor.sizes.depth_size;
      values[i] = is_inside ? factor(batch_idx, first_outer_idx + outer_idx, first_depth_idx + depth_idx) : 0;
    });
  }

  void share(Shared& shared) const {
    for_each_element([&](int i, int outer_idx, int depth_idx) { shared[depth_idx][outer_idx] = values[i]; });
  }
};

inline Index partial_off(const Sizes& sizes, int split_idx, Position at) {
  return ((split_idx * Index{sizes.batch_size} + at.batch_idx) * sizes.row_size + at.row_idx) * sizes.col_size +
         at.col_idx;
}

inline void write_sums(Position at, const Sums& sums, Accumulator* partial_ptr, const Epilogue& epilogue) {
  const Sizes& sizes = epilogue.sizes;
  if (at.row_idx >= sizes.row_size || at.col_idx >= sizes.col_size) return;
  if (!kIsSplit) return epilogue.finish(at, epilogue.fetch(at), sums);
#pragma unroll
  for (int i = 0; i < kWidth; ++i) partial_ptr[partial_off(sizes, blockIdx.y, at) + i] = sums[0][i];
}

template <class A, class B>
inline void multiply_tile(const A& a, const B& b, Accumulator* partial_ptr, const Epilogue& epilogue) {
  using APanel = Panel<A, kTileRowSize>;
  using BPanel = Panel<B, kTileColSize>;
  __shared__ __align__(16) typename APanel::Shared a_shared;
  __shared__ __align__(16) typename BPanel::Shared b_shared;

  const Sizes& sizes = epilogue.sizes;
  const Position tile = {
      static_cast<Index>(blockIdx.x / sizes.col_tile_divisor / sizes.row_tile_divisor),
      static_cast<Index>(blockIdx.x / sizes.col_tile_divisor % sizes.row_tile_divisor) * kTileRowSize,
      static_cast<Index>(blockIdx.x % sizes.col_tile_divisor) * kTileColSize};
  const int row_idx = threadIdx.x / (kTileColSize / kThreadColSize) * kThreadRowSize;
  const int col_idx = threadIdx.x % (kTileColSize / kThreadColSize) * kThreadColSize;
  const Index first_depth_idx = static_cast<Index>(blockIdx.y) * sizes.split_depth_size;
  const Index end_depth_idx = least<Index>(first_depth_idx + sizes.split_depth_size, sizes.depth_size);

  wait_for_prior_grid();
  Accumulator sums[kThreadRowSize][kThreadColSize / kWidth][1][kWidth] = {};
  APanel a_panel;
  BPanel b_panel;
  // Each step fetches its own panels while it multiplies those of the step before.
#pragma unroll 1
  for (Index depth_idx = first_depth_idx;; depth_idx += kTileDepthSize) {
    if (depth_idx < end_depth_idx) {
      a_panel.fetch(a, tile.batch_idx, tile.row_idx, sizes.row_size, depth_idx);
      b_panel.fetch(b, tile.batch_idx, tile.col_idx, sizes.col_size, depth_idx);
    }
    if (depth_idx > first_depth_idx) {
#pragma unroll 4
      for (int k = 0; k < kTileDepthSize; ++k) {
#pragma unroll
        for (int i = 0; i < kThreadRowSize * kThreadColSize; ++i) {
          const int m = i / kThreadColSize;
          const int n = i % kThreadColSize;
          sums[m][n / kWidth][0][n % kWidth] += a_shared[k][row_idx + m] * b_shared[k][col_idx + n];
        }
      }
    }
    if (depth_idx >= end_depth_idx) break;
    __syncthreads();
    a_panel.share(a_shared);
    b_panel.share(b_shared);
    __syncthreads();
  }

#pragma unroll
  for (int m = 0; m < kThreadRowSize; ++m) {
#pragma unroll
    for (int n = 0; n < kThreadColSize; n += kWidth) {
      const Position at = {tile.batch_idx, tile.row_idx + row_idx + m, tile.col_idx + col_idx + n};
      write_sums(at, sums[m][n / kWidth], partial_ptr, epilogue);
    }
  }
}

inline void add_splits(const Accumulator* partial_ptr, const Epilogue& epilogue) {
  const Sizes& sizes = epilogue.sizes;
  const Index off = (static_cast<Index>(blockIdx.x) * kThreadCount + threadIdx.x) * kWidth;
  const Position at = {off / sizes.col_size / sizes.row_size, off / sizes.col_size % sizes.row_size,
                       off % sizes.col_size};
  wait_for_prior_grid();
  if (at.batch_idx >= sizes.batch_size) return;
  Sums sums = {};
  for (int split_idx = 0; split_idx < sizes.split_count; ++split_idx) {
#pragma unroll
    for (int i = 0; i < kWidth; ++i) sums[0][i] += partial_ptr[partial_off(sizes, split_idx, at) + i];
  }
  epilogue.finish(at, epilogue.fetch(at), sums);
}
