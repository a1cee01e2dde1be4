// A persistent matmul for Hopper. One producer thread has the copy engine fill a ring of stages, and one or two
// warpgroups multiply from it. Two groups either share each tile, or take tiles in turns, so that one's epilogue runs
// beside the other's products. The two blocks of a cluster take neighbouring tiles, and each copies half of the operand
// that they have in common into both.
//
// Included after an Epilogue and the definitions of matmul/hopper.cpp.
#pragma once

#include "hopper_epilogue.cuh"
#include "hopper_instructions.cuh"

constexpr int kStepDepthSize = 64;
constexpr int kLineByteSize = 2 * kStepDepthSize;
constexpr int kStepCount = ceil_div(kDepthSize, kStepDepthSize* kSplitCount);
constexpr int kStagingsPerWarp = kSplitCount > 1 ? kChunkCount : 1;
constexpr int kTileGroupCount = kTakesTurns ? 1 : kGroupCount;
constexpr int kTileRowSize = kTileGroupCount * kGroupRowSize;
constexpr int kAByteSize = kTileRowSize * kLineByteSize;
constexpr int kStageByteSize = kAByteSize + kProductCount * kTileColSize * kLineByteSize;
constexpr int kClusterSize = kClusterRowCount * kClusterColCount;

// A cluster's tiles make a patch. Patches are dealt out down bands of rows, so that those in flight share operands.
constexpr unsigned kPatchRowCount = ceil_div(kRowSize, kTileRowSize* kClusterRowCount);
constexpr unsigned kPatchColCount = ceil_div(kColSize, kTileColSize* kClusterColCount);
constexpr unsigned kPatchCount = kBatchSize * kPatchRowCount * kPatchColCount;
constexpr unsigned kBandRowCount = least<unsigned>(kPatchRowCount, 16 / kClusterRowCount);

inline unsigned block_rank() { return blockIdx.x % kClusterSize; }
inline int first_step_idx() { return kSplitCount == 1 ? 0 : blockIdx.y * kStepCount; }
inline unsigned first_patch_idx() { return blockIdx.x / kClusterSize; }

inline Position tile_position(unsigned patch_idx) {
  const unsigned batch_idx = kBatchSize == 1 ? 0 : patch_idx / (kPatchRowCount * kPatchColCount);
  const unsigned idx = patch_idx - batch_idx * (kPatchRowCount * kPatchColCount);
  const unsigned band_row_idx = idx / (kBandRowCount * kPatchColCount) * kBandRowCount;
  const unsigned idx_in_band = idx - band_row_idx * kPatchColCount;
  constexpr unsigned kLastBandRowCount = (kPatchRowCount - 1) % kBandRowCount + 1;
  const bool is_last = band_row_idx + kLastBandRowCount == kPatchRowCount;
  const unsigned col_idx = is_last ? idx_in_band / kLastBandRowCount : idx_in_band / kBandRowCount;
  const unsigned row_idx = band_row_idx + idx_in_band - col_idx * (is_last ? kLastBandRowCount : kBandRowCount);
  return {static_cast<Index>(batch_idx),
          static_cast<Index>(row_idx * kClusterRowCount + block_rank() % kClusterRowCount) * kTileRowSize,
          static_cast<Index>(col_idx * kClusterColCount + block_rank() / kClusterRowCount) * kTileColSize};
}

/// One thread's place in the ring. Shared memory holds the stages, then the warps' staging areas, then the barriers.
struct Ring {
  static constexpr int kStagingOff = kStageCount * kStageByteSize;
  static constexpr int kBarrierOff = kStagingOff + 4 * kGroupCount * kStagingsPerWarp * sizeof(Staging);

  unsigned base;
  unsigned stage_idx = 0;
  unsigned parity = 0;

  unsigned stage() const { return base + stage_idx * kStageByteSize; }
  unsigned full_barrier() const { return base + kBarrierOff + 16 * stage_idx; }
  unsigned empty_barrier() const { return full_barrier() + 8; }

  template <int kCount = 1>
  void advance() {
    stage_idx += kCount % kStageCount;
    parity ^= kCount / kStageCount % 2;
    if (stage_idx >= kStageCount) {
      stage_idx -= kStageCount;
      parity ^= 1;
    }
  }
};

