// DQ, and the other outputs that have a row for each query. See attention_backward.cuh.
#pragma once

#include "attention_backward.cuh"

template <class Problem, class Tiling>
class QueryGradientBlock : BackwardBlock<Problem, Tiling> {
  using Base = BackwardBlock<Problem, Tiling>;
  using Base::first_warp_row_idx_, Base::kKeptCount, Base::kStreamedCount, Base::problem_, Base::sequence_;
  using typename Base::Products, typename Base::Real, typename Base::Scores, typename Base::Sums;

  /// DS is written where it is masked too, so then no tile is skipped.
  static constexpr bool kWritesScores = kHas<decltype(Problem::ds)>;

 public:
  QueryGradientBlock(const Problem& problem, const Real* scratch_ptr)
      : Base(problem, scratch_ptr, blockIdx.x / problem.sizes.q_tile_divisor / Problem::kQHeadSize) {}

  void run() {
    this->template fetch_queries<kKeptCount>(this->kept_qk(), this->kept_v(), first_);
    unrolled<Scores::kRowCount>([&](int r) { terms_[r] = this->terms_of(query(r)); });
    Real largest[Sums::kRowCount] = {};
#pragma unroll 1
    for (int first_col_idx = 0; first_col_idx < Problem::kQkColSize; first_col_idx += Tiling::kChunkWidth) {
      Sums sums = sum_over_keys(first_col_idx);
      this->template write_gradient<Problem::kQkColSize>(problem_.dq, problem_.row_amax_dq, problem_.dq_scale(), sums,
                                                         first_, sequence_.q_length, problem_.sizes.q_row_size,
                                                         first_col_idx, largest);
    }
    unrolled<Scores::kRowCount>([&](int r) {
      if (lane_idx() % 4 != 0) return;
      write_row_value(problem_.row_amax_g, query(r), sequence_.q_length, problem_.sizes.q_row_size,
                      largest_gradient_[r]);
    });
  }

 private:
  Row query(int r) const {
    return {first_.batch_idx, first_.head_idx, first_.idx + first_warp_row_idx_ + Scores::row_idx(r)};
  }

  Sums sum_over_keys(int first_col_idx) {
    const Range keys = kWritesScores ? Range{0, problem_.sizes.kv_row_size}
                                     : sequence_.keys_seen_by({first_.idx, first_.idx + kKeptCount});
    const auto is_wanted = [&](int tile_idx) {
      return kWritesScores || sequence_.is_block_visible(first_, tile_idx * kStreamedCount);
    };
    const auto fetch = [&](int tile_idx, int stage_idx) {
      this->template fetch_keys<kStreamedCount>(this->streamed_qk(stage_idx), this->streamed_v(stage_idx),
                                                first_.head_idx, tile_idx * kStreamedCount);
    };
    Sums sums = {};
    const auto use = [&](int tile_idx, int stage_idx, auto refill) {
      const int first_key_idx = tile_idx * kStreamedCount;
      const auto k_tile = this->streamed_qk(stage_idx);
      Scores scores;
      Scores dp;
      Products::dot_rows(scores, this->kept_qk().from(first_warp_row_idx_), k_tile);
      Products::template dot_rows<true>(dp, this->kept_v().from(first_warp_row_idx_), this->streamed_v(stage_idx));
      refill();
      Products::wait(scores, dp);
      differentiate(scores, dp, first_key_idx);
      this->template substitute<Problem::kQkColSize>(
          k_tile, problem_.k_for_dq, this->key_rows(Problem::kKHeadSize, first_.head_idx, first_key_idx),
          sequence_.kv_length);
      Products::add_weighted_rows(sums, Products::convert(scores), k_tile.from(0, first_col_idx));
      Products::wait(sums);
    };
    stream_tiles<Products, Tiling::kStageCount>(tiles_of(keys, kStreamedCount), is_wanted, fetch, use);
    return sums;
  }

  /// Turns Q K' into G, and DO V' into dS.
  void differentiate(Scores& scores, Scores& dp, int first_key_idx) {
    unrolled<Scores::kRowCount>([&](int r) {
      unrolled<Scores::kColCount>([&](int c) {
        const int key_idx = first_key_idx + Scores::col_idx(c);
        const auto gradient = this->gradient(scores(r, c), dp(r, c), query(r), key_idx, terms_[r]);
        scores(r, c) = gradient.modified;
        dp(r, c) = gradient.plain;
      });
    });
    mask(scores, dp, first_key_idx);
    unrolled<Scores::kRowCount>([&](int r) {
      if constexpr (kWritesScores) {
        if (query(r).idx < problem_.sizes.q_row_size) {
          write_fragment_row(problem_.ds, query(r), problem_.sizes.kv_row_size, first_key_idx, dp, r, Real(1));
        }
      }
      if constexpr (kHas<decltype(problem_.row_amax_g)>) {
        largest_gradient_[r] = opgraph::formulas::maximum(largest_gradient_[r], row_amax(scores, r));
      }
    });
  }

  void mask(Scores& scores, Scores& dp, int first_key_idx) const {
    const bool is_tile_visible = !kWritesScores || sequence_.is_block_visible(first_, first_key_idx);
    const Range queries = {query(0).idx, query(Scores::kRowCount - 1).idx + 1};
    if (is_tile_visible && sequence_.sees_all(queries, {first_key_idx, first_key_idx + kStreamedCount})) return;
    unrolled<Scores::kRowCount>([&](int r) {
      const Range keys = is_tile_visible ? sequence_.keys_seen_by(query(r).idx) : Range{0, 0};
      unrolled<Scores::kColCount>([&](int c) {
        if (!keys.contains(first_key_idx + Scores::col_idx(c))) scores(r, c) = dp(r, c) = 0;
      });
    });
  }

  /// Under a causal mask the last queries have the most work, so they start first.
  const Row first_ = {
      sequence_.batch_idx, static_cast<int>(blockIdx.x / problem_.sizes.q_tile_divisor % Problem::kQHeadSize),
      static_cast<int>((problem_.sizes.last_q_tile_idx - blockIdx.x % problem_.sizes.q_tile_divisor) * kKeptCount)};
  QueryTerms<Real> terms_[Scores::kRowCount];
  Real largest_gradient_[Scores::kRowCount] = {};
};

template <class Tiling, class Problem, class Real>
inline void differentiate_queries(const Problem& problem, Real* scratch_ptr) {
  QueryGradientBlock<Problem, Tiling>(problem, scratch_ptr).run();
}
