// Communication between the ranks that run a graph together.
#pragma once

#include "core/process_group.h"
#include "ir/graph.h"

namespace opgraph::ops {

/// X -> Y. "world_size"; "mode" for the reductions; "axis" for the last two. Lowering turns each into a kCollective
/// between views and casts, so that what is sent follows from the declaration alone, and from no choice of the planner.
extern const ir::Op kAllReduce, kAllGather, kReduceScatter;

/// X, AFTER? -> Y, DONE. "kind", "mode", "world_size"?. X and Y have rank 1, and once placed are packed.
/// DONE is a byte that is never written or read. As the next collective's AFTER, it makes the order of the collectives
/// a dependency like any other, which every pass and every plan keeps.
extern const ir::Op kCollective;

/// Connects each collective of a logical graph to the one before it.
void chain_collectives(ir::Graph& graph);

Collective describe_collective(const ir::Graph& graph, const ir::Node& node);

}  // namespace opgraph::ops
