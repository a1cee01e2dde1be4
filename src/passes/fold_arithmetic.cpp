#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>

#include "ops/groups.h"
#include "ops/ops.h"
#include "passes/folding.h"

namespace opgraph::passes {
namespace {

using enum PointwiseMode;
using ir::kNone;
using ir::ValueId;

double reduction_of_nothing(ReductionMode mode) {
  return mode == ReductionMode::AVG ? std::numeric_limits<double>::quiet_NaN() : ops::neutral_element(mode);
}

/// A constant operand as the node sees it.
std::optional<double> constant_operand(Editor& editor, const ir::Node& node, size_t port) {
  if (node.inputs[port] == kNone) return std::nullopt;
  const ir::Value& value = editor.graph()[node.inputs[port]];
  if (!value.is_constant()) return std::nullopt;
  return value.constant.converted_to(value.type).converted_to(node.compute_type).as_double();
}

/// Kernels fold the other formulas themselves. These four give the scales of anchors without a launch.
std::optional<double> evaluate(PointwiseMode mode, double a, double b) {
  switch (mode) {
    case ADD:
      return a + b;
    case SUB:
      return a - b;
    case MUL:
      return a * b;
    case DIV:
      return a / b;
    default:
      return std::nullopt;
  }
}

/// Whether `x op operand` is x for every x. NaN and infinity pass through these; x + 0 would turn -0 into 0.
bool is_right_identity(PointwiseMode mode, double operand, DataType compute_type) {
  if (mode == MUL || mode == DIV) return operand == 1;
  if (mode != ADD && mode != SUB) return false;
  return operand == 0 && (is_integral(compute_type) || std::signbit(operand) == (mode == ADD));
}

ValueId fold_cast(Editor& editor, const ir::Node& node) {
  const ValueId x = node.inputs[0];
  const ir::Value& output = editor.graph()[node.outputs[0]];
  if (output.is_virtual() && (output.type == editor.type(x) || editor.graph()[x].is_constant())) return x;
  const ir::Node* inner = editor.producer(x);
  const bool is_widening = inner != nullptr && ops::is_pointwise(*inner, IDENTITY) &&
                           holds_exactly(editor.type(x), editor.type(inner->inputs[0]));
  return is_widening && editor.graph()[x].is_virtual() ? inner->inputs[0] : kNone;
}

}  // namespace

ValueId fold_empty_operands(Editor& editor, const ir::Node& node) {
  const auto is_empty = [&](ValueId id) { return id != kNone && volume(editor.dims(id)) == 0; };
  if (std::ranges::none_of(node.inputs, is_empty)) return kNone;
  std::vector<ValueId> operands = ir::connected(node.inputs);
  std::erase_if(operands, is_empty);
  if (node.is(ops::kConcatenate) && !operands.empty()) return editor.concatenate(operands, node.get<int64_t>("axis"));
  if (node.is(ops::kScatter)) return node.input("X");
  if (node.is(ops::kPad)) return editor.constant(Scalar::of(DataType::DOUBLE, node.get_or("value", 0.0)));
  return editor.constant(node.is(ops::kReduction) ? reduction_of_nothing(node.get<ReductionMode>("mode")) : 0);
}

ValueId fold_arithmetic(Editor& editor, const ir::Node& node) {
  if (!node.is(ops::kPointwise)) return kNone;
  const auto mode = node.get<PointwiseMode>("mode");
  if (mode == IDENTITY) return fold_cast(editor, node);

  const auto a = constant_operand(editor, node, 0);
  const auto b = constant_operand(editor, node, 1);
  if (a && b && is_float(node.compute_type)) {
    if (const auto result = evaluate(mode, *a, *b)) return editor.constant(*result);
  }
  // Exported norms square by POW. As a product it costs less, and the loop engines know it for a variance.
  if (mode == POW && b == 2 && editor.dims(node.inputs[0]) == editor.dims(node.outputs[0])) {
    return editor.apply(MUL, {node.inputs[0], node.inputs[0]});
  }
  const auto passes_through = [&](ValueId x, double other) {
    return is_right_identity(mode, other, node.compute_type) && editor.dims(x) == editor.dims(node.outputs[0]) &&
           holds_exactly(node.compute_type, editor.type(x));
  };
  if (b && passes_through(node.inputs[0], *b)) return node.inputs[0];
  if (a && (mode == ADD || mode == MUL) && passes_through(node.inputs[1], *a)) return node.inputs[1];
  return kNone;
}

}  // namespace opgraph::passes
