// A sum of two products, `A B + scale * (A' B')`, as in a low-rank adapter or a recurrent cell. One set of sums can
// take both: it takes the addend first, is scaled, and goes on with the other product.
#pragma once

#include <optional>

#include "ir/graph.h"

namespace opgraph::nvrtc {

/// Both graphs keep the piece's values, and so its arguments.
struct SummedProducts {
  ir::Graph main;    ///< the piece, with one matmul in place of the sum
  ir::Graph addend;  ///< the other matmul alone
  ir::ValueId scale = ir::kNone;
};

/// Nothing unless the piece has two matmuls whose results meet in a sum, and serve nothing else.
std::optional<SummedProducts> split_off_addend(const ir::Graph& piece);

}  // namespace opgraph::nvrtc
