// The gradients of attention, a block of keys at a time.
//
// An item of work is a group of heads that shares no key or value with another, and every nth block of its keys. It
// finishes its rows of DK and DV, and adds to a copy of DQ that is its own. The copies are then added up in order.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/text.h"
#include "engines/simd/attention/scores.h"
#include "engines/simd/families.h"
#include "plan/cost.h"

namespace opgraph::simd {
namespace {

constexpr int64_t kQueryBlockSize = 48;
constexpr int64_t kKeyBlockSize = 128;
/// Each split costs a copy of DQ.
constexpr int64_t kMostSplits = 16;

/// What is kept of each query, after its row of DQ.
enum QueryField : int8_t { kAmaxG, kDelta, kFieldCount };

class BackwardJob final : public Job {
 public:
  BackwardJob(Sequence& sequence, const ir::Graph& piece, const ir::Node& node)
      : sizes_(ops::attention_sizes(piece, node)),
        q_(sequence, piece, node, "Q"),
        o_(sequence, piece, node, "O"),
        do_(sequence, piece, node, "DO"),
        stats_(sequence, piece, node, "STATS"),
        sink_(sequence, piece, node, "SINK"),
        q_for_dk_(sequence, piece, node, "Q_FOR_DK"),
        do_for_dv_(sequence, piece, node, "DO_FOR_DV"),
        k_(sequence, piece, node, "K"),
        v_(sequence, piece, node, "V"),
        k_for_dq_(sequence, piece, node, "K_FOR_DQ"),
        scale_(sequence, piece, node, "SCALE"),
        dp_scale_(sequence, piece, node, "DP_SCALE"),
        delta_scale_(sequence, piece, node, "DELTA_SCALE"),
        ds_(sequence, piece, node, "DS"),
        row_dsink_(sequence, piece, node, "ROW_DSINK"),
        amax_g_(sequence, piece, node, "ROW_AMAX_G"),
        dq_(sequence, piece, node, "DQ"),
        dk_(sequence, piece, node, "DK"),
        dv_(sequence, piece, node, "DV"),
        group_size_(std::lcm(k_.heads_per_head(), v_.heads_per_head())),
        rules_(sequence, piece, node, {kQueryBlockSize, kKeyBlockSize}, Matrix::row_stride_for(kKeyBlockSize),
               work_.thread_arena) {
    if (ds_) sequence.add_fill(ds_.dims(), ds_.array());
    const int64_t wanted_count = task_count_for(INT64_MAX, plan::operation_count(piece) / 2 / kProductsPerTime);
    const int64_t group_count = sizes_.batch_size * sizes_.q_head_size / group_size_;
    split_count_ = std::clamp<int64_t>(wanted_count / 2 / group_count, 1,
                                       std::min(kMostSplits, ceil_div(sizes_.kv_row_size, kKeyBlockSize)));
    work_.item_count = group_count * split_count_;
    work_.task_count = std::min(work_.item_count, wanted_count == 1 ? 1 : 8 * wanted_count);

    Arena& arena = work_.thread_arena;
    const int64_t widest = round_up(std::max(sizes_.qk_col_size, sizes_.v_col_size) + 16, 64);
    for (int64_t& byte_off : key_byte_offs_) byte_off = arena.add_floats(kKeyBlockSize * widest);
    for (int64_t& byte_off : query_byte_offs_) byte_off = arena.add_floats(kQueryBlockSize * widest);
    for (int64_t& byte_off : score_byte_offs_)
      byte_off = arena.add_floats(kQueryBlockSize * Matrix::row_stride_for(kKeyBlockSize));
    dq_row_stride_ = round_up(sizes_.qk_col_size, 16) + 16;
    dq_copy_.add_floats(group_size_ * sizes_.q_row_size * dq_row_stride_);
    if (split_count_ == 1) dq_byte_off_ = arena.add(dq_copy_.byte_size());
  }

  int64_t scratch_byte_size() const override { return shared_byte_size() + work_.scratch_byte_size(); }

