#include <algorithm>
#include <utility>

#include "ops/ops.h"
#include "passes/folding.h"

namespace opgraph::passes {
namespace {

using ir::kNone;
using ir::Node;
using ir::ValueId;

bool is_computed(Editor& editor, ValueId id) {
  const Node* producer = editor.producer(id);
  while (producer != nullptr && (producer->is(ops::kReshape) || producer->is(ops::kTranspose))) {
    if (!editor.is_private(producer->inputs[0])) return false;
    producer = editor.producer(producer->inputs[0]);
  }
  return producer != nullptr && !producer->is(ir::OpClass::VIEW);
}

/// Whether `operand` can be seen through the inverse of `view` at no cost, or at that of storing a small result.
bool can_follow(Editor& editor, const Node& view, ValueId operand) {
  if (operand == view.outputs[0]) return true;
  const Node* producer = editor.producer(operand);
  const int64_t size = volume(editor.dims(operand));
  const bool is_small = size > 1 && size < volume(editor.dims(view.outputs[0]));
  if (producer != nullptr && producer->is(ir::OpClass::LOOP) && !is_small) return false;
  return view.is(ops::kTranspose) || size == 1;
}

ValueId hoist(Editor& editor, Node pointwise, const Node& view) {
  const ValueId source = view.inputs[0];
  const bool is_transpose = view.is(ops::kTranspose);
  const Dims permutation = is_transpose ? view.get<Dims>("permutation") : Dims{};
  for (ValueId& operand : pointwise.inputs) {
    if (operand == kNone) continue;
    if (operand == view.outputs[0]) {
      operand = source;
    } else {
      operand = is_transpose ? editor.transpose(operand, inverse_permutation(permutation))
                             : editor.reshape(operand, Dims(editor.rank(source), 1));
    }
  }
  const DataType type = editor.type(pointwise.outputs[0]);
  const ValueId result = editor.add(std::move(pointwise), type, editor.dims(source));
  return is_transpose ? editor.transpose(result, permutation) : editor.reshape(result, editor.dims(view.outputs[0]));
}

/// One number is computed anew at the rank at which it is needed, so that it can join its reader's loop.
ValueId recompute(Editor& editor, Node pointwise, const Dims& dims) {
  for (ValueId& operand : pointwise.inputs) operand = operand == kNone ? kNone : editor.reshape(operand, dims);
  const DataType type = editor.type(pointwise.outputs[0]);
  return editor.add(std::move(pointwise), type, dims);
}

}  // namespace

ValueId fold_view(Editor& editor, const Node& node) {
  if (!node.is(ir::OpClass::VIEW) || node.is(ops::kConcatenate)) return kNone;
  const ValueId x = node.inputs[0];
  const Dims dims = editor.dims(node.outputs[0]);
  if (editor.graph()[x].is_constant()) return x;
  if (!node.is(ops::kTranspose) && dims == editor.dims(x)) return x;

  const Node* inner = editor.producer(x);
  if (inner == nullptr) return kNone;
  if (node.is(ops::kReshape) && volume(dims) == 1 && inner->is(ops::kPointwise) && inner->inputs[0] != kNone) {
    return recompute(editor, *inner, dims);
  }
  if (inner->op != node.op) return kNone;
  if (node.is(ops::kReshape)) return editor.reshape(inner->inputs[0], dims);
  if (!node.is(ops::kTranspose)) return kNone;
  return editor.transpose(inner->inputs[0], permuted(inner->get<Dims>("permutation"), node.get<Dims>("permutation")));
}

ValueId hoist_over_view(Editor& editor, const Node& node) {
  if (!node.is(ops::kPointwise) || volume(editor.dims(node.outputs[0])) == 1) return kNone;
  const std::vector<ValueId> operands = ir::connected(node.inputs);
  for (const ValueId operand : operands) {
    const Node* producer = editor.producer(operand);
    if (producer == nullptr || !(producer->is(ops::kReshape) || producer->is(ops::kTranspose))) continue;
    const Node view = *producer;
    if (editor.is_private(operand) && editor.dims(operand) == editor.dims(node.outputs[0]) &&
        is_computed(editor, operand) &&
        std::ranges::all_of(operands, [&](ValueId other) { return can_follow(editor, view, other); })) {
      return hoist(editor, node, view);
    }
  }
  return kNone;
}

}  // namespace opgraph::passes
