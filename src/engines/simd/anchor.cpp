#include "engines/simd/anchor.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <utility>

#include "core/error.h"
#include "fusion/shape.h"
#include "ops/ops.h"

namespace opgraph::simd {
namespace {

using fusion::Instruction;
using fusion::Opcode;

/// The argument behind an operand. The casts on the way are marked in `is_taken`.
const ir::Value& source_of(const ir::Graph& piece, ir::ValueId id, std::vector<bool>& is_taken) {
  const ir::Value& value = piece[id];
  const auto producer = std::ranges::find(piece.nodes, id, [](const ir::Node& node) { return node.outputs[0]; });
  if (producer == piece.nodes.end()) {
    decline_unless(value.storage == ir::Storage::DEVICE, piece.label(id), " is not in memory");
    return value;
  }
  const bool is_exact_cast = ops::is_pointwise(*producer, PointwiseMode::IDENTITY) && value.is_virtual() &&
                             piece[producer->inputs[0]].dims == value.dims &&
                             holds_exactly(value.type, piece[producer->inputs[0]].type);
  decline_unless(is_exact_cast, producer->label(), " comes before the product, where only an exact cast can");
  is_taken[producer - piece.nodes.begin()] = true;
  return source_of(piece, producer->inputs[0], is_taken);
}

/// The distance between the rows of a block, taken along all axes but the last, if it is always the same.
std::optional<int64_t> even_row_stride(const Dims& block, const Dims& strides) {
  int64_t row_stride = 0;
  int64_t row_size = 1;
  for (size_t axis = block.size() - 1; axis-- > 0; row_size *= block[axis]) {
    if (block[axis] == 1) continue;
    if (row_size == 1) row_stride = strides[axis];
    if (strides[axis] != row_size * row_stride) return std::nullopt;
  }
  return row_stride;
}

}  // namespace

Anchor dissect(const ir::Graph& piece, const ir::Node& node) {
  std::vector<bool> is_taken(piece.nodes.size());
  Anchor anchor = {
      .node = &node,
      .type = arithmetic_type(node.compute_type),
      .operands = {&source_of(piece, node.inputs[0], is_taken), &source_of(piece, node.inputs[1], is_taken)}};

  const Dims& dims = piece[node.outputs[0]].dims;
  ir::Graph tail = {.values = piece.values};
  const ir::ValueId sums = tail.add({.type = anchor.type,
                                     .dims = dims,
                                     .strides = row_major_strides(dims),
                                     .storage = ir::Storage::DEVICE,
                                     .uid = kSumsArgument});
  ir::Node& rounding = tail.nodes.emplace_back(ops::kPointwise);
  rounding.set("mode", PointwiseMode::IDENTITY).set_input("IN_0", sums).set_output("OUT_0", node.outputs[0]);
  rounding.compute_type = anchor.type;
  for (size_t i = 0; i < piece.nodes.size(); ++i) {
    const ir::Node& other = piece.nodes[i];
    if (&other == &node || is_taken[i]) continue;
    decline_unless(other.is(ir::OpClass::LOOP), other.label(), " would be a second product");
    decline_unless(!other.is(ops::kReduction), other.label(), " is a reduction, which an epilogue cannot hold");
    tail.nodes.push_back(other);
  }

  anchor.epilogue = fusion::make_loop(tail);
  const auto fits = [&](const Instruction& step) {
    return step.opcode != Opcode::STORE || step.axes == fusion::long_axes(dims);
  };
  decline_unless(anchor.epilogue.extents == dims && std::ranges::all_of(anchor.epilogue.body, fits),
                 "an output does not have the dims of the product, ", dims);
  return anchor;
}

fusion::Loop restated(const fusion::Loop& loop, const std::vector<SubAxis>& sub_axes) {
  fusion::Loop result = {.extents = {}, .body = loop.body};
  for (const SubAxis& sub_axis : sub_axes) result.extents.push_back(sub_axis.size);
  for (Instruction& instruction : result.body) {
    const fusion::AxisSet old_axes = std::exchange(instruction.axes, 0);
    const Dims old_strides = std::exchange(instruction.strides, {});
    for (size_t i = 0; i < sub_axes.size(); ++i) {
      const auto [axis, size, step, begin] = sub_axes[i];
      if (size > 1 && fusion::has_axis(old_axes, axis)) instruction.axes |= 1U << i;
      if (old_strides.empty()) continue;
      instruction.strides.push_back(size > 1 ? old_strides[axis] * step : 0);
      instruction.offset += old_strides[axis] * begin;
    }
  }
  return result;
}

Epilogue::Epilogue(fusion::Loop loop, DataType type, const Dims& block, int64_t col_capacity, Arena& thread_arena,
                   Fetching fetching) {
  Dims capacity = block;
  capacity.back() = col_capacity;
  sums_strides_ = row_major_strides(capacity);
  for (const Instruction& instruction : loop.body) {
    if (instruction.argument < 0 || instruction.argument == kSumsArgument) continue;
    argument_count_ = std::max(argument_count_, instruction.argument + 1);
    const bool is_plain =
        instruction.opcode == Opcode::STORE || (instruction.opcode == Opcode::LOAD && instruction.operands.empty());
    if (const auto row_stride = is_plain ? even_row_stride(block, instruction.strides) : std::nullopt)
      streams_.push_back(
          {{instruction.argument, instruction.element_type, instruction.strides, instruction.offset}, *row_stride});
  }
  for (Instruction& instruction : loop.body) {
    if (instruction.argument != kSumsArgument) continue;
    instruction.argument = argument_count_;
    instruction.offset = 0;
    instruction.strides = sums_strides_;
  }
  pass_ = make_pass(loop, stores_of(loop), block, {argument_count_});
  if (fetching == Fetching::OWN) add_prefetches(pass_, block);
  sums_byte_off_ = thread_arena.add(byte_size(type, volume(capacity)));
  table_byte_off_ = thread_arena.add_table(argument_count_ + 1);
  frame_byte_off_ = thread_arena.add(pass_.frame_byte_size());
}

void Epilogue::forecast(const Box& tile, Arguments arguments, Forecaster& forecaster) const {
  const size_t col_axis = sums_strides_.size() - 1;
  const Shape shape = {std::reduce(tile.size.begin(), &tile.size[col_axis], int64_t{1}, std::multiplies()),
                       tile.size[col_axis]};
  for (const Stream& stream : streams_) {
    const int64_t offset = stream.offset + dot(tile.begin, stream.strides);
    forecaster.add({stream.type, arguments[stream.argument], offset, stream.row_stride, stream.strides.back()}, shape);
  }
}

void Epilogue::run(const Box& tile, Arguments arguments, const Task& task) const {
  void** table = at<void*>(task.scratch, table_byte_off_);
  *std::copy_n(arguments.begin(), argument_count_, table) = sums(task);
  pass_.run(tile, table, task.scratch + frame_byte_off_);
}

}  // namespace opgraph::simd
