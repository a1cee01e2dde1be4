// How a warp's sums reach the epilogue. The tensor cores leave each lane with pairs of columns from many rows, so
// chunks of 8 rows pass through shared memory, and come out with neighbouring lanes on neighbouring columns.
//
// Included after an Epilogue and the definitions of matmul/hopper.cpp.
#pragma once

#include "epilogue.cuh"
#include "hopper_instructions.cuh"

/// A slab is the 64 rows of one warpgroup instruction, of which a warp has 16.
constexpr int kSlabSumCount = kProductCount * kTileColSize / 2;
using GroupSums = float[kGroupRowSize / 64][kSlabSumCount];

constexpr int kChunksAcross = ceil_div(kTileColSize, kChunkColSize);
constexpr int kChunkCount = kGroupRowSize / 32 * kChunksAcross;
constexpr int kLanesAcross = kChunkColSize / kWidth;
constexpr int kPassCount = 8 * kLanesAcross / 32;

struct Staging {
  float sums[kProductCount][8][kChunkColSize];

  /// Columns are permuted in fours, so that neither the writes nor the reads meet in a bank.
  float* at(int product_idx, int row_idx, int col_idx) {
    return &sums[product_idx][row_idx][(col_idx ^ (row_idx % 4 * 8) ^ (col_idx / 32 * 4)) % kChunkColSize];
  }
};

inline bool is_inside(Position at) {
  return (!kHasRaggedRows || at.row_idx < kRowSize) && (!kHasRaggedCols || at.col_idx < kColSize);
}

/// Reading from the nearest position in the result takes no branch, so equal reads are merged.
inline Position nearest_inside(Position at) {
  if (kHasRaggedRows) at.row_idx = least<Index>(at.row_idx, kRowSize - 1);
  if (kHasRaggedCols || kTileColSize % kChunkColSize != 0) at.col_idx = least<Index>(at.col_idx, kColSize - kWidth);
  return at;
}

/// Brings the operands of a warp's part of a tile into the L2 cache, touching each 64 bytes of 16-bit elements.
inline void prefetch_operands(const Epilogue& epilogue, Position origin) {
  constexpr int kTouchesAcross = ceil_div(kTileColSize, 32);
#pragma unroll
  for (int i = 0; i < kGroupRowSize / 4 * kTouchesAcross; i += 32) {
    const int idx = i + threadIdx.x % 32;
    const int row_idx = idx / kTouchesAcross;
    const Position at = {origin.batch_idx, origin.row_idx + row_idx / 16 * 64 + row_idx % 16,
                         origin.col_idx + idx % kTouchesAcross * 32};
    if (row_idx < kGroupRowSize / 4 && is_inside(at)) epilogue.prefetch(at);
  }
}

/// The operands of `kAheadCount` chunks are in flight, the first ones from before the products start.
class WarpEpilogue {
 public:
  WarpEpilogue(const Epilogue& epilogue, Position origin) : epilogue_(epilogue), origin_(origin) {
#pragma unroll
    for (int i = 0; i < kAheadCount; ++i) fetch(i, operands_[i]);
  }

  void finish(const GroupSums& sums, Staging& staging) {
#pragma unroll kUnrollCount
    for (int first_idx = 0; first_idx < kChunkCount; first_idx += kAheadCount) {
#pragma unroll
      for (int i = 0; i < kAheadCount; ++i) {
        __syncwarp();
#pragma unroll
        for (int candidate_idx = 0; candidate_idx < kChunkCount; candidate_idx += kAheadCount) {
          if (candidate_idx == first_idx) stage(candidate_idx + i, sums, staging);
        }
        __syncwarp();
        const ChunkOperands operands = operands_[i];
        if (first_idx + kAheadCount < kChunkCount) fetch(first_idx + kAheadCount + i, operands_[i]);
        finish_chunk(first_idx + i, operands, staging);
      }
    }
  }

