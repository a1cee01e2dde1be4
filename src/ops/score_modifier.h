#pragma once

#include "ops/inference.h"

namespace opgraph::ops {

/// Checks and infers the subgraph of an attention node, if it has one.
void infer_modifier(Inference& in, const Dims& score);

}  // namespace opgraph::ops
