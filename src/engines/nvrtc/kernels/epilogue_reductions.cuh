// Reductions in an epilogue. A thread gathers terms in registers, its warp saves a partial result, and a second kernel
// combines those in a fixed order.
#pragma once

#include "epilogue.cuh"

/// A thread's share of a reduction over the whole result.
template <class Reduction>
struct Total {
  float* partial_ptr;
  float state = Reduction::identity();

  void add(int /*idx*/, float term) { state = Reduction::combine(state, term); }

  void save(Index part_idx) const {
    const float partial = reduce_lanes<Reduction>(state);
    if (threadIdx.x % 32 == 0) partial_ptr[part_idx] = partial;
  }
};

/// A thread's share of a reduction down `kWidth` neighbouring columns.
template <class Reduction>
class ByColumn {
 public:
  explicit ByColumn(float* partial_ptr) : partial_ptr_(partial_ptr) {
#pragma unroll
    for (float& state : states_) state = Reduction::identity();
  }

  void add(int idx, float term) { states_[idx] = Reduction::combine(states_[idx], term); }

  /// Lanes that are `kLanesAcross` apart have the same columns. Afterwards they may go on to others.
  template <int kLanesAcross>
  void save(Index partial_off, bool is_col_inside) {
#pragma unroll
    for (float& state : states_) state = reduce_lanes<Reduction, 32 / kLanesAcross, kLanesAcross>(state);
    if (is_col_inside && threadIdx.x % 32 < kLanesAcross) {
      store_vector(partial_ptr_, partial_off, pack<float>(states_));
    }
    *this = ByColumn(partial_ptr_);
  }

 private:
  float* partial_ptr_;
  float states_[kWidth];
};

/// Combines `part_count` rows of `size` partial results, and calls `finish(position, result)` once for each column.
/// A block takes `kAcross` columns.
template <class Reduction, int kAcross, class Finish>
inline void combine_parts(const float* partial_ptr, Index part_count, Index size, Finish finish) {
  if (static_cast<Index>(blockIdx.x) * kAcross >= size) return;
  const Index col_idx = static_cast<Index>(blockIdx.x) * kAcross + threadIdx.x % kAcross;
  float state = Reduction::identity();
#pragma unroll 8
  for (Index part_idx = threadIdx.x / kAcross; part_idx < part_count; part_idx += blockDim.x / kAcross) {
    state = Reduction::combine(state, partial_ptr[part_idx * size + least(col_idx, size - 1)]);
  }
  state = reduce_lanes<Reduction, 32 / kAcross, kAcross>(state);

  __shared__ float warp_states[32][kAcross];
  __syncthreads();
  if (threadIdx.x % 32 < kAcross) warp_states[threadIdx.x / 32][threadIdx.x % 32] = state;
  __syncthreads();
  if (threadIdx.x >= kAcross || col_idx >= size) return;
  for (int warp_idx = 1; warp_idx < blockDim.x / 32; ++warp_idx) {
    state = Reduction::combine(state, warp_states[warp_idx][threadIdx.x]);
  }
  finish(Position{0, 0, col_idx}, state);
}
