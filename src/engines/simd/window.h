// A convolution or its data gradient, as sums over windows that slide across an input.
#pragma once

#include <vector>

#include "ir/graph.h"

namespace opgraph::simd {

/// Along one spatial axis: output `out_begin + i * out_step` is the sum over t of input `in_begin + i * in_step +
/// t * in_tap_step`, which is 0 if out of range, times filter element `w_begin + t * w_tap_step`.
struct Window {
  int64_t out_size, out_begin, out_step;
  int64_t in_begin, in_step;
  int64_t tap_size, in_tap_step;
  int64_t w_begin, w_tap_step;

  int64_t in_end() const { return in_begin + (out_size - 1) * in_step + (tap_size - 1) * in_tap_step + 1; }
};

/// One for each spatial axis.
using Windows = std::vector<Window>;

/// From X to a Y of `y_dims`.
Windows forward_windows(const ir::Node& node, const Dims& w_dims, const Dims& y_dims);

/// From DY to a DX of `x_dims`. Under a stride, the positions of DX fall into classes that meet different taps, and
/// each class has windows of its own.
std::vector<Windows> backward_windows(const ir::Node& node, const Dims& w_dims, const Dims& x_dims);

}  // namespace opgraph::simd
