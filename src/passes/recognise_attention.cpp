#include <algorithm>
#include <memory>
#include <optional>
#include <utility>

#include "ops/attention.h"
#include "ops/ops.h"
#include "passes/editor.h"
#include "passes/passes.h"

namespace opgraph::passes {
namespace {

using enum PointwiseMode;
using ir::kNone;
using ir::Node;
using ir::ValueId;

constexpr size_t kMostModifiers = 16;

/// A pointwise node between the first product and the softmax.
struct Modifier {
  Node node;
  ValueId score;  ///< the operand that the first product leads to

  /// The other operand of a binary node.
  ValueId other() const { return node.inputs[node.inputs[0] == score ? 1 : 0]; }
};

struct Scores {
  ValueId q;
  ValueId k_transposed;
  std::vector<Modifier> modifiers;  ///< in the order in which they apply
};

/// Walks back from a result. Whatever it passes must be read by nothing else, and be free to keep its precision.
class Matcher {
 public:
  explicit Matcher(Editor& editor) : editor_(editor) {}

  /// The logits of which `weights` is the softmax along the last axis.
  ValueId logits_of(ValueId weights) {
    if (const Node* cast = pointwise(weights, IDENTITY)) weights = cast->inputs[0];
    const Node* quotient = pointwise(weights, DIV);
    if (quotient == nullptr) return kNone;
    const ValueId powers = quotient->inputs[0];
    const Node* power = pointwise(powers, EXP, 2);
    if (power == nullptr || !is_row_reduction(quotient->inputs[1], ReductionMode::ADD, powers)) return kNone;
    const Node* shift = pointwise(power->inputs[0], SUB);
    if (shift == nullptr || !is_row_reduction(shift->inputs[1], ReductionMode::MAX, shift->inputs[0])) return kNone;
    return shift->inputs[0];
  }

  std::optional<Scores> scores_of(ValueId value, size_t reader_count = 2, size_t depth = 0) {
    const Node* node = inner(value, reader_count);
    if (node == nullptr || depth > kMostModifiers || node->compute_type != DataType::FLOAT) return std::nullopt;
    if (node->is(ops::kMatmul)) return Scores{node->inputs[0], node->inputs[1], {}};
    if (!node->is(ops::kPointwise)) return std::nullopt;
    for (const ValueId operand : ir::connected(node->inputs)) {
      if (editor_.dims(operand) != editor_.dims(value) || std::ranges::count(node->inputs, operand) > 1) continue;
      if (std::optional<Scores> scores = scores_of(operand, 1, depth + 1)) {
        scores->modifiers.push_back({*node, operand});
        return scores;
      }
    }
    return std::nullopt;
  }

 private:
  const Node* inner(ValueId value, size_t reader_count) {
    const bool is_free = editor_.is_private(value, reader_count) && may_keep_precision(editor_.type(value)) &&
                         editor_.type(value) != DataType::DOUBLE;
    return is_free ? editor_.producer(value) : nullptr;
  }

  const Node* pointwise(ValueId value, PointwiseMode mode, size_t reader_count = 1) {
    const Node* node = inner(value, reader_count);
    return node != nullptr && ops::is_pointwise(*node, mode) ? node : nullptr;
  }

  bool is_row_reduction(ValueId value, ReductionMode mode, ValueId operand) {
    const Node* node = inner(value, 1);
    Dims rows = editor_.dims(operand);
    rows.back() = 1;
    return node != nullptr && ops::is_reduction(*node, mode) && node->inputs[0] == operand &&
           editor_.dims(value) == rows;
  }