/// A box of an operand is `kBoxSize` lines by a step's depth. The blocks that share the operand take turns at its
/// boxes.
template <int kBoxSize, int kTileSize, int kSharerCount, class Visit>
inline void for_each_box(Visit visit) {
#pragma unroll
  for (int i = 0; i < kTileSize / kBoxSize; i += kSharerCount) {
    const int box_idx = i + block_rank() % kSharerCount;
    if (box_idx < kTileSize / kBoxSize) visit(box_idx * kBoxSize);
  }
}

inline void produce(Ring ring, const TensorMap* a_map, const TensorMap* const (&b_maps)[kProductCount]) {
  for (unsigned patch_idx = first_patch_idx(); patch_idx < kPatchCount; patch_idx += kClusterCount) {
    const Position tile = tile_position(patch_idx);
#pragma unroll 1
    for (int step_idx = 0; step_idx < kStepCount; ++step_idx, ring.advance()) {
      const int depth_idx = (first_step_idx() + step_idx) * kStepDepthSize;
      wait_for_phase(ring.empty_barrier(), ring.parity ^ 1);
      arrive_expecting(ring.full_barrier(), kStageByteSize);
      for_each_box<kABoxSize, kTileRowSize, kClusterColCount>([&](int line_idx) {
        const Coordinates at = a_coordinates(tile.batch_idx, tile.row_idx + line_idx, depth_idx);
        copy_box<kClusterColCount>(ring.stage() + line_idx * kLineByteSize, a_map, at, ring.full_barrier());
      });
#pragma unroll
      for (int i = 0; i < kProductCount; ++i) {
        for_each_box<kBBoxSize, kTileColSize, kClusterRowCount>([&](int line_idx) {
          const Coordinates at = b_coordinates(tile.batch_idx, tile.col_idx + line_idx, depth_idx);
          const unsigned to = ring.stage() + kAByteSize + (i * kTileColSize + line_idx) * kLineByteSize;
          copy_box<kClusterRowCount>(to, b_maps[i], at, ring.full_barrier());
        });
      }
    }
  }
}

/// Asks for the start of the first tile's B, which is mostly weights, while the kernel before this one ends.
inline void prefetch_b(const TensorMap* const (&b_maps)[kProductCount]) {
  const Position tile = tile_position(first_patch_idx());
  if (tile.row_idx >= kTileRowSize * kClusterRowCount) return;
#pragma unroll 1
  for (int depth_idx = 0; depth_idx < least(kStepCount, kPrefetchStepCount) * kStepDepthSize;
       depth_idx += kStepDepthSize) {
#pragma unroll
    for (const TensorMap* map : b_maps) {
      for_each_box<kBBoxSize, kTileColSize, kClusterRowCount>([&](int line_idx) {
        prefetch_box(
            map, b_coordinates(tile.batch_idx, tile.col_idx + line_idx, first_step_idx() * kStepDepthSize + depth_idx));
      });
    }
  }
}

/// Describes 16 of the depth of an operand in a stage, swizzled by 128 bytes. Groups of 8 lines are 1 KiB apart, and
/// where lines run across the depth, boxes of 64 of them are 8 KiB apart.
template <bool kIsAlongDepth>
inline unsigned long long describe(unsigned address, int quarter_idx) {
  constexpr unsigned long long kLayout = 1ULL << 62 | (1024ULL / 16) << 32 | (8192 / 16) << 16;
  return kLayout + (address % (1 << 18) / 16 + quarter_idx * (kIsAlongDepth ? 32 : 2048) / 16);
}

inline void release_stage(unsigned empty_barrier) {
  const unsigned lane_idx = threadIdx.x % 32;
  if (kClusterSize == 1 && lane_idx == 0) arrive(empty_barrier);
  if (kClusterSize > 1 && lane_idx < kClusterSize) arrive_in_block(empty_barrier, lane_idx);
}

/// Issues a tile's products, and returns the empty barrier of the last stage, which they may still be reading.
inline unsigned multiply_steps(Ring& ring, int first_row_idx, GroupSums& sums) {
  unsigned pending_barrier = 0;
#pragma unroll 1
  for (int step_idx = 0; step_idx < kStepCount; ++step_idx, ring.advance()) {
    wait_for_phase(ring.full_barrier(), ring.parity);
    begin_products();
#pragma unroll
    for (int quarter_idx = 0; quarter_idx < 4; ++quarter_idx) {
#pragma unroll
      for (int i = 0; i < kGroupRowSize / 64; ++i) {
        const unsigned a_address = ring.stage() + (first_row_idx + 64 * i) * kLineByteSize;
        multiply_async(sums[i], describe<kIsAAlongDepth>(a_address, quarter_idx),
                       describe<kIsBAlongDepth>(ring.stage() + kAByteSize, quarter_idx), step_idx + quarter_idx > 0);
      }
    }
    commit_products();
    wait_for_products<1>();
    if (step_idx > 0) release_stage(pending_barrier);
    pending_barrier = ring.empty_barrier();
  }
  return pending_barrier;
}

