#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <vector>

#include "ir/graph.h"

namespace opgraph::nvrtc {

/// One spatial axis of a convolution, named as in the forward pass: tap r of output p meets the input at
/// `p * stride + r * tap_step + origin`. A flipped filter has a negative `tap_step`.
struct Window {
  int64_t input_size = 1;
  int64_t output_size = 1;
  int64_t tap_count = 1;
  int64_t stride = 1;
  int64_t tap_step = 1;
  int64_t origin = 0;

  /// The stretch of input that so many neighbouring outputs read.
  int64_t patch_size(int64_t output_count) const {
    return (output_count - 1) * stride + (tap_count - 1) * std::abs(tap_step) + 1;
  }
  /// Where the first output's patch starts; negative in the padding.
  int64_t first_position() const { return origin + std::min<int64_t>((tap_count - 1) * tap_step, 0); }
  /// Where the last output's patch starts, counted from the last input.
  int64_t last_margin() const { return first_position() + (output_size - 1) * stride - (input_size - 1); }
};

/// The three tensors of any convolution node, named as in the forward pass, and its windows.
struct Convolution {
  ir::ValueId x = ir::kNone;
  ir::ValueId w = ir::kNone;
  ir::ValueId y = ir::kNone;
  int64_t group_count = 1;
  std::vector<Window> windows;

  Convolution(const ir::Graph& piece, const ir::Node& node);
};

}  // namespace opgraph::nvrtc
