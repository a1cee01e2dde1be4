#include <algorithm>
#include <utility>

#include "ops/ops.h"
#include "passes/folding.h"

namespace opgraph::passes {
namespace {

using ir::kNone;
using ir::Node;
using ir::ValueId;

constexpr int kLongestLinearTail = 4;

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

/// Whether the axes `rows`, with which `x` begins, are likely to lie in memory so that they make one axis.
bool has_even_rows(Editor& editor, ValueId x, const Dims& rows) {
  const Dims dims = editor.dims(x);
  if (dims.size() <= rows.size() || !std::equal(rows.begin(), rows.end(), dims.begin())) return false;
  const ir::Value& value = editor.graph()[x];
  if (!value.is_virtual()) return is_packed(dims, value.strides, row_major_order(dims.size()));
  const Node* producer = editor.producer(x);
  if (!producer->is(ops::kTranspose)) return !producer->is(ir::OpClass::VIEW);
  const auto permutation = producer->get<Dims>("permutation");
  return is_computed(editor, x) && std::is_sorted(permutation.begin(), permutation.begin() + std::ssize(rows));
}

/// The matrix `y` with these axes for its rows, if it is a product of flattened rows or a function of one.
ValueId unflattened(Editor& editor, ValueId y, const Dims& rows, int depth) {
  if (editor.producer(y) == nullptr || !editor.is_private(y) || depth > kLongestLinearTail) return kNone;
  const auto with_rows = [&](ValueId matrix) {
    Dims dims = rows;
    dims.push_back(editor.dims(matrix)[1]);
    return dims;
  };
  Node node = *editor.producer(y);
  if (node.is(ops::kMatmul)) {
    const ValueId a = node.input("A");
    const Node* flatten = editor.producer(a);
    if (flatten == nullptr || !flatten->is(ops::kReshape)) return kNone;
    const ValueId x = flatten->inputs[0];
    if (!has_even_rows(editor, x, rows)) return kNone;
    node.inputs[0] = editor.reshape(x, with_rows(a));
  } else if (node.is(ops::kPointwise) && node.inputs[0] != kNone && node.inputs[2] == kNone) {
    if (node.inputs[1] != kNone && editor.dims(node.inputs[1])[0] != 1) return kNone;
    node.inputs[0] = unflattened(editor, node.inputs[0], rows, depth + 1);
    if (node.inputs[0] == kNone) return kNone;
  } else {
    return kNone;
  }
  if (node.inputs[1] != kNone) node.inputs[1] = editor.with_rank(node.inputs[1], rows.size() + 1);
  return editor.add(std::move(node), editor.type(y), with_rows(y));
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

ValueId unflatten_product(Editor& editor, const Node& node) {
  if (!node.is(ops::kReshape)) return kNone;
  const Dims flat = editor.dims(node.inputs[0]);
  const Dims dims = editor.dims(node.outputs[0]);
  if (flat.size() != 2 || dims.size() <= 2 || flat.back() != dims.back()) return kNone;
  return unflattened(editor, node.inputs[0], {dims.begin(), dims.end() - 1}, 0);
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
