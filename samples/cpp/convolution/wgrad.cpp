// The gradient of a convolution's filter.
#include "convolution/layer.h"

namespace samples {

TEST_CASE("Convolution Wgrad", "[wgrad][graph][Conv_wgrad]") {
  Graph graph = make_graph(DataType::HALF);
  const auto dy = graph.tensor(channels_last("dy", kImageDims));
  const auto x = graph.tensor(channels_last("image", kImageDims));
  const auto dw = graph.conv_wgrad(dy, x, same_size<ConvWgradAttributes>());
  dw->set_output(true).set_dim(kFilterDims);

  const Data data = build_and_run(graph);
  CHECK(relative_error(data[dw], reference::conv_wgrad(data[dy], data[x], kFilterDims)) < kHalfError);
}

TEST_CASE("scale-bias-relu-wgrad Graph", "[wgrad][graph][scale-bias-relu-wgrad][ConvBNwgrad]") {
  Graph graph = make_graph(DataType::HALF);
  const auto dy = graph.tensor(channels_last("dy", kImageDims));
  const auto x = graph.tensor(channels_last("image", kImageDims));
  const auto scale = graph.tensor(channels_last("scale", kChannelDims));
  const auto bias = graph.tensor(channels_last("bias", kChannelDims));
  const auto dw = graph.conv_wgrad(dy, scale_bias_relu(graph, x, scale, bias), same_size<ConvWgradAttributes>());
  dw->set_output(true).set_dim(kFilterDims);

  const Data data = build_and_run(graph);
  const Array activated = reference::relu(data[x] * data[scale] + data[bias]);
  CHECK(relative_error(data[dw], reference::conv_wgrad(data[dy], activated, kFilterDims)) < kHalfError);
}

}  // namespace samples
