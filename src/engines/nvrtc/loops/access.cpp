#include "engines/nvrtc/loops/access.h"

#include <algorithm>
#include <bit>

#include "core/text.h"

namespace opgraph::nvrtc::loops {
namespace {

using fusion::AxisSet;
using fusion::Instruction;
using fusion::Loop;

constexpr int64_t kVectorByteSize = 16;

/// As "axis_0_2".
std::string axes_name(AxisSet axes) {
  std::string name = "axis";
  for (; axes != 0; axes &= axes - 1) name += concat('_', std::countr_zero(axes));
  return name;
}

void add_terms(std::vector<std::string>& terms, Sizes& sizes, const Placing& placing, const std::vector<Digit>& digits,
               const std::string& index) {
  const bool is_sum = index.find(' ') != std::string::npos;
  AxisSet faster_axes = 0;
  for (const Digit& digit : digits) faster_axes |= digit.axes;
  for (size_t i = digits.size(); i-- > 0;) {
    const Digit& digit = digits[i];
    faster_axes &= ~digit.axes;
    if (digit.stride == 0) continue;
    std::string steps;
    if (digit.divisor > 1) steps += " / " + sizes.divisor(axes_name(faster_axes) + "_divisor", digit.divisor);
    if (i + 1 < digits.size()) steps += " % " + sizes.divisor(axes_name(digit.axes) + "_divisor", digit.extent);
    if (digit.stride != 1) steps += " * " + stride_text(sizes, placing, digit);
    terms.push_back(is_sum && !steps.empty() ? concat('(', index, ')', steps) : index + steps);
  }
}

/// Whether an integer instruction is known to give a multiple of `factor`.
bool is_multiple(const Loop& loop, int idx, int64_t factor) {
  const Instruction& instruction = loop.body[idx];
  if (instruction.opcode == fusion::Opcode::CONSTANT) return instruction.constant.as_integer() % factor == 0;
  return instruction.pointwise == PointwiseMode::MUL &&
         std::ranges::any_of(instruction.operands, [&](int operand) { return is_multiple(loop, operand, factor); });
}

/// Whether the first element of every chunk is aligned for a vector of `size` elements along `axes`.
bool is_aligned(const Loop& loop, const Tiling& tiling, const Instruction& access, AxisSet axes, int64_t size) {
  const int64_t bits = size * bit_size(access.element_type);
  if (bits < 8 || access.alignment < std::min(bits / 8, kVectorByteSize)) return false;
  const bool is_indirect = access.opcode == fusion::Opcode::LOAD && !access.operands.empty();
  if (is_indirect && !is_multiple(loop, access.operands[0], size)) return false;

  // With edges, what counts is the distance from the access that the chunks follow.
  Dims strides = access.strides;
  int64_t offset = access.offset;
  if (tiling.has_edges()) {
    const Instruction& followed = loop.body[tiling.aligned_access];
    offset -= followed.offset;
    for (size_t axis = 0; axis < strides.size(); ++axis) strides[axis] -= followed.strides[axis];
  }
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    if (!fusion::has_axis(axes, axis) && strides[axis] % size != 0) return false;
  }
  const std::vector<Digit> along = digits(loop, axes, access.strides);
  return offset % size == 0 &&
         std::all_of(along.begin() + 1, along.end(), [&](const Digit& digit) { return digit.stride % size == 0; });
}

Run run_along(const Loop& loop, const Tiling& tiling, const Instruction& access, AxisSet axes, int64_t size) {
  const bool is_store = access.opcode == fusion::Opcode::STORE;
  if (size == 1 || (access.axes & axes) == 0) return Run::SAME;
  if (is_store && access.axes != loop.all_axes()) return Run::SCATTERED;
  const auto varies = [&](int operand) { return (loop.body[operand].axes & axes) != 0; };
  if (!is_store && std::ranges::any_of(access.operands, varies)) return Run::SCATTERED;

  const std::vector<Digit> along = digits(loop, axes, access.strides);
  if (may_carry(along, tiling, size)) return Run::SCATTERED;
  if (along[0].stride == 0) return Run::SAME;
  return along[0].stride == 1 && is_aligned(loop, tiling, access, axes, size) ? Run::VECTOR : Run::SCATTERED;
}

}  // namespace

