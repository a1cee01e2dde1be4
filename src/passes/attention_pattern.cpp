#include "passes/attention_pattern.h"

#include <algorithm>
#include <limits>

#include "ops/ops.h"

namespace opgraph::passes {
namespace {

using enum PointwiseMode;
using ir::kNone;
using ir::Node;
using ir::ValueId;

constexpr size_t kMostModifiers = 16;

class Matcher {
 public:
  explicit Matcher(Editor& editor) : editor_(editor) {}

  /// The select that makes `weights` of a softmax by putting zeros in some places, if there is one.
  const Node* guard_of(ValueId weights) {
    while (const Node* cast = pointwise(weights, IDENTITY)) weights = cast->inputs[0];
    const Node* select = pointwise(weights, BINARY_SELECT);
    if (select == nullptr || editor_.dims(select->inputs[1]) != editor_.dims(weights)) return nullptr;
    const ir::Value& fill = editor_.graph()[select->inputs[0]];
    return fill.is_constant() && fill.constant.as_double() == 0 ? select : nullptr;
  }

  bool is_nan_test(ValueId test, ValueId x) {
    const Node* node = editor_.is_private(test) ? editor_.producer(test) : nullptr;
    return node != nullptr && ops::is_pointwise(*node, CMP_NEQ) && node->inputs[0] == x && node->inputs[1] == x;
  }

  /// The logits of which `weights` is the softmax along the last axis.
  ValueId logits_of(ValueId weights, size_t reader_count) {
    for (const Node* node = inner(weights, reader_count); node != nullptr; node = inner(weights)) {
      if (!ops::is_pointwise(*node, IDENTITY) && !regroups_batches(*node)) break;
      weights = node->inputs[0];
      reader_count = 1;
    }
    const auto [powers, total] = quotient(weights, reader_count);
    const Node* power = powers == kNone ? nullptr : pointwise(powers, EXP, 2);
    if (power == nullptr || !is_row_reduction(total, ReductionMode::ADD, powers)) return kNone;
    const Node* shift = pointwise(power->inputs[0], SUB);
    if (shift == nullptr || !is_row_reduction(shift->inputs[1], ReductionMode::MAX, shift->inputs[0])) return kNone;
    return shift->inputs[0];
  }

  std::optional<AttentionPattern> scores_of(ValueId value, size_t reader_count, size_t depth) {
    const Node* node = inner(value, reader_count);
    if (node == nullptr || depth > kMostModifiers) return std::nullopt;
    if (regroups_batches(*node)) return scores_of(node->inputs[0], 1, depth + 1);
    if (node->compute_type != DataType::FLOAT) return std::nullopt;
    if (node->is(ops::kMatmul)) return AttentionPattern{node->inputs[0], node->inputs[1], value};
    if (!node->is(ops::kPointwise)) return std::nullopt;
    for (const ValueId operand : ir::connected(node->inputs)) {
      if (editor_.dims(operand) != editor_.dims(value) || std::ranges::count(node->inputs, operand) > 1) continue;
      if (std::optional<AttentionPattern> pattern = scores_of(operand, 1, depth + 1)) {
        if (!ops::is_pointwise(*node, IDENTITY)) pattern->modifiers.push_back({*node, operand});
        return pattern;
      }
    }
    return std::nullopt;
  }

 private:
  const Node* inner(ValueId value, size_t reader_count = 1) {
    const DataType type = editor_.type(value);
    const bool is_free =
        editor_.is_private(value, reader_count) && may_keep_precision(type) && type != DataType::DOUBLE;
    return is_free ? editor_.producer(value) : nullptr;
  }

  const Node* pointwise(ValueId value, PointwiseMode mode, size_t reader_count = 1) {
    const Node* node = inner(value, reader_count);
    return node != nullptr && ops::is_pointwise(*node, mode) && is_float(node->compute_type) ? node : nullptr;
  }

