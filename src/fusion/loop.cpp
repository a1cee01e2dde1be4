#include "fusion/loop.h"

#include <algorithm>
#include <utility>

namespace opgraph::fusion {
namespace {

double bytes_moved(const Loop& loop, const Instruction& instruction) {
  if (instruction.opcode != Opcode::LOAD && instruction.opcode != Opcode::STORE) return 0;
  return static_cast<double>(loop.size(instruction.axes)) * bit_size(instruction.element_type) / 8;
}

/// Whether `a` is the faster of two axes for more bytes than `b` is. A store breaks a tie.
bool is_faster(const Loop& loop, size_t a, size_t b) {
  double vote = 0;
  for (const Instruction& instruction : loop.body) {
    const Dims& strides = instruction.strides;
    if (strides.empty() || strides[a] == 0 || strides[b] == 0) continue;
    const double weight = bytes_moved(loop, instruction) * (instruction.opcode == Opcode::STORE ? 1.001 : 1);
    vote += strides[a] < strides[b] ? weight : -weight;
  }
  return vote > 0;
}

/// The axes longer than 1, slowest first. Votes need not be transitive, hence an insertion sort.
std::vector<size_t> sorted_axes(const Loop& loop) {
  std::vector<size_t> axes;
  for (size_t axis = 0; axis < loop.extents.size(); ++axis) {
    if (loop.extents[axis] == 1) continue;
    axes.insert(std::ranges::find_if(axes, [&](size_t other) { return is_faster(loop, other, axis); }), axis);
  }
  return axes;
}

bool can_merge(const Loop& loop, size_t outer, size_t inner) {
  const auto agree = [&](AxisSet axes) { return has_axis(axes, outer) == has_axis(axes, inner); };
  return agree(loop.row_axes) && std::ranges::all_of(loop.body, [&](const Instruction& instruction) {
           const Dims& strides = instruction.strides;
           return agree(instruction.axes) && agree(instruction.reduced_axes) &&
                  (strides.empty() || strides[outer] == strides[inner] * loop.extents[inner]);
         });
}

}  // namespace

int64_t Loop::size(AxisSet axes) const {
  int64_t count = 1;
  for (size_t axis = 0; axis < extents.size(); ++axis) count *= has_axis(axes, axis) ? extents[axis] : 1;
  return count;
}

Loop merge_axes(const Loop& loop) {
  Loop merged{.extents = {}, .body = loop.body};
  std::vector<size_t> kept;  // for each new axis, the fastest of the old ones in it
  for (const size_t axis : sorted_axes(loop)) {
    if (!kept.empty() && can_merge(loop, kept.back(), axis)) {
      kept.back() = axis;
      merged.extents.back() *= loop.extents[axis];
    } else {
      kept.push_back(axis);
      merged.extents.push_back(loop.extents[axis]);
    }
  }
  if (kept.empty()) merged.extents = {1};

  const auto renumber = [&](AxisSet axes) {
    AxisSet result = 0;
    for (size_t axis = 0; axis < kept.size(); ++axis) result |= has_axis(axes, kept[axis]) ? 1U << axis : 0;
    return result;
  };
  merged.row_axes = renumber(loop.row_axes);
  for (Instruction& instruction : merged.body) {
    instruction.axes = renumber(instruction.axes);
    instruction.reduced_axes = renumber(instruction.reduced_axes);
    if (instruction.strides.empty()) continue;
    Dims strides(merged.extents.size(), 0);
    for (size_t axis = 0; axis < kept.size(); ++axis) strides[axis] = instruction.strides[kept[axis]];
    instruction.strides = std::move(strides);
  }
  return merged;
}

double traffic(const Loop& loop) {
  double bytes = 0;
  for (const Instruction& instruction : loop.body) bytes += bytes_moved(loop, instruction);
  return bytes;
}

}  // namespace opgraph::fusion
