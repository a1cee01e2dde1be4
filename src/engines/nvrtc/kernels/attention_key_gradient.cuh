// DK, DV or both. Here a fragment of scores has a row for each key. See attention_backward.cuh.
#pragma once

#include "attention_backward.cuh"

/// To make both, K and V must have as many heads and as many chunks of columns.
template <class Problem, class Tiling, bool kMakesDk, bool kMakesDv>
class KeyGradientBlock : BackwardBlock<Problem, Tiling> {
  using Base = BackwardBlock<Problem, Tiling>;
  using Base::first_warp_row_idx_, Base::kKeptCount, Base::kStreamedCount, Base::problem_, Base::sequence_;
  using typename Base::Products, typename Base::Real, typename Base::Scores, typename Base::Sums;

  static constexpr int kTileCount = (Problem::kKvRowSize + kKeptCount - 1) / kKeptCount;
  static constexpr int kHeadSize = kMakesDk ? Problem::kKHeadSize : Problem::kVHeadSize;
  static constexpr int kColSize = kMakesDk ? Problem::kQkColSize : Problem::kVColSize;
  static constexpr int kGroupSize = Problem::kQHeadSize / kHeadSize;

 public:
  KeyGradientBlock(const Problem& problem, const Real* scratch_ptr)
      : Base(problem, scratch_ptr, blockIdx.x / kTileCount / kHeadSize) {}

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
                                                           first_, sequence_.kv_length, Problem::kKvRowSize,
                                                           first_col_idx, largest_dk);
      }
      if constexpr (kMakesDv) {
        this->template write_gradient<Problem::kVColSize>(problem_.dv, problem_.row_amax_dv, problem_.dv_scale(), dv,
                                                          first_, sequence_.kv_length, Problem::kKvRowSize,
                                                          first_col_idx, largest_dv);
      }
    }
  }

 private:
  void sum_over_queries(int head_idx, int first_col_idx, Sums& dk, Sums& dv) const {
    this->template fetch_keys<kKeptCount>(this->kept_qk(), this->kept_v(), head_idx, first_.idx);
    const Range tiles = tiles_of(sequence_.queries_that_see({first_.idx, first_.idx + kKeptCount}), kStreamedCount);
    const auto first_query = [&](int tile_idx) { return Row{first_.batch_idx, head_idx, tile_idx * kStreamedCount}; };
    const auto is_wanted = [&](int tile_idx) { return sequence_.is_block_visible(first_query(tile_idx), first_.idx); };
    const auto fetch = [&](int tile_idx, int stage_idx) {
      this->template fetch_queries<kStreamedCount>(this->streamed_qk(stage_idx), this->streamed_v(stage_idx),
                                                   first_query(tile_idx));
    };
    stream_tiles<Products, Tiling::kStageCount>(tiles, is_wanted, fetch, [&](int tile_idx, int stage_idx) {
      const auto q_tile = this->streamed_qk(stage_idx);
      const auto do_tile = this->streamed_v(stage_idx);
      const TileRows<> rows = {first_.batch_idx, head_idx, first_query(tile_idx).idx};
      Scores scores = Products::template dot_rows<Scores>(this->kept_qk().from(first_warp_row_idx_), q_tile);
      Scores dp =
          kMakesDk ? Products::template dot_rows<Scores>(this->kept_v().from(first_warp_row_idx_), do_tile) : Scores();
      differentiate(scores, dp, rows);
      if constexpr (kMakesDv) {
        this->template substitute<Problem::kVColSize>(do_tile, problem_.do_for_dv, rows, sequence_.q_length);
        Products::add_weighted_rows(dv, scores, do_tile.from(0, first_col_idx));
      }
      if constexpr (kMakesDk) {
        this->template substitute<Problem::kQkColSize>(q_tile, problem_.q_for_dk, rows, sequence_.q_length);
        Products::add_weighted_rows(dk, dp, q_tile.from(0, first_col_idx));
      }
    });
  }

  /// Turns K Q' into the transpose of P Z, and V DO' into that of G.
  void differentiate(Scores& scores, Scores& dp, TileRows<> queries) const {
    unrolled<Scores::kColCount>([&](int c) {
      const Row query = queries[Scores::col_idx(c)];
      const QueryTerms<Real> terms = this->terms_of(query);
      unrolled<Scores::kRowCount>([&](int r) {
        const int key_idx = first_.idx + first_warp_row_idx_ + Scores::row_idx(r);
        const bool is_visible = sequence_.queries_that_see({key_idx, key_idx + 1}).contains(query.idx);
        const auto gradient = this->gradient(scores(r, c), dp(r, c), query, key_idx, terms, is_visible);
        scores(r, c) = gradient.weight;
        dp(r, c) = gradient.modified;
      });
    });
  }

  const Row first_ = {sequence_.batch_idx, static_cast<int>(blockIdx.x / kTileCount % kHeadSize),
                      static_cast<int>(blockIdx.x % kTileCount * kKeptCount)};
};

template <class Tiling, bool kMakesDk, bool kMakesDv, class Problem, class Real>
inline void differentiate_keys(const Problem& problem, Real* scratch_ptr) {
  KeyGradientBlock<Problem, Tiling, kMakesDk, kMakesDv>(problem, scratch_ptr).run();
}
