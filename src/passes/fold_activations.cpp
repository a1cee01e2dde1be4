// Models write GELU and SiLU out in many orders. Each is a line in x times a gate whose argument is a polynomial in x.
#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <numbers>
#include <optional>

#include "ops/ops.h"
#include "passes/folding.h"

namespace opgraph::passes {
namespace {

using enum PointwiseMode;
using ir::kNone;
using ir::Node;
using ir::ValueId;

/// The coefficients, from the constant term up.
using Cubic = std::array<double, 4>;

constexpr int kDeepestFormula = 6;
constexpr double kTanhScale = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
constexpr Cubic kErfArgument = {0, 1 / std::numbers::sqrt2};
constexpr Cubic kTanhArgument = {0, kTanhScale, 0, 0.044715 * kTanhScale};

std::optional<Cubic> cubic_product(const Cubic& a, const Cubic& b) {
  Cubic result{};
  for (size_t i = 0; i < a.size(); ++i) {
    for (size_t j = 0; j < b.size(); ++j) {
      if (a[i] == 0 || b[j] == 0) continue;
      if (i + j >= result.size()) return std::nullopt;
      result[i + j] += a[i] * b[j];
    }
  }
  return result;
}

class ActivationMatcher {
 public:
  ActivationMatcher(Editor& editor, const Node& product)
      : editor_(editor), dims_(editor.dims(product.outputs[0])), type_(editor.type(product.outputs[0])) {
    for (const size_t port : {0, 1}) add_factor(product.inputs[port], 0);
  }

  ValueId activation() {
    if (factors_.size() != 2) return kNone;
    const ValueId found = gated(factors_[0], factors_[1]);
    return found != kNone ? found : gated(factors_[1], factors_[0]);
  }

 private:
  /// The pointwise node that makes `id` without rounding it, for this formula alone.
  const Node* step(ValueId id) {
    const Node* node = editor_.producer(id);
    const bool is_plain = node != nullptr && node->is(ops::kPointwise) && node->compute_type == DataType::FLOAT;
    return is_plain && editor_.is_private(id) && may_keep_precision(editor_.type(id)) ? node : nullptr;
  }

  /// The operand of `id`'s step, if that has this mode.
  ValueId argument_of(ValueId id, PointwiseMode mode) {
    const Node* node = id == kNone ? nullptr : step(id);
    return node != nullptr && ops::is_pointwise(*node, mode) ? node->inputs[0] : kNone;
  }

  std::optional<double> number(ValueId id) {
    const ir::Value& value = editor_.graph()[id];
    return value.is_constant() ? std::optional(value.constant.converted_to(value.type).as_double()) : std::nullopt;
  }

  /// A coefficient that was rounded to 16 bits says less about what was meant. The formulas' 1 and 3 lose nothing.
  void allow_for_rounding(double coefficient, DataType type) {
    if (!is_16_bit_float(type) || coefficient == 1 || coefficient == 3) return;
    tolerance_ = std::max(tolerance_, type == DataType::HALF ? 0x1p-10 : 0x1p-7);
  }

  void add_factor(ValueId id, int depth) {
    const Node* node = step(id);
    if (const auto factor = number(id)) {
      coefficient_ *= *factor;
    } else if (node != nullptr && ops::is_pointwise(*node, MUL) && depth < kDeepestFormula) {
      for (const size_t port : {0, 1}) add_factor(node->inputs[port], depth + 1);
    } else {
      factors_.push_back(id);
    }
  }

  std::optional<Cubic> polynomial(ValueId id, ValueId x, int depth = 0) {
    if (id == x) return Cubic{0, 1};
    if (const auto constant = number(id)) {
      allow_for_rounding(*constant, editor_.type(id));
      return Cubic{*constant};
    }
    const Node* node = step(id);
    if (node == nullptr || node->inputs[1] == kNone || depth == kDeepestFormula) return std::nullopt;
    const auto mode = node->get<PointwiseMode>("mode");
    std::optional<Cubic> a = polynomial(node->inputs[0], x, depth + 1);
    const std::optional<Cubic> b = polynomial(node->inputs[1], x, depth + 1);
    if (!a || !b) return std::nullopt;
    if (mode == MUL) return cubic_product(*a, *b);
    if (mode == DIV && number(node->inputs[1])) return cubic_product(*a, {1 / b->front()});
    if (mode == POW && node->inputs[0] == x && *b == Cubic{3}) return Cubic{0, 0, 0, 1};
    if (mode != ADD) return std::nullopt;
    std::ranges::transform(*a, *b, a->begin(), std::plus());
    return a;
  }

  bool is_polynomial(ValueId id, ValueId x, const Cubic& wanted) {
    const std::optional<Cubic> found = id == kNone ? std::nullopt : polynomial(id, x);
    const auto is_close = [&](double a, double b) { return std::abs(a - b) <= tolerance_ * b; };
    return found && std::ranges::equal(*found, wanted, is_close);
  }

  /// The y of `id` = 1 + y.
  ValueId less_one(ValueId id) {
    const Node* sum = step(id);
    if (sum == nullptr || !ops::is_pointwise(*sum, ADD)) return kNone;
    if (number(sum->inputs[0]) == 1) return sum->inputs[1];
    return number(sum->inputs[1]) == 1 ? sum->inputs[0] : kNone;
  }

  ValueId gated(ValueId x, ValueId gate) {
    if (editor_.dims(x) != dims_) return kNone;
    if (coefficient_ == 1 && argument_of(gate, SIGMOID_FWD) == x) return editor_.apply(SWISH_FWD, {x}, type_);
    if (coefficient_ != 0.5) return kNone;
    const ValueId curve = less_one(gate);
    if (is_polynomial(argument_of(curve, ERF), x, kErfArgument)) return editor_.apply(GELU_FWD, {x}, type_);
    const bool is_tanh = is_polynomial(argument_of(curve, TANH_FWD), x, kTanhArgument);
    return is_tanh ? editor_.apply(GELU_APPROX_TANH_FWD, {x}, type_) : kNone;
  }

  Editor& editor_;
  Dims dims_;
  DataType type_;
  double coefficient_ = 1;
  std::vector<ValueId> factors_;
  double tolerance_ = 0x1p-22;  ///< two roundings of a FLOAT
};

}  // namespace

ValueId fold_activation(Editor& editor, const Node& node) {
  if (!ops::is_pointwise(node, MUL) || node.compute_type != DataType::FLOAT) return kNone;
  if (arithmetic_type(editor.type(node.outputs[0])) != DataType::FLOAT) return kNone;
  return ActivationMatcher(editor, node).activation();
}

}  // namespace opgraph::passes
