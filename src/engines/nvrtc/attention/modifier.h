#pragma once

#include "engines/nvrtc/attention/problem.h"

namespace opgraph::nvrtc::attention {

/// Writes the Problem's functions `modify_score` and `modify_gradient`, from the node's subgraph.
void write_modifiers(Source& source, const Problem& problem);

}  // namespace opgraph::nvrtc::attention
