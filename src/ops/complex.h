#pragma once

#include "ir/graph.h"

namespace opgraph::ops {

inline bool is_complex(DataType type) { return type == DataType::COMPLEX_FP32 || type == DataType::COMPLEX_FP64; }

/// Restates each complex value of a lowered graph as a real one with a last axis of size 2, and each complex matmul
/// as real ones.
void split_complex_values(ir::Graph& graph);

}  // namespace opgraph::ops
