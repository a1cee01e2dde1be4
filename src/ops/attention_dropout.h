// Which random numbers decide attention's dropout.
//
// A forward and a backward graph are planned apart, and must agree on the mask whichever engine each gets. So where
// cuDNN could run either one, opgraph's GPU kernels draw cuDNN's numbers (`cudnn_draw` in attention_scores.cuh of the
// nvrtc engine) in place of those of ops/attention.h. Everywhere else cuDNN takes no dropout.
#pragma once

#include <algorithm>

#include "core/device.h"
#include "ops/attention.h"

namespace opgraph::ops {

/// It depends only on what the two graphs share.
inline bool draws_as_cudnn(const ir::Graph& graph, const ir::Node& node, const Device& device) {
  const AttentionSizes sizes = attention_sizes(graph, node);
  return device.sm_version == 90 && is_16_bit_float(graph[node.input("Q")].type) &&
         std::max(sizes.qk_col_size, sizes.v_col_size) <= 256;
}

}  // namespace opgraph::ops
