// From the frontend's attention forms to the two anchors, with small loops around them for what those do not take.
#include <algorithm>
#include <bit>
#include <limits>
#include <optional>
#include <utility>

#include "ops/block_scale.h"
#include "ops/ragged.h"
#include "ops/rows.h"
#include "ops/sdpa.h"

namespace opgraph::ops {
namespace {

/// A product of scalars; nothing stands for 1.
using Factor = std::optional<Expression>;

Factor operator*(const Factor& a, const Factor& b) {
  if (a && b) return *a * *b;
  return a ? a : b;
}

/// Builds the anchor that stands for one node.
class Anchoring {
 public:
  Anchoring(Builder& builder, const ir::Node& node, const ir::Op& anchor)
      : op_(builder, node),
        anchor_(builder.node(anchor)),
        score_(score_dims(builder.graph(), node)),
        is_block_scaled_(is_mxfp8(node)) {}

  void forward() {
    connect_scores();
    anchor_.set("unfuse_fma", op_.node().get<bool>("unfuse_fma"));
    connect_page_table("PAGE_TABLE_K", "Page_table_K");
    connect_page_table("PAGE_TABLE_V", "Page_table_V");
    const Factor descale = factor({"Scale_S", "Descale_S", "Descale_V"});
    connect_factor("O_SCALE", descale * factor({"Scale_O"}));
    connect_result("O", "O");
    connect_statistic("STATS", "Stats");
    connect_statistic("MAX", "Max");
    connect_statistic("SUM_EXP", "Sum_exp");
    connect_amax("ROW_AMAX_P", "Amax_S", score_, {});
    connect_amax("ROW_AMAX_O", "Amax_O", score_, descale);
    finish();
  }

  void backward() {
    const Factor scale = connect_scores();
    anchor_.set("is_deterministic", op_.node().get<bool>("deterministic_algorithm"));
    connect_backward_operands();
    connect_factor("DP_SCALE", factor({"Descale_dO", "Descale_V"}));
    connect_factor("DELTA_SCALE", factor({"Descale_dO", "Descale_O"}));
    connect_gradient("Q", factor({"Scale_dP", "Descale_dP", "Descale_K"}), scale);
    connect_gradient("K", factor({"Scale_dP", "Descale_dP", "Descale_Q"}), scale);
    connect_gradient("V", factor({"Scale_S", "Descale_S", "Descale_dO"}), {});
    connect_amax("ROW_AMAX_G", "Amax_dP", score_, scale);
    if (op_.has("dBias")) {
      const Dims dims = with_rank(op_.output_dims("dBias"), 4);
      connect_sum("DS", score_, "dBias", Dims(dims.end() - 4, dims.end()));
    }
    connect_sum("ROW_DSINK", with_size(score_, 3, 1), "DSINK_TOKEN", {1, score_[1], 1, 1});
    finish();
  }

 private:
  /// An output that follows from one of the anchor's by a reduction, if the dims differ, and a factor.
  struct Pending {
    std::string port;
    Expression source;
    ReductionMode mode;
    Dims dims;
    Factor factor;
  };

  Builder& builder() const { return op_.builder(); }
  const ir::Value& value(ir::ValueId id) const { return builder().graph()[id]; }

  /// `x` as a scalar of this type.
  Expression scalar(const Expression& x, DataType type) const {
    if (!value(x.id()).is_constant()) return x.cast(type);
    return {builder(), builder().constant(value(x.id()).constant.converted_to(type), {1, 1, 1, 1})};
  }

  Factor factor(std::initializer_list<std::string_view> ports) const {
    Factor product;
    for (const std::string_view port : ports) {
      const bool is_block_scale = is_block_scaled_ && port.starts_with("Descale_");
      if (op_.has(port) && !is_block_scale) product = product * Factor(op_[port].with_rank(4));
    }
    return product;
  }

  void connect_factor(std::string_view port, const Factor& factor) {
    if (!factor) return;
    const DataType type = factor->type() == DataType::DOUBLE ? DataType::DOUBLE : DataType::FLOAT;
    anchor_.set_input(port, scalar(*factor, type).id());
  }

