#include "engines/nvrtc/conv/window.h"

#include "ops/ops.h"

namespace opgraph::nvrtc {

Convolution::Convolution(const ir::Graph& piece, const ir::Node& node)
    : x(node.is(ops::kConvDgrad) ? node.output("DX") : node.input("X")),
      w(node.is(ops::kConvWgrad) ? node.output("DW") : node.input("W")),
      y(node.is(ops::kConvFprop) ? node.output("Y") : node.input("DY")),
      group_count(piece[x].dims[1] / piece[w].dims[1]) {
  const auto padding = node.get<Dims>("pre_padding");
  const auto stride = node.get<Dims>("stride");
  const auto dilation = node.get<Dims>("dilation");
  const bool is_flipped = node.get<ConvolutionMode>("math_mode") == ConvolutionMode::CONVOLUTION;
  for (size_t i = 0; i < padding.size(); ++i) {
    const int64_t tap_count = piece[w].dims[i + 2];
    windows.push_back({.input_size = piece[x].dims[i + 2],
                       .output_size = piece[y].dims[i + 2],
                       .tap_count = tap_count,
                       .stride = stride[i],
                       .tap_step = is_flipped ? -dilation[i] : dilation[i],
                       .origin = (is_flipped ? (tap_count - 1) * dilation[i] : 0) - padding[i]});
  }
}

}  // namespace opgraph::nvrtc