  void run(Arguments arguments, std::byte* scratch) const override {
    const auto group_at = [&](int64_t item_idx, const Task& task) {
      const int64_t first = item_idx / split_count_ * group_size_;
      const Head head = {first / sizes_.q_head_size, first % sizes_.q_head_size};
      std::byte* dq_ptr = split_count_ == 1 ? task.scratch + dq_byte_off_ : scratch + item_idx * dq_copy_.byte_size();
      return Group{arguments,
                   task.scratch,
                   head,
                   rules_.lengths(arguments, head.batch_idx),
                   {at<float>(dq_ptr, 0), dq_row_stride_}};
    };
    work_.run(scratch + shared_byte_size(), [&](const Task& task) {
      for (int64_t item_idx = task.begin; item_idx < task.end; ++item_idx) {
        const Group group = group_at(item_idx, task);
        start_queries(group);
        for (int64_t j = item_idx % split_count_ * kKeyBlockSize; j < sizes_.kv_row_size;
             j += split_count_ * kKeyBlockSize) {
          run_key_block(group, {j, std::min(j + kKeyBlockSize, sizes_.kv_row_size)});
        }
        if (split_count_ == 1) finish_queries(group, 0);
      }
    });
    if (split_count_ == 1) return;
    work_.run(scratch + shared_byte_size(), [&](const Task& task) {
      for (int64_t i = task.begin; i < task.end; ++i)
        finish_queries(group_at(i - i % split_count_, task), i % split_count_);
    });
  }

 private:
  /// An output with its scale and its ROW_AMAX.
  struct Gradient {
    Port values, factor, amax;

    Gradient(Sequence& sequence, const ir::Graph& piece, const ir::Node& node, std::string_view name)
        : values(sequence, piece, node, name),
          factor(sequence, piece, node, concat(name, "_SCALE")),
          amax(sequence, piece, node, concat("ROW_AMAX_", name)) {}

    void write(Arguments arguments, Head head, Range rows, int64_t length, const Matrix& sums,
               float default_factor) const {
      const Shape shape = {rows.within({0, length}).size(), values.dims()[3]};
      float magnitudes[kKeyBlockSize] = {};
      if (amax) raise_row_amax(along_rows(magnitudes), sums, shape);
      amax.write(arguments, head, rows, length, floats(magnitudes, 1));
      scale(sums, factor.number(arguments, default_factor), shape);
      values.write(arguments, head, rows, length, sums.view());
    }
  };

  struct Group {
    Arguments arguments;
    std::byte* scratch;
    Head first_head;
    Lengths lengths;
    Matrix dq;  ///< a row for each head and query

    Head head(int64_t i) const { return {first_head.batch_idx, first_head.head_idx + i}; }
  };

  /// The operands and sums of a block of keys.
  struct KeyBlock {
    Range keys;
    Panels scaled_k_transposed, v_transposed, k;
    Matrix dk, dv;
  };

  int64_t shared_byte_size() const { return split_count_ == 1 ? 0 : work_.item_count * dq_copy_.byte_size(); }

  static Matrix matrix(const Group& group, int64_t byte_off, int64_t col_size) {
    return {at<float>(group.scratch, byte_off), Matrix::row_stride_for(col_size)};
  }

  Matrix dq_rows(const Group& group, Head head, int64_t query_idx) const {
    return group.dq.from((head.head_idx - group.first_head.head_idx) * sizes_.q_row_size + query_idx);
  }

  Tile field(const Matrix& dq, QueryField which) const {
    return along_rows(dq.ptr + dq_row_stride_ - kFieldCount + which, dq_row_stride_);
  }

  /// Rows of a tensor, in one of the buffers for queries.
  Matrix load(const Group& group, const Port& port, Head head, Range queries, size_t buffer_idx) const {
    const int64_t col_size = port.dims()[3];
    const Matrix copy = matrix(group, query_byte_offs_[buffer_idx], col_size);
    copy.load(port.matrix(group.arguments, head).from(queries.begin, 0), {queries.size(), col_size});
    return copy;
  }

  void start_queries(const Group& group) const {
    std::fill_n(group.dq.ptr, group_size_ * sizes_.q_row_size * dq_row_stride_, 0.0F);
    for (int64_t i = 0; i < group_size_; ++i) {
      for (int64_t query_idx = 0; query_idx < group.lengths.q_size; query_idx += kQueryBlockSize) {
        const Range queries = {query_idx, std::min(query_idx + kQueryBlockSize, group.lengths.q_size)};
        const Tile tiles[] = {field(dq_rows(group, group.head(i), query_idx), kDelta),
                              load(group, do_, group.head(i), queries, 0).tile(),
                              load(group, o_, group.head(i), queries, 1).tile()};
        primitives().sum_of_products()(tiles, {queries.size(), sizes_.v_col_size}, nullptr);
        scale({static_cast<float*>(tiles[0].ptr), dq_row_stride_}, delta_scale_.number(group.arguments, 1),
              {queries.size(), 1});
      }
    }
  }

