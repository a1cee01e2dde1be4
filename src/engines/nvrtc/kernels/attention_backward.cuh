// Attention's backward pass. No two blocks add to one element, so the result is repeatable.
//
// `prepare_queries` runs first. Then one kernel keeps tiles of queries and streams the keys past them, for DQ; another
// keeps tiles of keys and streams the queries, for DK and DV. Each recomputes the scores. Wide gradients take several
// passes, of `kChunkWidth` columns each.
#pragma once

#include "attention_scores.cuh"

/// What the gradient of a score needs to know of its query. The scratch has one for each.
template <class Real>
struct alignas(2 * sizeof(Real)) QueryTerms {
  Real stats;  ///< infinite for a query that sees no key, whose probabilities are then 0
  Real delta;
};

/// With a warp for each query.
template <class Problem, class Real>
inline void prepare_queries(const Problem& problem, Real* scratch_ptr) {
  for_query_of_warp(problem, [&](Row query) {
    const Sequence<Problem> sequence{problem, query.batch_idx};
    QueryTerms<Real> terms = {infinity<Real>(), 0};
    if (query.idx < sequence.q_length) {
      for (int col_idx = lane_idx(); col_idx < Problem::kVColSize; col_idx += 32) {
        terms.delta += static_cast<Real>(problem.d_o(query, col_idx)) * problem.o(query, col_idx);
      }
      terms.delta = reduce_lanes<Sum<Real>>(terms.delta) * problem.delta_scale();
      if (Problem::kKeepsNanRows || problem.stats(query) != -infinity<Real>()) terms.stats = problem.stats(query);
    }
    if (lane_idx() != 0) return;
    reinterpret_cast<QueryTerms<Real>*>(scratch_ptr)[flat_query_idx(problem, query)] = terms;
    if constexpr (kHas<decltype(problem.row_dsink)>) {
      problem.row_dsink.write(query, 0, -exponential(problem.sink({0, query.head_idx, 0}) - terms.stats) * terms.delta);
    }
  });
}

template <class Real>
struct ScoreGradient {
  Real weight;    ///< P Z
  Real plain;     ///< dS
  Real modified;  ///< G
};

/// What the two kernels share. The kept rows are those of Q and DO, or K and V; the streamed ones are the other pair.
template <class Problem, class Tiling>
class BackwardBlock {
 protected:
  using Products = typename Tiling::Products;
  using Real = typename Problem::Real;
  using Scores = Fragment<Real, Tiling::kBandCount, Tiling::kStreamedPerWarp>;
  using Sums = Fragment<Real, Tiling::kBandCount, Tiling::kChunkWidth>;
  using QkTile = typename Products::template Tile<Tiling::kQkWidth>;
  using VTile = typename Products::template Tile<Tiling::kVWidth>;

  static constexpr int kThreadCount = 32 * Tiling::kRowWarpCount;
  static constexpr int kKeptCount = 16 * Tiling::kBandCount * Tiling::kRowWarpCount;
  static constexpr int kStreamedCount = Tiling::kStreamedPerWarp;
  static constexpr int kPairStride = QkTile::kRowStride + VTile::kRowStride;

  BackwardBlock(const Problem& problem, const Real* scratch_ptr, int batch_idx)
      : problem_(problem),
        terms_ptr_(reinterpret_cast<const QueryTerms<Real>*>(scratch_ptr)),
        sequence_{problem, batch_idx} {}

  QkTile kept_qk() const { return {Products::shared_memory()}; }
  VTile kept_v() const { return {kept_qk().at(kKeptCount, 0)}; }
  QkTile streamed_qk(int stage_idx) const {
    return {kept_v().at(kKeptCount, 0) + stage_idx * kStreamedCount * kPairStride};
  }
  VTile streamed_v(int stage_idx) const { return {streamed_qk(stage_idx).at(kStreamedCount, 0)}; }

