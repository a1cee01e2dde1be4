// Builds a trial of attention. The options:
//
//   b, hq, hk, hv, sq, skv, d, dv, type, backward, scale (host_scale or device_scale), tf32
//   layout=bshd, gaps or transposed; unaligned; ragged; page=SIZE; lq and lkv (lists), nan_padding
//   left, right, bottom_right, blocks; bias=DIMS (bias_type, hidden_row); slopes; sink; modifier=cap or table
//   dropout=P (dump); mask; stats; extras (every other port); keeps_nan; deterministic
#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "attention/attention_oracle.h"
#include "attention/trial.h"
#include "core/text.h"
#include "ops/attention_dropout.h"
#include "ops/ops.h"

namespace opgraph::trials {
namespace {

using enum DataType;
using Index = std::array<int64_t, 4>;

ops::AttentionSizes sizes_of(const Options& options) {
  const int64_t q_head_size = options.integer("hq", 2);
  const int64_t k_head_size = options.integer("hk", q_head_size);
  return {options.integer("b", 2),
          q_head_size,
          k_head_size,
          options.integer("hv", k_head_size),
          options.integer("sq", 70),
          options.integer("skv", 150),
          options.integer("d", 64),
          options.integer("dv", options.integer("d", 64))};
}

class AttentionMaker {
 public:
  AttentionMaker(const Options& options, bool has_values) : options_(options), has_values_(has_values) {}

  Trial make() && {
    set_attributes();
    add_inputs();
    add_score_terms();
    add_dropout();
    if (options_.has("modifier")) add_modifier();
    if (has_values_) oracle_.forward();
    if (is_backward_) {
      add_backward();
    } else {
      add_forward();
    }
    if (options_.has("dump")) add_output("RNG_DUMP", FLOAT, per_query(sizes_.kv_row_size));
    trial_.should_allow_tf32 = options_.has("tf32");
    const bool has_float_scores = type_ == DOUBLE && options_.has("modifier");
    trial_.tolerance = tolerance_of(options_.has("tf32") ? BFLOAT16 : (has_float_scores ? FLOAT : type_));
    trial_.piece.nodes.push_back(node_);
    return std::move(trial_);
  }

 private:
  /// A port's argument. `offset` gives nothing for an element that is not in memory.
  struct Placed {
    ir::ValueId id;
    std::function<std::optional<int64_t>(Index)> offset;
  };

  Dims per_query(int64_t col_size) const {
    return {sizes_.batch_size, sizes_.q_head_size, sizes_.q_row_size, col_size};
  }
  Dims k_dims() const { return {sizes_.batch_size, sizes_.k_head_size, sizes_.kv_row_size, sizes_.qk_col_size}; }
  Dims v_dims() const { return {sizes_.batch_size, sizes_.v_head_size, sizes_.kv_row_size, sizes_.v_col_size}; }
  static bool is_listed(const std::string& port, std::string_view list) {
    return index_of_item(list, port).has_value();
  }

  int64_t length(const std::string& port, int64_t b) {
    return is_listed(port, "K, V, DK, DV, K_FOR_DQ") ? oracle_.kv_length(b) : oracle_.q_length(b);
  }

  void set_attributes() {
    node_.compute_type = arithmetic_type(type_);
    node_.set("key_count", sizes_.kv_row_size)
        .set("is_bottom_right", options_.has("bottom_right"))
        .set("dropout_probability", options_.real("dropout"))
        .set("keeps_nan_rows", options_.has("keeps_nan"));
    if (options_.has("left")) node_.set("left_bound", options_.integer("left"));
    if (options_.has("right")) node_.set("right_bound", options_.integer("right"));
    if (is_backward_) node_.set("is_deterministic", options_.has("deterministic"));
  }

  ir::Value laid_out(const std::string& port, DataType type, const Dims& dims) const {
    ir::Value value{.name = port, .type = type, .dims = dims, .strides = row_major_strides(dims)};
    if (!is_listed(port, "Q, K, V, O, DO, DQ, DK, DV, Q_FOR_DK, K_FOR_DQ, DO_FOR_DV")) return value;
    const std::string layout = options_.text("layout");
    if (layout == "bshd") value.strides = packed_strides(dims, {3, 1, 2, 0});
    if (layout == "transposed") value.strides = packed_strides(dims, {2, 3, 0, 1});
    if (layout == "gaps") value.strides = row_major_strides({dims[0], dims[1] + 1, dims[2] + 1, dims[3] + 16});
    if (options_.has("unaligned")) value.alignment = byte_size(type);
    return value;
  }

  Placed place_strided(const ir::Value& value) {
    const ir::ValueId id = trial_.add(value);
    return {id, [strides = trial_.piece[id].strides](Index at) {
              return std::inner_product(at.begin(), at.end(), strides.begin(), int64_t{0});
            }};
  }

