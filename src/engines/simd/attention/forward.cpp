// Attention a tile of queries at a time, with a softmax that is updated as the keys go by.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "engines/simd/attention/scores.h"
#include "engines/simd/families.h"
#include "plan/cost.h"

namespace opgraph::simd {
namespace {

/// A tile's rows are queries of one head, or all the queries of several heads that share their keys and values.
constexpr int64_t kTileRowSize = 252;
/// The scores of this many rows stay in the first-level cache between the two products.
constexpr int64_t kStripRowSize = 18;
/// With no more rows than this, keys and values are read where they lie.
constexpr int64_t kUnpackedRowSize = 8;
/// Of the keys and values that are packed at a time.
constexpr int64_t kPackedKeyElements = 32 * 1024;
constexpr int64_t kLeastKeysPerSplit = 256;

/// The softmax of a row so far. The row of O that goes with it is not yet divided by `sum`.
struct RowState {
  float max = -INFINITY;
  float sum = 0;
  float peak = 0;  ///< of the weights after dropout, on the scale of `sum`

  float shift() const { return max == -INFINITY ? 0 : max; }

  /// Returns the factor by which the row's earlier terms shrink.
  float raise_max(float candidate) {
    if (!(candidate > max)) return 1;
    const float factor = std::exp(max - candidate);
    *this = {candidate, sum * factor, peak * factor};
    return factor;
  }
};

class ForwardJob final : public Job {
 public:
  ForwardJob(Sequence& sequence, const ir::Graph& piece, const ir::Node& node)
      : sizes_(ops::attention_sizes(piece, node)),
        q_(sequence, piece, node, "Q"),
        scale_(sequence, piece, node, "SCALE"),
        sink_(sequence, piece, node, "SINK"),
        o_scale_(sequence, piece, node, "O_SCALE"),
        k_(sequence, piece, node, "K"),
        v_(sequence, piece, node, "V"),
        o_(sequence, piece, node, "O"),
        stats_(sequence, piece, node, "STATS"),
        max_(sequence, piece, node, "MAX"),
        sum_exp_(sequence, piece, node, "SUM_EXP"),
        amax_p_(sequence, piece, node, "ROW_AMAX_P"),
        amax_o_(sequence, piece, node, "ROW_AMAX_O"),
        should_keep_nan_(node.get<bool>("keeps_nan_rows")),
        key_block_size_(
            std::clamp<int64_t>(kPackedKeyElements / (sizes_.qk_col_size + sizes_.v_col_size) / 64 * 64, 64, 256)),
        score_row_stride_(Matrix::row_stride_for(key_block_size_)),
        rules_(sequence, piece, node, {kStripRowSize, key_block_size_}, score_row_stride_, work_.thread_arena) {
    share_out(plan::operation_count(piece) / 2 / kProductsPerTime + plan::byte_count(piece) / kBytesPerTime);
    Arena& arena = work_.thread_arena;
    const int64_t row_size = volume(tiles_.block);
    q_byte_off_ = arena.add_floats(row_size * Matrix::row_stride_for(sizes_.qk_col_size));
    k_byte_off_ = arena.add_floats(key_block_size_ * Matrix::row_stride_for(sizes_.qk_col_size));
    v_byte_off_ = arena.add_floats(key_block_size_ * round_up(sizes_.v_col_size + 16, 64));
    products_byte_off_ = arena.add_floats(kStripRowSize * score_row_stride_);
    scores_byte_off_ = rules_.has_modifier() ? arena.add_floats(kStripRowSize * score_row_stride_) : products_byte_off_;
    partial_.add_floats(row_size * Matrix::row_stride_for(sizes_.v_col_size));
    states_byte_off_ = partial_.add(row_size * int64_t{sizeof(RowState)});
    if (split_count_ == 1) partial_byte_off_ = arena.add(partial_.byte_size());
  }

  int64_t scratch_byte_size() const override { return shared_byte_size() + work_.scratch_byte_size(); }

  // Later queries see more keys under a causal mask, so they are started first.
  void run(Arguments arguments, std::byte* scratch) const override {
    const auto shared_partial = [&](int64_t item_idx) { return partial_at(scratch + item_idx * partial_.byte_size()); };
    work_.run(scratch + shared_byte_size(), [&](const Task& task) {
      for (int64_t i = task.begin; i < task.end; ++i) {
        const int64_t item_idx = work_.item_count - 1 - i;
        const QueryTile tile = tile_at(arguments, item_idx / split_count_, task.scratch);
        const Partial partial =
            split_count_ == 1 ? partial_at(task.scratch + partial_byte_off_) : shared_partial(item_idx);
        attend(tile, item_idx % split_count_, partial);
        if (split_count_ == 1) finish(tile, partial);
      }
    });
    // Keys are split only when the tiles are few, so one thread is enough here.
    for (int64_t tile_idx = 0; split_count_ > 1 && tile_idx < tiles_.count(); ++tile_idx) {
      const QueryTile tile = tile_at(arguments, tile_idx, scratch + shared_byte_size());
      const Partial total = shared_partial(tile_idx * split_count_);
      for (int64_t i = 1; i < split_count_; ++i)
        merge(total, shared_partial(tile_idx * split_count_ + i), tile.row_size());
      finish(tile, total);
    }
  }

