// A matmul for Hopper. One producer thread has the copy engine fill a ring of stages, and one or two warpgroups
// multiply from it, tile after tile. Two groups either share each tile, or take tiles in turns, so that one's epilogue
// runs beside the other's products. The two blocks of a cluster take a patch of two tiles, one above the other, and
// each copies half of their B into both. In a convolution one operand is the input, which the copy engine unrolls.
//
// Included after the Way, an Epilogue and the definitions of matmul/hopper.cpp.
#pragma once

#include "hopper_epilogue.cuh"
#include "hopper_instructions.cuh"

constexpr int kStepDepthSize = 64;
constexpr int kLineByteSize = 2 * kStepDepthSize;
constexpr int kAddendStepCount = ceil_div(kAddendDepthSize, kStepDepthSize);
constexpr int kTileRowSize = kPatchRowSize / kClusterSize;
constexpr int kAByteSize = kTileRowSize * kLineByteSize;
/// Rows that the whole result lacks are not copied. Their sums are junk, and are never stored.
constexpr int kCopiedRowSize = kIsAAlongDepth ? kABoxSize : kTileRowSize;
constexpr int kStageByteSize = kAByteSize + kProductCount * kTileColSize * kLineByteSize;

inline unsigned block_rank() { return blockIdx.x % kClusterSize; }
inline unsigned first_patch_idx() { return blockIdx.x / kClusterSize; }

/// See `define_patches` of matmul/hopper.cpp.
inline Position tile_position(const Sizes& sizes, unsigned patch_idx) {
  const unsigned batch_idx = sizes.batch_size == 1 ? 0 : patch_idx / sizes.batch_patch_divisor;
  const unsigned idx = sizes.batch_size == 1 ? patch_idx : patch_idx % sizes.batch_patch_divisor;
  const unsigned band_row_idx = idx / sizes.band_patch_divisor * sizes.band_row_count;
  const unsigned idx_in_band = idx - band_row_idx * sizes.patch_col_count;
  const bool is_last = band_row_idx == sizes.last_band_row_idx;
  const unsigned col_idx = is_last ? idx_in_band / sizes.last_band_row_divisor : idx_in_band / sizes.band_row_divisor;
  const unsigned row_idx =
      band_row_idx + (is_last ? idx_in_band % sizes.last_band_row_divisor : idx_in_band % sizes.band_row_divisor);
  return {static_cast<Index>(batch_idx), static_cast<Index>(row_idx * kClusterSize + block_rank()) * kTileRowSize,
          static_cast<Index>(col_idx) * kTileColSize};
}

/// One thread's place in the ring. Shared memory holds the stages, then what the warps' Way needs, then the barriers.
struct Ring {
  static constexpr int kWayOff = kStageCount * kStageByteSize;
  static constexpr int kBarrierOff = kWayOff + 4 * kGroupCount * Way::kSharedByteSize;

  unsigned stage_idx = 0;
  unsigned parity = 0;

  unsigned stage() const { return shared_address(swizzled_shared_memory()) + stage_idx * kStageByteSize; }
  unsigned full_barrier() const { return shared_address(swizzled_shared_memory()) + kBarrierOff + 16 * stage_idx; }
  unsigned empty_barrier() const { return full_barrier() + 8; }

  void advance(unsigned count = 1) {
    stage_idx += count % kStageCount;
    parity ^= count / kStageCount % 2;
    if (stage_idx >= kStageCount) {
      stage_idx -= kStageCount;
      parity ^= 1;
    }
  }
};

struct Maps {
  const TensorMap* a;
  const TensorMap* b[kProductCount];
};

/// A box of an operand is some lines by a step's depth. The blocks of a cluster take turns at those of B.
inline void copy_steps(const Sizes& sizes, int count, Ring& ring, const Maps& maps, Position tile) {
#pragma unroll 1
  for (int depth_idx = 0; depth_idx < count * kStepDepthSize; depth_idx += kStepDepthSize, ring.advance()) {
    wait_for_phase(ring.empty_barrier(), ring.parity ^ 1);
    arrive_expecting(ring.full_barrier(), kStageByteSize - (kTileRowSize - kCopiedRowSize) * kLineByteSize);
#pragma unroll
    for (int line_idx = 0; line_idx < kCopiedRowSize; line_idx += kABoxSize) {
      const auto at = a_coordinates(sizes, tile.batch_idx, tile.row_idx + line_idx, depth_idx);
      copy_box<1>(ring.stage() + line_idx * kLineByteSize, maps.a, at, ring.full_barrier());
    }
#pragma unroll
    for (int line_idx = 0; line_idx < kProductCount * kTileColSize; line_idx += kBBoxSize) {
      if (line_idx / kBBoxSize % kClusterSize != block_rank()) continue;
      const auto at = b_coordinates(sizes, tile.batch_idx, tile.col_idx + line_idx % kTileColSize, depth_idx);
      const unsigned to = ring.stage() + kAByteSize + line_idx * kLineByteSize;
      copy_box<kClusterSize>(to, maps.b[line_idx / kTileColSize], at, ring.full_barrier());
    }
  }
}

inline void produce(const Sizes& sizes, const Maps& maps, const Maps& addend_maps) {
  Ring ring;
  for (unsigned patch_idx = first_patch_idx(); patch_idx < sizes.patch_count; patch_idx += sizes.cluster_count) {
    copy_steps(sizes, kAddendStepCount, ring, addend_maps, tile_position(sizes, patch_idx));
    copy_steps(sizes, sizes.step_count, ring, maps, tile_position(sizes, patch_idx));
  }
  // A block must outlive the other's arrivals at its barriers. They queue behind that block's stores, and so can land
  // later than a barrier of the cluster would.
#pragma unroll 1
  for (int i = 0; kClusterSize > 1 && i < kStageCount; ++i, ring.advance()) {
    wait_for_phase(ring.empty_barrier(), ring.parity ^ 1);
  }
}

