// Planning for dynamic targets: the process remembers how it has cut graphs, and cuts those of other shapes alike.
#pragma once

#include <vector>

#include "runtime/subject.h"

namespace opgraph::runtime {

/// As `Planner::rank`, and the subject's mutex must be held. On a dynamic target, a graph whose arguments are about as
/// large as those of an earlier one of its outline gets one plan without a search, and a strict one if that has a risky
/// note.
std::vector<plan::Plan> rank_plans(const Subject& subject, const plan::Policy& policy, size_t most_plans);

/// Whether a plan for one graph is a good guide for the other, which has its outline.
bool are_about_as_large(const ir::Graph& a, const ir::Graph& b);

}  // namespace opgraph::runtime