  void run_key_block(const Group& group, Range all_keys) const {
    const Range keys = all_keys.within({0, group.lengths.kv_size});
    const auto panels = [&](size_t i, int64_t depth_size) {
      return Panels{DataType::FLOAT, group.scratch + key_byte_offs_[i], depth_size};
    };
    const KeyBlock block = {keys,
                            panels(0, sizes_.qk_col_size),
                            panels(1, sizes_.v_col_size),
                            panels(2, keys.size()),
                            matrix(group, key_byte_offs_[3], sizes_.qk_col_size),
                            matrix(group, key_byte_offs_[4], sizes_.v_col_size)};
    for (int64_t i = 0; i < group_size_; ++i) {
      const Head head = group.head(i);
      if (i % k_.heads_per_head() == 0) start_keys(group, head, block);
      if (i % v_.heads_per_head() == 0) start_values(group, head, block);
      for (int64_t query_idx = 0; query_idx < group.lengths.q_size; query_idx += kQueryBlockSize) {
        Patch patch = {
            head, group.lengths, {query_idx, std::min(query_idx + kQueryBlockSize, group.lengths.q_size)}, keys};
        patch.keys = rules_.seen_keys(group.arguments, patch);
        if (patch.keys.size() == 0) continue;
        patch.keys.begin -= (patch.keys.begin - keys.begin) % block.k.panel_size;
        run_patch(group, patch, block);
      }
      const auto finish = [&](const Gradient& gradient, const KeyPort& port, const Matrix& sums, float factor) {
        if ((i + 1) % port.heads_per_head() != 0) return;
        const Head own_head = {head.batch_idx, head.head_idx / port.heads_per_head()};
        gradient.write(group.arguments, own_head, all_keys, group.lengths.kv_size, sums, factor);
      };
      finish(dk_, k_, block.dk, scale_.number(group.arguments, 1));
      finish(dv_, v_, block.dv, 1);
    }
  }

  void start_keys(const Group& group, Head head, const KeyBlock& block) const {
    const Panels& transposed = block.scaled_k_transposed;
    k_.pack_transposed(group.arguments, head, block.keys, transposed);
    scale({static_cast<float*>(transposed.ptr), 0}, scale_.number(group.arguments, 1),
          {1, round_up(block.keys.size(), transposed.panel_size) * transposed.depth_size});
    (k_for_dq_ ? k_for_dq_ : k_).pack(group.arguments, head, block.keys, block.k);
    std::fill_n(block.dk.ptr, block.keys.size() * block.dk.row_stride, 0.0F);
  }

  void start_values(const Group& group, Head head, const KeyBlock& block) const {
    v_.pack_transposed(group.arguments, head, block.keys, block.v_transposed);
    std::fill_n(block.dv.ptr, block.keys.size() * block.dv.row_stride, 0.0F);
  }

  /// P, from the scaled products.
  Matrix probabilities(const Group& group, const Patch& patch, const Matrix& products) const {
    const bool needs_products = rules_.has_modifier() || rules_.has_gradient_modifier();
    const Matrix p = needs_products ? matrix(group, score_byte_offs_[1], kKeyBlockSize) : products;
    if (needs_products && !rules_.has_modifier()) transfer(p.view(), products.view(), patch.shape());
    rules_.make_scores(group.arguments, patch, products, p, group.scratch);
    const Matrix stats = load(group, stats_, patch.head, patch.queries, 2);
    for (int64_t i = 0; i < patch.queries.size(); ++i) {
      const float shift = *stats.row(i);
      primitives().exponentiate(p.row(i), patch.keys.size(), shift == -INFINITY ? 0 : shift);
    }
    return p;
  }