std::vector<Digit> digits(const Loop& loop, AxisSet axes, const Dims& strides) {
  std::vector<Digit> result;
  int64_t divisor = 1;
  for (size_t axis = loop.extents.size(); axis-- > 0;) {
    if (!fusion::has_axis(axes, axis)) continue;
    if (!result.empty() && result.back().stride * result.back().extent == strides[axis]) {
      result.back().extent *= loop.extents[axis];
      result.back().axes |= AxisSet{1} << axis;
    } else {
      result.push_back({divisor, loop.extents[axis], strides[axis], AxisSet{1} << axis});
    }
    divisor *= loop.extents[axis];
  }
  return result;
}

bool may_carry(const std::vector<Digit>& along, const Tiling& tiling, int64_t size) {
  return along.size() > 1 && (tiling.has_edges() || along[0].extent % size != 0);
}

std::string size_text(Sizes& sizes, const Loop& loop, AxisSet axes) {
  return axes == 0 ? "1" : sizes.integer(axes_name(axes) + "_size", loop.size(axes));
}

std::string stride_text(Sizes& sizes, const Placing& placing, const Digit& digit) {
  return sizes.step(concat(placing.name, '_', axes_name(digit.axes), "_stride"), digit.stride);
}

std::string position(Sizes& sizes, const Loop& loop, const Tiling& tiling, const Placing& placing,
                     const std::string& row, const std::string& col) {
  std::vector<std::string> terms;
  add_terms(terms, sizes, placing, digits(loop, tiling.row_axes(loop), placing.strides), row);
  add_terms(terms, sizes, placing, digits(loop, tiling.col_axes, placing.strides), col);
  if (placing.offset != 0 || terms.empty()) terms.push_back(sizes.step(placing.name + "_off", placing.offset));
  return join(terms, " + ");
}

Runs runs_of(const Loop& loop, const Tiling& tiling, const Instruction& access) {
  Runs runs = {run_along(loop, tiling, access, tiling.row_axes(loop), tiling.chunk_row_size),
               run_along(loop, tiling, access, tiling.col_axes, tiling.chunk_col_size)};
  if (runs.row == Run::VECTOR && runs.col == Run::VECTOR) runs.row = Run::SCATTERED;
  return runs;
}

bool is_passing_operand(const Loop& loop, const Tiling& tiling, const Instruction& instruction) {
  return instruction.opcode == fusion::Opcode::LOAD && !is_heavy(loop, instruction) &&
         (instruction.axes & tiling.col_axes) == tiling.col_axes && (instruction.axes & tiling.row_axes(loop)) != 0;
}

bool is_staged(const Loop& loop, const Tiling& tiling, const Instruction& instruction) {
  const bool is_load = instruction.opcode == fusion::Opcode::LOAD && instruction.operands.empty();
  if (tiling.staging == Staging::NONE || (!is_load && instruction.opcode != fusion::Opcode::STORE)) return false;
  if (instruction.axes != loop.all_axes() || bit_size(instruction.element_type) < 8) return false;
  const std::vector<Digit> rows = digits(loop, tiling.row_axes(loop), instruction.strides);
  if (tiling.staging == Staging::TRANSPOSED) return is_load && rows[0].stride == 1;
  const std::vector<Digit> cols = digits(loop, tiling.col_axes, instruction.strides);
  return cols.size() == 1 && cols[0].stride == 1 && rows.size() == 1 && rows[0].stride == cols[0].extent &&
         instruction.offset == 0 && instruction.alignment >= kVectorByteSize &&
         std::ranges::count(loop.body, instruction.argument, &Instruction::argument) == 1;
}

int64_t loaded_byte_size(const Loop& loop, const Tiling& tiling) {
  const int64_t count =
      tiling.tile_row_size() * std::min(tiling.step_col_size() / tiling.split_count, tiling.col_count(loop));
  int64_t bytes = 0;
  for (const Instruction& load : loop.body) {
    if (load.opcode == fusion::Opcode::LOAD && is_heavy(loop, load)) bytes += byte_size(load.element_type, count);
  }
  return bytes;
}

bool is_heavy(const Loop& loop, const Instruction& instruction) {
  const bool is_access = instruction.opcode == fusion::Opcode::LOAD || instruction.opcode == fusion::Opcode::STORE;
  return is_access && loop.size(loop.all_axes() & ~instruction.axes) < 8;
}

}  // namespace opgraph::nvrtc::loops