  void add_integers(const std::string& port, DataType type, const Dims& dims, const Dims& values) {
    const ir::ValueId id = trial_.add(laid_out(port, type, dims));
    Array& array = oracle_.arrays.insert_or_assign(port, Array(dims)).first->second;
    for (int64_t off = 0; off < volume(dims); ++off) {
      array.row(0, 0, 0)[off] = trial_.set(id, off, static_cast<double>(values[off % values.size()]));
    }
    node_.set_input(port, id);
  }

  Placed place_ragged(ir::Value value) {
    value.is_ragged = true;
    value.strides = packed_strides(value.dims, {3, 1, 2, 0});
    Dims starts = {options_.has("unaligned") ? 1 : 0};
    Dims lengths;
    for (int64_t b = 0; b < sizes_.batch_size; ++b) {
      lengths.push_back(length(value.name, b));
      starts.push_back(starts.back() + lengths.back() * value.strides[2]);
    }
    value.alignment = 16;
    add_integers("OFFSETS_" + value.name, options_.type("offset_type", INT64), {sizes_.batch_size + 1, 1, 1, 1},
                 starts);
    return {trial_.add(value, starts.back() + 1), [=](Index at) {
              const int64_t off = starts[at[0]] + at[1] * value.strides[1] + at[2] * value.strides[2] + at[3];
              return at[2] < lengths[at[0]] ? std::optional(off) : std::nullopt;
            }};
  }

  Placed place_paged(const std::string& port, const Dims& dims) {
    const int64_t page_size = options_.integer("page");
    const int64_t page_count = ceil_div(dims[2], page_size);
    Dims table(dims[0] * page_count);
    std::iota(table.begin(), table.end(), 0);
    for (int64_t i = 1; i < std::ssize(table); ++i) std::swap(table[i], table[trial_.below(i + 1)]);
    const Placed pages = place_strided(laid_out(port, type_, {std::ssize(table), dims[1], page_size, dims[3]}));
    Dims entries = table;
    for (int64_t i = 0; i < std::ssize(table) && options_.has("nan_padding"); ++i) {
      if (i % page_count * page_size >= length(port, i / page_count)) entries[i] = 1 << 30;
    }
    add_integers("PAGE_TABLE_" + port, INT32, {dims[0], 1, page_count, 1}, entries);
    return {pages.id, [=](Index at) {
              return pages.offset({table[at[0] * page_count + at[2] / page_size], at[1], at[2] % page_size, at[3]});
            }};
  }

  Placed place(const std::string& port, DataType type, const Dims& dims) {
    if (options_.has("page") && is_listed(port, "K, V")) return place_paged(port, dims);
    const bool is_ragged = options_.has("ragged") && is_listed(port, "Q, K, V, O, DO, DQ, DK, DV, STATS, MAX, SUM_EXP");
    return is_ragged ? place_ragged(laid_out(port, type, dims)) : place_strided(laid_out(port, type, dims));
  }

  /// Calls `body(index, offset, the oracle's element)` for what is in memory.
  void for_each_element(const std::string& port, const Placed& placed,
                        const std::function<void(Index, int64_t, double&)>& body) {
    Array& array = oracle_.arrays.at(port);
    const Dims& dims = array.dims();
    for (int64_t row = 0; row < dims[0] * dims[1] * dims[2]; ++row) {
      Index at = {row / dims[2] / dims[1], row / dims[2] % dims[1], row % dims[2], 0};
      const std::optional<int64_t> row_off = placed.offset(at);
      double* values = array.row(at[0], at[1], at[2]);
      const int64_t col_stride = trial_.piece[placed.id].strides[3];
      for (; row_off && at[3] < dims[3]; ++at[3]) body(at, *row_off + at[3] * col_stride, values[at[3]]);
    }
  }

  /// An input with the values that `draw` gives, or if that is empty with those that the oracle has computed.
  ir::ValueId add_values(const std::string& port, DataType type, const Dims& dims, std::function<double(Index)> draw) {
    const Placed placed = place(port, type, dims);
    if (!has_values_) return placed.id;
    oracle_.arrays.try_emplace(port, dims);
    const bool has_nan_padding = options_.has("nan_padding") && is_listed(port, "Q, K, V, O, DO");
    for_each_element(port, placed, [&](Index at, int64_t off, double& element) {
      if (has_nan_padding && at[2] >= length(port, at[0])) return;
      element = trial_.set(placed.id, off, draw ? draw(at) : element);
    });
    return placed.id;
  }

  void add_input(const std::string& port, DataType type, const Dims& dims, std::function<double(Index)> draw) {
    node_.set_input(port, add_values(port, type, dims, std::move(draw)));
  }

  void add_normal(const std::string& port, DataType type, const Dims& dims) {
    add_input(port, type, dims, [this](Index /*at*/) { return trial_.normal(); });
  }

