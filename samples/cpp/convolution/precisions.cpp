// Convolution of 8-bit operands.
#include "convolution/layer.h"

namespace samples {

TEST_CASE("Convolution fp8 precision", "[conv][graph]") {
  Graph graph = make_graph(DataType::FLOAT);
  const auto x = graph.tensor(channels_last("image", kImageDims, DataType::FP8_E4M3));
  const auto w = graph.tensor(channels_last("filter", kFilterDims, DataType::FP8_E4M3));
  const auto descale = graph.tensor(row_major("descale", {1, 1, 1, 1}));
  const auto scale = graph.tensor(row_major("scale", {1, 1, 1, 1}));
  const auto real =
      graph.pointwise(graph.conv_fprop(x, w, same_size<ConvFpropAttributes>()), descale, mode(PointwiseMode::MUL));
  const auto y = graph.pointwise(real, scale, mode(PointwiseMode::MUL));
  y->set_output(true).set_data_type(DataType::FP8_E4M3);
  const auto real_amax = graph.reduction(real, ReductionAttributes().set_mode(ReductionMode::AMAX));
  real_amax->set_output(true).set_dim({1, 1, 1, 1});

  const Data data = build_and_run(graph, {{descale, 0.25}, {scale, 16}});
  const Array expected = reference::conv_fprop(data[x], data[w]) * 0.25;
  CHECK(relative_error(data[y], expected * 16) < kFp8Error);
  CHECK(relative_error(data[real_amax], amax(expected)) < kHalfError);
}

TEST_CASE("Conv with Int8 datatypes", "[conv][graph][caching]") {
  Graph graph;
  graph.set_io_data_type(DataType::INT8).set_compute_data_type(DataType::INT32);
  const auto x = graph.tensor(channels_last("image", kImageDims));
  const auto w = graph.tensor(channels_last("filter", kFilterDims));
  const auto y = graph.conv_fprop(x, w, same_size<ConvFpropAttributes>());
  y->set_output(true).set_data_type(DataType::INT32);

  const Data data = build_and_run(graph);
  CHECK(relative_error(data[y], reference::conv_fprop(data[x], data[w])) == 0);
}

}  // namespace samples
