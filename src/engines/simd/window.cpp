#include "engines/simd/window.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace opgraph::simd {
namespace {

/// Of the positions of DX that leave `phase` when divided by the stride. Taps go backwards, so that inputs ascend.
Window reversed(const Window& forward, int64_t x_size, int64_t phase) {
  const int64_t stride = forward.in_step;
  const int64_t common = std::gcd(stride, forward.in_tap_step);
  const auto distance = [&](int64_t tap_idx) { return phase - forward.in_begin - tap_idx * forward.in_tap_step; };
  int64_t last_tap_idx = forward.tap_size - 1;
  while (last_tap_idx >= 0 && distance(last_tap_idx) % stride != 0) --last_tap_idx;
  return {.out_size = ceil_div(x_size - phase, stride),
          .out_begin = phase,
          .out_step = stride,
          .in_begin = last_tap_idx < 0 ? 0 : distance(last_tap_idx) / stride,
          .in_step = 1,
          .tap_size = ceil_div(last_tap_idx + 1, stride / common),
          .in_tap_step = forward.in_tap_step / common,
          .w_begin = forward.w_begin + last_tap_idx * forward.w_tap_step,
          .w_tap_step = -forward.w_tap_step * (stride / common)};
}

}  // namespace

Windows forward_windows(const ir::Node& node, const Dims& w_dims, const Dims& y_dims) {
  const auto pre_padding = node.get<Dims>("pre_padding");
  const auto stride = node.get<Dims>("stride");
  const auto dilation = node.get<Dims>("dilation");
  const bool is_flipped = node.get<ConvolutionMode>("math_mode") == ConvolutionMode::CONVOLUTION;
  Windows windows;
  for (size_t i = 0; i + 2 < w_dims.size(); ++i) {
    windows.push_back({.out_size = y_dims[i + 2],
                       .out_begin = 0,
                       .out_step = 1,
                       .in_begin = -pre_padding[i],
                       .in_step = stride[i],
                       .tap_size = w_dims[i + 2],
                       .in_tap_step = dilation[i],
                       .w_begin = is_flipped ? w_dims[i + 2] - 1 : 0,
                       .w_tap_step = is_flipped ? -1 : 1});
  }
  return windows;
}

std::vector<Windows> backward_windows(const ir::Node& node, const Dims& w_dims, const Dims& x_dims) {
  std::vector<Windows> classes = {{}};
  size_t axis = 2;
  for (const Window& forward : forward_windows(node, w_dims, x_dims)) {
    std::vector<Windows> finer;
    for (const Windows& windows : classes) {
      for (int64_t phase = 0; phase < std::min(forward.in_step, x_dims[axis]); ++phase) {
        finer.emplace_back(windows).push_back(reversed(forward, x_dims[axis], phase));
      }
    }
    classes = std::move(finer);
    ++axis;
  }
  return classes;
}

}  // namespace opgraph::simd