  void add_scalar(const std::string& port, double value, ir::Storage storage = ir::Storage::DEVICE) {
    ir::Value scalar = laid_out(port, FLOAT, {1, 1, 1, 1});
    scalar.storage = storage;
    scalar.constant = Scalar::of(FLOAT, value);
    node_.set_input(port, scalar.is_constant() ? trial_.piece.add(scalar) : trial_.add(scalar));
    if (!scalar.is_constant()) trial_.set(node_.input(port), 0, value);
    oracle_.arrays.emplace(port, Array(scalar.dims, scalar.constant.as_double()));
  }

  void add_output(const std::string& port, DataType type, const Dims& dims) {
    const Placed placed = place(port, type, dims);
    node_.set_output(port, placed.id);
    if (!has_values_) return;
    for_each_element(port, placed,
                     [&](Index /*at*/, int64_t off, double& value) { trial_.expect(placed.id, off, value); });
  }

  void add_inputs() {
    const Dims batch = {sizes_.batch_size, 1, 1, 1};
    if (options_.has("lq") || options_.has("lkv")) {
      add_integers("SEQ_LEN_Q", INT32, batch, options_.list("lq", {sizes_.q_row_size}));
      add_integers("SEQ_LEN_KV", INT32, batch, options_.list("lkv", {sizes_.kv_row_size}));
    }
    add_normal("Q", type_, per_query(sizes_.qk_col_size));
    add_normal("K", type_, k_dims());
    add_normal("V", type_, v_dims());
    const ir::Storage otherwise = options_.has("device_scale") ? ir::Storage::DEVICE : ir::Storage::CONSTANT;
    add_scalar("SCALE", options_.real("scale", 1 / std::sqrt(sizes_.qk_col_size)),
               options_.has("host_scale") ? ir::Storage::HOST : otherwise);
  }

  void add_score_terms() {
    const Dims heads = {1, sizes_.q_head_size, 1, 1};
    if (options_.has("bias")) {
      add_input("BIAS", options_.type("bias_type", result_type_), options_.list("bias"), [this](Index at) {
        const bool is_hidden =
            options_.has("hidden_row") && (at[2] == options_.integer("hidden_row") || at[3] % 3 == 0);
        return is_hidden ? -std::numeric_limits<double>::infinity() : trial_.normal();
      });
    }
    if (options_.has("slopes")) add_input("SLOPES", FLOAT, heads, [](Index at) { return std::exp2(-4 - at[1]); });
    if (options_.has("sink")) add_normal("SINK", FLOAT, heads);
    if (options_.has("blocks")) {
      const Dims dims = {sizes_.batch_size, sizes_.q_head_size, ceil_div(sizes_.q_row_size, 128),
                         ceil_div(sizes_.kv_row_size, 128 * 8)};
      add_input("BLOCK_MASK", UINT8, dims, [this](Index /*at*/) { return trial_.below(256); });
    }
  }

  void add_dropout() {
    if (options_.has("dropout")) {
      oracle_.draws_as_cudnn = ops::draws_as_cudnn(trial_.piece, node_, first_gpu().value_or(Device()));
      add_integers("SEED", INT64, {1, 1, 1, 1}, {options_.integer("seed", 123456789012)});
      add_integers("OFFSET", INT64, {1, 1, 1, 1}, {options_.integer("offset", 789)});
    }
    if (options_.has("mask")) {
      add_input("DROPOUT_MASK", result_type_, per_query(sizes_.kv_row_size), [this](Index) { return trial_.below(2); });
      add_scalar("DROPOUT_SCALE", 2, ir::Storage::HOST);
    }
  }

