// Attention's forward pass, with an online softmax (Dao, 2023).
//
// A block keeps a tile of queries and streams the keys and values past it. The tile takes its rows from `kHeadCount`
// heads that share their keys and values. Where queries are few, `kKeyWarpCount` warps share them and divide each tile
// of keys, and `kSplitCount` blocks divide the tiles; `merge_splits` then follows. Wide values take several passes, of
// `kChunkWidth` columns each.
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
      write_row_value(port, query, sequence.q_length, Problem::kQRowSize, value);
    };
    write(problem.stats, softmax.max + log(softmax.sum));
    write(problem.max, softmax.max);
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

  Real* ptr;

  Real* values(Row query, int split_idx) const {
    return ptr + (flat_query_idx<Problem>(query) * Tiling::kSplitCount + split_idx) * kStride;
  }
  Softmax<Real>& softmax(Row query, int split_idx) const {
    return *reinterpret_cast<Softmax<Real>*>(values(query, split_idx) + kWidth);
  }
};

template <class Problem, class Tiling>
class ForwardBlock {
  using Products = typename Tiling::Products;
  using Real = typename Problem::Real;
  using Scores = Fragment<Real, Tiling::kBandCount, Tiling::kStreamedPerWarp>;
  using Sums = Fragment<Real, Tiling::kBandCount, Tiling::kChunkWidth>;
  using KeyTile = typename Products::template Tile<Tiling::kQkWidth>;
  using ValueTile = typename Products::template Tile<Tiling::kChunkWidth>;

  static constexpr int kThreadCount = 32 * Tiling::kRowWarpCount * Tiling::kKeyWarpCount;
  static constexpr int kQueryCount = 16 * Tiling::kBandCount * Tiling::kRowWarpCount;
  static constexpr int kKeyCount = Tiling::kStreamedPerWarp * Tiling::kKeyWarpCount;
  static constexpr int kStageSize = kKeyCount * (KeyTile::kRowStride + ValueTile::kRowStride);
  static constexpr int kTileCount = (Problem::kQRowSize * Tiling::kHeadCount + kQueryCount - 1) / kQueryCount;
  static constexpr int kGroupCount = Problem::kQHeadSize / Tiling::kHeadCount;

  /// A warp's results so far.
  struct Progress {
    Softmax<Real> rows[Sums::kRowCount];
    Sums sums = {};
  };

 public:
  ForwardBlock(const Problem& problem, Real* scratch_ptr) : problem_(problem), splits_{scratch_ptr} {}

  void run() {
    fetch_tile<kThreadCount, kQueryCount, Problem::kQkColSize>(q_tile_, problem_.q, queries_, sequence_.q_length);
    Real largest[Sums::kRowCount] = {};
#pragma unroll 1
    for (int chunk_idx = 0; chunk_idx < Tiling::kChunkCount; ++chunk_idx) {
      const int first_col_idx = chunk_idx * Tiling::kChunkWidth;
      Progress progress = attend(first_col_idx);
      if constexpr (Tiling::kKeyWarpCount > 1) merge_warps(progress);
      if (key_warp_idx_ != 0) continue;
      unrolled<Sums::kRowCount>([&](int r) {
        if constexpr (Tiling::kSplitCount > 1) {
          write_split(progress, r, first_col_idx);
        } else {
          write_output(progress, r, first_col_idx, largest[r]);
        }
      });
    }
  }

 private:
  Row query(int r) const { return queries_[first_warp_row_idx_ + Scores::row_idx(r)]; }
  KeyTile key_tile(int stage_idx) const { return {q_tile_.at(kQueryCount, 0) + stage_idx * kStageSize}; }
  ValueTile value_tile(int stage_idx) const { return {key_tile(stage_idx).at(kKeyCount, 0)}; }

  /// This block's share of the tiles of keys that its queries see.
  Range key_tiles() const {
    const Range all = tiles_of(sequence_.keys_seen_by({queries_[0].idx, queries_[kQueryCount - 1].idx + 1}), kKeyCount);
    const int share = (max(all.end - all.begin, 0) + Tiling::kSplitCount - 1) / Tiling::kSplitCount;
    return {all.begin + split_idx_ * share, min(all.begin + (split_idx_ + 1) * share, all.end)};
  }

