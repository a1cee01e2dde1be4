// Any matmul or convolution as
//
//   result[batch, row, col] = the sum over depth of a[batch, row, depth] * b[batch, col, depth]
#pragma once

#include "engines/nvrtc/matmul/epilogue.h"

namespace opgraph::nvrtc {

/// On each axis, the element's position is `(origin + the digits' steps) / divisor`. Where that is not a whole number
/// within the dims, the element is 0.
struct Factor {
  ir::ValueId value = ir::kNone;
  FlatIndex batch;
  FlatIndex outer;  ///< the row for A, the column for B
  FlatIndex depth;
  Dims origins;
  Dims divisors;
};

struct Contraction {
  Factor a;
  Factor b;
  ResultIndices result;
};

Contraction as_contraction(const ir::Graph& piece, const ir::Node& anchor);

}  // namespace opgraph::nvrtc
