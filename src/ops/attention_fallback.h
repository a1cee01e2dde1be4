// The attention anchors as matmuls and loops over whole score matrices, for when no engine takes them.
#pragma once

#include "ops/builder.h"

namespace opgraph::ops {

/// Both decline a node with a ragged tensor.
void decompose_attention(Builder& builder, const ir::Node& node);
void decompose_attention_backward(Builder& builder, const ir::Node& node);

}  // namespace opgraph::ops
