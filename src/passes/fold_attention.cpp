// Spares attention the copies that models make of its operands.
#include <cmath>

#include "ops/attention.h"
#include "ops/ops.h"
#include "passes/folding.h"

namespace opgraph::passes {
namespace {

using ir::Node;
using ir::ValueId;

constexpr int kMostViewsAfterScale = 8;

/// `x` without the positive constant by which it was multiplied, which goes into `scale`.
ValueId unscaled(Editor& editor, ValueId x, double& scale, int depth = 0) {
  if (editor.producer(x) == nullptr || !editor.is_private(x) || !may_keep_precision(editor.type(x))) return x;
  Node node = *editor.producer(x);
  if ((node.is(ops::kReshape) || node.is(ops::kTranspose)) && depth < kMostViewsAfterScale) {
    const ValueId source = unscaled(editor, node.inputs[0], scale, depth + 1);
    if (source == node.inputs[0]) return x;
    return editor.add(node.set_input("X", source), editor.type(x), editor.dims(x));
  }
  if (!ops::is_pointwise(node, PointwiseMode::MUL) || !is_float(node.compute_type)) return x;
  for (const size_t port : {0, 1}) {
    const ir::Value& factor = editor.graph()[node.inputs[port]];
    const ValueId other = node.inputs[1 - port];
    if (!factor.is_constant() || editor.type(other) != editor.type(x) || editor.dims(other) != editor.dims(x)) continue;
    const double number = factor.constant.converted_to(factor.type).as_double();
    if (number <= 0 || !std::isnormal(static_cast<float>(scale * number))) continue;
    scale *= number;
    return other;
  }
  return x;
}

/// Keys or values [B, H, S, D] as they were before each head was repeated for its group.
ValueId unrepeated(Editor& editor, ValueId x) {
  const Node* merge = editor.producer(x);
  const Node* repeat = merge != nullptr && merge->is(ops::kReshape) ? editor.producer(merge->inputs[0]) : nullptr;
  if (repeat == nullptr || !repeat->is(ops::kBroadcast)) return x;
  const ValueId heads = repeat->inputs[0];
  const Dims dims = editor.dims(x);
  if (editor.rank(heads) != 5 || volume(dims) == 0) return x;
  const int64_t head_count = editor.dims(heads)[1];
  const bool is_by_group =
      editor.dims(heads) == Dims{dims[0], head_count, 1, dims[2], dims[3]} &&
      editor.dims(repeat->outputs[0]) == Dims{dims[0], head_count, dims[1] / head_count, dims[2], dims[3]};
  return is_by_group ? editor.reshape(heads, {dims[0], head_count, dims[2], dims[3]}) : x;
}

}  // namespace

bool trim_attention_operands(Editor& editor, Node& node) {
  if (!node.is(ops::kAttention) || node.has_input("PAGE_TABLE_K") || node.has_input("PAGE_TABLE_V")) return false;
  const std::vector<ValueId> before = node.inputs;
  double scale = 1;
  for (const std::string_view port : {"Q", "K"}) node.set_input(port, unscaled(editor, node.input(port), scale));
  if (scale != 1) {
    const ValueId factor = editor.constant(scale);
    node.set_input("SCALE", editor.apply(PointwiseMode::MUL, {node.input("SCALE"), factor}));
  }
  for (const std::string_view port : {"K", "V"}) node.set_input(port, unrepeated(editor, node.input(port)));
  return node.inputs != before;
}

}  // namespace opgraph::passes
