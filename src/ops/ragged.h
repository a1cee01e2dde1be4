// Offsets and lengths come from data, so they are made safe in the graph, once for every engine.
#pragma once

#include "ops/expression.h"

namespace opgraph::ops {

/// Both are INT64 [B, 1, 1, 1].
struct RaggedBounds {
  Expression starts;      ///< the offset of each sequence, in elements, inside the tensor
  Expression row_counts;  ///< how many rows fit from there on
};

/// Nothing declares the size of a ragged tensor but its last offset. Where that is absent or not positive, the tensor
/// has no known end.
RaggedBounds ragged_bounds(Builder& builder, ir::ValueId tensor, int64_t batch_size);

}  // namespace opgraph::ops
