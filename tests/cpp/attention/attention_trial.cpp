// Builds a trial of attention. The options:
//
//   b, hq, hk, hv, sq, skv, d, dv, type, backward, scale (host_scale or device_scale), tf32
//   layout=bshd, gaps or transposed; unaligned; ragged; page=SIZE; lq and lkv (lists), nan_padding
//   left, right, bottom_right, blocks; bias=DIMS (bias_type, hidden_row); slopes; sink; modifier=cap or table
//   dropout=P (dump); mask; stats; extras (every other port); keeps_nan; deterministic
#include "attention/attention_trial.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>
#include <random>

#include "core/text.h"
#include "ops/attention_dropout.h"
#include "ops/ops.h"
#include "ops/ports.h"
#include "ops/random.h"

namespace opgraph::testing {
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

double tolerance_of(DataType type) {
  if (type == DOUBLE) return 1e-12;
  if (type == FLOAT) return 2e-5;
  return type == HALF ? 5e-3 : 4e-2;
}

/// cuDNN's dropout mask over scores with these dims, which the reference engine does not draw.
std::vector<double> cudnn_mask(const Dims& dims, double probability, int64_t seed, int64_t offset) {
  std::vector<double> mask(volume(dims));
  for (int64_t position = 0; position < std::ssize(mask); ++position) {
    const int64_t i = position / dims[3] % dims[2];
    const int64_t j = position % dims[3];
    const uint64_t lane = position / dims[3] / dims[2] * 32 + j % 8 * 4 + i % 8 / 2;
    const auto [x, y, z, w] =
        formulas::random_block(seed, j / 16 * ceil_div(dims[2], 16) + i / 16, (offset + lane) / 4, 7);
    const unsigned bits = std::array{x, y, z, w}[i / 8 % 2 * 2 + j / 8 % 2] >> (i % 2 * 16) & 0xFFFF;
    mask[position] = static_cast<float>(bits) <= static_cast<float>(1 - probability) * 65536 ? 1 : 0;
  }
  return mask;
}

class AttentionMaker {
 public:
  AttentionMaker(const Options& options, const Device& device, bool has_values)
      : options_(options), has_values_(has_values), trial_{.target = {device, options.has("tf32")}} {}

  PieceTrial make() && {
    set_attributes();
    add_inputs();
    add_score_terms();
    add_dropout();
    if (options_.has("modifier")) add_modifier();
    if (is_backward_) {
      add_backward();
    } else {
      add_forward();
    }
    if (options_.has("dump")) add_output("RNG_DUMP", FLOAT, per_query(sizes_.kv_row_size));
    if (has_values_) trial_.expected = reference_results(node_);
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

  double normal() { return std::normal_distribution<>()(random_); }
  int64_t below(int64_t limit) { return static_cast<int64_t>(random_() % limit); }

  int64_t length(const std::string& port, int64_t b) const {
    const bool is_of_keys = is_listed(port, "K, V, DK, DV, K_FOR_DQ");
    const int64_t size = is_of_keys ? sizes_.kv_row_size : sizes_.q_row_size;
    const Dims lengths = options_.list(is_of_keys ? "lkv" : "lq", {size});
    return std::clamp<int64_t>(lengths[b % lengths.size()], 0, size);
  }

  Results reference_results(ir::Node node) const {
    if (!options_.has("dropout") || !ops::draws_as_cudnn(trial_.piece, node, trial_.target.device)) {
      return trial_.reference_results(node);
    }
    const Dims dims = per_query(sizes_.kv_row_size);
    const std::vector<double> mask = cudnn_mask(dims, options_.real("dropout"), seed_, offset_);
    PieceTrial masked = trial_;
    node.set_input("DROPOUT_MASK", masked.add(laid_out("mask", FLOAT, dims)));
    node.set_input("DROPOUT_SCALE", masked.add(laid_out("scale", DOUBLE, {1, 1, 1, 1})));
    for (int64_t off = 0; off < std::ssize(mask); ++off) masked.set(node.input("DROPOUT_MASK"), off, mask[off]);
    masked.set(node.input("DROPOUT_SCALE"), 0, 1 / (1 - options_.real("dropout")));
    Results results = masked.reference_results(node);
    if (node.has_output("RNG_DUMP")) results[node.output("RNG_DUMP")] = mask;
    return results;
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
    for (int64_t off = 0; off < volume(dims); ++off) {
      trial_.set(id, off, static_cast<double>(values[off % values.size()]));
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
    for (int64_t i = 1; i < std::ssize(table); ++i) std::swap(table[i], table[below(i + 1)]);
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

  /// Gives each element that is in memory the value `draw(index)`, unless it is padding that must stay NaN.
  void fill(const std::string& port, const Placed& placed, const Dims& dims, const std::function<double(Index)>& draw) {
    const bool has_nan_padding = options_.has("nan_padding") && is_listed(port, "Q, K, V, O, DO");
    const int64_t col_stride = trial_.piece[placed.id].strides[3];
    for (int64_t row = 0; has_values_ && row < dims[0] * dims[1] * dims[2]; ++row) {
      Index at = {row / dims[2] / dims[1], row / dims[2] % dims[1], row % dims[2], 0};
      const std::optional<int64_t> row_off = placed.offset(at);
      if (!row_off || (has_nan_padding && at[2] >= length(port, at[0]))) continue;
      for (; at[3] < dims[3]; ++at[3]) trial_.set(placed.id, *row_off + at[3] * col_stride, draw(at));
    }
  }

  ir::ValueId add_values(const std::string& port, DataType type, const Dims& dims,
                         const std::function<double(Index)>& draw) {
    const Placed placed = place(port, type, dims);
    fill(port, placed, dims, draw);
    return placed.id;
  }

  void add_input(const std::string& port, DataType type, const Dims& dims, const std::function<double(Index)>& draw) {
    node_.set_input(port, add_values(port, type, dims, draw));
  }

  void add_normal(const std::string& port, DataType type, const Dims& dims) {
    add_input(port, type, dims, [this](Index /*at*/) { return normal(); });
  }

  void add_scalar(const std::string& port, double value, ir::Storage storage = ir::Storage::DEVICE) {
    ir::Value scalar = laid_out(port, FLOAT, {1, 1, 1, 1});
    scalar.storage = storage;
    scalar.constant = Scalar::of(FLOAT, value);
    node_.set_input(port, scalar.is_constant() ? trial_.piece.add(scalar) : trial_.add(scalar));
    if (!scalar.is_constant()) trial_.set(node_.input(port), 0, value);
  }

  void add_output(const std::string& port, DataType type, const Dims& dims) {
    node_.set_output(port, place(port, type, dims).id);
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
        return is_hidden ? -std::numeric_limits<double>::infinity() : normal();
      });
    }
    if (options_.has("slopes")) add_input("SLOPES", FLOAT, heads, [](Index at) { return std::exp2(-4 - at[1]); });
    if (options_.has("sink")) add_normal("SINK", FLOAT, heads);
    if (options_.has("blocks")) {
      const Dims dims = {sizes_.batch_size, sizes_.q_head_size, ceil_div(sizes_.q_row_size, 128),
                         ceil_div(sizes_.kv_row_size, 128 * 8)};
      add_input("BLOCK_MASK", UINT8, dims, [this](Index /*at*/) { return below(256); });
    }
  }

