#pragma once

#include <vector>

#include "ir/graph.h"

namespace opgraph::api {

/// The boolean arguments of an inferred graph that the frontend packs eight to a byte; any other takes a byte. They
/// are the masks of a normalisation: tensors of its dims that pointwise nodes alone compute from the result of a
/// forward norm, or bring into the incoming gradient of a backward one.
std::vector<ir::ValueId> packed_masks(const ir::Graph& graph);

}  // namespace opgraph::api