  void run_patch(const Group& group, const Patch& patch, const KeyBlock& block) const {
    const Shape shape = patch.shape();
    const int64_t first = patch.keys.begin - block.keys.begin;
    const Matrix dq = dq_rows(group, patch.head, patch.queries.begin);
    const Matrix products = matrix(group, score_byte_offs_[0], kKeyBlockSize);
    const Matrix ds = matrix(group, score_byte_offs_[2], kKeyBlockSize);
    const Matrix q = load(group, q_, patch.head, patch.queries, 0);
    const Matrix gradient = load(group, do_, patch.head, patch.queries, 1);

    multiply(products, false, q.tile(), {block.scaled_k_transposed, 0, first}, shape, sizes_.qk_col_size);
    const Matrix p = probabilities(group, patch, products);
    multiply(ds, false, gradient.tile(), {block.v_transposed, 0, first}, shape, sizes_.v_col_size);
    scale(ds, dp_scale_.number(group.arguments, 1), shape);
    const Tile z =
        rules_.has_dropout() ? rules_.dropout_factors(group.arguments, patch, p, group.scratch).tile() : Tile{};
    if (rules_.has_dropout()) combine(PointwiseMode::MUL, ds, z, shape);
    const Link links[] = {{Link::LOAD}, {Link::SUB}, {Link::MUL}, {Link::STORE}};
    const Tile tiles[] = {ds.tile(), field(dq, kDelta), p.tile(), ds.tile()};
    primitives().run_chain({shape, std::size(links), links, tiles});
    if (ds_)
      transfer(ds_.matrix(group.arguments, patch.head).from(patch.queries.begin, patch.keys.begin), ds.view(), shape);

    if (rules_.has_dropout()) combine(PointwiseMode::MUL, p, z, shape);
    if (do_for_dv_) load(group, do_for_dv_, patch.head, patch.queries, 1);
    multiply(block.dv.from(first), true, {p.ptr, 1, p.row_stride}, gradient, {shape.col_size, sizes_.v_col_size},
             shape.row_size);

    const Matrix g = rules_.has_gradient_modifier() ? p : ds;
    if (rules_.has_gradient_modifier()) rules_.modify_gradient(group.arguments, patch, products, ds, g, group.scratch);
    if (amax_g_) raise_row_amax(field(dq, kAmaxG), g, shape);
    if (q_for_dk_) load(group, q_for_dk_, patch.head, patch.queries, 0);
    multiply(block.dk.from(first), true, {g.ptr, 1, g.row_stride}, q, {shape.col_size, sizes_.qk_col_size},
             shape.row_size);
    multiply(dq, true, g.tile(), {block.k, first, 0}, {shape.row_size, sizes_.qk_col_size}, shape.col_size);
  }

  /// Every nth block of queries, from that one on. The group has the first copy of DQ.
  void finish_queries(const Group& group, int64_t first_block_idx) const {
    for (int64_t i = 0; i < group_size_; ++i) {
      for (int64_t query_idx = first_block_idx * kQueryBlockSize; query_idx < sizes_.q_row_size;
           query_idx += split_count_ * kQueryBlockSize) {
        finish_query_block(group, group.head(i), {query_idx, std::min(query_idx + kQueryBlockSize, sizes_.q_row_size)});
      }
    }
  }

  void finish_query_block(const Group& group, Head head, Range all_queries) const {
    const int64_t length = group.lengths.q_size;
    const Range queries = all_queries.within({0, length});
    const Matrix dq = dq_rows(group, head, queries.begin);
    const Matrix amax = {static_cast<float*>(field(dq, kAmaxG).ptr), dq_row_stride_};
    for (int64_t i = 1; i < split_count_; ++i) {
      const Matrix other = dq.from(i * group_size_ * sizes_.q_row_size);
      combine(PointwiseMode::ADD, dq, other.tile(), {queries.size(), sizes_.qk_col_size});
      combine(PointwiseMode::MAX, amax, field(other, kAmaxG), {queries.size(), 1});
    }
    dq_.write(group.arguments, head, all_queries, length, dq, scale_.number(group.arguments, 1));
    amax_g_.write(group.arguments, head, all_queries, length, amax.view());
    rules_.dump_dropout(group.arguments, head, all_queries, group.scratch);
    if (!row_dsink_) return;

    const float sink = sink_.number(group.arguments, -INFINITY, head);
    const Matrix stats = load(group, stats_, head, queries, 2);
    const Matrix delta = {static_cast<float*>(field(dq, kDelta).ptr), dq_row_stride_};
    for (int64_t i = 0; i < queries.size(); ++i)
      *delta.row(i) *= sink == -INFINITY ? 0 : -std::exp(sink - *stats.row(i));
    row_dsink_.write(group.arguments, head, all_queries, length, delta.view());
  }

  ops::AttentionSizes sizes_;
  Port q_, o_, do_, stats_, sink_, q_for_dk_, do_for_dv_;
  KeyPort k_, v_, k_for_dq_;
  Port scale_, dp_scale_, delta_scale_;
  Port ds_, row_dsink_, amax_g_;
  Gradient dq_, dk_, dv_;
  int64_t group_size_;
  Work work_;
  ScoreRules rules_;
  int64_t split_count_ = 1;
  int64_t dq_row_stride_ = 0;
  Arena dq_copy_;
  int64_t dq_byte_off_ = 0;
  std::array<int64_t, 5> key_byte_offs_ = {};
  std::array<int64_t, 3> query_byte_offs_ = {};
  std::array<int64_t, 3> score_byte_offs_ = {};
};

}  // namespace

void add_attention_backward(Sequence& sequence, const ir::Graph& piece, const ir::Node& node) {
  sequence.add(std::make_unique<BackwardJob>(sequence, piece, node));
}

}  // namespace opgraph::simd