  /// Where the blocks of a cluster have each summed a part of the depth, they stage all their chunks, and share out the
  /// passes. Each pass adds the blocks' sums in order.
  void finish_split(const GroupSums& sums, Staging* stagings) const {
#pragma unroll
    for (int i = 0; i < kChunkCount; ++i) stage(i, sums, stagings[i]);
    sync_cluster();
#pragma unroll
    for (int first_idx = 0; first_idx < kChunkCount * kPassCount; first_idx += kSplitCount) {
      const int chunk_idx = (first_idx + blockIdx.y) / kPassCount;
      const int pass_idx = (first_idx + blockIdx.y) % kPassCount;
      if (chunk_idx >= kChunkCount) break;
      const Epilogue::Operands operands = epilogue_.fetch(nearest_inside(position(chunk_idx, pass_idx)));
      Sums total = {};
#pragma unroll
      for (int split_idx = 0; split_idx < kSplitCount; ++split_idx) {
        Sums part;
        read(pass_idx, *in_cluster_block(stagings + chunk_idx, split_idx), part);
#pragma unroll
        for (int i = 0; i < kProductCount * kWidth; ++i) total[i / kWidth][i % kWidth] += part[i / kWidth][i % kWidth];
      }
      finish_pass(chunk_idx, pass_idx, operands, total);
    }
  }

 private:
  struct ChunkOperands {
    Epilogue::Operands passes[kPassCount];
  };

  static int row_in_chunk(int pass_idx) { return (32 * pass_idx + threadIdx.x % 32) / kLanesAcross; }
  static int col_in_chunk(int pass_idx) { return (32 * pass_idx + threadIdx.x % 32) % kLanesAcross * kWidth; }

  Position position(unsigned chunk_idx, int pass_idx) const {
    const int eighth_idx = chunk_idx / kChunksAcross;
    return {origin_.batch_idx, origin_.row_idx + eighth_idx / 2 * 64 + eighth_idx % 2 * 8 + row_in_chunk(pass_idx),
            origin_.col_idx + static_cast<int>(chunk_idx % kChunksAcross) * kChunkColSize + col_in_chunk(pass_idx)};
  }

  void fetch(int chunk_idx, ChunkOperands& operands) const {
#pragma unroll
    for (int i = 0; i < kPassCount; ++i) {
      operands.passes[i] = epilogue_.fetch(nearest_inside(position(chunk_idx, i)));
    }
  }

  static void stage(int chunk_idx, const GroupSums& sums, Staging& staging) {
    const int eighth_idx = chunk_idx / kChunksAcross;
    const int lane_idx = threadIdx.x % 32;
#pragma unroll
    for (int product_idx = 0; product_idx < kProductCount; ++product_idx) {
#pragma unroll
      for (int col_idx = 0; col_idx < kChunkColSize; col_idx += 8) {
        const int tile_col_idx = chunk_idx % kChunksAcross * kChunkColSize + col_idx;
        if (tile_col_idx >= kTileColSize) break;
        const float* pair = &sums[eighth_idx / 2][(product_idx * kTileColSize + tile_col_idx) / 2 + eighth_idx % 2 * 2];
        store_shared_pair(staging.at(product_idx, lane_idx / 4, col_idx + lane_idx % 4 * 2), pair[0], pair[1]);
      }
    }
  }

  static void read(int pass_idx, Staging& staging, Sums& sums) {
    constexpr int kReadSize = least(kWidth, 4);
#pragma unroll
    for (int i = 0; i < kProductCount * kWidth; i += kReadSize) {
      const auto vector = load_vector<kReadSize>(
          staging.at(i / kWidth, row_in_chunk(pass_idx), col_in_chunk(pass_idx) + i % kWidth), 0);
#pragma unroll
      for (int j = 0; j < kReadSize; ++j) sums[i / kWidth][i % kWidth + j] = vector[j];
    }
  }

  void finish_pass(int chunk_idx, int pass_idx, const Epilogue::Operands& operands, const Sums& sums) const {
    const Position at = position(chunk_idx, pass_idx);
    const bool is_in_tile = kTileColSize % kChunkColSize == 0 || at.col_idx - origin_.col_idx < kTileColSize;
    epilogue_.finish(at, operands, sums, is_in_tile && is_inside(at));
  }

  void finish_chunk(int chunk_idx, const ChunkOperands& operands, Staging& staging) const {
    Sums sums[kPassCount];
#pragma unroll
    for (int i = 0; i < kPassCount; ++i) read(i, staging, sums[i]);
#pragma unroll
    for (int i = 0; i < kPassCount; ++i) finish_pass(chunk_idx, i, operands.passes[i], sums[i]);
  }

  const Epilogue& epilogue_;
  Position origin_;
  ChunkOperands operands_[kAheadCount];
};