  /// Connects a tensor, which must be in the device's memory, with its ragged offsets.
  void connect(std::string_view port, const Expression& x) {
    const bool is_by_value = value(x.id()).is_constant() || value(x.id()).storage == ir::Storage::HOST;
    anchor_.set_input(port, is_by_value ? builder().copy(x.id()) : x.id());
    connect_offsets(port, x.id());
  }

  void connect_offsets(std::string_view port, ir::ValueId id) {
    if (!value(id).is_ragged) return;
    const RaggedBounds bounds = ragged_bounds(builder(), id, score_[0]);
    connect(concat("OFFSETS_", port), bounds.starts);
    const bool is_table = port.starts_with("PAGE_TABLE_");
    const int64_t page_size = is_table ? op_[port.substr(port.size() - 1)].size(2) : 1;
    const std::string_view lengths = port.ends_with('K') || port.ends_with('V') ? "SEQ_LEN_KV" : "SEQ_LEN_Q";
    most_lengths_.emplace_back(lengths, is_table ? bounds.row_counts * page_size : bounds.row_counts);
  }

  /// Cuts short the sequences that would run past the end of a ragged tensor.
  void bound_lengths() {
    for (const auto& [port, most] : most_lengths_) {
      const Expression given(builder(), anchor_.input(port), DataType::INT64);
      anchor_.set_input(port, minimum(given, most).cast(DataType::INT32).id());
    }
  }

  void connect_page_table(std::string_view port, std::string_view source) {
    if (op_.has(source)) connect(port, op_[source].cast(DataType::INT32));
  }

  /// An operand with its block scales, if it has any, applied.
  Expression operand(std::string_view port) const {
    const std::string scales = concat("Descale_", port);
    if (!is_block_scaled_) return op_[port];
    if (!op_.has(scales)) return op_[port].cast(DataType::BFLOAT16);
    const Dims blocks = with_size(Dims(4, 1), mxfp8_blocked_axis(op_.node(), scales), 32);
    return dequantized(op_[port], op_[scales], blocks, op_).cast(DataType::BFLOAT16).reshape(op_[port].dims());
  }

  /// Connects Q, K and V in a type that holds them all.
  void connect_operands() {
    const std::vector<Expression> operands = {operand("Q"), operand("K"), operand("V")};
    DataType type = DataType::DOUBLE;
    for (const DataType candidate :
         {DataType::FLOAT, DataType::HALF, operands[2].type(), operands[1].type(), operands[0].type()}) {
      const auto fits = [&](const Expression& x) { return holds_exactly(candidate, x.type()); };
      if (std::ranges::all_of(operands, fits)) type = candidate;
    }
    if (type == DataType::DOUBLE) anchor_.compute_type = type;
    for (size_t port = 0; port < operands.size(); ++port)
      connect(anchor_.op->inputs[port].name, operands[port].cast(type));
  }

  /// Connects all that both directions need for the weights, and gives the attention scale.
  Factor connect_scores() {
    connect_operands();
    const DataType type = anchor_.compute_type;
    const Factor scale = op_.has("Attn_scale") ? factor({"Attn_scale"})
                                               : op_.filled(type, {1, 1, 1, 1}, op_.node().get_or("attn_scale", 1.0));
    connect_factor("SCALE", scale * factor({"Descale_Q", "Descale_K"}));
    if (op_.has("Bias")) connect("BIAS", bias());
    if (op_.node().get<bool>("alibi_mask")) connect("SLOPES", alibi_slopes());
    if (op_.has("SINK_TOKEN")) connect("SINK", op_["SINK_TOKEN"].reshape({1, score_[1], 1, 1}).cast(DataType::FLOAT));
    if (op_.has("Block_mask")) {
      const Dims dims = {score_[0], score_[1], ceil_div(score_[2], 128), ceil_div(score_[3], 1024)};
      connect("BLOCK_MASK", op_["Block_mask"].with_rank(4).broadcast(dims));
    }
    connect_lengths("SEQ_LEN_Q");
    connect_lengths("SEQ_LEN_KV");
    set_band();
    connect_dropout();
    anchor_.subgraph = op_.node().subgraph;
    for (const ir::ValueId capture : op_.node().extra_inputs()) {
      if (anchor_.subgraph) anchor_.inputs.push_back(Expression(builder(), capture).with_rank(4).id());
    }
    return scale;
  }

