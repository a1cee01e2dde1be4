// How the threads of a loop's kernel finish reductions together. The order of every combination is fixed.
#pragma once

#include "common.cuh"

/// One thread's share of `kCount` separate reductions.
template <class ReductionType, int kCountOfStates = 1>
struct Accumulator {
  using Reduction = ReductionType;
  using State = typename Reduction::State;
  static constexpr int kCount = kCountOfStates;

  State states[kCount];

  Accumulator() {
#pragma unroll
    for (State& state : states) state = Reduction::identity();
  }

  void add(int idx, State state) { states[idx] = Reduction::combine(states[idx], state); }

  template <int kValueCount>
  void add(int idx, const float (&values)[kValueCount]) {
    states[idx] = Reduction::add(states[idx], values);
  }

  /// Writes `kRunSize` states from `first_idx` on to memory, at a multiple of `kRunSize` states from an aligned base.
  template <int kRunSize = kCount>
  void save(State* ptr, int first_idx = 0) const {
    constexpr int kByteSize = kRunSize * sizeof(State);
    struct alignas(kByteSize % 16 == 0 ? 16 : alignof(State)) Run {
      State states[kRunSize];
    } run;
#pragma unroll
    for (int i = 0; i < kRunSize; ++i) run.states[i] = states[first_idx + i];
    *reinterpret_cast<Run*>(ptr) = run;
  }
};

/// Two stretches of shared memory used in turn, so that one barrier is enough for each exchange.
struct DoubleBuffer {
  int byte_off;
  int byte_size;
  int turn = 0;

  unsigned char* next() {
    turn ^= 1;
    return dynamic_shared_memory() + byte_off + turn * byte_size;
  }
};

/// A block's threads as `kRowCount` teams. The digits of a thread's index are, from the lowest: one of `kInnerCount`
/// members, the team, one of `kOuterCount` groups of members. `kInnerCount` is a power of two or a multiple of 32, and
/// so is its product with `kRowCount`.
template <int kInnerCount, int kRowCount, int kOuterCount>
class Team {
 public:
  static int row_idx() { return threadIdx.x / kInnerCount % kRowCount; }
  static int member_idx() {
    const int outer_idx = kOuterCount == 1 ? 0 : threadIdx.x / kSpan;
    return outer_idx * kInnerCount + threadIdx.x % kInnerCount;
  }

  /// Gives every member the team's totals.
  template <class... Accumulators>
  static void reduce(unsigned char* shared_ptr, Accumulators&... accumulators) {
    publish_parts(shared_ptr, accumulators...);
    if constexpr (kPartCount > 1) (collect<kPartCount>(shared_ptr, accumulators), ...);
  }

  /// Gives member 0 the team's totals.
  template <class... Accumulators>
  static void reduce_to_leader(unsigned char* shared_ptr, Accumulators&... accumulators) {
    publish_parts(shared_ptr, accumulators...);
    if (kPartCount > 1 && member_idx() < kLaneCount) (collect<kPartCount>(shared_ptr, accumulators), ...);
  }

#if __CUDA_ARCH__ >= 900
  /// After `reduce`, combines the totals of the same team in each block of the cluster.
  template <int kBlockCount, class... Accumulators>
  static void reduce_cluster(unsigned char* shared_ptr, Accumulators&... accumulators) {
    for (int block_idx = member_idx(); block_idx < kBlockCount; block_idx += kMemberCount) {
      unsigned char* remote_ptr = in_cluster_block(shared_ptr, block_idx);
      (publish<kBlockCount>(remote_ptr, blockIdx.x % kBlockCount, accumulators), ...);
    }
    sync_cluster();
    (collect<kBlockCount>(shared_ptr, accumulators), ...);
  }
#endif

  /// Adds this member's share of `kPartialCount` runs of states that an earlier kernel saved.
  template <int kPartialCount, class Accumulator, class Index>
  static void add_partials(Accumulator& accumulator, const typename Accumulator::State* ptr, Index partial_stride) {
#pragma unroll 8
    for (int first_idx = 0; first_idx < kPartialCount; first_idx += kMemberCount) {
      const int partial_idx = first_idx + member_idx();
      const bool is_there = partial_idx < kPartialCount;
#pragma unroll
      for (int i = 0; i < Accumulator::kCount; ++i) {
        const auto state = ptr[(is_there ? partial_idx : 0) * partial_stride + i];
        accumulator.add(i, is_there ? state : Accumulator::Reduction::identity());
      }
    }
  }

 private:
  static constexpr int kMemberCount = kInnerCount * kOuterCount;
  static constexpr int kSpan = kInnerCount * kRowCount;
  // A part is the members that share a warp.
  static constexpr int kInnerLaneCount = kInnerCount < 32 ? kInnerCount : 32;
  static constexpr int kOuterLaneCount = kSpan < 32 ? 32 / kSpan : 1;
  static constexpr int kLaneCount = kInnerLaneCount * kOuterLaneCount;
  static constexpr int kPartCount = kMemberCount / kLaneCount;

  template <class Accumulator>
  static void reduce_part(Accumulator& accumulator) {
    using Reduction = typename Accumulator::Reduction;
#pragma unroll
    for (auto& state : accumulator.states) {
      state = reduce_lanes<Reduction, kOuterLaneCount, kSpan>(reduce_lanes<Reduction, kInnerLaneCount>(state));
    }
  }

  template <class... Accumulators>
  static void publish_parts(unsigned char* shared_ptr, Accumulators&... accumulators) {
    (reduce_part(accumulators), ...);
    if constexpr (kPartCount > 1) {
      if (member_idx() % kLaneCount == 0)
        (publish<kPartCount>(shared_ptr, member_idx() / kLaneCount, accumulators), ...);
      __syncthreads();
    }
  }

  /// This team's first slot in the next stretch of `shared_ptr`, which moves past that stretch.
  template <int kSourceCount, class Accumulator>
  static typename Accumulator::State* take_slots(unsigned char*& shared_ptr) {
    auto* slots = reinterpret_cast<typename Accumulator::State*>(shared_ptr);
    shared_ptr += (kSourceCount * Accumulator::kCount * kRowCount * sizeof(*slots) + 15) / 16 * 16;
    return slots + row_idx();
  }

  template <int kSourceCount, class Accumulator>
  static void publish(unsigned char*& shared_ptr, int source_idx, const Accumulator& accumulator) {
    auto* slots = take_slots<kSourceCount, Accumulator>(shared_ptr);
#pragma unroll
    for (int i = 0; i < Accumulator::kCount; ++i)
      slots[(i * kSourceCount + source_idx) * kRowCount] = accumulator.states[i];
  }

  /// A few sources are read by every lane; more are dealt out among the lanes.
  template <int kSourceCount, class Accumulator>
  static void collect(unsigned char*& shared_ptr, Accumulator& accumulator) {
    constexpr int kStep = kSourceCount <= 4 ? 1 : kLaneCount;
    const auto* slots = take_slots<kSourceCount, Accumulator>(shared_ptr);
    accumulator = Accumulator();
#pragma unroll
    for (int first_idx = 0; first_idx < kSourceCount; first_idx += kStep) {
      const int source_idx = first_idx + member_idx() % kStep;
      if (source_idx >= kSourceCount) continue;
#pragma unroll
      for (int i = 0; i < Accumulator::kCount; ++i)
        accumulator.add(i, slots[(i * kSourceCount + source_idx) * kRowCount]);
    }
    if constexpr (kStep > 1) reduce_part(accumulator);
  }
};
