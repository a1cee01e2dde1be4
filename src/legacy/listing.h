#pragma once

#include "graph/compat/legacy/backend.h"
#include "graph/graph.h"

namespace opgraph::runtime {
class Executable;
}

namespace opgraph::legacy {

/// No plan is added once a config refers to it, so any number of threads may build and run those that it has.
struct Listing {
  Graph graph;
  Integers argument_ids;  ///< in the order of `graph.arguments()`
};

PlanChoice choose(const std::shared_ptr<Listing>& listing, int64_t index);
/// Fails unless the plan has been built.
const runtime::Executable& executable_of(const PlanChoice& choice);

}  // namespace opgraph::legacy