 private:
  struct QueryTile {
    Arguments arguments;
    std::byte* scratch;
    Head first_head;
    int64_t head_count;
    Lengths lengths;
    Range all_queries;
    Range queries;  ///< those within the length, which are the rows of each head

    int64_t row_size() const { return head_count * queries.size(); }
    Head head(int64_t i) const { return {first_head.batch_idx, first_head.head_idx + i}; }
  };

  struct Partial {
    Matrix o;
    RowState* states;
  };

  /// Tiles are over [B, groups of heads, heads in a group, queries].
  void share_out(double time) {
    const int64_t group_size = std::gcd(k_.heads_per_head(), v_.heads_per_head());
    const int64_t query_count = even_part(sizes_.q_row_size, kTileRowSize, kProductRowSize);
    tiles_ = {{sizes_.batch_size, sizes_.q_head_size / group_size, group_size, sizes_.q_row_size},
              {1, 1, even_part(group_size, kTileRowSize / query_count), query_count}};
    const int64_t wanted_count = task_count_for(INT64_MAX, time);
    const int64_t most_splits = std::max<int64_t>(sizes_.kv_row_size / kLeastKeysPerSplit, 1);
    split_count_ = std::clamp<int64_t>(wanted_count / tiles_.count(), 1, most_splits);
    work_.item_count = tiles_.count() * split_count_;
    work_.task_count = std::min(work_.item_count, wanted_count == 1 ? 1 : 8 * wanted_count);
  }

  int64_t shared_byte_size() const { return split_count_ == 1 ? 0 : work_.item_count * partial_.byte_size(); }

  Partial partial_at(std::byte* ptr) const {
    return {{at<float>(ptr, 0), Matrix::row_stride_for(sizes_.v_col_size)}, at<RowState>(ptr, states_byte_off_)};
  }

  static Matrix matrix(const QueryTile& tile, int64_t byte_off, int64_t col_size) {
    return {at<float>(tile.scratch, byte_off), Matrix::row_stride_for(col_size)};
  }

  QueryTile tile_at(Arguments arguments, int64_t tile_idx, std::byte* scratch) const {
    const Box box = tiles_.box(tile_idx);
    const Lengths lengths = rules_.lengths(arguments, box.begin[0]);
    const Range queries = {box.begin[3], box.begin[3] + box.size[3]};
    const Head head = {box.begin[0], box.begin[1] * tiles_.extents[2] + box.begin[2]};
    return {arguments, scratch, head, box.size[2], lengths, queries, queries.within({0, lengths.q_size})};
  }

  /// Calls `visit(row_idx, patch)` for each head's part of some rows.
  template <class Visit>
  static void for_each_patch(const QueryTile& tile, Range rows, Range keys, Visit visit) {
    const int64_t query_count = tile.queries.size();
    for (int64_t row_idx = rows.begin; row_idx < rows.end;) {
      const int64_t query_idx = tile.queries.begin + row_idx % query_count;
      const int64_t count = std::min(rows.end - row_idx, tile.queries.end - query_idx);
      visit(row_idx, Patch{tile.head(row_idx / query_count), tile.lengths, {query_idx, query_idx + count}, keys});
      row_idx += count;
    }
  }

  Range seen_keys(const QueryTile& tile, Range rows, Range keys) const {
    Range hull = {keys.end, keys.begin};
    for_each_patch(tile, rows, keys, [&](int64_t /*row_idx*/, const Patch& patch) {
      const Range seen = rules_.seen_keys(tile.arguments, patch);
      if (seen.size() > 0) hull = {std::min(hull.begin, seen.begin), std::max(hull.end, seen.end)};
    });
    return hull;
  }

