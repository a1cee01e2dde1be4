// How long one core takes over the instructions of a loop.
#include "engines/simd/pass.h"

namespace opgraph::simd {
namespace {

using fusion::Instruction;
using fusion::Opcode;

/// In nanoseconds.
double time_per_element(const Instruction& instruction) {
  constexpr double kPlain = 0.04;
  const bool is_narrow = instruction.element_type != instruction.type;
  switch (instruction.opcode) {
    case Opcode::APPLY:
      return is_light(instruction.pointwise) || !is_float(instruction.type) ? kPlain : 0.2;
    case Opcode::RANDOM:
      return 3;
    case Opcode::LOAD:
    case Opcode::STORE:
      if (instruction.opcode == Opcode::LOAD && !instruction.operands.empty()) return 0.7;
      return is_narrow ? 2 * kPlain : kPlain;
    default:
      return kPlain;
  }
}

}  // namespace

double arithmetic_time(const fusion::Loop& loop) {
  double time = 0;
  for (const Instruction& instruction : loop.body) {
    time += time_per_element(instruction) * static_cast<double>(loop.size(domain_of(instruction)));
  }
  return time / 1000;
}

}  // namespace opgraph::simd
