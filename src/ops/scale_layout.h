// The F8_128x4 layout of block scales, as views of a flat argument.
//
// With k the blocked axis and m the other axis of each matrix, a tile of 128 m by 4 k is stored as [32][4][4]: by
// m % 32, then m / 32, then k. The matrix is padded to whole tiles, which follow each other in row-major order.
#pragma once

#include "ops/expression.h"

namespace opgraph::ops {

struct ScaleLayout {
  Dims dims;  ///< as declared
  int64_t blocked_axis = 0;
  /// Whether the tiles along m come outside the batch, as for attention's blocks along the sequence.
  bool has_outer_tiles = false;

  /// The elements of the buffer, padding included.
  int64_t element_count() const;
  /// From the buffer to `dims`.
  Expression unpack(const Expression& flat) const;
  Expression pack(const Expression& scales) const;
};

}  // namespace opgraph::ops
