#pragma once

#include <span>
#include <string>
#include <vector>

#include "ir/graph.h"

namespace opgraph::ir {

/// What some nodes of a graph read from outside, then what they make that is needed outside.
struct Boundary {
  std::vector<ValueId> origins;  ///< in the whole graph
  size_t input_count = 0;
};

/// Some nodes of a graph as a graph of their own: what an engine is asked to run.
///
/// Its arguments stand for its boundary, and are its first values: argument i has id i and uid i. Constants and its own
/// intermediates follow.
struct Piece : Boundary {
  Graph graph;
};

// `nodes` must be ascending.
Boundary boundary_of(const Graph& graph, const Uses& uses, std::span<const NodeId> nodes);
Piece cut(const Graph& graph, const Uses& uses, std::span<const NodeId> nodes);

/// Bytes that are equal for two logical or placed graphs exactly when they differ in nothing but names.
std::string fingerprint(const Graph& graph);
/// The same for a node's op, compute type, attributes and subgraph, without its ports.
std::string fingerprint(const Node& node);

}  // namespace opgraph::ir
