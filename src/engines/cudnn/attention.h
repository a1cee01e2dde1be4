// Attention of 16-bit types, forward and backward.
#pragma once

#include <vector>

#include "engines/cudnn/kernel.h"
#include "engines/cudnn/operation_graph.h"
#include "plan/engine.h"

namespace opgraph::cudnn {

/// For a piece whose first node is one of the two attention anchors.
std::vector<plan::Offer> propose_attention(const ir::Graph& piece, const plan::Target& target);

/// With `has_atomic_sums` the backward pass adds up DQ in float32 as its tiles finish. Without, it keeps every score's
/// gradient in the workspace and makes DQ from that. Unless `is_scale_positive`, it is right for any scale, but slower.
OperationGraph attention_graph(const ir::Graph& piece, bool has_atomic_sums, bool is_scale_positive);

std::shared_ptr<const plan::Kernel> attention_kernel(const ir::Graph& piece, const Choice& choice, const Device& device,
                                                     std::string_view artifact);

}  // namespace opgraph::cudnn