  /// "cap" is 2 tanh(s / 2). "table" is s times an entry for the head and key, less a sixteenth of the query's index.
  void add_modifier() {
    using enum PointwiseMode;
    ir::Graph graph;
    const auto score = [&](std::optional<int64_t> uid) {
      const Dims dims = per_query(sizes_.kv_row_size);
      return graph.add({.type = FLOAT,
                        .dims = dims,
                        .strides = row_major_strides(dims),
                        .storage = uid ? ir::Storage::DEVICE : ir::Storage::VIRTUAL,
                        .uid = uid});
    };
    const auto number = [&](double value) {
      return graph.add({.type = FLOAT,
                        .dims = {1, 1, 1, 1},
                        .strides = {0, 0, 0, 0},
                        .storage = ir::Storage::CONSTANT,
                        .constant = Scalar::of(FLOAT, value)});
    };
    const auto apply = [&](PointwiseMode mode, const std::vector<ir::ValueId>& operands,
                           std::optional<int64_t> uid = {}) {
      ir::Node& node = graph.nodes.emplace_back(ops::kPointwise).set("mode", mode);
      node.compute_type = FLOAT;
      std::ranges::copy(operands, node.inputs.begin());
      if (mode == GEN_INDEX) node.set("axis", 2);
      return node.outputs[0] = score(uid);
    };
    if (options_.text("modifier") == "cap") {
      const ir::ValueId half = apply(MUL, {score(ops::kScoreIn), number(0.5)});
      apply(MUL, {apply(TANH_FWD, {half}), number(2)}, ops::kScoreOut);
      if (is_backward_) apply(TANH_BWD, {score(ops::kGradientIn), half}, ops::kGradientOut);
      oracle_.modify = [](double s, int64_t /*h*/, int64_t /*i*/, int64_t /*j*/) { return 2 * std::tanh(s / 2); };
      oracle_.derivative = [](double s, int64_t /*h*/, int64_t /*i*/, int64_t /*j*/) {
        return std::pow(std::cosh(s / 2), -2);
      };
    } else {
      const Dims dims = {1, sizes_.q_head_size, 1, sizes_.kv_row_size};
      node_.inputs.push_back(add_values("table", HALF, dims, [this](Index) { return 1 + trial_.normal() / 4; }));
      ir::Value captured = trial_.piece[node_.inputs.back()];
      captured.uid = ops::kFirstCapture;
      const ir::ValueId table = graph.add(captured);
      const ir::ValueId shift = apply(MUL, {apply(GEN_INDEX, {}), number(1.0 / 16)});
      apply(SUB, {apply(MUL, {score(ops::kScoreIn), table}), shift}, ops::kScoreOut);
      if (is_backward_) apply(MUL, {score(ops::kGradientIn), table}, ops::kGradientOut);
      oracle_.derivative = [this](double /*s*/, int64_t h, int64_t /*i*/, int64_t j) {
        return oracle_.arrays.at("table")(0, h, 0, j);
      };
      oracle_.modify = [this](double s, int64_t h, int64_t i, int64_t j) {
        return s * oracle_.derivative(s, h, i, j) - static_cast<double>(i) / 16;
      };
    }
    node_.subgraph = std::make_shared<ir::Graph>(std::move(graph));
  }

  void add_forward() {
    if (options_.has("extras")) {
      add_scalar("O_SCALE", 0.5);
      if (has_values_) oracle_.forward();
      for (const char* port : {"MAX", "SUM_EXP", "ROW_AMAX_P", "ROW_AMAX_O"})
        add_output(port, real_type_, per_query(1));
    }
    add_output("O", result_type_, per_query(sizes_.v_col_size));
    if (options_.has("stats")) add_output("STATS", real_type_, per_query(1));
  }

  void add_backward() {
    add_input("O", result_type_, per_query(sizes_.v_col_size), {});
    add_input("STATS", real_type_, per_query(1), {});
    add_normal("DO", type_, per_query(sizes_.v_col_size));
    if (options_.has("extras")) {
      double scale = 0.5;
      for (const char* port : {"DP_SCALE", "DELTA_SCALE", "DQ_SCALE", "DK_SCALE", "DV_SCALE"})
        add_scalar(port, scale += 0.1);
      add_normal("Q_FOR_DK", type_, per_query(sizes_.qk_col_size));
      add_normal("K_FOR_DQ", type_, k_dims());
      add_normal("DO_FOR_DV", type_, per_query(sizes_.v_col_size));
    }
    if (has_values_) oracle_.backward();
    add_output("DQ", result_type_, per_query(sizes_.qk_col_size));
    add_output("DK", result_type_, k_dims());
    add_output("DV", result_type_, v_dims());
    if (!options_.has("extras")) return;
    add_output("DS", real_type_, per_query(sizes_.kv_row_size));
    if (options_.has("sink")) add_output("ROW_DSINK", real_type_, per_query(1));
    add_output("ROW_AMAX_G", real_type_, per_query(1));
    add_output("ROW_AMAX_DQ", real_type_, per_query(1));
    add_output("ROW_AMAX_DK", real_type_, {sizes_.batch_size, sizes_.k_head_size, sizes_.kv_row_size, 1});
    add_output("ROW_AMAX_DV", real_type_, {sizes_.batch_size, sizes_.v_head_size, sizes_.kv_row_size, 1});
  }

  const Options& options_;
  bool has_values_;
  bool is_backward_ = options_.has("backward");
  DataType type_ = options_.type("type", HALF);
  DataType result_type_ = is_fp8(type_) ? BFLOAT16 : type_;
  DataType real_type_ = arithmetic_type(type_);
  ops::AttentionSizes sizes_ = sizes_of(options_);
  Trial trial_;
  ir::Node node_{is_backward_ ? ops::kAttentionBackward : ops::kAttention};
  AttentionOracle oracle_{node_, sizes_};
};

}  // namespace

Trial attention_trial(const Options& options, bool has_values) { return AttentionMaker(options, has_values).make(); }

}  // namespace opgraph::trials