  Expression bias() const {
    const Expression given = op_["Bias"].with_rank(4);
    if (!is_boolean(given.type())) return is_float(given.type()) ? given : given.cast(DataType::FLOAT);
    const DataType type = op_["Q"].type();
    return where(given, 0, -std::numeric_limits<double>::infinity())
        .cast(is_16_bit_float(type) ? type : DataType::FLOAT);
  }

  Expression alibi_slopes() const {
    const auto power = static_cast<double>(std::bit_floor(static_cast<uint64_t>(std::max<int64_t>(score_[1], 1))));
    const Expression head = op_.iota(score_, 1).in(DataType::FLOAT);
    const Expression steps = where(head < power, head + 1, head - (power - 0.5));
    return apply(PointwiseMode::POW, {2, steps * (-8 / power)});
  }

  void connect_lengths(std::string_view port) {
    const int64_t batch_size = score_[0];
    const std::string sums_port = concat("CU_", port);
    if (op_.has(port)) connect(port, op_[port].reshape({batch_size, 1, 1, 1}).cast(DataType::INT32));
    if (!op_.has(sums_port)) return;
    const Expression sums = op_.integer(sums_port).reshape({batch_size + 1, 1, 1, 1});
    connect(port, (sums.slice(0, 1, batch_size) - sums.slice(0, 0, batch_size)).cast(DataType::INT32));
  }

  /// A bound that is too wide to hide any key is left out.
  void set_band() {
    const ir::Node& node = op_.node();
    const int64_t reach = score_[2] + score_[3];
    for (const std::string_view bound : {"left_bound", "right_bound"}) {
      const auto given = node.get_or<int64_t>(concat("diagonal_band_", bound), reach + 1);
      if (given <= reach) anchor_.set(bound, std::max(given, -reach));
    }
    const bool is_bottom_right = node.get<DiagonalAlignment>("diagonal_alignment") == DiagonalAlignment::BOTTOM_RIGHT;
    anchor_.set("is_bottom_right", is_bottom_right && (anchor_.has("left_bound") || anchor_.has("right_bound")));
    anchor_.set("key_count", score_[3]);
  }

  void connect_dropout() {
    const auto probability = op_.node().get_or<double>("dropout_probability", 0);
    if (probability > 0) {
      anchor_.set("dropout_probability", probability).set_output("RNG_DUMP", op_.node().output("RNG_DUMP"));
      anchor_.set_input("SEED", scalar(op_["Seed"], DataType::INT64).id());
      anchor_.set_input("OFFSET", scalar(op_["Offset"], DataType::INT64).id());
      return;
    }
    if (op_.has("RNG_DUMP")) op_.define("RNG_DUMP", op_.filled(DataType::FLOAT, score_, 1));
    if (!op_.has("Dropout_mask")) return;
    connect("DROPOUT_MASK", op_["Dropout_mask"].with_rank(4));
    connect_factor("DROPOUT_SCALE", factor({"Dropout_scale"}).value_or(op_.filled(DataType::FLOAT, {1, 1, 1, 1}, 1)));
  }

  void connect_backward_operands() {
    const Expression gradient = operand("dO");
    connect("DO", gradient);
    connect("O", op_.has("dO_f16") ? output_for_delta(gradient) : op_["O"]);
    const Expression stats = op_["Stats"].reshape(with_size(score_, 3, 1));
    connect("STATS",
            value(stats.id()).is_ragged || stats.type() == DataType::DOUBLE ? stats : stats.cast(DataType::FLOAT));
    for (const auto& [port, source] :
         {std::pair("Q_FOR_DK", "Q_T"), std::pair("K_FOR_DQ", "K_T"), std::pair("DO_FOR_DV", "dO_T")}) {
      if (op_.has(source)) connect(port, operand(source));
    }
  }