  Progress attend(int first_col_idx) const {
    const auto is_wanted = [&](int tile_idx) { return sequence_.is_block_visible(queries_[0], tile_idx * kKeyCount); };
    const auto fetch = [&](int tile_idx, int stage_idx) {
      const auto rows = [&](int head_size) {
        return TileRows<>{sequence_.batch_idx, queries_.first_head_idx / (Problem::kQHeadSize / head_size),
                          tile_idx * kKeyCount};
      };
      fetch_tile<kThreadCount, kKeyCount, Problem::kQkColSize>(key_tile(stage_idx), problem_.k,
                                                               rows(Problem::kKHeadSize), sequence_.kv_length);
      fetch_tile<kThreadCount, kKeyCount, Problem::kVColSize>(
          value_tile(stage_idx), problem_.v, rows(Problem::kVHeadSize), sequence_.kv_length, first_col_idx);
    };
    Progress progress;
    stream_tiles<Products, Tiling::kStageCount>(key_tiles(), is_wanted, fetch, [&](int tile_idx, int stage_idx) {
      const int warp_key_idx = key_warp_idx_ * Tiling::kStreamedPerWarp;
      Scores scores = Products::template dot_rows<Scores>(q_tile_.from(first_warp_row_idx_),
                                                          key_tile(stage_idx).from(warp_key_idx));
      score_and_mask(scores, tile_idx * kKeyCount + warp_key_idx);
      weigh(scores, tile_idx * kKeyCount + warp_key_idx, progress);
      Products::add_weighted_rows(progress.sums, scores, value_tile(stage_idx).from(warp_key_idx));
    });
    unrolled<Sums::kRowCount>([&](int r) { progress.rows[r].template gather_lanes<4>(); });
    return progress;
  }

  void score_and_mask(Scores& scores, int first_key_idx) const {
    unrolled<Scores::kRowCount>([&](int r) {
      unrolled<Scores::kColCount>(
          [&](int c) { scores(r, c) = sequence_.score(scores(r, c), query(r), first_key_idx + Scores::col_idx(c)); });
    });
    const bool is_all_visible = sequence_.keys_seen_by(query(Scores::kRowCount - 1).idx).contains(first_key_idx) &&
                                sequence_.keys_seen_by(query(0).idx).contains(first_key_idx + Scores::kColSize - 1);
    if (is_all_visible) return;
    unrolled<Scores::kRowCount>([&](int r) {
      const Range keys = sequence_.keys_seen_by(query(r).idx);
      unrolled<Scores::kColCount>([&](int c) {
        if (!keys.contains(first_key_idx + Scores::col_idx(c))) scores(r, c) = -infinity<Real>();
      });
    });
  }

  /// Turns scores into weights.
  void weigh(Scores& scores, int first_key_idx, Progress& progress) const {
    unrolled<Scores::kRowCount>([&](int r) {
      Softmax<Real>& softmax = progress.rows[r];
      Real highest = scores(r, 0);
      unrolled<Scores::kColCount>([&](int c) { highest = fmax(highest, scores(r, c)); });
      const Real factor = softmax.raise(reduce_lanes<Maximum<Real>, 4>(highest));
      unrolled<Sums::kColCount>([&](int c) { progress.sums(r, c) *= factor; });
      unrolled<Scores::kColCount>([&](int c) {
        Real weight = exponential(scores(r, c) - softmax.reference());
        softmax.sum += weight;
        // The caller's mask may hold anything where a key is not visible.
        const Real dropped = weight * sequence_.dropout_factor(query(r), first_key_idx + Scores::col_idx(c));
        weight = kHas<decltype(problem_.dropout_mask)> && weight == 0 ? 0 : dropped;
        softmax.largest_weight = opgraph::formulas::maximum(softmax.largest_weight, weight);
        scores(r, c) = weight;
      });
    });
  }

  /// Adds the progress of the warps that share queries to that of the first, through the stages' memory.
  void merge_warps(Progress& progress) const {
    static_assert(Tiling::kRowWarpCount == 1);
    // An odd number of words for each thread spreads them over the banks.
    struct Slot {
      Progress progress;
      Real unused;
    };
    Slot* slots = reinterpret_cast<Slot*>(key_tile(0).ptr);
    if (key_warp_idx_ != 0) slots[threadIdx.x - 32].progress = progress;
    __syncthreads();
#pragma unroll 1
    for (int i = 0; i < Tiling::kKeyWarpCount - 1 && key_warp_idx_ == 0; ++i) {
      Progress& other = slots[32 * i + threadIdx.x].progress;
      unrolled<Sums::kRowCount>([&](int r) {
        const Real own_factor = progress.rows[r].raise(other.rows[r].max);
        const Real other_factor = progress.rows[r].absorb(other.rows[r]);
        unrolled<Sums::kColCount>(
            [&](int c) { progress.sums(r, c) = progress.sums(r, c) * own_factor + other.sums(r, c) * other_factor; });
      });
    }
    if constexpr (Tiling::kChunkCount > 1) __syncthreads();
  }

