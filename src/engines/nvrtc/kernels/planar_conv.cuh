// The geometry of a convolution over rows and columns. To its epilogue, an image is a batch, a pixel is a row and an
// output channel is a column.
#pragma once

#include "epilogue.cuh"

struct Strides {
  Index outer;  ///< between filters
  Index channel;
  Index row;
  Index col;
};

/// As in conv/window.h. A patch is the input that some neighbouring outputs read.
struct Window {
  int tap_count;
  int stride;
  int tap_step;
  Index origin;

  /// Where a tap of a patch's first output lies in the patch.
  constexpr int tap_idx(int tap) const { return tap_step > 0 ? tap * tap_step : (tap + 1 - tap_count) * tap_step; }
  constexpr int patch_size(int output_count) const {
    return (output_count - 1) * stride + (tap_count - 1) * (tap_step > 0 ? tap_step : -tap_step) + 1;
  }
  /// Where the patch that starts at an output starts in the input.
  constexpr Index patch_idx(Index output_idx) const { return output_idx * stride + origin - tap_idx(0); }
};

inline bool has_pixel(const Sizes& sizes, Index x_row_idx, Index x_col_idx) {
  return x_row_idx >= 0 && x_row_idx < sizes.x_row_size && x_col_idx >= 0 && x_col_idx < sizes.x_col_size;
}
