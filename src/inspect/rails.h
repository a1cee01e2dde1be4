#pragma once

#include <vector>

#include "inspect/diagram.h"

namespace opgraph::inspect {

/// Parallel lanes beside a diagram's rows. A result keeps one from the node that makes it to the last that reads it.
struct Rails {
  std::vector<int> node_lanes;
  std::vector<int> value_lanes;  ///< ir::kNone for a value that no node hands to another
  int lane_count = 0;
};

/// A node takes the leftmost lane that is free once its operands have arrived, and its first result goes on from there.
Rails lay_rails(const Diagram& diagram, const ir::Uses& uses);

}  // namespace opgraph::inspect
