// Pointwise nodes that cuDNN fuses: a convolution's epilogue, or attention's score modifier.
#pragma once

#include <vector>

#include "engines/cudnn/operation_graph.h"
#include "ir/graph.h"

namespace opgraph::cudnn {

/// Declines unless `node` is a pointwise node that cuDNN computes as opgraph defines it.
void check_pointwise(const ir::Graph& graph, const ir::Node& node);

/// Whether cuDNN can take `value` as a FLOAT scalar.
bool is_float_scalar(const ir::Value& value);

/// Adds a node that has passed the check.
Tensor add_pointwise(OperationGraph& graph, const ir::Node& node, std::vector<Tensor> operands, const Tensor& result);

}  // namespace opgraph::cudnn