  void attend(const QueryTile& tile, int64_t split_idx, const Partial& partial) const {
    const Range rows = {0, tile.row_size()};
    if (rows.size() == 0) return;
    const Matrix q = matrix(tile, q_byte_off_, sizes_.qk_col_size);
    for_each_patch(tile, rows, {}, [&](int64_t row_idx, const Patch& patch) {
      transfer(q.from(row_idx).view(), q_.matrix(tile.arguments, patch.head).from(patch.queries.begin, 0),
               {patch.queries.size(), sizes_.qk_col_size});
    });
    scale(q, scale_.number(tile.arguments, 1), {rows.size(), sizes_.qk_col_size});
    std::fill_n(partial.states, rows.size(), RowState());
    std::fill_n(partial.o.ptr, rows.size() * partial.o.row_stride, 0.0F);

    const Range band = rules_.band(tile.lengths, tile.queries);
    const int64_t split_size = round_up(ceil_div(band.size(), split_count_), 16);
    const Range split = band.within({band.begin + split_idx * split_size, band.begin + (split_idx + 1) * split_size});
    for (int64_t key_idx = split.begin; key_idx < split.end; key_idx += key_block_size_) {
      const Range keys = seen_keys(tile, rows, split.within({key_idx, key_idx + key_block_size_}));
      if (keys.size() == 0) continue;
      if (rows.size() <= kUnpackedRowSize) {
        attend_unpacked(tile, keys, q, partial);
      } else {
        attend_packed(tile, keys, q, partial);
      }
    }
  }

  void attend_packed(const QueryTile& tile, Range keys, const Matrix& q, const Partial& partial) const {
    const Panels k = {DataType::FLOAT, tile.scratch + k_byte_off_, sizes_.qk_col_size};
    const Panels v = {DataType::FLOAT, tile.scratch + v_byte_off_, keys.size()};
    k_.pack_transposed(tile.arguments, tile.first_head, keys, k);
    v_.pack(tile.arguments, tile.first_head, keys, v);

    for (int64_t row_idx = 0; row_idx < tile.row_size(); row_idx += kStripRowSize) {
      const Range rows = {row_idx, std::min(row_idx + kStripRowSize, tile.row_size())};
      Range seen = seen_keys(tile, rows, keys);
      if (seen.size() == 0) continue;
      const int64_t first = (seen.begin - keys.begin) / k.panel_size * k.panel_size;
      seen.begin = keys.begin + first;
      multiply(matrix(tile, products_byte_off_, key_block_size_), false, q.from(row_idx).tile(), {k, 0, first},
               {rows.size(), seen.size()}, sizes_.qk_col_size);
      multiply(partial.o.from(row_idx), true, weigh(tile, rows, seen, partial).tile(), {v, first, 0},
               {rows.size(), sizes_.v_col_size}, seen.size());
    }
  }

  void attend_unpacked(const QueryTile& tile, Range keys, const Matrix& q, const Partial& partial) const {
    const int64_t row_size = tile.row_size();
    const Matrix products = matrix(tile, products_byte_off_, key_block_size_);
    const auto widened = [&](const View& run, int64_t count, int64_t byte_off, int64_t col_size) {
      const Matrix copy = matrix(tile, byte_off, col_size);
      copy.load(run, {count, col_size});
      return copy;
    };
    k_.for_each_run(tile.arguments, tile.first_head, keys, [&](int64_t first, View run, int64_t count) {
      if (run.col_stride != 1 || primitives().dots(run.type) == nullptr)
        run = widened(run, count, k_byte_off_, sizes_.qk_col_size).view();
      multiply_by_rows(products.from(0, first), q, run, {row_size, count}, sizes_.qk_col_size);
    });
    const Matrix weights = weigh(tile, {0, row_size}, keys, partial);
    v_.for_each_run(tile.arguments, tile.first_head, keys, [&](int64_t first, const View& run, int64_t count) {
      const bool is_plain = run.type == DataType::FLOAT && run.col_stride == 1 &&
                            byte_size(run.type, sizes_.v_col_size) % primitives().vector_byte_size() == 0;
      const Matrix v = is_plain ? Matrix{reinterpret_cast<float*>(run.address()), run.row_stride}
                                : widened(run, count, v_byte_off_, sizes_.v_col_size);
      for (int64_t i = 0; i < count; i += kStreamedDepthSize) {
        multiply(partial.o, true, weights.from(0, first + i).tile(), v.from(i), {row_size, sizes_.v_col_size},
                 std::min(kStreamedDepthSize, count - i));
      }
    });
  }

  /// Turns the products of some rows into the weights of the values, and brings the rows' states up to date.
  Matrix weigh(const QueryTile& tile, Range rows, Range keys, const Partial& partial) const {
    const Matrix products = matrix(tile, products_byte_off_, key_block_size_);
    const Matrix all_weights = matrix(tile, scores_byte_off_, key_block_size_);
    const Primitives& kernels = primitives();
    for_each_patch(tile, rows, keys, [&](int64_t row_idx, const Patch& patch) {
      const Matrix weights = all_weights.from(row_idx - rows.begin);
      RowState* states = partial.states + row_idx;
      rules_.make_scores(tile.arguments, patch, products.from(row_idx - rows.begin), weights, tile.scratch);
      for (int64_t i = 0; i < patch.queries.size(); ++i) {
        const bool is_fresh = states[i].max == -INFINITY;
        const float factor = states[i].raise_max(kernels.largest(weights.row(i), keys.size()));
        if (!is_fresh) scale(partial.o.from(row_idx + i), factor, {1, sizes_.v_col_size});
      }
      for (int64_t i = 0; i < patch.queries.size(); ++i)
        states[i].sum += kernels.exponentiate(weights.row(i), keys.size(), states[i].shift());
      if (rules_.has_dropout()) {
        combine(PointwiseMode::MUL, weights,
                rules_.dropout_factors(tile.arguments, patch, weights, tile.scratch).tile(), patch.shape());
      }
      if (amax_p_) raise_row_amax(along_rows(&states->peak, sizeof(RowState) / sizeof(float)), weights, patch.shape());
    });
    return all_weights;
  }

