// Each op, computed straight from its definition.
#pragma once

#include "engines/reference/tensor.h"

namespace opgraph::reference {

/// `origin` is added to the indices that GEN_INDEX gives, where the frame holds only a part of the values.
void run_pointwise(const ir::Node& node, const Frame& frame, const Dims& origin = {});
void run_reduction(const ir::Node& node, const Frame& frame);

void run_gather(const ir::Node& node, const Frame& frame);
void run_scatter(const ir::Node& node, const Frame& frame);
void run_pad(const ir::Node& node, const Frame& frame);
void run_random(const ir::Node& node, const Frame& frame);

void run_matmul(const ir::Node& node, const Frame& frame);
void run_convolution(const ir::Node& node, const Frame& frame);

void run_attention(const ir::Graph& graph, const ir::Node& node, const Frame& frame);
void run_attention_backward(const ir::Graph& graph, const ir::Node& node, const Frame& frame);

/// Calls `body` with a zero of the type in which the node's numbers are held.
template <class Body>
void with_number_type(const ir::Node& node, const Body& body) {
  if (is_integral(node.compute_type)) {
    body(int64_t{0});
  } else {
    body(0.0);
  }
}

}  // namespace opgraph::reference