  void add_dropout() {
    if (options_.has("dropout")) {
      add_integers("SEED", INT64, {1, 1, 1, 1}, {seed_});
      add_integers("OFFSET", INT64, {1, 1, 1, 1}, {offset_});
    }
    if (options_.has("mask")) {
      add_input("DROPOUT_MASK", result_type_, per_query(sizes_.kv_row_size), [this](Index) { return below(2); });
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
    } else {
      const Dims dims = {1, sizes_.q_head_size, 1, sizes_.kv_row_size};
      node_.inputs.push_back(add_values("table", HALF, dims, [this](Index) { return 1 + normal() / 4; }));
      ir::Value captured = trial_.piece[node_.inputs.back()];
      captured.uid = ops::kFirstCapture;
      const ir::ValueId table = graph.add(captured);
      const ir::ValueId shift = apply(MUL, {apply(GEN_INDEX, {}), number(1.0 / 16)});
      apply(SUB, {apply(MUL, {score(ops::kScoreIn), table}), shift}, ops::kScoreOut);
      if (is_backward_) apply(MUL, {score(ops::kGradientIn), table}, ops::kGradientOut);
    }
    node_.subgraph = std::make_shared<ir::Graph>(std::move(graph));
  }

  void add_forward() {
    if (options_.has("extras")) {
      add_scalar("O_SCALE", 0.5);
      for (const char* port : {"MAX", "SUM_EXP", "ROW_AMAX_P", "ROW_AMAX_O"})
        add_output(port, real_type_, per_query(1));
    }
    add_output("O", result_type_, per_query(sizes_.v_col_size));
    if (options_.has("stats")) add_output("STATS", real_type_, per_query(1));
  }

  /// The inputs O and STATS of a backward node, as the forward node on the same operands gives them.
  void add_forward_results() {
    const Placed o = place("O", result_type_, per_query(sizes_.v_col_size));
    const Placed stats = place("STATS", real_type_, per_query(1));
    node_.set_input("O", o.id).set_input("STATS", stats.id);
    if (!has_values_) return;

    ir::Node forward(ops::kAttention);
    for (const ir::Port& port : forward.op->inputs) forward.set_input(port.name, ops::value_on(node_, port.name));
    for (const ir::AttributeSpec& spec : forward.op->attributes) forward.set(spec.name, node_.attribute(spec.name));
    for (const ir::ValueId capture : node_.extra_inputs()) forward.inputs.push_back(capture);
    forward.subgraph = node_.subgraph;
    const Results results = reference_results(forward.set_output("O", o.id).set_output("STATS", stats.id));
    fill("O", o, per_query(sizes_.v_col_size), [&](Index at) { return results.at(o.id)[*o.offset(at)]; });
    fill("STATS", stats, per_query(1), [&](Index at) { return results.at(stats.id)[*stats.offset(at)]; });
  }

  void add_backward() {
    add_forward_results();
    add_normal("DO", type_, per_query(sizes_.v_col_size));
    if (options_.has("extras")) {
      double scale = 0.5;
      for (const char* port : {"DP_SCALE", "DELTA_SCALE", "DQ_SCALE", "DK_SCALE", "DV_SCALE"})
        add_scalar(port, scale += 0.1);
      add_normal("Q_FOR_DK", type_, per_query(sizes_.qk_col_size));
      add_normal("K_FOR_DQ", type_, k_dims());
      add_normal("DO_FOR_DV", type_, per_query(sizes_.v_col_size));
    }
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
  int64_t seed_ = options_.integer("seed", 123456789012);
  int64_t offset_ = options_.integer("offset", 789);
  std::mt19937 random_{1};
  PieceTrial trial_;
  ir::Node node_{is_backward_ ? ops::kAttentionBackward : ops::kAttention};
};

}  // namespace

PieceTrial attention_trial(const Options& options, const Device& device, bool has_values) {
  return AttentionMaker(options, device, has_values).make();
}

}  // namespace opgraph::testing
