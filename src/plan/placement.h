#pragma once

#include <vector>

#include "ir/graph.h"

namespace opgraph::plan {

/// Where a value lies: `offset` elements into the memory of `owner`, an argument or an intermediate.
struct Home {
  ir::ValueId owner = ir::kNone;
  int64_t offset = 0;
};

/// A graph in the placed form. Its views need no kernel: each shares its operand's memory or lends it its own.
struct Placement {
  ir::Graph graph;
  ir::Uses uses;
  std::vector<Home> homes;  ///< of each value but the constants
};

/// Chooses the layouts of the intermediates of a logical graph, adding a copy wherever a view cannot do without one.
Placement place(ir::Graph graph);

}  // namespace opgraph::plan
