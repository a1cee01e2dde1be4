// A loop's reductions: how each is accumulated, and in which order they can be had.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "fusion/loop.h"

namespace opgraph::nvrtc::loops {

/// The last two are in kernels/one_pass.cuh.
enum class Method { PLAIN, EXPONENTIAL_SUM, SQUARED_DEVIATION };

/// A loop, with a method for each REDUCE. One that is not PLAIN has its method's `x` as its operand.
struct Work {
  fusion::Loop loop;
  std::vector<Method> methods;  ///< by instruction
  std::vector<int> levels;      ///< by instruction: the longest chain of reductions that it must wait for

  /// With `is_one_pass`, the sums that have a method of their own get it, and so wait for less.
  Work(fusion::Loop original, bool is_one_pass);

  const fusion::Instruction& operator[](int idx) const { return loop.body[idx]; }
  bool is(int idx, fusion::Opcode opcode) const { return loop.body[idx].opcode == opcode; }
  /// The instructions with that opcode.
  std::vector<int> all(fusion::Opcode opcode) const;

  /// The struct that implements a REDUCE, and the size of its `State`.
  std::string reduction(int idx) const;
  int64_t state_byte_size(int idx) const;

  /// What is made in passing over every index: the row reductions level by level, the other reductions, and the stores
  /// that vary along `col_axes`. All but the first are in the last sweep, after which no input is read again.
  std::vector<std::vector<int>> sweeps(fusion::AxisSet col_axes) const;
  /// The axes of the reduction, not over `col_axes`, that a STORE follows from; 0 if there is none.
  fusion::AxisSet deferred_axes(int store, fusion::AxisSet col_axes) const;
};

/// Whether the result of a reduction is combined again with values that vary along its axes.
bool spreads_a_reduction(const fusion::Loop& loop);

}  // namespace opgraph::nvrtc::loops
