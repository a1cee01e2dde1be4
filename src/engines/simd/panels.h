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

  /// `source` has the depth down its rows.
  void put(int64_t depth_idx, int64_t col_idx, const View& source, Shape shape) const {
    for (int64_t done = 0; done < shape.col_size;) {
      const int64_t count = std::min(shape.col_size - done, panel_size - (col_idx + done) % panel_size);
      transfer(from(depth_idx, col_idx + done), source.from(0, done), {shape.row_size, count});
      done += count;
    }
  }

  /// Zeroes what follows the last column in its panel. It is multiplied too, and junk could be slow.
  void end_at(int64_t col_size) const {
    if (col_size % panel_size != 0)
      fill(from(0, col_size), {type, 0}, {depth_size, panel_size - col_size % panel_size});
  }
};

}  // namespace opgraph::simd
