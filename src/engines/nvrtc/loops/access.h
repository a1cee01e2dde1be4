// Where a chunk's elements lie in memory, and whether they can move as vectors.
#pragma once

#include <string>
#include <vector>

#include "engines/nvrtc/loops/tiling.h"
#include "engines/nvrtc/sizes.h"

namespace opgraph::nvrtc::loops {

/// One digit of a flattened index, and the stride that it is multiplied by.
struct Digit {
  int64_t divisor;
  int64_t extent;
  int64_t stride;
  fusion::AxisSet axes = 0;
};

/// The digits of the flattened index along `axes`, the fastest first, and as few as `strides` allow.
std::vector<Digit> digits(const fusion::Loop& loop, fusion::AxisSet axes, const Dims& strides);

/// Whether a side of a chunk, of `size` elements, may cross into another value of any but the fastest digit.
bool may_carry(const std::vector<Digit>& along, const Tiling& tiling, int64_t size);

/// An expression for the number of indices along `axes`.
std::string size_text(Sizes& sizes, const fusion::Loop& loop, fusion::AxisSet axes);

/// `offset + dot(index, strides)`. Where these are arguments of the kernel, their names begin with `name`.
struct Placing {
  std::string name;
  Dims strides;
  int64_t offset = 0;
};

/// An expression for it, given expressions for the row and the column.
std::string position(Sizes& sizes, const fusion::Loop& loop, const Tiling& tiling, const Placing& placing,
                     const std::string& row, const std::string& col);
/// An expression for the stride of one of its digits.
std::string stride_text(Sizes& sizes, const Placing& placing, const Digit& digit);

/// How an access changes along one side of a chunk.
enum class Run {
  SAME,       ///< one element serves the whole side
  VECTOR,     ///< the elements are contiguous and aligned
  SCATTERED,  ///< each element needs an access of its own
};

/// At most one side is a VECTOR.
struct Runs {
  Run row = Run::SAME;
  Run col = Run::SAME;
};

/// For a LOAD or STORE. The operands of an indirect LOAD must not vary along the columns.
Runs runs_of(const fusion::Loop& loop, const Tiling& tiling, const fusion::Instruction& access);

/// Whether the instruction is a light LOAD that varies both ways. Unlike one that all rows share, it is seldom cached.
bool is_passing_operand(const fusion::Loop& loop, const Tiling& tiling, const fusion::Instruction& instruction);

/// Whether the tiling's `staging` applies to the instruction.
bool is_staged(const fusion::Loop& loop, const Tiling& tiling, const fusion::Instruction& instruction);

/// The bytes of heavy loads that a block has in flight.
int64_t loaded_byte_size(const fusion::Loop& loop, const Tiling& tiling);

/// Whether the instruction is a LOAD or STORE of at least an eighth of the loop's indices.
bool is_heavy(const fusion::Loop& loop, const fusion::Instruction& instruction);

}  // namespace opgraph::nvrtc::loops