  template <int kRowCount>
  void fetch_queries(QkTile q_tile, VTile do_tile, Row first) const {
    const TileRows<> rows{first.batch_idx, first.head_idx, first.idx};
    fetch_tile<kThreadCount, kRowCount, Problem::kQkColSize>(q_tile, problem_.q, rows, sequence_.q_length);
    fetch_tile<kThreadCount, kRowCount, Problem::kVColSize>(do_tile, problem_.d_o, rows, sequence_.q_length);
  }

  /// The rows of a tensor with `head_size` heads that go with a head of the queries.
  TileRows<> key_rows(int head_size, int q_head_idx, int first_key_idx) const {
    return {sequence_.batch_idx, q_head_idx / (Problem::kQHeadSize / head_size), first_key_idx};
  }

  template <int kRowCount>
  void fetch_keys(QkTile k_tile, VTile v_tile, int q_head_idx, int first_key_idx) const {
    fetch_tile<kThreadCount, kRowCount, Problem::kQkColSize>(
        k_tile, problem_.k, key_rows(Problem::kKHeadSize, q_head_idx, first_key_idx), sequence_.kv_length);
    fetch_tile<kThreadCount, kRowCount, Problem::kVColSize>(
        v_tile, problem_.v, key_rows(Problem::kVHeadSize, q_head_idx, first_key_idx), sequence_.kv_length);
  }

  /// Puts a stand-in, if there is one, in the place of a streamed tile.
  template <int kColSize, class Tile, class Port>
  void substitute(Tile tile, const Port& port, TileRows<> rows, int length) const {
    if constexpr (kHas<Port>) {
      __syncthreads();
      fetch_tile<kThreadCount, kStreamedCount, kColSize>(tile, port, rows, length);
      commit_copies();
      wait_for_copies<0>();
      Products::publish_tiles();
      __syncthreads();
    }
  }

  QueryTerms<Real> terms_of(Row query) const {
    return terms_ptr_[flat_query_idx(problem_, Problem::kHasWholeQueryTiles ? query : sequence_.inside(query))];
  }

  /// From an element of Q K' and one of DO V', for a visible score.
  ScoreGradient<Real> gradient(Real product, Real dp, Row query, int key_idx, QueryTerms<Real> terms) const {
    const Real score = sequence_.score(product, query, key_idx);
    const Real probability = exponential(score - terms.stats);
    const Real dropout = sequence_.dropout_factor(query, key_idx);
    const Real plain = probability * (dropout * dp * problem_.dp_scale() - terms.delta);
    const Real modified =
        problem_.modify_gradient(plain, product * sequence_.scale, sequence_.inside(query), sequence_.inside(key_idx));
    // Where a bias or a modifier hides the key, the caller's mask and the modifier's derivative may be anything.
    const bool is_hidden = !Problem::kMayFuseScale && !Problem::kKeepsNanRows && score == -infinity<Real>();
    return {is_hidden ? 0 : probability * dropout, is_hidden ? 0 : plain, is_hidden ? 0 : modified};
  }

  /// Writes a chunk of the kept rows' gradient. `largest` holds each row's largest magnitude in the chunks so far.
  template <int kColSize, class Port, class AmaxPort>
  void write_gradient(const Port& port, const AmaxPort& amax_port, Real scale, Sums& sums, Row first, int length,
                      int size, int first_col_idx, Real (&largest)[Sums::kRowCount]) const {
    unrolled<Sums::kRowCount>([&](int r) {
      const Row row = {first.batch_idx, first.head_idx, first.idx + first_warp_row_idx_ + Sums::row_idx(r)};
      if (row.idx >= length) unrolled<Sums::kColCount>([&](int c) { sums(r, c) = 0; });
      if constexpr (kHas<AmaxPort>) {
        largest[r] = opgraph::formulas::maximum(largest[r], row_amax(sums, r));
        if (lane_idx() % 4 == 0) write_row_value(amax_port, row, length, size, largest[r]);
      }
      if (has_row(port, row.idx, length, size)) write_fragment_row(port, row, kColSize, first_col_idx, sums, r, scale);
    });
  }

  const Problem& problem_;
  const QueryTerms<Real>* terms_ptr_;
  const Sequence<Problem> sequence_;
  const int first_warp_row_idx_ = warp_idx() * 16 * Tiling::kBandCount;
};
