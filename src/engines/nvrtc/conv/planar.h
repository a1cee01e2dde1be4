// A forward convolution over one or two spatial axes, seen as one over rows and columns.
#pragma once

#include <vector>

#include "engines/nvrtc/conv/window.h"
#include "engines/nvrtc/matmul/epilogue.h"

namespace opgraph::nvrtc {

bool has_fprop(const ir::Graph& piece);

struct PlanarConv {
  const ir::Node& node;
  Convolution tensors;
  Window rows;
  Window cols;
  /// Images, pixels and output channels.
  ResultIndices result;

  /// Declines a prologue, and three spatial axes.
  explicit PlanarConv(const ir::Graph& piece);

  int64_t tap_count() const { return rows.tap_count * cols.tap_count; }
  /// Writes what kernels/planar_conv.cuh needs, and returns the kernel's parameters `x_ptr` and `w_ptr`.
  std::vector<Declared> emit_definitions(ProductSource& source, const ir::Graph& piece) const;
};

}  // namespace opgraph::nvrtc