  /// The dividend and divisor of a / b or a * (1 / b).
  std::pair<ValueId, ValueId> quotient(ValueId value, size_t reader_count) {
    if (const Node* node = pointwise(value, DIV, reader_count)) return {node->inputs[0], node->inputs[1]};
    const Node* product = pointwise(value, MUL, reader_count);
    for (size_t port = 0; product != nullptr && port < 2; ++port) {
      const Node* inverse = pointwise(product->inputs[port], RECIPROCAL);
      if (inverse != nullptr) return {product->inputs[1 - port], inverse->inputs[0]};
    }
    return {kNone, kNone};
  }

  bool regroups_batches(const Node& node) {
    if (!node.is(ops::kReshape)) return false;
    const Dims before = editor_.dims(node.inputs[0]);
    const Dims after = editor_.dims(node.outputs[0]);
    return std::min(before.size(), after.size()) >= 2 && std::equal(before.end() - 2, before.end(), after.end() - 2);
  }

  bool is_row_reduction(ValueId value, ReductionMode mode, ValueId operand) {
    const Node* node = inner(value);
    Dims rows = editor_.dims(operand);
    rows.back() = 1;
    return node != nullptr && ops::is_reduction(*node, mode) && is_float(node->compute_type) &&
           node->inputs[0] == operand && editor_.dims(value) == rows;
  }

  Editor& editor_;
};

/// Whether `value` is each score's position along the axis that is `from_end` from the end.
bool is_position(Editor& editor, ValueId value, const Dims& score_dims, size_t from_end) {
  const Node* node = editor.producer(value);
  const size_t axis = score_dims.size() - from_end;
  return node != nullptr && ops::is_pointwise(*node, GEN_INDEX) && node->get<size_t>("axis") == axis &&
         editor.dims(value)[axis] == score_dims[axis] && bit_size(editor.type(value)) >= 32;
}

}  // namespace

std::optional<AttentionPattern> find_attention(Editor& editor, ValueId weights) {
  Matcher matcher(editor);
  ValueId test = kNone;
  if (const Node* guard = matcher.guard_of(weights)) {
    weights = guard->inputs[1];
    test = guard->inputs[2];
  }
  const bool has_nan_guard = test != kNone && matcher.is_nan_test(test, weights);
  if (test != kNone && !has_nan_guard && editor.dims(test).back() != 1) return std::nullopt;
  const ValueId logits = matcher.logits_of(weights, has_nan_guard ? 2 : 1);
  std::optional<AttentionPattern> pattern = logits == kNone ? std::nullopt : matcher.scores_of(logits, 2, 0);
  if (!pattern) return std::nullopt;
  pattern->logits = logits;
  pattern->has_nan_guard = has_nan_guard;
  pattern->zeroed_rows = has_nan_guard ? kNone : test;
  return pattern;
}

bool is_causal_mask(Editor& editor, const Modifier& modifier) {
  const Node& select = modifier.node;
  if (!ops::is_pointwise(select, BINARY_SELECT) || select.inputs[2] == modifier.score) return false;
  const ir::Value& fill = editor.graph()[modifier.other()];
  const Node* test = editor.producer(select.inputs[2]);
  if (!fill.is_constant() || fill.constant.as_double() != -std::numeric_limits<double>::infinity() || test == nullptr) {
    return false;
  }
  // The test is row >= col if it keeps the score, and row < col if it drops it; either may be written backwards.
  const bool keeps = select.inputs[0] == modifier.score;
  const bool is_row_first = ops::is_pointwise(*test, keeps ? CMP_GE : CMP_LT);
  if (!is_row_first && !ops::is_pointwise(*test, keeps ? CMP_LE : CMP_GT)) return false;
  const Dims dims = editor.dims(modifier.score);
  return is_position(editor, test->inputs[is_row_first ? 0 : 1], dims, 2) &&
         is_position(editor, test->inputs[is_row_first ? 1 : 0], dims, 1);
}

}  // namespace opgraph::passes
