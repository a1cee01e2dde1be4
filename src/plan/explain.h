#pragma once

#include <string>

#include "plan/planner.h"

namespace opgraph::plan {

/// A few lines for each kernel: its engine and time, its nodes, and what each other engine offered or why it declined.
std::string explain(const Plan& plan, Market& market);

}  // namespace opgraph::plan
