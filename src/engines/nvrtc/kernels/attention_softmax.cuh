// The online softmax, and how its parts come together where several blocks divide the keys.
#pragma once

#include "attention_scores.cuh"

/// The softmax of one query over some of the keys. A weight is the exponential of a score less `max`.
template <class Real>
struct Softmax {
  Real max = -infinity<Real>();
  Real sum = 0;
  Real largest_weight = 0;  ///< after dropout

  Real reference() const { return max == -infinity<Real>() ? 0 : max; }

  /// Takes account of a score. Returns the factor by which the weights so far have shrunk.
  Real raise(Real score) {
    const Real before = max;
    max = fmax(max, score);
    const Real factor = exponential(before - reference());
    sum *= factor;
    largest_weight *= factor;
    return factor;
  }

  /// Takes in other keys, once raised to their `max`. Returns the factor by which their weights shrink.
  Real absorb(const Softmax& other) {
    const Real factor = exponential(other.max - reference());
    sum += other.sum * factor;
    largest_weight = opgraph::formulas::maximum(largest_weight, other.largest_weight * factor);
    return factor;
  }

  /// Adds up the shares of `kCount` neighbouring lanes that agree on `max`.
  template <int kCount>
  void gather_lanes() {
    sum = reduce_lanes<Sum<Real>, kCount>(sum);
    largest_weight = reduce_lanes<Maximum<Real>, kCount>(largest_weight);
  }
};

/// Ends a query's softmax, and writes its statistics if `should_write`. Returns what turns weights into probabilities.
template <class Problem, class Real>
inline Real finish_softmax(const Sequence<Problem>& sequence, Row query, Softmax<Real> softmax, bool should_write) {
  const Problem& problem = sequence.problem;
  const bool exists = query.idx < sequence.q_length;
  Real factor = 1;
  if constexpr (kHas<decltype(problem.sink)>) {
    const Real sink = exists ? problem.sink({0, query.head_idx, 0}) : -infinity<Real>();
    factor = softmax.raise(sink);
    softmax.absorb({sink, 1, 0});
  }
  const Real for_no_keys = Problem::kKeepsNanRows && exists ? not_a_number<Real>() : 0;
  const Real inverse = softmax.sum == 0 ? for_no_keys : 1 / softmax.sum;
  if (should_write) {
    const auto write = [&](const auto& port, Real value) {
      write_row_value(port, query, sequence.q_length, problem.sizes.q_row_size, value);
    };
    write(problem.stats, softmax.max + log(softmax.sum));
    // The running maximum skips NaN, which shows in the sum instead, as an infinite score does.
    write(problem.max, softmax.sum != softmax.sum && softmax.max != infinity<Real>() ? softmax.sum : softmax.max);
    write(problem.sum_exp, softmax.sum);
    write(problem.row_amax_p, softmax.largest_weight * inverse);
  }
  return factor * inverse;
}

/// What the blocks that divide the keys leave in scratch: for each query and split, a softmax and the weighted values.
template <class Problem, class Tiling>
struct Splits {
  using Real = typename Problem::Real;
  static constexpr int kWidth = Tiling::kChunkWidth * Tiling::kChunkCount;
  static constexpr int kStride = kWidth + 4;

  const Problem& problem;
  Real* ptr;

  Real* values(Row query, int split_idx) const {
    return ptr + (flat_query_idx(problem, query) * problem.sizes.split_count + split_idx) * kStride;
  }
  Softmax<Real>& softmax(Row query, int split_idx) const {
    return *reinterpret_cast<Softmax<Real>*>(values(query, split_idx) + kWidth);
  }
};

/// Finishes what `attend` left in splits, with a warp for each query.
template <class Tiling, class Problem, class Real>
inline void merge_splits(const Problem& problem, Real* scratch_ptr) {
  const Splits<Problem, Tiling> splits{problem, scratch_ptr};
  for_query_of_warp(problem, [&](Row query) {
    const Sequence<Problem> sequence{problem, query.batch_idx};
    Softmax<Real> softmax;
    for (int i = lane_idx(); i < problem.sizes.split_count; i += 32) softmax.raise(splits.softmax(query, i).max);
    softmax.raise(reduce_lanes<Maximum<Real>>(softmax.max));
    for (int i = lane_idx(); i < problem.sizes.split_count; i += 32) softmax.absorb(splits.softmax(query, i));
    softmax.template gather_lanes<32>();
    const Real factor = finish_softmax(sequence, query, softmax, lane_idx() == 0);

    const bool should_write = has_row(problem.o, query.idx, sequence.q_length, problem.sizes.q_row_size);
    Real largest = 0;
    for (int col_idx = 4 * lane_idx(); col_idx < Problem::kVColSize; col_idx += 4 * 32) {
      Real sums[4] = {};
#pragma unroll 16
      for (int split_idx = 0; split_idx < problem.sizes.split_count; ++split_idx) {
        const Real share = exponential(splits.softmax(query, split_idx).max - softmax.reference());
        const Vector<Real, 4> values = load_vector<4>(splits.values(query, split_idx), col_idx);
        unrolled<4>([&](int i) { sums[i] += share * values[i]; });
      }
      unrolled<4>([&](int i) {
        const Real value = factor == 0 ? 0 : sums[i] * factor;
        largest = opgraph::formulas::maximum(largest, opgraph::formulas::abs(value));
        if (should_write && col_idx + i < Problem::kVColSize)
          problem.o.write(query, col_idx + i, value * problem.o_scale());
      });
    }
    largest = reduce_lanes<Maximum<Real>>(largest);
    if (lane_idx() == 0)
      write_row_value(problem.row_amax_o, query, sequence.q_length, problem.sizes.q_row_size, largest);
  });
}
