// How the threads of a loop's kernel finish reductions together. The order of every combination is fixed.
#pragma once

#include "common.cuh"

/// One thread's share of `kCount` separate reductions.
template <class Reduction, int kCountOfStates = 1>
struct Accumulator {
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

  void read(const State* ptr, int stride) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) states[i] = ptr[i * stride];
  }

  void write(State* ptr, int stride) const {
#pragma unroll
    for (int i = 0; i < kCount; ++i) ptr[i * stride] = states[i];
  }

  /// States that lie in memory at a multiple of their number from an aligned base.
  template <int kRunSize>
  struct alignas(kRunSize * sizeof(State) % 16 == 0 ? 16 : alignof(State)) Run {
    State states[kRunSize];
  };

  void restore(const State* ptr) {
    const Run<kCount> run = *reinterpret_cast<const Run<kCount>*>(ptr);
    read(run.states, 1);
  }

  template <int kRunSize = kCount>
  void save(State* ptr, int first_idx = 0) const {
    Run<kRunSize> run;
#pragma unroll
    for (int i = 0; i < kRunSize; ++i) run.states[i] = states[first_idx + i];
    *reinterpret_cast<Run<kRunSize>*>(ptr) = run;
  }
};

/// The block's threads copy `count` elements, at most `kMaxCount`, between aligned arrays.
template <int kMaxCount, int kThreadCount, class Element>
inline void copy_together(Element* to_ptr, const Element* from_ptr, int count) {
  constexpr int kSize = 16 / sizeof(Element);
  constexpr int kStepCount = (kMaxCount / kSize + kThreadCount - 1) / kThreadCount;
  Vector<Element, kSize> vectors[kStepCount];
#pragma unroll
  for (int i = 0; i < kStepCount; ++i) {
    const int off = (i * kThreadCount + threadIdx.x) * kSize;
    if (off + kSize <= count) vectors[i] = load_vector<kSize>(from_ptr, off);
  }
#pragma unroll
  for (int i = 0; i < kStepCount; ++i) {
    const int off = (i * kThreadCount + threadIdx.x) * kSize;
    if (off + kSize <= count) store_vector(to_ptr, off, vectors[i]);
  }
  const int last_off = count / kSize * kSize + threadIdx.x;
  if (last_off < count) to_ptr[last_off] = from_ptr[last_off];
}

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
    (reduce_part(accumulators), ...);
    if constexpr (kPartCount > 1) {
      if (member_idx() % kLaneCount == 0) publish<kPartCount>(shared_ptr, member_idx() / kLaneCount, accumulators...);
      __syncthreads();
      collect<kPartCount>(shared_ptr, accumulators...);
    }
  }

#if __CUDA_ARCH__ >= 900
  /// After `reduce`, combines the totals of the same team in each block of the cluster.
  template <int kBlockCount, class... Accumulators>
  static void reduce_cluster(unsigned char* shared_ptr, Accumulators&... accumulators) {
    for (int block_idx = member_idx(); block_idx < kBlockCount; block_idx += kMemberCount) {
      publish<kBlockCount>(in_cluster_block(shared_ptr, block_idx), blockIdx.x % kBlockCount, accumulators...);
    }
    sync_cluster();
    collect<kBlockCount>(shared_ptr, accumulators...);
  }
