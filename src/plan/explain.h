#pragma once

#include <string>
#include <string_view>

#include "plan/planner.h"

namespace opgraph::plan {

/// A pointwise node or a reduction goes by its mode, and a collective by its kind.
std::string operation_name(const ir::Node& node);
/// Whether the user chose the name of a node or a tensor. The interface calls a node "7", and its result "7::C".
bool is_chosen_name(std::string_view name);
/// As `"norm": reduce_avg, sub, mul; "proj": matmul; add`. The nodes that a decomposition made share their name, which
/// is given once.
std::string list_nodes(const ir::Graph& graph, const NodeSet& nodes);

/// A few lines for each kernel: its engine and time, its nodes, and what each other engine offered or why it declined.
std::string explain(const Plan& plan, Market& market);

}  // namespace opgraph::plan
