// From operations that are linked by tensor ids to a Graph.
#pragma once

#include "graph/compat/legacy/backend.h"
#include "graph/graph.h"

namespace opgraph::legacy {

struct Translation {
  Graph graph;
  /// By uid, the tensor id whose buffer an argument takes. Several may take one: the output that beta reads, say.
  Integers ids;
};

/// The graph is validated.
Translation translate(const GraphDescriptor& descriptor);
/// Fails unless the operation would be valid in a graph that made its virtual operands.
void check_alone(const OperationDescriptor& operation);

}  // namespace opgraph::legacy
