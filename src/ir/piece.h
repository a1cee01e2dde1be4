#pragma once

#include <span>
#include <string>
#include <vector>

#include "ir/graph.h"

namespace opgraph::ir {

/// Some nodes of a graph as a graph of their own: what an engine is asked to run.
///
/// Its arguments are the values that it reads from outside, then those that it makes and that are needed outside.
/// They are the piece's first values: argument i has id i and uid i. Constants and its own intermediates follow.
struct Piece {
  Graph graph;
  std::vector<ValueId> origins;  ///< for each argument, the value that it stands for in the whole graph
  size_t input_count = 0;
};

/// `nodes` must be ascending.
Piece cut(const Graph& graph, const Uses& uses, std::span<const NodeId> nodes);

/// Bytes that are equal for two logical or placed graphs exactly when they differ in nothing but names.
std::string fingerprint(const Graph& graph);
/// The same for a node's op, compute type, attributes and subgraph, without its ports.
std::string fingerprint(const Node& node);

}  // namespace opgraph::ir
