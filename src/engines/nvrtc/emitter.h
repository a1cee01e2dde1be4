// Prints the instructions of a fusion::Loop as CUDA source, which must include "common.cuh".
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "engines/nvrtc/source.h"
#include "fusion/loop.h"

namespace opgraph::nvrtc {

/// The variable that holds the result of instruction `idx`: "v7".
std::string value_name(int idx);

/// Whether an instruction is a function of its operands alone: CONSTANT, CONVERT, APPLY or RANDOM.
bool is_pure(const fusion::Instruction& instruction);

/// The value of a pure instruction, given an expression for each operand.
std::string pure_expression(const fusion::Instruction& instruction, const std::vector<std::string>& operands);

/// How a kernel spells the instructions that depend on where it is and on how it reaches memory.
/// Each function is given the instruction's position in the body.
struct Spelling {
  /// An expression for a LOAD, HOST_SCALAR or INDEX. The operands of an indirect LOAD are in their `value_name`.
  std::function<std::string(int idx)> read;
  /// A statement, with its semicolon, that hands `value` to a STORE or REDUCE; or nothing.
  std::function<std::string(int idx, const std::string& value)> write;
};

/// Prints the chosen instructions for one index of the loop, as `const float v7 = v5 * v6;` and so on. A REDUCE defines
/// no variable: before printing what follows from it, the caller defines its `value_name`.
void emit_instructions(Source& source, const fusion::Loop& loop, const std::vector<int>& chosen,
                       const Spelling& spelling);

/// The instructions that `roots` are computed from, themselves included, in ascending order. The operands of a REDUCE
/// are followed only if it is a root.
std::vector<int> dependencies(const fusion::Loop& loop, const std::vector<int>& roots);

/// The struct of kernels/reduce.cuh for a REDUCE: "Sum<float>".
std::string reduction_name(const fusion::Instruction& reduce);

}  // namespace opgraph::nvrtc
