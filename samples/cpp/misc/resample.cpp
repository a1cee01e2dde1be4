// Pooling, here over windows of 2 by 2 that do not overlap.
#include "utils/sample.h"

namespace samples {

namespace {

const Dims kUnpooledDims = {2, 8, 12, 12};
const Dims kPooledDims = {2, 8, 6, 6};

ResampleAttributes pooling(ResampleMode resample_mode) {
  return ResampleAttributes()
      .set_resampling_mode(resample_mode)
      .set_window({2, 2})
      .set_stride({2, 2})
      .set_pre_padding({0, 0})
      .set_post_padding({0, 0})
      .set_generate_index(false);
}

}  // namespace

TEST_CASE("Resample Max Pooling NHWC Inference", "[resample][pooling][max][graph]") {
  Graph graph = make_graph(DataType::HALF);
  const auto x = graph.tensor(channels_last("x", kUnpooledDims));
  const auto y = graph.resample(x, pooling(ResampleMode::MAXPOOL))[0];
  y->set_output(true);

  const Data data = build_and_run(graph);
  CHECK(relative_error(data[y], max_to(data[x], kPooledDims)) == 0);
}

TEST_CASE("Resample Max Pooling NHWC Training", "[resample][pooling][max][graph]") {
  Graph graph = make_graph(DataType::HALF);
  const auto x = graph.tensor(channels_last("x", kUnpooledDims));
  const auto [y, index] = graph.resample(x, pooling(ResampleMode::MAXPOOL).set_generate_index(true));
  y->set_output(true);
  index->set_output(true).set_data_type(DataType::INT8);  // the place of the maximum within its window

  const Data data = build_and_run(graph);
  const Array image = data[x];
  const Array places = data[index];
  const Array picked = Array::tabulate(kPooledDims, [&](int64_t n, int64_t channel, int64_t row, int64_t col) {
    const auto place = static_cast<int64_t>(places(n, channel, row, col)) & 3;
    return image(n, channel, 2 * row + place / 2, 2 * col + place % 2);
  });
  CHECK(relative_error(data[y], max_to(image, kPooledDims)) == 0);
  CHECK(relative_error(picked, data[y]) == 0);
}

TEST_CASE("Resample Avg Pooling", "[resample][pooling][average][graph]") {
  Graph graph = make_graph(DataType::HALF);
  const auto x = graph.tensor(channels_last("x", kUnpooledDims));
  const auto y = graph.resample(x, pooling(ResampleMode::AVGPOOL_INCLUDE_PADDING))[0];
  y->set_output(true);

  const Data data = build_and_run(graph);
  CHECK(relative_error(data[y], mean_to(data[x], kPooledDims)) < kHalfError);
}

}  // namespace samples
