#pragma once

#include <string>

#include "plan/planner.h"

namespace opgraph::plan {

/// A pointwise node or a reduction goes by its mode.
std::string operation_name(const ir::Node& node);
/// The nodes that a decomposition made share their name, which is given once: `"norm": reduce_avg, sub, mul`.
std::string list_nodes(const ir::Graph& graph, const NodeSet& nodes);

/// A few lines for each kernel: its engine and time, its nodes, and what each other engine offered or why it declined.
std::string explain(const Plan& plan, Market& market);

}  // namespace opgraph::plan