inline void consume(Ring ring, int warp_idx, Staging* stagings, const Epilogue& epilogue) {
  constexpr unsigned kPatchStep = (kTakesTurns ? 2 : 1) * kClusterCount;
  const int group_idx = warp_idx / 4;
  const int first_row_idx = kTakesTurns ? 0 : group_idx * kGroupRowSize;
  const auto warp_position = [&](unsigned patch_idx) {
    Position at = tile_position(patch_idx);
    at.row_idx += first_row_idx + warp_idx % 4 * 16;
    return at;
  };
  unsigned patch_idx = first_patch_idx();
  if (kTakesTurns && group_idx == 1) {
    patch_idx += kClusterCount;
    ring.advance<kStepCount>();
  }
  for (; patch_idx < kPatchCount; patch_idx += kPatchStep) {
    WarpEpilogue warp_epilogue(epilogue, warp_position(patch_idx));
    if (kPrefetchMode == 1) prefetch_operands(epilogue, warp_position(patch_idx));
    if (kPrefetchMode == 2 && patch_idx + kPatchStep < kPatchCount)
      prefetch_operands(epilogue, warp_position(patch_idx + kPatchStep));

    GroupSums sums;
    if (kTakesTurns && patch_idx != first_patch_idx()) wait_at_named_barrier<256>(1 + group_idx);
    const unsigned pending_barrier = multiply_steps(ring, first_row_idx, sums);
    if (kTakesTurns && patch_idx + kClusterCount < kPatchCount) pass_named_barrier<256>(2 - group_idx);
    wait_for_products<0>();
#pragma unroll
    for (int i = 0; i < sizeof sums / sizeof(float); ++i) pin(sums[i / kSlabSumCount][i % kSlabSumCount]);
    release_stage(pending_barrier);
    if (kTakesTurns) ring.advance<kStepCount>();
    if (kSplitCount > 1) return warp_epilogue.finish_split(sums, stagings);
    warp_epilogue.finish(sums, *stagings);
  }
}

inline void multiply_tiles(const TensorMap* a_map, const TensorMap* const (&b_maps)[kProductCount],
                           const Epilogue& epilogue) {
  // The swizzle repeats every 1024 bytes of address.
  unsigned char* shared = dynamic_shared_memory();
  shared += -shared_address(shared) % 1024;
  const Ring ring = {shared_address(shared)};
  const int warp_idx = __shfl_sync(0xFFFFFFFF, threadIdx.x / 32, 0);
  if (threadIdx.x < kStageCount) {
    const Ring own = {ring.base, threadIdx.x};
    initialize_barrier(own.full_barrier(), 1);
    initialize_barrier(own.empty_barrier(), 4 * kTileGroupCount * kClusterSize);
    publish_barriers();
  }
  if (warp_idx == 4 * kGroupCount && is_elected()) {
    prefetch_tensor_map(a_map);
#pragma unroll
    for (const TensorMap* map : b_maps) prefetch_tensor_map(map);
  }
  __syncthreads();
  if (kClusterSize > 1) meet_cluster();

  if (warp_idx >= 4 * kGroupCount) {
    if (kMovesRegisters) release_registers_to<24>();
    if (warp_idx == 4 * kGroupCount && is_elected()) {
      prefetch_b(b_maps);
      wait_for_prior_grid();
      produce(ring, a_map, b_maps);
    }
    if (kSplitCount > 1) meet_cluster();
  } else {
    if (kMovesRegisters) acquire_registers_to<240>();
    wait_for_prior_grid();
    consume(ring, warp_idx, reinterpret_cast<Staging*>(shared + Ring::kStagingOff) + warp_idx * kStagingsPerWarp,
            epilogue);
  }
  // A block's barriers must outlive the other block's arrivals at them.
  if (kClusterSize * kSplitCount > 1) meet_cluster();
}
