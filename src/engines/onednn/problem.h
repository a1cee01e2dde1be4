// A piece in oneDNN's terms.
#pragma once

#include <oneapi/dnnl/dnnl_types.h>

#include <optional>
#include <vector>

#include "ir/graph.h"

namespace opgraph::onednn {

/// An argument of the piece, with the dims that oneDNN gives it.
struct Operand {
  int argument;
  DataType type;
  Dims dims;
  Dims strides;
  /// The packed order in which the primitive takes it, or empty to let the primitive choose.
  Dims order;

  bool is_in_order() const { return !order.empty() && is_packed(dims, strides, order); }
};

struct PostOp {
  dnnl_alg_kind_t algorithm;
  Operand operand;
};

/// The operands are named as in the forward direction: A, B and C of a matmul, or X, W and Y of a convolution.
struct Problem {
  const ir::Node* anchor;
  Operand source;
  Operand weights;
  Operand destination;
  std::optional<Operand> bias = {};
  std::vector<PostOp> post_ops = {};
};

/// Declines what oneDNN would not compute exactly as declared.
Problem make_problem(const ir::Graph& piece);

}  // namespace opgraph::onednn
