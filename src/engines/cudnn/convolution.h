// Convolution and its two gradients, with a pointwise epilogue.
#pragma once

#include <vector>

#include "engines/cudnn/operation_graph.h"
#include "plan/engine.h"

namespace opgraph::cudnn {

/// For a piece whose first node is a convolution.
std::vector<plan::Offer> propose_convolution(const ir::Graph& piece, const plan::Target& target);
OperationGraph convolution_graph(const ir::Graph& piece);

/// The tensors of a piece by their roles in the forward convolution, whichever of the three it computes.
struct Convolution {
  const ir::Node& node;
  const ir::Value& x;
  const ir::Value& w;
  const ir::Value& y;
  const ir::Value& output;  ///< of the whole piece

  explicit Convolution(const ir::Graph& piece);

  /// Whether every tensor in memory is packed with its channels last.
  bool is_channels_last() const;
  int64_t group_count() const { return x.dims[1] / w.dims[1]; }
};

/// Microseconds with the configuration that cuDNN ranks first.
double convolution_time(const ir::Graph& piece, const plan::Target& target);

}  // namespace opgraph::cudnn
