// Between the public Tensor and the IR's value.
#pragma once

#include "graph/tensor.h"
#include "ir/graph.h"

namespace opgraph {

struct TensorAccess {
  /// Both leave out the ragged offset, which only a graph can refer to.
  static ir::Value to_value(const Tensor& tensor);
  static Tensor from_value(const ir::Value& value);
  /// Whether the tensor still has the value's shape, type and uid, and is as virtual.
  static bool is_still(const Tensor& tensor, const ir::Value& value);

  /// Fails if the tensor is in two places at once, which a value cannot express: both virtual and on the host, say.
  static void check_storage(const Tensor& tensor);
};

}  // namespace opgraph
