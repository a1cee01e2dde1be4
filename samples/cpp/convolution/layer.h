// The layer that the convolution samples compute: 16 channels in, 16 out, and a 3 by 3 filter that keeps the size.
#pragma once

#include "utils/sample.h"

namespace samples {

inline const Dims kImageDims = {2, 16, 6, 6};
inline const Dims kFilterDims = {16, 16, 3, 3};
inline const Dims kChannelDims = {1, 16, 1, 1};

template <class ConvAttributes>
ConvAttributes same_size() {
  return ConvAttributes().set_padding({1, 1}).set_stride({1, 1}).set_dilation({1, 1});
}

inline TensorPtr scale_bias_relu(Graph& graph, const TensorPtr& x, const TensorPtr& scale, const TensorPtr& bias) {
  const auto scaled = graph.pointwise(x, scale, mode(PointwiseMode::MUL));
  return graph.pointwise(graph.pointwise(scaled, bias, mode(PointwiseMode::ADD)), mode(PointwiseMode::RELU_FWD));
}

}  // namespace samples
