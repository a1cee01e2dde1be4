// The schema of an operation. The rows themselves are in src/ops.
#pragma once

#include <string_view>
#include <vector>

#include "ir/attribute.h"

namespace opgraph::ops {
class Builder;
class Inference;
}  // namespace opgraph::ops

namespace opgraph::ir {

struct Graph;
struct Node;

/// How the planner treats an op.
enum class OpClass {
  VIEW,        ///< names other memory and needs no kernel: reshape, transpose, slice, broadcast, concatenate
  LOOP,        ///< runs inside a fused loop: pointwise, reduction, gather, pad, random
  ANCHOR,      ///< has its own kernels, which may take in nearby loop ops: matmul, convolution, attention, scatter
  COMPOSITE,   ///< always replaced by its decomposition
  COLLECTIVE,  ///< exchanges data with other ranks, so it is never dropped, merged, reordered or fused
};

struct Port {
  std::string_view name;
  bool is_optional = false;
};

struct Op {
  std::string_view tag;   ///< in JSON: "LAYER_NORM"
  std::string_view name;  ///< in messages: "layernorm"
  OpClass op_class = OpClass::COMPOSITE;
  std::vector<Port> inputs = {};
  std::vector<Port> outputs = {};
  std::vector<AttributeSpec> attributes = {};
  /// Whether any number of inputs may follow the named ones: a concatenation's parts, a subgraph's captures.
  bool has_extra_inputs = false;

  /// Checks a node, and fills in the dims and strides that its outputs lack.
  void (*infer)(ops::Inference&) = nullptr;
  /// Defines a node's outputs by simpler ops. An ANCHOR that has one falls back on it when every engine declines.
  void (*decompose)(ops::Builder&, const Node&) = nullptr;
  /// The operations in an ANCHOR's matrix products, two for each multiply-add.
  double (*operation_count)(const Graph&, const Node&) = nullptr;
};

}  // namespace opgraph::ir
