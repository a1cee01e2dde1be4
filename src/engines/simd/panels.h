#pragma once

#include <algorithm>

#include "engines/simd/view.h"

namespace opgraph::simd {

/// The B of a `Product`, packed so that it is read in order: panels of columns, each holding the whole depth.
struct Panels {
  DataType type;
  void* ptr;
  int64_t depth_size;
  int64_t panel_size = primitives().panel_size(type);

  int64_t panel_stride() const { return depth_size * panel_size; }

  /// Up to the end of the panel in which the column lies.
  View from(int64_t depth_idx, int64_t col_idx) const {
    return {type, ptr, col_idx / panel_size * panel_stride() + depth_idx * panel_size + col_idx % panel_size,
            panel_size};
  }

  /// `source` has the depth down its rows. If its columns are adjacent it is taken a few rows at a time, so that it is
  /// read nearly in order.
  void put(int64_t depth_idx, int64_t col_idx, const View& source, Shape shape) const {
    const int64_t row_step = source.col_stride == 1 ? kStreamedDepthSize : shape.row_size;
    for (int64_t i = 0; i < shape.row_size; i += row_step) {
      for (int64_t j = 0, count = 0; j < shape.col_size; j += count) {
        count = std::min(shape.col_size - j, panel_size - (col_idx + j) % panel_size);
        transfer(from(depth_idx + i, col_idx + j), source.from(i, j), {std::min(row_step, shape.row_size - i), count});
      }
    }
  }

  /// Zeroes what follows the last column in its panel. It is multiplied too, and junk could be slow.
  void end_at(int64_t col_size) const {
    if (col_size % panel_size != 0)
      fill(from(0, col_size), {type, 0}, {depth_size, panel_size - col_size % panel_size});
  }
};

}  // namespace opgraph::simd