/// Describes a quarter of the depth of an operand in a stage, swizzled by 128 bytes. Groups of 8 lines are 1 KiB apart,
/// and where lines run across the depth, boxes of 64 of them are 8 KiB apart.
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

/// Issues the products of some steps, and returns the empty barrier of the last stage, which they may still be reading.
template <bool kShouldAdd>
inline unsigned multiply_steps(int count, Ring& ring, int first_row_idx, GroupSums& sums) {
  unsigned pending_barrier = 0;
  __builtin_assume(count > 0);
#pragma unroll 1
  for (int step_idx = 0; step_idx < count; ++step_idx, ring.advance()) {
    wait_for_phase(ring.full_barrier(), ring.parity);
    begin_products();
#pragma unroll
    for (int quarter_idx = 0; quarter_idx < 4; ++quarter_idx) {
#pragma unroll
      for (int i = 0; i < kGroupRowSize / 64; ++i) {
        const unsigned a_address = ring.stage() + (first_row_idx + 64 * i) * kLineByteSize;
        multiply_async(sums[i], describe<kIsAAlongDepth>(a_address, quarter_idx),
                       describe<kIsBAlongDepth>(ring.stage() + kAByteSize, quarter_idx),
                       kShouldAdd || step_idx + quarter_idx > 0);
      }
    }
    commit_products();
    wait_for_products<1>();
    if (step_idx > 0) release_stage(pending_barrier);
    pending_barrier = ring.empty_barrier();
  }
  return pending_barrier;
}

/// Waits for the products, and multiplies the sums by `scale`.
inline void settle(unsigned pending_barrier, GroupSums& sums, float scale = 1) {
  wait_for_products<0>();
  release_stage(pending_barrier);
#pragma unroll
  for (int i = 0; i < sizeof sums / sizeof(float); ++i) {
    float& sum = sums[i / kSlabSumCount][i % kSlabSumCount];
    pin(sum);
    sum *= scale;
    pin(sum);
  }
}

inline void consume(int warp_idx, float addend_scale, Epilogue& epilogue) {
  const Sizes& sizes = epilogue.sizes;
  const int group_idx = warp_idx / 4;
  const int first_row_idx = kTakesTurns ? 0 : group_idx * kGroupRowSize;
  Ring ring;
  unsigned patch_idx = first_patch_idx();
  const auto skip_turn = [&] {
    patch_idx += sizes.cluster_count;
    ring.advance(kAddendStepCount + sizes.step_count);
  };
  if (kTakesTurns && group_idx == 1) skip_turn();
  for (; patch_idx < sizes.patch_count; patch_idx += sizes.cluster_count) {
    Position origin = tile_position(sizes, patch_idx);
    origin.row_idx += first_row_idx + warp_idx % 4 * 16;
    Way way(epilogue, origin);

    GroupSums sums;
    if (kTakesTurns && patch_idx != first_patch_idx()) wait_at_named_barrier<256>(1 + group_idx);
    if (kAddendStepCount > 0)
      settle(multiply_steps<false>(kAddendStepCount, ring, first_row_idx, sums), sums, addend_scale);
    const unsigned pending_barrier =
        multiply_steps<(kAddendStepCount > 0)>(sizes.step_count, ring, first_row_idx, sums);
    if (kTakesTurns && patch_idx + sizes.cluster_count < sizes.patch_count) pass_named_barrier<256>(2 - group_idx);
    settle(pending_barrier, sums);

    way.finish(sums, swizzled_shared_memory() + Ring::kWayOff + warp_idx * Way::kSharedByteSize);
    if (kGroupCount == 1 || sizes.cluster_count == sizes.patch_count) return;
    if (kTakesTurns) skip_turn();
  }
}

template <class ReadScale>
inline void multiply_tiles(const Maps& maps, const Maps& addend_maps, ReadScale read_addend_scale, Epilogue& epilogue) {
  const int warp_idx = __shfl_sync(0xFFFFFFFF, threadIdx.x / 32, 0);
  if (threadIdx.x < kStageCount) {
    const Ring own = {threadIdx.x};
    initialize_barrier(own.full_barrier(), 1);
    initialize_barrier(own.empty_barrier(), 4 * kPatchRowSize / kGroupRowSize);
    publish_barriers();
  }
  if (warp_idx == 4 * kGroupCount && is_elected()) {
    prefetch_tensor_map(maps.a);
#pragma unroll
    for (const TensorMap* map : maps.b) prefetch_tensor_map(map);
  }
  __syncthreads();
  if (kClusterSize > 1) wait_for_cluster_start();

  if (warp_idx >= 4 * kGroupCount) {
    if (kGroupCount == 2) release_registers_to<24>();
    if (warp_idx == 4 * kGroupCount && is_elected()) {
      wait_for_prior_grid();
      produce(epilogue.sizes, maps, addend_maps);
    }
  } else {
    if (kGroupCount == 2) acquire_registers_to<240>();
    wait_for_prior_grid();
    consume(warp_idx, read_addend_scale(), epilogue);
    epilogue.save_totals(static_cast<Index>(blockIdx.x) * 4 * kGroupCount + warp_idx);
  }
}
