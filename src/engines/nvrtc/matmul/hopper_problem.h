// A piece as the Hopper matmul sees it.
#pragma once

#include <optional>

#include "engines/nvrtc/matmul/addend.h"
#include "engines/nvrtc/matmul/shape.h"

namespace opgraph::nvrtc {

/// Of one step through the depth; also the rows of one warpgroup instruction.
constexpr int64_t kHopperStepSize = 64;
/// A tensor map has five axes, of which a matrix takes two.
constexpr size_t kMostBatchAxes = 3;

class HopperProblem {
  std::optional<SummedProducts> parts_;

 public:
  /// Declines what the copy engine cannot fetch or the tensor cores cannot multiply.
  HopperProblem(const ir::Graph& piece, const plan::Target& target);

  /// Of one tile, the addend's included.
  int64_t step_count() const;
  /// What the addend is multiplied by; kNone for 1.
  ir::ValueId addend_scale() const { return parts_ ? parts_->scale : ir::kNone; }

  bool is_dynamic;
  MatmulShape shape;
  Epilogue epilogue;
  /// It has the rows, columns and layouts of `shape`, and a depth of its own.
  std::optional<MatmulShape> addend;

  // What the epilogue says of itself, asked once.
  int width = epilogue.width(8);
  double fetched_byte_size = epilogue.fetched_byte_size();
  double stored_byte_size = epilogue.stored_byte_size();
  double instruction_count = epilogue.instruction_count();
};

}  // namespace opgraph::nvrtc
