#pragma once

#include <string_view>

#include "engines/nvrtc/matmul/hopper_tiling.h"

namespace opgraph::nvrtc {

/// How the copy engine fetches one operand of the Hopper matmul.
struct OperandCopy {
  const MatmulShape& shape;
  const Matrix& matrix;
  int64_t outer_size;
  int64_t box_size;   ///< lines in one copy
  int64_t width = 0;  ///< unless 0, the lines are shuffled for an epilogue of this width

  static OperandCopy of_a(const MatmulShape& shape, const HopperTiling& tiling);
  static OperandCopy of_b(const MatmulShape& shape, const Matrix& b, const HopperTiling& tiling);

  TensorMap tensor_map() const;
  /// Writes a function from the batch, the first line and the depth of a box to its place in the tensor map.
  void emit_coordinates(ProductSource& source, std::string_view name) const;
};

}  // namespace opgraph::nvrtc
