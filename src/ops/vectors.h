// Vectorised arguments, such as the int8 layout NCHW4. Their dims and strides count vectors, whose lanes are adjacent
// in memory and run along one axis.
#pragma once

#include "ir/description.h"

namespace opgraph::ops {

bool is_vectorised(const ir::Value& value);
bool has_vectors(const ir::Graph& graph);

struct PlainDescription {
  ir::Description description;
  ir::NodeId first_node = 0;  ///< where the original nodes begin
};

/// Each vectorised argument becomes a virtual value, and a reshape of a new argument that has an axis for the lanes.
/// Values keep their ids.
PlainDescription without_vectors(ir::Description description);

}  // namespace opgraph::ops
