// How a warp's sums reach the epilogue. The tensor cores leave each lane with pairs of columns from many rows, while
// memory wants long runs of one row. There are two ways across.
//
// Included after an Epilogue and the definitions of matmul/hopper.cpp.
#pragma once

#include "epilogue.cuh"
#include "hopper_instructions.cuh"

/// A slab is the 64 rows of one warpgroup instruction. A warp has 16 of them, in two strips of 8.
constexpr int kStripCount = kGroupRowSize / 32;
constexpr int kSlabSumCount = kProductCount * kTileColSize / 2;
using GroupSums = float[kGroupRowSize / 64][kSlabSumCount];

constexpr int strip_row_idx(int strip_idx) { return strip_idx / 2 * 64 + strip_idx % 2 * 8; }

/// A lane's two sums from the 8 columns that start at `col_idx`.
inline const float* pair_of(const GroupSums& sums, int strip_idx, int product_idx, int col_idx) {
  return &sums[strip_idx / 2][(product_idx * kTileColSize + col_idx) / 2 + strip_idx % 2 * 2];
}

inline bool is_inside(const Sizes& sizes, Position at) {
  return is_within<kPatchRowSize>(at.row_idx, sizes.row_size) && (kHasWholeColTiles || at.col_idx < sizes.col_size);
}

/// Reading from here takes no branch, so equal reads are merged.
inline Position nearest_inside(const Sizes& sizes, Position at) {
  if (!Sizes::kAreConstant || sizes.row_size % kPatchRowSize != 0)
    at.row_idx = least<Index>(at.row_idx, sizes.row_size - 1);
  if (!kHasWholeColTiles) at.col_idx = least<Index>(at.col_idx, sizes.col_size - kWidth);
  return at;
}

/// Numbers the warps' parts of the tiles down a column, for the reductions.
inline Index column_part_idx(const Sizes& sizes, Position origin) {
  const Index row_idx = origin.batch_idx * ceil_div(sizes.row_size, kPatchRowSize) * kPatchRowSize + origin.row_idx;
  return row_idx / kGroupRowSize * 4 + row_idx % 64 / 16;
}

/// Brings the operands of a warp's part of a tile into the L2 cache, touching every 32nd column.
inline void prefetch_operands(const Epilogue& epilogue, Position origin) {
  constexpr int kTouchesAcross = ceil_div(kTileColSize, 32);
#pragma unroll
  for (int first_idx = 0; first_idx < 8 * kStripCount * kTouchesAcross; first_idx += 32) {
    const int idx = first_idx + threadIdx.x % 32;
    const int row_idx = idx / kTouchesAcross;
    const Position at = {origin.batch_idx, origin.row_idx + strip_row_idx(row_idx / 8) + row_idx % 8,
                         origin.col_idx + idx % kTouchesAcross * 32};
    if (row_idx < 8 * kStripCount && is_inside(epilogue.sizes, at)) epilogue.prefetch(at);
  }
}

/// The copy engine has shuffled the columns of B so that a lane's pairs join into vectors, four to a run of columns.
class DirectWay {
 public:
  static constexpr int kSharedByteSize = 0;

  /// Called before the products start. From then on the operands of `kEarlyRunCount` runs are in flight.
  DirectWay(Epilogue& epilogue, Position origin) : epilogue_(epilogue), origin_(origin) {
#pragma unroll
    for (int run_idx = 0; run_idx < kEarlyRunCount; ++run_idx) fetch(run_idx);
    if (kEarlyRunCount < kRunCount) prefetch_operands(epilogue, origin);
  }

  void finish(const GroupSums& group_sums, unsigned char* /*shared*/) {
#pragma unroll
    for (int run_idx = 0; run_idx < kRunCount; ++run_idx) {
#pragma unroll
      for (int strip_idx = 0; strip_idx < kStripCount; ++strip_idx) {
        Sums sums;
#pragma unroll
        for (int i = 0; i < kProductCount * kWidth; ++i) {
          const int col_idx = run_idx * kRunSize + i % kWidth / 2 * 8;
          sums[i / kWidth][i % kWidth] = pair_of(group_sums, strip_idx, i / kWidth, col_idx)[i % 2];
        }
        const Position at = position(run_idx, strip_idx);
        epilogue_.finish(at, operands_[run_idx][strip_idx], sums, is_inside(epilogue_.sizes, at));
      }
      const Index col_idx = position(run_idx, 0).col_idx;
      epilogue_.save_columns<4>(column_part_idx(epilogue_.sizes, origin_), col_idx, col_idx < epilogue_.sizes.col_size);
      if (run_idx + kEarlyRunCount < kRunCount) fetch(run_idx + kEarlyRunCount);
    }
  }

 private:
  static constexpr int kRunSize = 4 * kWidth;
  static constexpr int kRunCount = kTileColSize / kRunSize;

  Position position(int run_idx, int strip_idx) const {
    const int lane_idx = threadIdx.x % 32;
    return {origin_.batch_idx, origin_.row_idx + strip_row_idx(strip_idx) + lane_idx / 4,
            origin_.col_idx + run_idx * kRunSize + lane_idx % 4 * kWidth};
  }

  void fetch(int run_idx) {
#pragma unroll
    for (int i = 0; i < kStripCount; ++i)
      operands_[run_idx][i] = epilogue_.fetch(nearest_inside(epilogue_.sizes, position(run_idx, i)));
  }

  Epilogue& epilogue_;
  Position origin_;
  Epilogue::Operands operands_[kRunCount > 0 ? kRunCount : 1][kStripCount];
};

