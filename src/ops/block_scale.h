#pragma once

#include "ops/expression.h"

namespace opgraph::ops {

/// `x` times the scale of each element's block. `blocks` has a size for each axis.
Expression dequantized(const Expression& x, const Expression& scales, const Dims& blocks, const Expansion& op);

/// The axis of a dequantize node's scales that the layout F8_128x4 treats as blocked.
int64_t dequantize_blocked_axis(const ir::Graph& graph, const ir::Node& node);

}  // namespace opgraph::ops
