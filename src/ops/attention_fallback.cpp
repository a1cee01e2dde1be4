#include "ops/attention_fallback.h"

#include <algorithm>
#include <limits>
#include <optional>
#include <utility>

#include "core/error.h"
#include "ops/attention.h"
#include "ops/expression.h"

namespace opgraph::ops {
namespace {

constexpr double kMinusInfinity = -std::numeric_limits<double>::infinity();

class WholeAttention {
 public:
  WholeAttention(Builder& builder, const ir::Node& node)
      : op_(builder, node),
        sizes_(attention_sizes(builder.graph(), node)),
        score_{sizes_.batch_size, sizes_.q_head_size, sizes_.q_row_size, sizes_.kv_row_size},
        row_(with_size(score_, 3, 1)),
        q_length_(length("SEQ_LEN_Q", sizes_.q_row_size)),
        kv_length_(length("SEQ_LEN_KV", sizes_.kv_row_size)) {
    for (const auto* ports : {&node.inputs, &node.outputs}) {
      for (const ir::ValueId id : ir::connected(*ports)) {
        decline_unless(!builder.graph()[id].is_ragged, node.label(),
                       ": ragged attention needs an engine that takes it whole, and no empty operand");
      }
    }
  }

  void forward() {
    const Expression scores = masked_scores(queries("Q"), keys("K"));
    const Expression sink = op_.has("SINK") ? op_["SINK"] : kMinusInfinity;
    const Expression peak = maximum(scores.reduce(ReductionMode::MAX, row_), sink);
    const bool keeps_nan = op_.node().get<bool>("keeps_nan_rows");
    const Expression shift = keeps_nan ? peak : where(equal(peak, kMinusInfinity), 0, peak);
    const Expression powers = exp(scores - shift);
    const Expression total = powers.sum(row_) + exp(sink - shift);
    const Expression shares = powers / where(equal(total, 0), 1, total);
    // The caller's mask may hold anything where a key is not visible.
    const Expression kept = op_.has("DROPOUT_MASK") ? where(equal(shares, 0), 0, dropped(shares)) : dropped(shares);
    const Expression weights = in_length(kept, 0);
    const Expression o = in_length(matmul(weights, keys("V")), 0);
    op_.define("O", scaled(o, "O_SCALE"));
    op_.define("STATS", in_length(shift + log(total), kMinusInfinity));
    op_.define("MAX", in_length(peak, kMinusInfinity));
    op_.define("SUM_EXP", in_length(total, 0));
    define_row_amax("ROW_AMAX_P", weights);
    define_row_amax("ROW_AMAX_O", o);
  }

  void backward() {
    const Expression q = queries("Q");
    const Expression k = keys("K");
    const Expression gradient = queries("DO");
    const Expression scores = masked_scores(q, k);
    const Expression is_hidden = equal(scores, kMinusInfinity);
    const Expression weights = where(is_hidden, 0, exp(scores - op_["STATS"]));
    const Expression delta = scaled((gradient * queries("O")).sum(row_), "DELTA_SCALE");
    const Expression dp = dropped(scaled(matmul(gradient, keys("V").transpose()), "DP_SCALE"));
    const Expression ds = where(is_hidden, 0, weights * (dp - delta));
    const Expression g = where(is_hidden, 0, modified(ds, kGradientIn, kGradientOut));
    const Expression kept = where(is_hidden, 0, dropped(weights));
    op_.define("DS", ds);
    define_row_amax("ROW_AMAX_G", g);
    define_gradient("DQ", matmul(g, op_.has("K_FOR_DQ") ? keys("K_FOR_DQ") : k));
    define_gradient("DK", matmul(g.transpose(), op_.has("Q_FOR_DK") ? queries("Q_FOR_DK") : q));
    define_gradient("DV", matmul(kept.transpose(), op_.has("DO_FOR_DV") ? queries("DO_FOR_DV") : gradient));
    if (op_.has("ROW_DSINK")) op_.define("ROW_DSINK", in_length(-exp(op_["SINK"] - op_["STATS"]) * delta, 0));
  }

 private:
  Expression length(std::string_view port, int64_t size) const {
    if (!op_.has(port)) return op_.filled(DataType::INT64, {1, 1, 1, 1}, static_cast<double>(size));
    return clamp(op_.integer(port), 0, size);
  }

  Expression scaled(const Expression& x, std::string_view port) const {
    return op_.has(port) ? x * op_[port].with_rank(4) : x;
  }

  /// `fill` on the rows past the queries' length.
  Expression in_length(const Expression& x, double fill) const {
    return op_.has("SEQ_LEN_Q") ? where(op_.iota(score_, 2) < q_length_, x, fill) : x;
  }

  Expression widened(const Expression& x) const { return x.cast(op_.builder().compute_type()); }
  Expression queries(std::string_view port) const { return widened(in_length(op_[port], 0)); }

  /// K or V as [B, Hq, Skv, D], with zeros past the length.
  Expression keys(std::string_view port) const {
    Expression x = op_[port];
    const std::string table = concat("PAGE_TABLE_", port);
    if (op_.has(table)) {
      const Dims pages = x.dims();
      const int64_t page_count = op_[table].size(2);
      const Expression index = op_[table].reshape({score_[0], 1, page_count, 1, 1});
      x = x.reshape({pages[0], pages[1], 1, pages[2], pages[3]}).gather(index, 0);
      x = x.reshape({score_[0], pages[1], page_count * pages[2], pages[3]}).slice(2, 0, score_[3]);
    }
    if (op_.has("SEQ_LEN_KV")) x = where(op_.iota(x.dims(), 2) < kv_length_, x, 0);
    if (x.size(1) != score_[1]) x = x.gather(op_.iota(score_, 1) / (score_[1] / x.size(1)), 1);
    return widened(x);
  }

