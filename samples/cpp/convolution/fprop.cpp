// Forward convolution, alone and fused. Dims are always [N, C, H, W]: the layout is in the strides.
#include "convolution/layer.h"

namespace samples {

TEST_CASE("Convolution fprop", "[conv][graph][caching]") {
  const int64_t n = 2;
  const int64_t c = 16;
  const int64_t size = 9;
  const int64_t k = 32;

  Graph graph;
  graph.set_io_data_type(DataType::HALF).set_compute_data_type(DataType::FLOAT);
  const auto x = graph.tensor(
      Tensor().set_name("image").set_dim({n, c, size, size}).set_stride({size * size * c, 1, size * c, c}));
  const auto w = graph.tensor(Tensor().set_name("filter").set_dim({k, c, 3, 3}).set_stride({9 * c, 1, 3 * c, c}));
  const auto y =
      graph.conv_fprop(x, w, ConvFpropAttributes().set_padding({1, 1}).set_stride({2, 2}).set_dilation({1, 1}));
  y->set_output(true);

  const Handle handle;
  REQUIRE_OK(graph.build(handle, {HeurMode::A}));
  CHECK(y->get_dim() == Dims{n, k, 5, 5});

  const Data data(graph, handle);
  REQUIRE_OK(graph.execute(handle, data.pack(), data.workspace()));
  CHECK(relative_error(data[y], reference::conv_fprop(data[x], data[w], {.padding = 1, .stride = 2})) < kHalfError);
}

TEST_CASE("CSBR Graph", "[conv][graph][caching]") {
  Graph graph = make_graph(DataType::HALF);
  const auto x = graph.tensor(channels_last("image", kImageDims));
  const auto w = graph.tensor(channels_last("filter", kFilterDims));
  const auto scale = graph.tensor(channels_last("scale", kChannelDims));
  const auto bias = graph.tensor(channels_last("bias", kChannelDims));
  const auto y = scale_bias_relu(graph, graph.conv_fprop(x, w, same_size<ConvFpropAttributes>()), scale, bias);
  y->set_output(true);

  const Data data = build_and_run(graph);
  const Array expected = reference::relu(reference::conv_fprop(data[x], data[w]) * data[scale] + data[bias]);
  CHECK(relative_error(data[y], expected) < kHalfError);
}

TEST_CASE("CBR Graph NCHW", "[conv][graph][caching]") {
  Graph graph = make_graph(DataType::HALF);
  const auto x = graph.tensor(row_major("image", kImageDims));
  const auto w = graph.tensor(row_major("filter", kFilterDims));
  const auto bias = graph.tensor(row_major("bias", kChannelDims));
  const auto biased =
      graph.pointwise(graph.conv_fprop(x, w, same_size<ConvFpropAttributes>()), bias, mode(PointwiseMode::ADD));
  const auto y = graph.pointwise(biased, mode(PointwiseMode::RELU_FWD));
  y->set_output(true).set_stride(x->get_stride());  // left alone, it would be channels last

  const Data data = build_and_run(graph);
  CHECK(relative_error(data[y], reference::relu(reference::conv_fprop(data[x], data[w]) + data[bias])) < kHalfError);
}

// The end of one layer's batch norm, the convolution, and the sums that the next batch norm needs.
TEST_CASE("SBRCS", "[conv][genstats][graph]") {
  Graph graph = make_graph(DataType::HALF);
  const auto x = graph.tensor(channels_last("image", kImageDims));
  const auto scale = graph.tensor(channels_last("scale", kChannelDims));
  const auto bias = graph.tensor(channels_last("bias", kChannelDims));
  const auto w = graph.tensor(channels_last("filter", kFilterDims));
  const auto y = graph.conv_fprop(scale_bias_relu(graph, x, scale, bias), w, same_size<ConvFpropAttributes>());
  y->set_output(true);
  const auto [sum, square_sum] = graph.genstats(y, {});
  sum->set_output(true).set_data_type(DataType::FLOAT);
  square_sum->set_output(true).set_data_type(DataType::FLOAT);

  const Data data = build_and_run(graph);
  const Array expected = reference::conv_fprop(reference::relu(data[x] * data[scale] + data[bias]), data[w]);
  CHECK(relative_error(data[y], expected) < kHalfError);
  CHECK(relative_error(data[sum], sum_to(expected, kChannelDims)) < kHalfError);
  CHECK(relative_error(data[square_sum], sum_to(expected * expected, kChannelDims)) < kHalfError);
}

TEST_CASE("Convolution fprop concatenate", "[conv][graph][caching]") {
  Graph graph = make_graph(DataType::HALF);
  const auto x = graph.tensor(channels_last("image", kImageDims));
  const auto w = graph.tensor(channels_last("filter", kFilterDims));
  const auto features = graph.conv_fprop(x, w, same_size<ConvFpropAttributes>());
  features->set_data_type(DataType::HALF);
  const auto y = graph.concatenate({features, x}, ConcatenateAttributes().set_axis(1));
  y->set_output(true);

  const Data data = build_and_run(graph);
  const std::array parts = {reference::conv_fprop(data[x], data[w]), data[x]};
  const Array expected = Array::tabulate({2, 32, 6, 6}, [&](int64_t n, int64_t channel, int64_t row, int64_t col) {
    return parts[channel / 16](n, channel % 16, row, col);
  });
  CHECK(relative_error(data[y], expected) < kHalfError);
}

}  // namespace samples