#endif

  /// Hands each thread its own vectors, from threads that loaded them with the team as the lowest digit of their index.
  template <class Element, int kCount>
  static void transpose(unsigned char* shared_ptr, Vector<Element, 1> (&vectors)[kCount]) {
    // The odd row length spreads both directions over the banks.
    auto* tiles = reinterpret_cast<Vector<Element, 1>(*)[kMemberCount][kRowCount + 1]>(shared_ptr);
#pragma unroll
    for (int i = 0; i < kCount; ++i) tiles[i][threadIdx.x / kRowCount][threadIdx.x % kRowCount] = vectors[i];
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kCount; ++i) vectors[i] = tiles[i][member_idx()][row_idx()];
  }

  /// Adds this member's share of `partial_count` states that an earlier kernel saved.
  template <class Reduction>
  static void add_partials(Accumulator<Reduction>& accumulator, const typename Reduction::State* ptr, int partial_count,
                           long long partial_stride) {
#pragma unroll 8
    for (int first_idx = 0; first_idx < partial_count; first_idx += kMemberCount) {
      const int partial_idx = first_idx + member_idx();
      const bool is_there = partial_idx < partial_count;
      const auto state = ptr[(is_there ? partial_idx : 0) * partial_stride];
      accumulator.add(0, is_there ? state : Reduction::identity());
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

  template <class Reduction, int kCount>
  static void reduce_part(Accumulator<Reduction, kCount>& accumulator) {
#pragma unroll
    for (auto& state : accumulator.states) {
      state = reduce_lanes<Reduction, kOuterLaneCount, kSpan>(reduce_lanes<Reduction, kInnerLaneCount>(state));
    }
  }

  /// Calls `visit(accumulator, slots)` for each accumulator. Its slots are indexed by source, state and team.
  template <int kSourceCount, class Visit, class... Accumulators>
  static void with_slots(unsigned char* shared_ptr, Visit visit, Accumulators&... accumulators) {
    ((visit(accumulators, reinterpret_cast<typename Accumulators::State*>(shared_ptr)),
      shared_ptr += (kSourceCount * kRowCount * sizeof(accumulators.states) + 15) / 16 * 16),
     ...);
  }

  template <int kSourceCount, class... Accumulators>
  static void publish(unsigned char* shared_ptr, int source_idx, Accumulators&... accumulators) {
    const auto write = [&](auto& accumulator, auto* slots) {
      accumulator.write(slots + source_idx * accumulator.kCount * kRowCount + row_idx(), kRowCount);
    };
    with_slots<kSourceCount>(shared_ptr, write, accumulators...);
  }

  /// With one state each, the lanes of every part combine the sources. With more, that would repeat much work, so each
  /// state of each team goes to one thread of the block.
  template <int kSourceCount, class... Accumulators>
  static void collect(unsigned char* shared_ptr, Accumulators&... accumulators) {
    if constexpr (((Accumulators::kCount == 1) && ...)) {
      const auto gather = [](auto& accumulator, auto* slots) { gather_in_part<kSourceCount>(accumulator, slots); };
      with_slots<kSourceCount>(shared_ptr, gather, accumulators...);
    } else {
      const auto fold = [](auto& accumulator, auto* slots) { fold_into_first<kSourceCount>(accumulator, slots); };
      const auto read = [](auto& accumulator, auto* slots) { accumulator.read(slots + row_idx(), kRowCount); };
      with_slots<kSourceCount>(shared_ptr, fold, accumulators...);
      __syncthreads();
      with_slots<kSourceCount>(shared_ptr, read, accumulators...);
    }
  }

  /// A few sources are read by every lane; more are dealt out among the lanes.
  template <int kSourceCount, class Reduction>
  static void gather_in_part(Accumulator<Reduction>& accumulator, const typename Reduction::State* slots) {
    constexpr int kStep = kSourceCount <= 8 ? 1 : kLaneCount;
    accumulator = {};
#pragma unroll
    for (int first_idx = 0; first_idx < kSourceCount; first_idx += kStep) {
      const int source_idx = first_idx + member_idx() % kStep;
      if (source_idx < kSourceCount) accumulator.add(0, slots[source_idx * kRowCount + row_idx()]);
    }
    if constexpr (kStep > 1) reduce_part(accumulator);
  }

  template <int kSourceCount, class Reduction, int kCount>
  static void fold_into_first(const Accumulator<Reduction, kCount>&, typename Reduction::State* slots) {
#pragma unroll 1
    for (int slot_idx = threadIdx.x; slot_idx < kCount * kRowCount; slot_idx += kMemberCount * kRowCount) {
      auto state = slots[slot_idx];
#pragma unroll 8
      for (int i = 1; i < kSourceCount; ++i)
        state = Reduction::combine(state, slots[i * kCount * kRowCount + slot_idx]);
      slots[slot_idx] = state;
    }
  }
};