  void write_split(Progress& progress, int r, int first_col_idx) const {
    if (query(r).idx >= Problem::kQRowSize) return;
    if (lane_idx() % 4 == 0) splits_.softmax(query(r), split_idx_) = progress.rows[r];
    unrolled<Sums::kColCount / 2>([&](int pair) {
      const Real values[2] = {progress.sums(r, 2 * pair), progress.sums(r, 2 * pair + 1)};
      store_vector(splits_.values(query(r), split_idx_), first_col_idx + Sums::col_idx(2 * pair), pack<Real>(values));
    });
  }

  /// `largest` is the row's largest magnitude in the chunks so far.
  void write_output(Progress& progress, int r, int first_col_idx, Real& largest) const {
    const Row row = query(r);
    const bool is_first_lane = lane_idx() % 4 == 0;
    const Real factor = finish_softmax(sequence_, row, progress.rows[r], is_first_lane);
    unrolled<Sums::kColCount>([&](int c) { progress.sums(r, c) = factor == 0 ? 0 : progress.sums(r, c) * factor; });
    if constexpr (kHas<decltype(problem_.row_amax_o)>) {
      largest = opgraph::formulas::maximum(largest, row_amax(progress.sums, r));
      if (is_first_lane) write_row_value(problem_.row_amax_o, row, sequence_.q_length, Problem::kQRowSize, largest);
    }
    if (!has_row(problem_.o, row.idx, sequence_.q_length, Problem::kQRowSize)) return;
    write_fragment_row<Problem::kVColSize>(problem_.o, row, first_col_idx, progress.sums, r,
                                           static_cast<Real>(problem_.o_scale()));
  }

  const Problem& problem_;
  const Splits<Problem, Tiling> splits_;
  const int split_idx_ = blockIdx.x % Tiling::kSplitCount;
  const unsigned group_idx_ = blockIdx.x / Tiling::kSplitCount / kTileCount;
  const Sequence<Problem> sequence_{problem_, static_cast<int>(group_idx_ / kGroupCount)};
  /// Under a causal mask the last queries have the most work, so they start first.
  const TileRows<Tiling::kHeadCount> queries_{
      sequence_.batch_idx, static_cast<int>(group_idx_ % kGroupCount * Tiling::kHeadCount),
      static_cast<int>((kTileCount - 1 - blockIdx.x / Tiling::kSplitCount % kTileCount) * kQueryCount)};
  const int key_warp_idx_ = warp_idx() % Tiling::kKeyWarpCount;
  const int first_warp_row_idx_ = warp_idx() / Tiling::kKeyWarpCount * 16 * Tiling::kBandCount;
  const KeyTile q_tile_{Products::shared_memory()};
};

template <class Tiling, class Problem>
inline void attend(const Problem& problem, typename Problem::Real* scratch_ptr) {
  ForwardBlock<Problem, Tiling>(problem, scratch_ptr).run();
}

/// Finishes what `attend` left in splits, with a warp for each query.
template <class Tiling, class Problem, class Real>
inline void merge_splits(const Problem& problem, Real* scratch_ptr) {
  const Splits<Problem, Tiling> splits{scratch_ptr};
  for_query_of_warp<Problem>([&](Row query) {
    const Sequence<Problem> sequence{problem, query.batch_idx};
    Softmax<Real> softmax;
    for (int i = lane_idx(); i < Tiling::kSplitCount; i += 32) softmax.raise(splits.softmax(query, i).max);
    softmax.raise(reduce_lanes<Maximum<Real>>(softmax.max));
    for (int i = lane_idx(); i < Tiling::kSplitCount; i += 32) softmax.absorb(splits.softmax(query, i));
    softmax.template gather_lanes<32>();
    const Real factor = finish_softmax(sequence, query, softmax, lane_idx() == 0);

    const bool should_write = has_row(problem.o, query.idx, sequence.q_length, Problem::kQRowSize);
    Real largest = 0;
    for (int col_idx = 4 * lane_idx(); col_idx < Problem::kVColSize; col_idx += 4 * 32) {
      Real sums[4] = {};
#pragma unroll 16
      for (int split_idx = 0; split_idx < Tiling::kSplitCount; ++split_idx) {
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
    if (lane_idx() == 0) write_row_value(problem.row_amax_o, query, sequence.q_length, Problem::kQRowSize, largest);
  });
}
