#pragma once

#include <optional>
#include <span>

#include "fusion/loop.h"

namespace opgraph::fusion {

/// The iteration space that some nodes share.
struct Shape {
  Dims extents;
  AxisSet row_axes = 0;
};

/// The axes on which `dims` exceeds 1.
AxisSet long_axes(const Dims& dims);

/// Nothing unless the nodes, ascending, make one Loop. It looks at direct edges only: whether a path leaves the nodes
/// and comes back is the caller's business.
std::optional<Shape> loop_shape(const ir::Graph& graph, std::span<const ir::NodeId> nodes);

}  // namespace opgraph::fusion