/// Chunks of a strip pass through shared memory, and come out with neighbouring lanes on neighbouring columns.
class StagedWay {
  using Staging = float[kProductCount][8][kChunkColSize + 8];

 public:
  static constexpr int kSharedByteSize = sizeof(Staging);

  StagedWay(Epilogue& epilogue, Position origin) : epilogue_(epilogue), origin_(origin) {
    prefetch_operands(epilogue, origin);
  }

  void finish(const GroupSums& sums, unsigned char* shared) const {
    Staging& staging = *reinterpret_cast<Staging*>(shared);
#pragma unroll 1
    for (int chunk_idx = 0; chunk_idx < kStripCount * kChunksAcross; ++chunk_idx) {
      __syncwarp();
#pragma unroll
      for (int i = 0; i < kStripCount * kChunksAcross; ++i) {
        if (i == chunk_idx) stage(i, sums, staging);
      }
      __syncwarp();
#pragma unroll 1
      for (int row_idx = 0; row_idx < 8; row_idx += kBatchRowCount) finish_rows(chunk_idx, row_idx, staging);
      if (chunk_idx % kStripCount == kStripCount - 1) save_columns(chunk_idx);
    }
  }

 private:
  static constexpr int kChunksAcross = kTileColSize / kChunkColSize;
  /// A row takes a power of two of lanes, or whole warps, so that a lane's columns are the same in every row.
  static constexpr int kVectorsAcross = kChunkColSize / kWidth;
  static constexpr int kLanesAcross = kVectorsAcross > 16 ? ceil_div(kVectorsAcross, 32) * 32
                                                          : (kVectorsAcross > 8 ? 16 : (kVectorsAcross > 4 ? 8 : 4));
  static constexpr int kBatchRowCount = kLanesAcross <= 16 ? 8 : (kLanesAcross <= 96 ? 4 : 2);
  static constexpr int kPassCount = kBatchRowCount * kLanesAcross / 32;

  /// Every other 32 columns have their fours swapped, so that lanes that read 8 each do not meet in a bank.
  static int swizzled(unsigned col_idx) { return kWidth == 8 ? col_idx ^ (col_idx / 32 % 2 * 4) : col_idx; }

  static void stage(int chunk_idx, const GroupSums& sums, Staging& staging) {
    const int lane_idx = threadIdx.x % 32;
#pragma unroll
    for (int product_idx = 0; product_idx < kProductCount; ++product_idx) {
#pragma unroll
      for (int col_idx = 0; col_idx < kChunkColSize; col_idx += 8) {
        const int tile_col_idx = chunk_idx / kStripCount * kChunkColSize + col_idx;
        const float* pair = pair_of(sums, chunk_idx % kStripCount, product_idx, tile_col_idx);
        store_shared_pair(&staging[product_idx][lane_idx / 4][swizzled(col_idx + lane_idx % 4 * 2)], pair[0], pair[1]);
      }
    }
  }

  static void read(const Staging& staging, int row_idx, int col_idx, Sums& sums) {
    constexpr int kReadSize = least(kWidth, 4);
#pragma unroll
    for (int i = 0; i < kProductCount * kWidth; i += kReadSize) {
      const auto vector = load_vector<kReadSize>(staging[i / kWidth][row_idx], swizzled(col_idx + i % kWidth));
#pragma unroll
      for (int j = 0; j < kReadSize; ++j) sums[i / kWidth][i % kWidth + j] = vector[j];
    }
  }

  void save_columns(int chunk_idx) const {
    const int lane_col_idx = threadIdx.x % 32 % kLanesAcross * kWidth;
    const Index col_idx = origin_.col_idx + chunk_idx / kStripCount * kChunkColSize + lane_col_idx;
    epilogue_.save_columns<kLanesAcross>(column_part_idx(epilogue_.sizes, origin_), col_idx,
                                         lane_col_idx < kChunkColSize && col_idx < epilogue_.sizes.col_size);
  }

  void finish_rows(unsigned chunk_idx, int first_row_idx, const Staging& staging) const {
    const Position corner = {origin_.batch_idx,
                             origin_.row_idx + strip_row_idx(chunk_idx % kStripCount) + first_row_idx,
                             origin_.col_idx + static_cast<int>(chunk_idx / kStripCount) * kChunkColSize};
    const int lane_idx = threadIdx.x % 32;
    const auto row_of = [&](int pass_idx) { return 32 * pass_idx / kLanesAcross + lane_idx / kLanesAcross; };
    const auto col_of = [&](int pass_idx) { return (32 * pass_idx % kLanesAcross + lane_idx % kLanesAcross) * kWidth; };
    Epilogue::Operands operands[kPassCount];
    Sums sums[kPassCount];
#pragma unroll
    for (int i = 0; i < kPassCount; ++i) {
      const int col_idx = least(col_of(i), kChunkColSize - kWidth);
      operands[i] = epilogue_.fetch(
          nearest_inside(epilogue_.sizes, {corner.batch_idx, corner.row_idx + row_of(i), corner.col_idx + col_idx}));
      read(staging, first_row_idx + row_of(i), col_idx, sums[i]);
    }
#pragma unroll
    for (int i = 0; i < kPassCount; ++i) {
      const Position at = {corner.batch_idx, corner.row_idx + row_of(i), corner.col_idx + col_of(i)};
      epilogue_.finish(at, operands[i], sums[i], col_of(i) < kChunkColSize && is_inside(epilogue_.sizes, at));
    }
  }

  Epilogue& epilogue_;
  Position origin_;
};
