// Attention's forward pass, with an online softmax (Dao, 2023).
//
// A block keeps a tile of queries and streams the keys and values past it. The tile takes its rows from `kHeadCount`
// heads that share their keys and values. Where queries are few, `kKeyWarpCount` warps share them and divide each tile
// of keys, and `split_count` blocks divide the tiles; `merge_splits` then follows. Wide values take several passes, of
// `kChunkWidth` columns each.
#pragma once

#include "attention_softmax.cuh"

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
  static constexpr int kGroupCount = Problem::kQHeadSize / Tiling::kHeadCount;
  static constexpr bool kIsReadOnce = Tiling::kIsOneTile && kGroupCount == Problem::kKHeadSize;

  struct RowFactors {
    Real rows[Sums::kRowCount];
  };

  /// A warp's results so far.
  struct Progress {
    Softmax<Real> rows[Sums::kRowCount];
    Sums sums = {};

    void shrink(const RowFactors& factors) {
      unrolled<Sums::kRowCount>(
          [&](int r) { unrolled<Sums::kColCount>([&](int c) { sums(r, c) *= factors.rows[r]; }); });
    }
  };

 public:
  ForwardBlock(const Problem& problem, Real* scratch_ptr) : problem_(problem), splits_{problem, scratch_ptr} {}

  void run() {
    fetch_tile<kThreadCount, kQueryCount, Problem::kQkColSize>(q_tile_, problem_.q, queries_, sequence_.q_length);
    prefetch_pages(problem_.k);
    prefetch_pages(problem_.v);
    Real largest[Sums::kRowCount] = {};
#pragma unroll 1
    for (int chunk_idx = 0; chunk_idx < Tiling::kChunkCount; ++chunk_idx) {
      const int first_col_idx = chunk_idx * Tiling::kChunkWidth;
      Progress progress;
      if constexpr (Products::kIsAsynchronous) {
        attend_with_overlap(progress, first_col_idx);
      } else {
        attend(progress, first_col_idx);
      }
      unrolled<Sums::kRowCount>([&](int r) { progress.rows[r].template gather_lanes<4>(); });
      if constexpr (Tiling::kKeyWarpCount > 1) merge_warps(progress);
      if (key_warp_idx_ != 0) continue;
      unrolled<Sums::kRowCount>([&](int r) {
        if constexpr (Tiling::kIsSplit) {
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
    const int share = (max(all.end - all.begin, 0) + problem_.sizes.split_count - 1) / problem_.sizes.split_divisor;
    return {all.begin + split_idx_ * share, min(all.begin + (split_idx_ + 1) * share, all.end)};
  }

  template <class Port>
  void prefetch_pages(const Port& port) const {
    if constexpr (Port::kIsPaged) {
      const Range tiles = key_tiles();
      port.rows.prefetch(sequence_.batch_idx, tiles.begin * kKeyCount, min(tiles.end * kKeyCount, sequence_.kv_length));
    }
  }

  bool is_wanted(int tile_idx) const { return sequence_.is_block_visible(queries_[0], tile_idx * kKeyCount); }

  TileRows<> key_rows(int head_size, int tile_idx) const {
    return {sequence_.batch_idx, queries_.first_head_idx / (Problem::kQHeadSize / head_size), tile_idx * kKeyCount};
  }

  void fetch_keys(int tile_idx, int stage_idx) const {
    fetch_tile<kThreadCount, kKeyCount, Problem::kQkColSize, kIsReadOnce>(
        key_tile(stage_idx), problem_.k, key_rows(Problem::kKHeadSize, tile_idx), sequence_.kv_length);
  }

  void fetch_values(int tile_idx, int stage_idx, int first_col_idx) const {
    fetch_tile<kThreadCount, kKeyCount, Problem::kVColSize, kIsReadOnce>(
        value_tile(stage_idx), problem_.v, key_rows(Problem::kVHeadSize, tile_idx), sequence_.kv_length, first_col_idx);
  }

  void attend(Progress& progress, int first_col_idx) const {
    const auto fetch = [&](int tile_idx, int stage_idx) {
      fetch_keys(tile_idx, stage_idx);
      fetch_values(tile_idx, stage_idx, first_col_idx);
    };
    const auto use = [&](int tile_idx, int stage_idx, auto refill) {
      refill();
      const int warp_key_idx = key_warp_idx_ * Tiling::kStreamedPerWarp;
      Scores scores;
      Products::dot_rows(scores, q_tile_.from(first_warp_row_idx_), key_tile(stage_idx).from(warp_key_idx));
      progress.shrink(weigh(scores, tile_idx * kKeyCount + warp_key_idx, progress));
      Products::add_weighted_rows(progress.sums, Products::convert(scores), value_tile(stage_idx).from(warp_key_idx));
    };
    stream_tiles<Products, Tiling::kStageCount>(
        key_tiles(), [&](int tile_idx) { return is_wanted(tile_idx); }, fetch, use);
  }

  /// The same, with each tile's softmax beside the product of the tile before with its values (Shah and others, 2024).
  /// So a stage has the values of the stage before: the first has zeros, and the last has no keys.
  void attend_with_overlap(Progress& progress, int first_col_idx) const {
    const Range tiles = key_tiles();
    int previous_idx = problem_.sizes.kv_row_size / kKeyCount + 1;
    const auto fetch = [&](int tile_idx, int stage_idx) {
      if (tile_idx < tiles.end) fetch_keys(tile_idx, stage_idx);
      fetch_values(previous_idx, stage_idx, first_col_idx);
      previous_idx = tile_idx;
    };
    auto weights = Products::convert(Scores());
    const auto use = [&](int tile_idx, int stage_idx, auto refill) {
      if (tile_idx == tiles.end) {
        Products::add_weighted_rows(progress.sums, weights, value_tile(stage_idx));
        return Products::wait(progress.sums);
      }
      Scores scores;
      Products::dot_rows(scores, q_tile_.from(first_warp_row_idx_), key_tile(stage_idx));
      refill();
      Products::add_weighted_rows(progress.sums, weights, value_tile(stage_idx));
      Products::template wait<1>(scores);
      const RowFactors factors = weigh(scores, tile_idx * kKeyCount, progress);
      Products::pin_fragment(scores);
      // Besides saving work, the branch keeps the assembler from moving the wait ahead of the softmax.
      if (__any_sync(0xFFFFFFFF, factors.rows[0] != 1 || factors.rows[1] != 1)) {
        Products::wait(progress.sums);
        progress.shrink(factors);
      }
      Products::wait(scores, progress.sums);
      weights = Products::convert(scores);
    };
    stream_tiles<Products, Tiling::kStageCount>(
        {tiles.begin, tiles.end + 1}, [&](int tile_idx) { return tile_idx == tiles.end || is_wanted(tile_idx); }, fetch,
        use);
  }

  /// Turns Q K' into weights. Returns the factors by which the weights so far have shrunk.
  RowFactors weigh(Scores& scores, int first_key_idx, Progress& progress) const {
    // A positive scale keeps the order of the scores, and so can wait for the multiplication that each needs anyway.
    const bool is_scale_pending = Problem::kMayFuseScale && sequence_.scale > 0;
    const Real pending_scale = is_scale_pending ? sequence_.scale : 1;
    if (!is_scale_pending) {
      unrolled<Scores::kRowCount>([&](int r) {
        unrolled<Scores::kColCount>(
            [&](int c) { scores(r, c) = sequence_.score(scores(r, c), query(r), first_key_idx + Scores::col_idx(c)); });
      });
    }
    mask(scores, first_key_idx);

    RowFactors factors;
    unrolled<Scores::kRowCount>([&](int r) {
      Softmax<Real>& softmax = progress.rows[r];
      Real highest = scores(r, 0);
      unrolled<Scores::kColCount>([&](int c) { highest = fmax(highest, scores(r, c)); });
      factors.rows[r] = softmax.raise(reduce_lanes<Maximum<Real>, 4>(highest) * pending_scale);
      unrolled<Scores::kColCount>([&](int c) {
        const Real weight = Problem::kMayFuseScale
                                ? fast_exp2(fmaf(scores(r, c), pending_scale * kLog2E, softmax.reference() * -kLog2E))
                                : exponential(formulas::subtract(scores(r, c), softmax.reference()));
        softmax.sum += weight;
        // The caller's mask may hold anything where a key is not visible.
        const bool is_hidden = kHas<decltype(problem_.dropout_mask)> && weight == 0;
        scores(r, c) = is_hidden ? 0 : weight * sequence_.dropout_factor(query(r), first_key_idx + Scores::col_idx(c));
        softmax.largest_weight = opgraph::formulas::maximum(softmax.largest_weight, scores(r, c));
      });
    });
    return factors;
  }

  void mask(Scores& scores, int first_key_idx) const {
    const Range queries = {query(0).idx, query(Scores::kRowCount - 1).idx + 1};
    if (sequence_.sees_all(queries, {first_key_idx, first_key_idx + Scores::kColSize})) return;
    unrolled<Scores::kRowCount>([&](int r) {
      const Range keys = sequence_.keys_seen_by(query(r).idx);
      unrolled<Scores::kColCount>([&](int c) {
        if (!keys.contains(first_key_idx + Scores::col_idx(c))) scores(r, c) = -infinity<Real>();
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
    if (query(r).idx >= problem_.sizes.q_row_size) return;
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
      if (is_first_lane)
        write_row_value(problem_.row_amax_o, row, sequence_.q_length, problem_.sizes.q_row_size, largest);
    }
    if (!has_row(problem_.o, row.idx, sequence_.q_length, problem_.sizes.q_row_size)) return;
    write_fragment_row(problem_.o, row, Problem::kVColSize, first_col_idx, progress.sums, r,
                       static_cast<Real>(problem_.o_scale()));
  }

  const Problem& problem_;
  const Splits<Problem, Tiling> splits_;
  const int split_idx_ = blockIdx.x % problem_.sizes.split_divisor;
  const unsigned group_idx_ = blockIdx.x / problem_.sizes.split_divisor / problem_.sizes.q_tile_divisor;
  const Sequence<Problem> sequence_{problem_, static_cast<int>(group_idx_ / kGroupCount)};
  /// Under a causal mask the last queries have the most work, so they start first.
  const TileRows<Tiling::kHeadCount> queries_{
      sequence_.batch_idx, static_cast<int>(group_idx_ % kGroupCount * Tiling::kHeadCount),
      static_cast<int>(
          (problem_.sizes.last_q_tile_idx - blockIdx.x / problem_.sizes.split_divisor % problem_.sizes.q_tile_divisor) *
          kQueryCount)};
  const int key_warp_idx_ = warp_idx() % Tiling::kKeyWarpCount;
  const int first_warp_row_idx_ = warp_idx() / Tiling::kKeyWarpCount * 16 * Tiling::kBandCount;
  const KeyTile q_tile_{Products::shared_memory()};
};

template <class Tiling, class Problem>
inline void attend(const Problem& problem, typename Problem::Real* scratch_ptr) {
  ForwardBlock<Problem, Tiling>(problem, scratch_ptr).run();
}