  /// Copies the nodes of the modifier that can run once `x` is its argument `input`.
  Expression modified(const Expression& x, ModifierUid input, ModifierUid output) {
    const ir::Node& node = op_.node();
    if (!node.subgraph) return x;
    const ir::Graph& modifier = *node.subgraph;
    ir::Graph& graph = op_.builder().graph();
    copies_.resize(modifier.values.size(), ir::kNone);
    for (ir::ValueId id = 0; id < std::ssize(modifier.values); ++id) {
      const int64_t uid = modifier[id].uid.value_or(-1);
      if (modifier[id].is_constant()) copies_[id] = op_.builder().constant(modifier[id].constant, modifier[id].dims);
      if (uid == input) copies_[id] = x.id();
      if (uid >= kFirstCapture) copies_[id] = node.extra_inputs()[uid - kFirstCapture];
    }
    for (ir::Node step : modifier.nodes) {
      const auto is_missing = [&](ir::ValueId id) { return id != ir::kNone && copies_[id] == ir::kNone; };
      const ir::ValueId result = step.outputs[0];
      if (!is_missing(result) || std::ranges::any_of(step.inputs, is_missing)) continue;
      for (ir::ValueId& id : step.inputs) id = id == ir::kNone ? id : copies_[id];
      step.outputs[0] = copies_[result] = graph.add({.type = modifier[result].type, .dims = modifier[result].dims});
      op_.builder().add(std::move(step));
    }
    const ir::ValueId result = modifier.find_uid(output);
    return result == ir::kNone ? x : Expression(op_.builder(), copies_[result]);
  }

  Expression is_visible() const {
    const ir::Node& node = op_.node();
    const Expression i = op_.iota(score_, 2);
    const Expression j = op_.iota(score_, 3);
    const Expression diagonal = node.get<bool>("is_bottom_right") ? i + (kv_length_ - q_length_) : i;
    Expression visible = (i < q_length_) & (j < kv_length_);
    if (node.has("left_bound")) visible = visible & (j > diagonal - node.get<int64_t>("left_bound"));
    if (node.has("right_bound")) visible = visible & (j <= diagonal + node.get<int64_t>("right_bound"));
    if (!op_.has("BLOCK_MASK")) return visible;
    const Expression byte = op_.integer("BLOCK_MASK").gather(j / kMaskKeysPerByte, 3).gather(i / kMaskBlockSize, 2);
    return visible & (byte / apply(PointwiseMode::POW, {2, j / kMaskBlockSize % 8}) % 2);
  }

  Expression masked_scores(const Expression& q, const Expression& k) {
    Expression scores = modified(scaled(matmul(q, k.transpose()), "SCALE"), kScoreIn, kScoreOut);
    if (op_.has("BIAS")) scores = scores + op_["BIAS"];
    if (op_.has("SLOPES")) scores = scores + op_["SLOPES"] * (op_.iota(score_, 3) - op_.iota(score_, 2));
    return where(is_visible(), scores, kMinusInfinity);
  }

  Expression dropped(const Expression& x) {
    if (op_.has("DROPOUT_MASK")) return scaled(x * op_["DROPOUT_MASK"], "DROPOUT_SCALE");
    const auto probability = op_.node().get<double>("dropout_probability");
    if (probability == 0) return x;
    if (!keep_) {
      const ir::ValueId draw = op_.builder().random(op_["SEED"].with_rank(4).id(), op_["OFFSET"].with_rank(4).id(),
                                                    op_.positions(score_).id());
      keep_ = Expression(op_.builder(), draw, DataType::FLOAT) >= probability;
      op_.define("RNG_DUMP", *keep_);
    }
    return x * *keep_ / (1 - probability);
  }

  void define_row_amax(std::string_view port, const Expression& x) const {
    if (op_.has(port)) op_.define(port, x.reduce(ReductionMode::AMAX, with_size(x.dims(), 3, 1)));
  }

  /// Sums `product` over the heads that share one of the output's.
  void define_gradient(std::string_view port, const Expression& product) const {
    const Dims dims = op_.output_dims(port);
    Expression total = product;
    if (dims != product.dims()) {
      const Dims shared = {dims[0], dims[1], score_[1] / dims[1], dims[2], dims[3]};
      total = product.reshape(shared).sum(with_size(shared, 2, 1)).reshape(dims);
    }
    define_row_amax(concat("ROW_AMAX_", port), total);
    const std::string scale = concat(port, "_SCALE");
    op_.define(port, scaled(total, op_.has(scale) || port == "DV" ? scale : "SCALE"));
  }

  Expansion op_;
  AttentionSizes sizes_;
  Dims score_;
  Dims row_;
  Expression q_length_;
  Expression kv_length_;
  std::vector<ir::ValueId> copies_;  ///< of the modifier's values
  std::optional<Expression> keep_;
};

}  // namespace

void decompose_attention(Builder& builder, const ir::Node& node) { WholeAttention(builder, node).forward(); }
void decompose_attention_backward(Builder& builder, const ir::Node& node) { WholeAttention(builder, node).backward(); }

}  // namespace opgraph::ops
