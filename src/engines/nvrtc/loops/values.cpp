#include "engines/nvrtc/loops/values.h"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "engines/nvrtc/emitter.h"

namespace opgraph::nvrtc::loops {
namespace {

using fusion::Instruction;
using enum fusion::Opcode;

/// Indices overshoot the extents by up to a step, hence the margin.
bool has_small_indices(const fusion::Loop& loop) {
  return loop.size(loop.all_axes()) < INT32_MAX / 4 &&
         std::ranges::all_of(
             loop.body,
             [&](const Instruction& access) {
               return access.strides.empty() ||
                      std::abs(access.offset) + extent(loop.extents, access.strides) < INT32_MAX;
             });
}

/// Whether it computes on with a maximum or a minimum, rather than only store it.
bool uses_extreme(const fusion::Loop& loop) {
  const auto is_extreme = [&](int idx) {
    const Instruction& operand = loop.body[idx];
    return operand.opcode == REDUCE &&
           (operand.reduction == ReductionMode::MAX || operand.reduction == ReductionMode::MIN);
  };
  return std::ranges::any_of(loop.body, [&](const Instruction& user) {
    return user.opcode != STORE && std::ranges::any_of(user.operands, is_extreme);
  });
}

/// Whether a constant operand may have come from a shape, as the divisor of a mean or the bound of an index does.
bool may_follow_shape(const Instruction& user, const Instruction& constant) {
  using enum PointwiseMode;
  constexpr std::array kModes = {ADD, SUB, MUL, DIV, MIN, MAX, CMP_EQ, CMP_NEQ, CMP_LT, CMP_LE, CMP_GT, CMP_GE};
  const double value = constant.constant.as_double();
  return std::ranges::count(kModes, user.pointwise) > 0 && value != 0 && value != 1;
}

}  // namespace

std::string Counter::from(const std::string& base, int64_t step) const {
  if (count == 1) return base;
  return step == 1 ? concat(base, " + ", name) : concat(base, " + ", name, " * ", step);
}

std::string all_of(std::vector<std::string> conditions) {
  std::erase(conditions, "");
  return join(conditions, " && ");
}

std::string Signature::argument(const Instruction& access) {
  const std::string_view type = type_name(access.element_type);
  const std::string name = concat("arg", access.argument, access.opcode == HOST_SCALAR ? "" : "_ptr");
  if (access.opcode == HOST_SCALAR) {
    parameters_.try_emplace(name, type, HostScalar{access.argument, access.element_type});
  } else {
    parameters_.try_emplace(name, concat(access.opcode == LOAD ? "const " : "", type, '*'), Pointer{access.argument});
  }
  return name;
}

std::string Signature::scratch(const std::string& type, const std::string& name, int64_t byte_offset) {
  parameters_.try_emplace(name, type + '*', Pointer{.byte_offset = byte_offset});
  return name;
}

void Signature::write_kernel(Source& source, Entry& entry, const std::string& bounds, const Source& body) const {
  std::vector<std::string> declarations;
  for (const auto& [name, parameter] : parameters_) {
    declarations.push_back(concat(parameter.first, ' ', name));
    entry.parameters.push_back(parameter.second);
  }
  sizes_.declare_parameter(declarations);
  source.open_kernel(entry.name, bounds, declarations);
  source.insert(body);
  source.close();
}

Values::Values(const Work& work, const Tiling& tiling, Source& source, Signature& signature)
    : work_(work),
      tiling_(tiling),
      source_(source),
      signature_(signature),
      index_type_(has_small_indices(work.loop) ? "int" : "long long"),
      uses_extreme_(uses_extreme(work.loop)),
      is_defined_(work.loop.body.size()) {}

std::string Values::name(int idx, const Place& place) {
  if (is_literal(work_[idx])) return expression(idx, place);
  if (is_swept(idx) || rows().count == 1) return value_name(idx);
  return concat(value_name(idx), '[', place.r.value(), ']');
}

Placing Values::placing(int idx) const { return {value_name(idx), work_[idx].strides, work_[idx].offset}; }

/// Of a flattened column, only the digits that can differ from those of an earlier one are worked out again.
std::string Values::position_at(const Placing& placing, const Place& place) const {
  Sizes& sizes = signature_.sizes();
  const auto at = [&](const std::string& col) {
    return position(sizes, work_.loop, tiling_, placing, place.r.from(place.row), col);
  };
  const std::vector<Digit> along = digits(work_.loop, tiling_.col_axes, placing.strides);
  if (along.size() <= 1 || may_carry(along, tiling_, tiling_.chunk_col_size)) return at(place.c.from("col_idx"));

  const Digit& slowest = along.back();
  std::string first = at("col_idx");
  if (!sizes.are_arguments() && tiling_.teams.member_count() * tiling_.chunk_col_size % slowest.divisor == 0) {
    first = at("first_col_idx");
    if (slowest.stride != 0) first += concat(" + (col_idx - first_col_idx) / ", slowest.divisor, " * ", slowest.stride);
  }
  if (along[0].stride == 0 || place.c.count == 1) return first;
  if (along[0].stride == 1) return place.c.from(first);
  return concat(first, " + static_cast<", index_type_, ">(", place.c.name, ") * ",
                stride_text(sizes, placing, along[0]));
}

std::string Values::operand_text(const Instruction& user, int idx, const Place& place) {
  const Instruction& operand = work_[idx];
  if (!work_.is(idx, CONSTANT) || !may_follow_shape(user, operand)) return name(idx, place);
  return signature_.sizes().scalar(value_name(idx), operand.constant.converted_to(operand.type));
}

std::string Values::expression(int idx, const Place& place) {
  const Instruction& instruction = work_[idx];
  if (work_.is(idx, LOAD)) return masked(idx, place, concat("load(", address(idx, place), ')'), "0");
  if (work_.is(idx, INDEX)) return position_at(placing(idx), place);
  if (work_.is(idx, HOST_SCALAR)) return concat("widen(", signature_.argument(instruction), ')');
  std::vector<std::string> operands;
  operands.reserve(instruction.operands.size());
  for (const int operand : instruction.operands) operands.push_back(operand_text(instruction, operand, place));
  if (uses_extreme_ && work_.is(idx, APPLY) && instruction.pointwise == PointwiseMode::ADD &&
      is_float(instruction.type))
    return concat("formulas::unfused_add(", join(operands, ", "), ')');
  return pure_expression(instruction, operands);
}

std::string Values::address(int idx, const Place& place) {
  const Instruction& access = work_[idx];
  std::string off = position_at(placing(idx), place);
  if (work_.is(idx, LOAD) && !access.operands.empty()) {
    const std::string shift = name(access.operands[0], place);
    if (shift != "0") off += " + " + shift;
  }
  return concat(signature_.argument(access), ", ", off);
}

std::string Values::masked(int idx, const Place& place, const std::string& read, const std::string& zero) {
  const std::vector<int>& operands = work_[idx].operands;
  const bool always_reads = operands.empty() || work_[operands[1]].constant.bits != 0;
  return always_reads ? read : concat(name(operands[1], place), " != 0 ? ", read, " : ", zero);
}

std::string Values::store(int idx, const Place& place) {
  const fusion::AxisSet lacking = ~work_[idx].axes & ~(is_swept(idx) ? 0 : tiling_.col_axes);
  Dims weights(work_.loop.extents.size());
  for (size_t axis = 0; axis < weights.size(); ++axis) weights[axis] = fusion::has_axis(lacking, axis) ? 1 : 0;
  const std::string distance = position_at({"distance", weights}, place);
  return concat(distance == "0" ? "" : concat("if (", distance, " == 0) "), "store(", address(idx, place), ", ",
                name(work_[idx].operands[0], place), ");");
}

void Values::define(const std::vector<int>& chosen) {
  std::vector<int> missing;
  std::vector<std::string> expressions;
  for (const int idx : chosen) {
    if (is_defined_[idx] || is_swept(idx) || is_literal(work_[idx])) continue;
    if (work_.is(idx, REDUCE) || work_.is(idx, STORE)) continue;
    missing.push_back(idx);
    const bool is_vector = work_.is(idx, LOAD) && work_[idx].operands.empty() &&
                           runs_of(work_.loop, tiling_, work_[idx]).row == Run::VECTOR;
    if (is_vector) source_.line("const auto x", idx, " = load_vector<", rows().count, ">(", address(idx, {}), ");");
    expressions.push_back(is_vector ? concat('x', idx, rows().subscript()) : expression(idx, {.r = rows()}));
  }
  assign(missing, expressions);
}

void Values::define_result(int idx, const std::string& value) { assign({idx}, {value}); }

void Values::assign(const std::vector<int>& chosen, const std::vector<std::string>& expressions) {
  if (chosen.empty()) return;
  const bool is_array = rows().count > 1;
  for (const int idx : chosen) {
    is_defined_[idx] = true;
    if (is_array) source_.line(type_name(work_[idx].type), ' ', value_name(idx), rows().dimension(), ';');
  }
  rows().repeat(source_, [&] {
    for (size_t i = 0; i < chosen.size(); ++i) {
      const std::string declaration = is_array ? "" : concat("const ", type_name(work_[chosen[i]].type), ' ');
      source_.line(declaration, name(chosen[i], {.r = rows()}), " = ", expressions[i], ';');
    }
  });
}

}  // namespace opgraph::nvrtc::loops
