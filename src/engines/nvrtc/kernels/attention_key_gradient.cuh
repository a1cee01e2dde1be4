// DK, DV or both. Here a fragment of scores has a row for each key. See attention_backward.cuh.
#pragma once

#include "attention_backward.cuh"

/// To make both, K and V must have as many heads and as many chunks of columns.
template <class Problem, class Tiling, bool kMakesDk, bool kMakesDv>
class KeyGradientBlock : BackwardBlock<Problem, Tiling> {
  using Base = BackwardBlock<Problem, Tiling>;
  using Base::first_warp_row_idx_, Base::kKeptCount, Base::kStreamedCount, Base::problem_, Base::sequence_;
  using typename Base::Products, typename Base::Real, typename Base::Scores, typename Base::Sums;

  static constexpr int kHeadSize = kMakesDk ? Problem::kKHeadSize : Problem::kVHeadSize;
  static constexpr int kColSize = kMakesDk ? Problem::kQkColSize : Problem::kVColSize;
  static constexpr int kGroupSize = Problem::kQHeadSize / kHeadSize;

 public:
  KeyGradientBlock(const Problem& problem, const Real* scratch_ptr)
      : Base(problem, scratch_ptr, blockIdx.x / problem.sizes.kv_tile_divisor / kHeadSize) {}

  void run() const {
    Real largest_dk[Sums::kRowCount] = {};
    Real largest_dv[Sums::kRowCount] = {};
#pragma unroll 1
    for (int first_col_idx = 0; first_col_idx < kColSize; first_col_idx += Tiling::kChunkWidth) {
      Sums dk = {};
      Sums dv = {};
#pragma unroll 1
      for (int i = 0; i < kGroupSize; ++i) sum_over_queries(first_.head_idx * kGroupSize + i, first_col_idx, dk, dv);
      if constexpr (kMakesDk) {
        this->template write_gradient<Problem::kQkColSize>(problem_.dk, problem_.row_amax_dk, problem_.dk_scale(), dk,
                                                           first_, sequence_.kv_length, problem_.sizes.kv_row_size,
                                                           first_col_idx, largest_dk);
      }
      if constexpr (kMakesDv) {
        this->template write_gradient<Problem::kVColSize>(problem_.dv, problem_.row_amax_dv, problem_.dv_scale(), dv,
                                                          first_, sequence_.kv_length, problem_.sizes.kv_row_size,
                                                          first_col_idx, largest_dv);
      }
    }
  }

 private:
  int key_idx(int r) const { return first_.idx + first_warp_row_idx_ + Scores::row_idx(r); }

  void sum_over_queries(int head_idx, int first_col_idx, Sums& dk, Sums& dv) const {
    this->template fetch_keys<kKeptCount>(this->kept_qk(), this->kept_v(), head_idx, first_.idx);
    const Range tiles = tiles_of(sequence_.queries_that_see({first_.idx, first_.idx + kKeptCount}), kStreamedCount);
    const auto first_query = [&](int tile_idx) { return Row{first_.batch_idx, head_idx, tile_idx * kStreamedCount}; };
    const auto is_wanted = [&](int tile_idx) { return sequence_.is_block_visible(first_query(tile_idx), first_.idx); };
    const auto fetch = [&](int tile_idx, int stage_idx) {
      this->template fetch_queries<kStreamedCount>(this->streamed_qk(stage_idx), this->streamed_v(stage_idx),
                                                   first_query(tile_idx));
    };
    stream_tiles<Products, Tiling::kStageCount>(tiles, is_wanted, fetch, [&](int tile_idx, int stage_idx, auto refill) {
      const auto q_tile = this->streamed_qk(stage_idx);
      const auto do_tile = this->streamed_v(stage_idx);
      const TileRows<> rows = {first_.batch_idx, head_idx, first_query(tile_idx).idx};
      Scores scores;
      Scores dp;
      Products::dot_rows(scores, this->kept_qk().from(first_warp_row_idx_), q_tile);
      if constexpr (kMakesDk) {
        Products::template dot_rows<true>(dp, this->kept_v().from(first_warp_row_idx_), do_tile);
        refill();
        Products::wait(scores, dp);
      } else {
        refill();
        Products::wait(scores);
        dp = {};
      }
      differentiate(scores, dp, rows);
      if constexpr (kMakesDv)
        this->template substitute<Problem::kVColSize>(do_tile, problem_.do_for_dv, rows, sequence_.q_length);
      if constexpr (kMakesDk)
        this->template substitute<Problem::kQkColSize>(q_tile, problem_.q_for_dk, rows, sequence_.q_length);
      const auto weights = Products::convert(scores);
      const auto gradients = Products::convert(dp);
      if constexpr (kMakesDv) Products::add_weighted_rows(dv, weights, do_tile.from(0, first_col_idx));
      if constexpr (kMakesDk) Products::add_weighted_rows(dk, gradients, q_tile.from(0, first_col_idx));
      if constexpr (kMakesDv) Products::wait(dv);
      if constexpr (kMakesDk) Products::wait(dk);
    });
  }

  /// Turns K Q' into the transpose of P Z, and V DO' into that of G.
  void differentiate(Scores& scores, Scores& dp, TileRows<> queries) const {
    unrolled<Scores::kColCount>([&](int c) {
      const Row query = queries[Scores::col_idx(c)];
      const QueryTerms<Real> terms = this->terms_of(query);
      unrolled<Scores::kRowCount>([&](int r) {
        const auto gradient = this->gradient(scores(r, c), dp(r, c), query, key_idx(r), terms);
        scores(r, c) = gradient.weight;
        dp(r, c) = gradient.modified;
      });
    });
    const Range keys = {key_idx(0), key_idx(Scores::kRowCount - 1) + 1};
    if (sequence_.sees_all({queries.first, queries.first + kStreamedCount}, keys)) return;
    unrolled<Scores::kRowCount>([&](int r) {
      const Range seers = sequence_.queries_that_see({key_idx(r), key_idx(r) + 1});
      unrolled<Scores::kColCount>([&](int c) {
        if (!seers.contains(queries[Scores::col_idx(c)].idx)) scores(r, c) = dp(r, c) = 0;
      });
    });
  }

  const Row first_ = {sequence_.batch_idx, static_cast<int>(blockIdx.x / problem_.sizes.kv_tile_divisor % kHeadSize),
                      static_cast<int>(blockIdx.x % problem_.sizes.kv_tile_divisor * kKeptCount)};
};

template <class Tiling, bool kMakesDk, bool kMakesDv, class Problem, class Real>
inline void differentiate_keys(const Problem& problem, Real* scratch_ptr) {
  KeyGradientBlock<Problem, Tiling, kMakesDk, kMakesDv>(problem, scratch_ptr).run();
}
