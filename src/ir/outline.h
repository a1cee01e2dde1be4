#pragma once

#include <string>

#include "ir/graph.h"

namespace opgraph::ir {

/// Bytes that are equal for two graphs of the same ops, types and connections, whatever their names, shapes, constants
/// and numeric attributes.
std::string outline(const Graph& graph);

}  // namespace opgraph::ir
