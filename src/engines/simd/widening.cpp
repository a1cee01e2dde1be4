#include "engines/simd/widening.h"

#include <utility>
#include <vector>

namespace opgraph::simd {
namespace {

using fusion::AxisSet;
using fusion::Instruction;
using fusion::Opcode;

constexpr int64_t kMostShortSize = 64;
/// With fewer pixels, the second reduction would be much of the work.
constexpr int64_t kLeastPixelCount = 64;

}  // namespace

fusion::Loop widen_short_rows(fusion::Loop loop) {
  if (loop.extents.size() < 3 || loop.extents.back() > kMostShortSize) return loop;
  const AxisSet channels = AxisSet{1} << (loop.extents.size() - 1);
  const AxisSet groups = channels >> 1;
  const AxisSet pixels = loop.row_axes & ~channels;
  if ((loop.row_axes & (channels | groups)) != channels || loop.size(pixels) < kLeastPixelCount) return loop;

  fusion::Loop wide = {.extents = loop.extents};
  const auto emit = [&](Instruction instruction) {
    wide.body.push_back(std::move(instruction));
    return static_cast<int>(wide.body.size()) - 1;
  };
  std::vector<int> new_ids;
  for (Instruction& instruction : loop.body) {
    for (int& operand : instruction.operands) {
      operand = new_ids[operand];
      const AxisSet axes = wide.body[operand].axes;
      if (instruction.opcode != Opcode::APPLY || instruction.axes != loop.all_axes()) continue;
      if ((axes & (pixels | groups | channels)) != groups) continue;
      operand = emit({.opcode = Opcode::APPLY,
                      .type = instruction.type,
                      .operands = {operand},
                      .axes = axes | channels,
                      .pointwise = PointwiseMode::IDENTITY});
    }
    if (instruction.opcode == Opcode::REDUCE && instruction.reduced_axes == loop.row_axes) {
      Instruction over_pixels = instruction;
      over_pixels.axes |= channels;
      over_pixels.reduced_axes = pixels;
      instruction.operands = {emit(std::move(over_pixels))};
      instruction.reduced_axes = channels;
    }
    new_ids.push_back(emit(std::move(instruction)));
  }
  return wide;
}

}  // namespace opgraph::simd