  Editor& editor_;
};

/// Takes a leading product with one number off the modifiers.
ValueId take_scale(Editor& editor, std::vector<Modifier>& modifiers) {
  if (modifiers.empty()) return editor.constant(1.0);
  const Modifier first = modifiers[0];
  const bool is_quotient = ops::is_pointwise(first.node, DIV) && first.node.inputs[0] == first.score;
  if (!(is_quotient || ops::is_pointwise(first.node, MUL)) || volume(editor.dims(first.other())) != 1) {
    return editor.constant(1.0);
  }
  modifiers.erase(modifiers.begin());
  return is_quotient ? editor.apply(DIV, {editor.constant(1.0), first.other()})
                     : editor.cast(first.other(), DataType::FLOAT);
}

/// Takes a trailing sum with a tensor off the modifiers.
ValueId take_bias(Editor& editor, std::vector<Modifier>& modifiers) {
  if (modifiers.empty() || !ops::is_pointwise(modifiers.back().node, ADD)) return kNone;
  const ValueId bias = modifiers.back().other();
  if (!may_keep_precision(editor.type(bias)) || volume(editor.dims(bias)) == 1) return kNone;
  modifiers.pop_back();
  return editor.with_rank(bias, 4);
}

/// Moves the modifiers into a subgraph of `attention`, whose extra inputs their other operands become.
void attach(Editor& editor, Node& attention, const std::vector<Modifier>& modifiers, const Dims& score_dims) {
  ir::Graph subgraph;
  const auto argument = [&](DataType type, const Dims& dims, int64_t uid) {
    return subgraph.add({.type = type, .dims = dims, .storage = ir::Storage::DEVICE, .uid = uid});
  };
  ValueId score = argument(DataType::FLOAT, score_dims, ops::kScoreIn);
  for (const Modifier& modifier : modifiers) {
    Node node = modifier.node;
    for (ValueId& operand : node.inputs) {
      if (operand == kNone) continue;
      if (operand == modifier.score) {
        operand = score;
        continue;
      }
      const ValueId capture = editor.with_rank(operand, 4);
      const auto uid = static_cast<int64_t>(ops::kFirstCapture + attention.extra_inputs().size());
      operand = argument(editor.type(capture), editor.dims(capture), uid);
      attention.inputs.push_back(capture);
    }
    score = node.outputs[0] = &modifier == &modifiers.back()
                                  ? argument(DataType::FLOAT, score_dims, ops::kScoreOut)
                                  : subgraph.add({.type = DataType::FLOAT, .dims = score_dims});
    subgraph.nodes.push_back(std::move(node));
  }
  attention.subgraph = std::make_shared<const ir::Graph>(std::move(subgraph));
}

bool recognise(Editor& editor, const Node& product) {
  if (!product.is(ops::kMatmul) || product.compute_type != DataType::FLOAT) return false;
  const ValueId v = product.input("B");
  const ValueId output = product.output("C");
  Matcher matcher(editor);
  const ValueId logits = editor.rank(output) <= 4 ? matcher.logits_of(product.input("A")) : kNone;
  std::optional<Scores> scores = logits == kNone ? std::nullopt : matcher.scores_of(logits);
  if (!scores || editor.type(scores->q) != editor.type(v) || editor.type(scores->k_transposed) != editor.type(v) ||
      !may_keep_precision(editor.type(v))) {
    return false;
  }
  const Dims o_dims = with_rank(editor.dims(output), 4);
  const Dims score_dims = {o_dims[0], o_dims[1], o_dims[2], editor.dims(logits).back()};
  // Keys and values may keep a single head, which all the queries' heads then share.
  const auto operand = [&](ValueId id, bool needs_every_head) {
    Dims dims = with_rank(editor.dims(id), 4);
    dims[0] = o_dims[0];
    if (needs_every_head) dims[1] = o_dims[1];
    return editor.broadcast(id, std::move(dims));
  };

  Node attention = editor.node(ops::kAttention).set("key_count", score_dims[3]);
  attention.set_input("Q", operand(scores->q, true));
  attention.set_input("K", operand(editor.transpose(scores->k_transposed), false));
  attention.set_input("V", operand(v, false));
  attention.set_input("SCALE", take_scale(editor, scores->modifiers));
  attention.set("keeps_nan_rows", !scores->modifiers.empty());  // without a mask, finite operands give finite scores
  attention.set_input("BIAS", take_bias(editor, scores->modifiers));
  if (!scores->modifiers.empty()) attach(editor, attention, scores->modifiers, score_dims);
  const DataType type = may_keep_precision(editor.type(output)) ? editor.type(output) : DataType::FLOAT;
  editor.replace(output, editor.add(std::move(attention), type, o_dims));
  return true;
}

}  // namespace

bool recognise_attention(ir::Graph& graph) {
  if (!Editor::run(graph, recognise)) return false;
  simplify(graph);
  return true;
}

}  // namespace opgraph::passes
