// The frontend's attention forms, which decompose into the anchors of ops/attention.h.
//
// In the declared form, a node's subgraph has DEVICE values with the uids of ModifierUid, and may hold constants.
// Inference gives the score, the gradient and the captures their dims and types, so they may be left blank. The two
// results are made by nodes of the subgraph.
#pragma once

#include "ir/graph.h"

namespace opgraph::ops {

/// [B, Hq, Sq, Skv], of an inferred node.
Dims score_dims(const ir::Graph& graph, const ir::Node& node);

}  // namespace opgraph::ops
