#include "inspect/tolerance.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "ops/attention.h"
#include "ops/ops.h"

namespace opgraph::inspect {
namespace {

/// What a chain of operations, fast exponentials or a long sum may lose in FLOAT or DOUBLE, in epsilons.
constexpr double kChainLoss = 128;
constexpr double kWinogradLoss = 8;
/// How many times as far as the disturbed reference a kernel may stray.
constexpr double kStrayFactor = 4;
/// Where the function jumps, one element in this many may fall on the other side.
constexpr int64_t kElementsPerJump = 1000;

/// Whether the least change in an operand can change the node's result a lot.
bool may_jump(const ir::Graph& piece, const ir::Node& node) {
  using enum PointwiseMode;
  if (!is_float(node.compute_type)) return false;
  const DataType type = piece[ir::connected(node.outputs).front()].type;
  const auto has_mode = [&](PointwiseMode mode) { return ops::is_pointwise(node, mode); };
  return !may_keep_precision(type) ||
         std::ranges::any_of(std::array{CMP_EQ, CMP_NEQ, CMP_GT, CMP_GE, CMP_LT, CMP_LE, CEIL, FLOOR, MOD, RELU_BWD},
                             has_mode);
}

/// The root mean square of the finite numbers.
template <class NumberAt>
double typical_magnitude(size_t count, const NumberAt& number_at) {
  long double sum = 0;
  size_t finite_count = 0;
  for (size_t i = 0; i < count; ++i) {
    const long double number = number_at(i);
    if (!std::isfinite(number)) continue;
    sum += number * number;
    ++finite_count;
  }
  return finite_count == 0 ? 0 : static_cast<double>(std::sqrt(sum / finite_count));
}

/// The distance from 1 to the next number of a float type; 0 for any other type.
double epsilon_of(DataType type) { return is_float(type) ? decode(type, encode(type, 1) + 1) - 1 : 0; }

}  // namespace

Tolerance::Tolerance(const ir::Graph& piece, const plan::Offer& offer, DataType result_type)
    : result_epsilon_(epsilon_of(result_type)), least_step_(is_float(result_type) ? decode(result_type, 1) : 0) {
  const auto allow = [&](double error) { working_error_ = std::max(working_error_, error); };
  for (const ir::Node& node : piece.nodes) {
    has_jumps_ = has_jumps_ || may_jump(piece, node);
    allow(kChainLoss * epsilon_of(arithmetic_type(node.compute_type)));
    // Attention rounds its probabilities to the type of its operands, and any kernel may round an intermediate.
    if (node.is(ops::kAttention) || node.is(ops::kAttentionBackward)) allow(epsilon_of(piece[node.inputs[0]].type));
    for (const ir::ValueId id : ir::connected(node.outputs)) {
      if (piece[id].is_virtual() && may_keep_precision(piece[id].type)) allow(epsilon_of(piece[id].type));
    }
    if (node.compute_type == DataType::FAST_FLOAT_FOR_FP8 ||
        (node.is(ir::OpClass::ANCHOR) && is_fp8(piece[node.inputs[0]].type))) {
      allow(epsilon_of(DataType::BFLOAT16));  // tensor cores sum FP8 products in fewer bits than FLOAT has
    }
  }
  if (offer.numerical_notes.contains(NumericalNote::DOWN_CONVERT_INPUTS)) allow(2 * epsilon_of(DataType::HALF));
  if (offer.numerical_notes.contains(NumericalNote::REDUCED_PRECISION_REDUCTION)) allow(result_epsilon_);
  if (offer.numerical_notes.contains(NumericalNote::WINOGRAD)) working_error_ *= kWinogradLoss;
}

bool Tolerance::admits(const std::vector<double>& actual, const std::vector<double>& expected) const {
  return beyond(actual, expected, expected).count == 0;
}

Outliers Tolerance::outliers(const std::vector<double>& actual, const std::vector<double>& expected,
                             const std::vector<double>& disturbed) const {
  const Outliers found = beyond(actual, expected, disturbed);
  if (!has_jumps_) return found;
  const auto jump_count = static_cast<double>(beyond(disturbed, expected, expected).count);
  const int64_t excused_count = std::min(static_cast<int64_t>(kStrayFactor * jump_count), std::ssize(expected) / 10);
  return found.count <= std::max(excused_count, std::ssize(expected) / kElementsPerJump) ? Outliers{} : found;
}

Outliers Tolerance::beyond(const std::vector<double>& actual, const std::vector<double>& expected,
                           const std::vector<double>& disturbed) const {
  const double typical = typical_magnitude(expected.size(), [&](size_t i) { return expected[i]; });
  const double typical_stray = typical_magnitude(expected.size(), [&](size_t i) { return disturbed[i] - expected[i]; });
  Outliers found;
  double worst_excess = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    if (actual[i] == expected[i] || actual[i] == disturbed[i] || (std::isnan(actual[i]) && std::isnan(expected[i]))) {
      continue;
    }
    const double magnitude = std::abs(expected[i]);
    const double rounding =
        result_epsilon_ == 0 ? 0 : result_epsilon_ * magnitude + working_error_ * (magnitude + typical);
    const double stray = std::fmax(std::abs(disturbed[i] - expected[i]), typical_stray);
    double excess = std::abs(actual[i] - expected[i]) - (least_step_ + rounding + kStrayFactor * stray);
    if (std::isnan(excess)) excess = std::numeric_limits<double>::infinity();
    if (excess <= 0) continue;
    ++found.count;
    if (excess > worst_excess) found.worst_position = static_cast<int64_t>(i);
    worst_excess = std::max(worst_excess, excess);
  }
  return found;
}

}  // namespace opgraph::inspect
