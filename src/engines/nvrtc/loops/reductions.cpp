#include "engines/nvrtc/loops/reductions.h"

#include <algorithm>
#include <utility>

#include "engines/nvrtc/emitter.h"

namespace opgraph::nvrtc::loops {
namespace {

using fusion::AxisSet;
using fusion::Instruction;
using fusion::Loop;
using enum fusion::Opcode;

bool is_number(const Instruction& instruction, double number) {
  return instruction.opcode == CONSTANT && instruction.constant == Scalar::of(DataType::FLOAT, number);
}

bool is_reduction_of(const Instruction& instruction, ReductionMode mode, int x, AxisSet axes) {
  return instruction.reduction == mode && instruction.operands[0] == x && instruction.reduced_axes == axes;
}

bool is_mean_of(const Loop& loop, const Instruction& mean, int x, AxisSet axes) {
  if (mean.pointwise != PointwiseMode::DIV && mean.pointwise != PointwiseMode::MUL) return false;
  const auto count = static_cast<double>(loop.size(axes));
  return is_reduction_of(loop.body[mean.operands[0]], ReductionMode::ADD, x, axes) &&
         is_number(loop.body[mean.operands[1]], mean.pointwise == PointwiseMode::DIV ? count : 1 / count);
}

/// Recognises the sum of exp(x - max x) or of (x - mean x)^2, and makes x its operand.
Method adopt_method(const Loop& loop, Instruction& sum) {
  if (sum.reduction != ReductionMode::ADD || sum.type != DataType::FLOAT) return Method::PLAIN;
  const Instruction& term = loop.body[sum.operands[0]];
  if (term.opcode != APPLY || loop.body[term.operands[0]].pointwise != PointwiseMode::SUB) return Method::PLAIN;
  const int x = loop.body[term.operands[0]].operands[0];
  const Instruction& centre = loop.body[loop.body[term.operands[0]].operands[1]];

  const bool is_exponential =
      term.pointwise == PointwiseMode::EXP && is_reduction_of(centre, ReductionMode::MAX, x, sum.reduced_axes);
  const bool is_square = term.pointwise == PointwiseMode::MUL && term.operands[0] == term.operands[1];
  if (!is_exponential && !(is_square && is_mean_of(loop, centre, x, sum.reduced_axes))) return Method::PLAIN;
  sum.operands = {x};
  return is_exponential ? Method::EXPONENTIAL_SUM : Method::SQUARED_DEVIATION;
}

}  // namespace

Work::Work(Loop original, bool is_one_pass)
    : loop(std::move(original)), methods(loop.body.size(), Method::PLAIN), levels(loop.body.size(), 0) {
  for (size_t idx = 0; idx < loop.body.size(); ++idx) {
    if (is_one_pass) methods[idx] = adopt_method(loop, loop.body[idx]);
    for (const int operand : loop.body[idx].operands) {
      levels[idx] = std::max(levels[idx], levels[operand] + (is(operand, REDUCE) ? 1 : 0));
    }
  }
}

std::vector<int> Work::all(fusion::Opcode opcode) const {
  std::vector<int> found;
  for (int idx = 0; idx < std::ssize(loop.body); ++idx) {
    if (is(idx, opcode)) found.push_back(idx);
  }
  return found;
}

std::string Work::reduction(int idx) const {
  if (methods[idx] == Method::PLAIN) return reduction_name(loop.body[idx]);
  return methods[idx] == Method::EXPONENTIAL_SUM ? "ExponentialSum" : "SquaredDeviation";
}

int64_t Work::state_byte_size(int idx) const {
  if (methods[idx] == Method::PLAIN) return byte_size(loop.body[idx].type);
  return byte_size(DataType::FLOAT, methods[idx] == Method::EXPONENTIAL_SUM ? 2 : 3);
}

std::vector<std::vector<int>> Work::sweeps(AxisSet col_axes) const {
  std::vector<std::vector<int>> result;
  std::vector<int> last;
  for (int idx = 0; idx < std::ssize(loop.body); ++idx) {
    const Instruction& sink = loop.body[idx];
    const bool is_swept_store = is(idx, STORE) && (sink.axes & col_axes) != 0 && deferred_axes(idx, col_axes) == 0;
    if (!is_swept_store && !is(idx, REDUCE)) continue;
    result.resize(std::max<size_t>(result.size(), levels[idx] + 1));
    (is(idx, REDUCE) && sink.reduced_axes == col_axes ? result[levels[idx]] : last).push_back(idx);
  }
  if (!last.empty()) result.back().insert(result.back().end(), last.begin(), last.end());
  return result;
}

AxisSet Work::deferred_axes(int store, AxisSet col_axes) const {
  if (levels[store] == 0) return 0;
  for (const int idx : dependencies(loop, {store})) {
    if (is(idx, REDUCE) && loop.body[idx].reduced_axes != col_axes) return loop.body[idx].reduced_axes;
  }
  return 0;
}

bool spreads_a_reduction(const Loop& loop) {
  std::vector<AxisSet> reduced;  // by instruction: the axes of the reductions that it follows from
  for (const Instruction& instruction : loop.body) {
    AxisSet axes = 0;
    for (const int operand : instruction.operands) axes |= reduced[operand];
    if ((axes & (instruction.axes | instruction.reduced_axes)) != 0) return true;
    reduced.push_back(axes | instruction.reduced_axes);
  }
  return false;
}

}  // namespace opgraph::nvrtc::loops
