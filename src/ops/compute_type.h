#pragma once

#include "ir/graph.h"

namespace opgraph::ops {

/// The float type that stands in for an arithmetic type where an op has no integer form.
DataType float_form(DataType type);
/// The type in which a declared node computes: the one that it names, or failing that one that holds its operands.
DataType resolved_compute_type(const ir::Graph& graph, const ir::Node& node);
/// The same for the logical form, in which an op that only moves elements is exact and one with no integer form uses a
/// float type.
DataType lowered_compute_type(const ir::Graph& graph, const ir::Node& node);

}  // namespace opgraph::ops