  /// MXFP8 takes delta from the unquantized dO, but the anchor has one DO. So O moves along `gradient` until its
  /// product with that gives the same delta.
  Expression output_for_delta(const Expression& gradient) const {
    const Dims row = with_size(score_, 3, 1);
    const Expression shortfall = (op_["O"] * (op_["dO_f16"] - gradient)).sum(row);
    const Expression norm = (gradient * gradient).sum(row);
    return (op_["O"] + gradient * where(norm > 0, shortfall / norm, 0)).cast(DataType::BFLOAT16);
  }

  void connect_result(std::string_view port, std::string_view target) {
    const ir::ValueId id = op_.node().output(target);
    anchor_.set_output(port, id);
    connect_offsets(port, id);
  }

  /// A new value on one of the anchor's outputs.
  Expression new_result(std::string_view port, const Dims& dims) {
    const ir::ValueId id = builder().value(anchor_.compute_type, dims);
    anchor_.set_output(port, id);
    return {builder(), id, anchor_.compute_type};
  }

  void connect_statistic(std::string_view port, std::string_view target) {
    if (!op_.has(target)) return;
    const Dims row = with_size(score_, 3, 1);
    const ir::Value& output = value(op_.node().output(target));
    if (output.is_ragged || (output.dims == row && holds_exactly(output.type, DataType::FLOAT))) {
      connect_result(port, target);
    } else {
      pending_.push_back({std::string(target), new_result(port, row), ReductionMode::ADD, row, {}});
    }
  }

  void connect_sum(std::string_view port, const Dims& dims, std::string_view target, const Dims& target_dims) {
    if (!op_.has(target)) return;
    if (op_.output_dims(target) == dims && port == "DS") {
      connect_result(port, target);
    } else {
      pending_.push_back({std::string(target), new_result(port, dims), ReductionMode::ADD, target_dims, {}});
    }
  }

  void connect_amax(std::string_view port, std::string_view target, const Dims& dims, const Factor& factor) {
    if (!op_.has(target)) return;
    const Factor magnitude = factor ? Factor(apply(PointwiseMode::ABS, {*factor})) : factor;
    pending_.push_back(
        {std::string(target), new_result(port, with_size(dims, 3, 1)), ReductionMode::AMAX, Dims(4, 1), magnitude});
  }

  /// The real gradient is the anchor's product times `descale` and `scale`.
  void connect_gradient(std::string_view operand, const Factor& descale, const Factor& scale) {
    const std::string port = concat('D', operand);
    const Factor own = descale * factor({concat("Scale_d", operand)});
    const bool is_default = !own && !factor({"Descale_Q", "Descale_K"});
    if (!is_default) connect_factor(concat(port, "_SCALE"), own * scale);
    connect_result(port, concat('d', operand));
    connect_amax(concat("ROW_AMAX_", port), concat("Amax_d", operand), op_[operand].dims(), descale * scale);
  }

  void finish() {
    bound_lengths();
    builder().add(std::move(anchor_));
    for (const Pending& output : pending_) {
      const bool is_reduced = output.source.dims() != output.dims;
      const Expression result = is_reduced ? output.source.reduce(output.mode, output.dims) : output.source;
      op_.define(output.port, output.factor ? result * *output.factor : result);
    }
  }

  Expansion op_;
  ir::Node anchor_;
  Dims score_;
  bool is_block_scaled_;
  std::vector<Pending> pending_;
  std::vector<std::pair<std::string_view, Expression>> most_lengths_;  ///< with the port of the lengths
};

}  // namespace

void decompose_sdpa(Builder& builder, const ir::Node& node) { Anchoring(builder, node, kAttention).forward(); }

void decompose_sdpa_backward(Builder& builder, const ir::Node& node) {
  Anchoring(builder, node, kAttentionBackward).backward();
}

}  // namespace opgraph::ops
