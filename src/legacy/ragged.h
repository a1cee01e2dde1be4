// Ragged tensors on any operation, as programs that spell attention out in matmuls have them.
//
// Only attention addresses packed rows, so each is copied to or from a dense tensor by an attention in which a query
// sees its own key alone. A batch has the rows that fit between its offset and the next.
#pragma once

#include "graph/graph.h"

namespace opgraph::legacy {

/// The dense form of an input, with zeros for the rows that a batch lacks.
TensorPtr unpack_ragged(Graph& graph, const TensorPtr& packed);
/// Adds the output `packed`, to which those rows of `dense` are written that each batch has.
void pack_ragged(Graph& graph, const TensorPtr& dense, Tensor packed);

}  // namespace opgraph::legacy
