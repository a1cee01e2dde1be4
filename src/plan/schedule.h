#pragma once

#include <vector>

#include "plan/placement.h"

namespace opgraph::plan {

/// The nodes of one kernel, ascending.
using NodeSet = std::vector<ir::NodeId>;

/// Whether small loops that have nothing in common but their extents become one, to spare launches.
enum class SmallLoops : bool { APART, JOINED };

/// The kernels of a graph in an order in which they can run: the given pieces, which must hold every anchor and form no
/// cycle, and the remaining loop ops in as few loops as a greedy search finds.
std::vector<NodeSet> schedule(const Placement& placement, const std::vector<NodeSet>& pieces, SmallLoops small_loops);

}  // namespace opgraph::plan
