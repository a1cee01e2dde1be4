// The gradient of a convolution's input. Its dims must be given: with a stride, several sizes would fit.
#include "convolution/layer.h"

namespace samples {

TEST_CASE("Convolution Dgrad", "[dgrad][graph]") {
  Graph graph = make_graph(DataType::HALF);
  const auto dy = graph.tensor(channels_last("dy", kImageDims));
  const auto w = graph.tensor(channels_last("filter", kFilterDims));
  const auto dx = graph.conv_dgrad(dy, w, same_size<ConvDgradAttributes>());
  dx->set_output(true).set_dim(kImageDims);

  const Data data = build_and_run(graph);
  CHECK(relative_error(data[dx], reference::conv_dgrad(data[dy], data[w], kImageDims)) < kHalfError);
}

TEST_CASE("Dgrad Drelu Graph", "[dgrad][graph]") {
  Graph graph = make_graph(DataType::HALF);
  const auto dy = graph.tensor(channels_last("dy", kImageDims));
  const auto w = graph.tensor(channels_last("filter", kFilterDims));
  const auto x = graph.tensor(channels_last("relu_input", kImageDims));
  const auto gradient = graph.conv_dgrad(dy, w, same_size<ConvDgradAttributes>());
  gradient->set_dim(kImageDims);
  const auto dx = graph.pointwise(gradient, x, mode(PointwiseMode::RELU_BWD));
  dx->set_output(true);

  const Data data = build_and_run(graph);
  CHECK(relative_error(data[dx], reference::conv_dgrad(data[dy], data[w], kImageDims) * (data[x] > 0)) < kHalfError);
}

// Back through a convolution, a ReLU and a batch norm, whose output is computed again rather than stored.
TEST_CASE("Dgrad Drelu DBNweight Graph", "[dgrad][graph]") {
  Graph graph = make_graph(DataType::HALF);
  const auto dy = graph.tensor(channels_last("dy", kImageDims));
  const auto w = graph.tensor(channels_last("filter", kFilterDims));
  const auto x = graph.tensor(channels_last("norm_input", kImageDims));
  const auto mean = graph.tensor(channels_last("mean", kChannelDims, DataType::FLOAT));
  const auto inv_variance = graph.tensor_like(mean, "inv_variance");
  const auto scale = graph.tensor_like(mean, "scale");
  const auto bias = graph.tensor_like(mean, "bias");

  const auto gradient = graph.conv_dgrad(dy, w, same_size<ConvDgradAttributes>());
  gradient->set_dim(kImageDims);
  const auto normalized = graph.batchnorm_inference(x, mean, inv_variance, scale, bias, {});
  const auto dnorm = graph.pointwise(gradient, normalized, mode(PointwiseMode::RELU_BWD));
  dnorm->set_output(true);
  const auto results = graph.dbn_weight(dnorm, x, mean, inv_variance, scale, {});
  for (const TensorPtr& result : results) result->set_output(true).set_data_type(DataType::FLOAT);
  const auto [dscale, dbias, dy_factor, x_factor, offset] = results;

  const Array image = rounded(random_array(kImageDims), DataType::HALF);
  const reference::Norm norm = reference::norm(image, kChannelDims, 0);
  const Data data = build_and_run(graph, {{x, image}, {mean, norm.mean}, {inv_variance, norm.inv_variance}});
  const Array expected =
      reference::conv_dgrad(data[dy], data[w], kImageDims) * (norm.x_hat * data[scale] + data[bias] > 0);
  CHECK(relative_error(data[dnorm], expected) < kHalfError);
  CHECK(relative_error(data[dscale], sum_to(expected * norm.x_hat, kChannelDims)) < kHalfError);
  CHECK(relative_error(data[dbias], sum_to(expected, kChannelDims)) < kHalfError);
  const Array dx = data[dy_factor] * expected + data[x_factor] * image + data[offset];
  CHECK(relative_error(dx, norm.backward(expected * data[scale])) < kHalfError);
}

}  // namespace samples
