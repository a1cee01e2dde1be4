// What the passes of attention share: which scores are visible, their values, and dropout. See ops/attention.h.
//
// A `Problem` is generated. It has a member for each port, the head sizes and attributes as constants, the other
// sizes in `sizes`, and the modifiers.
#pragma once

#include "attention_tensors.cuh"

inline float exponential(float x) { return fast_exp2(x * kLog2E); }
inline double exponential(double x) { return exp(x); }

/// The tiles of `tile_size` that overlap a range which does not begin below 0.
inline Range tiles_of(Range range, int tile_size) {
  return {range.begin / tile_size, range.begin < range.end ? (range.end + tile_size - 1) / tile_size : 0};
}

/// The 16 random bits that cuDNN has for a score, as its dumps of the mask show. Each tile of 16 by 16 scores takes
/// blocks of Philox 4x32-7, of which rows that differ by 2, 4 or 6 mostly get the same one.
inline unsigned cudnn_draw(long long seed, unsigned long long offset, long long head_idx, int q_row_size,
                           unsigned query_idx, unsigned key_idx) {
  const unsigned long long tile_idx = key_idx / 16 * ((q_row_size + 15ULL) / 16) + query_idx / 16;
  const unsigned long long block_idx = (offset + head_idx * 32 + key_idx % 8 * 4 + query_idx % 8 / 2) / 4;
  const opgraph::formulas::RandomBlock block = opgraph::formulas::random_block(seed, tile_idx, block_idx, 7);
  const unsigned upper = key_idx % 16 < 8 ? block.x : block.y;
  const unsigned lower = key_idx % 16 < 8 ? block.z : block.w;
  return (query_idx % 16 < 8 ? upper : lower) >> (query_idx % 2 * 16) & 0xFFFF;
}

/// One entry of the batch.
template <class Problem>
struct Sequence {
  using Real = typename Problem::Real;
  static constexpr int kMaskTileSize = 128;

  const Problem& problem;
  int batch_idx;
  int q_length = clamp(narrow<int>(problem.seq_len_q({batch_idx, 0, 0})), 0, problem.sizes.q_row_size);
  int kv_length = clamp(narrow<int>(problem.seq_len_kv({batch_idx, 0, 0})), 0, problem.sizes.kv_row_size);
  int diagonal = Problem::kIsBottomRight ? kv_length - q_length : 0;
  Real scale = problem.scale();

  /// The keys that any of some queries may see.
  Range keys_seen_by(Range queries) const {
    const int end = min(queries.end, q_length);
    if (queries.begin >= end) return {0, 0};
    return {max(queries.begin + diagonal - problem.sizes.left_bound + 1, 0),
            min(end + diagonal + problem.sizes.right_bound, kv_length)};
  }

  Range keys_seen_by(int query_idx) const { return keys_seen_by({query_idx, query_idx + 1}); }

  /// The queries that may see any of some keys.
  Range queries_that_see(Range keys) const {
    const int end = min(keys.end, kv_length);
    if (keys.begin >= end) return {0, 0};
    return {max(keys.begin - diagonal - problem.sizes.right_bound, 0),
            min(end - 1 - diagonal + problem.sizes.left_bound, q_length)};
  }

  /// Whether all of some queries, of which there is at least one, see all of some keys, the block mask aside.
  bool sees_all(Range queries, Range keys) const {
    return keys_seen_by(queries.end - 1).contains(keys.begin) && keys_seen_by(queries.begin).contains(keys.end - 1);
  }

  bool is_block_visible(Row query, int key_idx) const {
    if constexpr (kHas<decltype(problem.block_mask)>) {
      const int tile_idx = key_idx / kMaskTileSize;
      const int bits = problem.block_mask({batch_idx, query.head_idx, query.idx / kMaskTileSize}, tile_idx / 8);
      return (bits >> tile_idx % 8) % 2 != 0;
    } else {
      return true;
    }
  }

  // Tiles overhang the tensors. These functions take such positions, and their results there must be masked.

  Row inside(Row query) const {
    return {query.batch_idx, query.head_idx, min(query.idx, problem.sizes.q_row_size - 1)};
  }
  int inside(int key_idx) const { return min(key_idx, problem.sizes.kv_row_size - 1); }

  /// The score that goes with an element of Q K'.
  Real score(Real product, Row query, int key_idx) const {
    Real value = problem.modify_score(product * scale, inside(query), inside(key_idx));
    if constexpr (kHas<decltype(problem.bias)>) value += problem.bias(inside(query), inside(key_idx));
    if constexpr (kHas<decltype(problem.slopes)>) {
      value += static_cast<Real>(problem.slopes({0, query.head_idx, 0})) * (key_idx - query.idx);
    }
    return value;
  }

  bool is_kept(Row query, int key_idx) const {
    const long long head_idx = static_cast<long long>(batch_idx) * Problem::kQHeadSize + query.head_idx;
    if constexpr (Problem::kDropoutProbability == 0) {
      return true;
    } else if constexpr (Problem::kDrawsAsCudnn) {
      return cudnn_draw(problem.seed(), problem.offset(), head_idx, problem.sizes.q_row_size, query.idx, key_idx) <=
             static_cast<unsigned>(static_cast<float>(1 - Problem::kDropoutProbability) * 65536);
    } else {
      const long long position =
          (head_idx * problem.sizes.q_row_size + query.idx) * problem.sizes.kv_row_size + key_idx;
      return opgraph::formulas::random_uniform(problem.seed(), problem.offset(), position) >=
             static_cast<float>(Problem::kDropoutProbability);
    }
  }

  /// Z, by which dropout multiplies a probability.
  Real dropout_factor(Row query, int key_idx) const {
    if constexpr (kHas<decltype(problem.dropout_mask)>) {
      return static_cast<Real>(problem.dropout_mask(inside(query), inside(key_idx))) * problem.dropout_scale();
    } else {
      return is_kept(query, key_idx) ? static_cast<Real>(1 / (1 - Problem::kDropoutProbability)) : 0;
    }
  }
};

/// The position of a query among all those of the problem.
template <class Problem>
inline long long flat_query_idx(const Problem& problem, Row query) {
  return (static_cast<long long>(query.batch_idx) * Problem::kQHeadSize + query.head_idx) * problem.sizes.q_row_size +
         query.idx;
}

/// Calls `body(query)` in a kernel that has a warp for each query.
template <class Problem, class Body>
inline void for_query_of_warp(const Problem& problem, Body body) {
  const long long flat_idx = static_cast<long long>(blockIdx.x) * (blockDim.x / 32) + threadIdx.x / 32;
  const long long head_idx = flat_idx / problem.sizes.q_row_size;
  if (head_idx / Problem::kQHeadSize >= problem.sizes.batch_size) return;
  body(Row{static_cast<int>(head_idx / Problem::kQHeadSize), static_cast<int>(head_idx % Problem::kQHeadSize),
           static_cast<int>(flat_idx % problem.sizes.q_row_size)});
}

/// Writes RNG_DUMP, which the other kernels cannot, as they skip what is masked.
template <class Problem>
inline void dump_dropout(const Problem& problem, const void* /*scratch_ptr*/) {
  for_query_of_warp(problem, [&](Row query) {
    const Sequence<Problem> sequence{problem, query.batch_idx};
    for (int key_idx = lane_idx(); key_idx < problem.sizes.kv_row_size; key_idx += 32) {
      problem.rng_dump.write(query, key_idx, sequence.is_kept(query, key_idx) ? 1.0f : 0.0f);
    }
  });
}