  void merge(const Partial& total, const Partial& other, int64_t row_size) const {
    const Shape row = {1, sizes_.v_col_size};
    for (int64_t i = 0; i < row_size; ++i) {
      RowState& state = total.states[i];
      scale(total.o.from(i), state.raise_max(other.states[i].max), row);
      scale(other.o.from(i), other.states[i].raise_max(state.max), row);
      combine(PointwiseMode::ADD, total.o.from(i), other.o.from(i).tile(), row);
      state.sum += other.states[i].sum;
      state.peak = std::max(state.peak, other.states[i].peak);
    }
  }

  void finish(const QueryTile& tile, const Partial& partial) const {
    for (int64_t i = 0; i < tile.head_count; ++i) {
      const int64_t row_idx = i * tile.queries.size();
      finish_head(tile, tile.head(i), {partial.o.from(row_idx), partial.states + row_idx});
      rules_.dump_dropout(tile.arguments, tile.head(i), tile.all_queries, tile.scratch);
    }
  }

  void finish_head(const QueryTile& tile, Head head, const Partial& partial) const {
    const Shape shape = {tile.queries.size(), sizes_.v_col_size};
    const float sink = sink_.number(tile.arguments, -INFINITY, head);
    float factors[kTileRowSize];
    float stats[kTileRowSize];
    float amax_o[kTileRowSize] = {};
    for (int64_t i = 0; i < shape.row_size; ++i) {
      RowState& state = partial.states[i];
      // A row that sees no key has weights of 0, but the values that it met may be infinite.
      if (state.sum == 0) std::fill_n(partial.o.row(i), shape.col_size, 0.0F);
      const float shrinking = state.raise_max(sink);
      if (sink_) state.sum += std::exp(sink - state.shift());
      if (std::isnan(state.sum) && state.max != INFINITY) state.max = NAN;  // which the running maximum skipped
      if (should_keep_nan_ && state.sum == 0) state.sum = NAN;
      const float inverse = state.sum == 0 ? 0 : 1 / state.sum;
      factors[i] = shrinking * inverse;
      state.peak *= inverse;
      if (stats_) stats[i] = state.shift() + std::log(state.sum);
    }
    combine(PointwiseMode::MUL, partial.o, along_rows(factors), shape);
    if (amax_o_) raise_row_amax(along_rows(amax_o), partial.o, shape);
    scale(partial.o, o_scale_.number(tile.arguments, 1), shape);

    const auto write = [&](const Port& port, const View& from, float filler) {
      port.write(tile.arguments, head, tile.all_queries, tile.lengths.q_size, from, filler);
    };
    const auto member = [](float* ptr) { return floats(ptr, sizeof(RowState) / sizeof(float)); };
    write(o_, partial.o.view(), 0);
    write(stats_, floats(stats, 1), -INFINITY);
    write(max_, member(&partial.states->max), -INFINITY);
    write(sum_exp_, member(&partial.states->sum), 0);
    write(amax_p_, member(&partial.states->peak), 0);
    write(amax_o_, floats(amax_o, 1), 0);
  }

  ops::AttentionSizes sizes_;
  Port q_, scale_, sink_, o_scale_;
  KeyPort k_, v_;
  Port o_, stats_, max_, sum_exp_, amax_p_, amax_o_;
  bool should_keep_nan_;
  int64_t key_block_size_;
  int64_t score_row_stride_;
  Work work_;
  ScoreRules rules_;
  Tiling tiles_;
  int64_t split_count_ = 1;
  Arena partial_;
  int64_t states_byte_off_ = 0;
  int64_t q_byte_off_ = 0, k_byte_off_ = 0, v_byte_off_ = 0;
  int64_t products_byte_off_ = 0, scores_byte_off_ = 0, partial_byte_off_ = 0;
};

}  // namespace

void add_attention_forward(Sequence& sequence, const ir::Graph& piece, const ir::Node& node) {
  sequence.add(std::make_unique<ForwardJob>(sequence, piece, node));
}

}  // namespace opgraph::simd
