#include "utils.h"

namespace samples {
namespace {

// Windows of 3 by 3 that are 2 apart, on an image that is padded by 1.
const Dims kImageDims = {2, 8, 7, 6};
const Dims kPooledDims = {2, 8, 4, 3};

fe::ResampleDesc pooling(cudnnResampleMode_t mode) {
  const int64_t window[] = {3, 3};
  const cudnnFraction_t stride[] = {{2, 1}, {2, 1}};
  const int64_t padding[] = {1, 1};
  return fe::ResampleDescBuilder()
      .setResampleMode(mode)
      .setPaddingMode(mode == CUDNN_RESAMPLE_MAXPOOL ? CUDNN_NEG_INF_PAD : CUDNN_ZERO_PAD)
      .setSpatialDim(2, window)
      .setSpatialStride(2, stride)
      .setPrePadding(2, padding)
      .setPostPadding(2, padding)
      .build();
}

/// Calls `visit(window, element, its place in the window)` for all but the padding.
void for_each_tap(const std::function<void(const Index&, const Index&, int64_t)>& visit) {
  for_each_index(kPooledDims, [&](const Index& window) {
    for (int64_t place = 0; place < 9; ++place) {
      const int64_t row_idx = window[2] * 2 - 1 + place / 3;
      const int64_t col_idx = window[3] * 2 - 1 + place % 3;
      if (row_idx < 0 || row_idx >= kImageDims[2] || col_idx < 0 || col_idx >= kImageDims[3]) continue;
      visit(window, {window[0], window[1], row_idx, col_idx}, place);
    }
  });
}

struct Peaks {
  Array values = stretched(-INFINITY, kPooledDims);
  Array places = Array::zeros(kPooledDims);

  explicit Peaks(const Array& x) {
    for_each_tap([&](const Index& window, const Index& element, int64_t place) {
      if (x[element] <= values[window]) return;
      values[window] = x[element];
      places[window] = static_cast<double>(place);
    });
  }
};

}  // namespace

TEST_CASE("PoolScaleBiasAct int8 sample", "[frontend][pooling][forward][average]") {
  const fe::Tensor x = nhwc('x', kImageDims, CUDNN_DATA_INT8).build();
  const fe::Tensor y = nhwc('y', kPooledDims, CUDNN_DATA_INT8).build();
  const fe::Tensor scale = nhwc('s', {1, 8, 1, 1}).build(), bias = nhwc('b', {1, 8, 1, 1}).build();
  Operations operations;
  const fe::Tensor mean = operations.intermediate(kPooledDims);
  operations.add(fe::OperationBuilder(CUDNN_BACKEND_OPERATION_RESAMPLE_FWD_DESCRIPTOR)
                     .setResampleDesc(pooling(CUDNN_RESAMPLE_AVGPOOL_INCLUDE_PADDING))
                     .setxDesc(x)
                     .setyDesc(mean));
  const fe::Tensor scaled = operations.pointwise(CUDNN_POINTWISE_MUL, {mean, scale});
  operations.pointwise(CUDNN_POINTWISE_RELU_FWD, {operations.pointwise(CUDNN_POINTWISE_ADD, {scaled, bias})}, y);

  // A ninth of an even number, plus a whole one, is never near a tie.
  const Data data = run(operations, {{x, random_array(kImageDims) * 100}, {scale, 2}, {bias, 7}}, {y});
  const Array image = data['x'];
  Array sums = Array::zeros(kPooledDims);
  for_each_tap([&](const Index& window, const Index& element, int64_t /*place*/) { sums[window] += image[element]; });
  CHECK(relative_error(data['y'], rounded(reference::relu(sums / 9 * 2 + 7), opgraph::DataType::INT8)) == 0);
}

TEST_CASE("Max pooling with index", "[frontend][pooling][forward][max]") {
  const fe::Tensor x = nhwc('x', kImageDims, CUDNN_DATA_HALF).build();
  const fe::Tensor y = nhwc('y', kPooledDims, CUDNN_DATA_HALF).build();
  const fe::Tensor index = nhwc('i', kPooledDims, CUDNN_DATA_INT8).build();
  Operations operations;
  operations.add(fe::OperationBuilder(CUDNN_BACKEND_OPERATION_RESAMPLE_FWD_DESCRIPTOR)
                     .setResampleDesc(pooling(CUDNN_RESAMPLE_MAXPOOL))
                     .setxDesc(x)
                     .setyDesc(y)
                     .setidxDesc(index));

  const Data data = run(operations, {x}, {y, index});
  const Peaks expected(data['x']);
  CHECK(relative_error(data['y'], expected.values) == 0);
  CHECK(relative_error(data['i'], expected.places) == 0);
}

TEST_CASE("Backward max pooling", "[frontend][pooling][backward][max]") {
  const fe::Tensor dy = nhwc('y', kPooledDims).build(), dx = nhwc('d', kImageDims).build();
  const fe::Tensor x = nhwc('x', kImageDims).build(), index = nhwc('i', kPooledDims, CUDNN_DATA_INT8).build();
  fe::OperationBuilder backward(CUDNN_BACKEND_OPERATION_RESAMPLE_BWD_DESCRIPTOR);
  backward.setResampleDesc(pooling(CUDNN_RESAMPLE_MAXPOOL)).setdyDesc(dy).setdxDesc(dx);
  SECTION("from the index") { backward.setidxDesc(index); }
  SECTION("from the forward input") { backward.setxDesc(x); }
  Operations operations;
  operations.add(backward);

  const Array image = rounded(random_array(kImageDims), opgraph::DataType::FLOAT);
  const Peaks peaks(image);
  const Data data = run(operations, {dy, {x, image}, {index, peaks.places}}, {dx});
  const Array gradient = data['y'];
  Array expected = Array::zeros(kImageDims);
  for_each_tap([&](const Index& window, const Index& element, int64_t place) {
    if (peaks.places[window] == static_cast<double>(place)) expected[element] += gradient[window];
  });
  CHECK(relative_error(data['d'], expected) < kFloatError);
}

TEST_CASE("Backward average pooling", "[frontend][pooling][backward][average]") {
  const cudnnResampleMode_t mode =
      GENERATE(CUDNN_RESAMPLE_AVGPOOL_INCLUDE_PADDING, CUDNN_RESAMPLE_AVGPOOL_EXCLUDE_PADDING);
  const fe::Tensor dy = nchw('y', kPooledDims).build(), dx = nchw('d', kImageDims).build();
  Operations operations;
  operations.add(fe::OperationBuilder(CUDNN_BACKEND_OPERATION_RESAMPLE_BWD_DESCRIPTOR)
                     .setResampleDesc(pooling(mode))
                     .setdyDesc(dy)
                     .setdxDesc(dx)
                     .setBeta(1.0));

  const Data data = run(operations, {dy, {dx, 0.5}}, {});
  Array counts = Array::zeros(kPooledDims);
  for_each_tap([&](const Index& window, const Index& /*element*/, int64_t /*place*/) { ++counts[window]; });
  const Array shares = data['y'] / (mode == CUDNN_RESAMPLE_AVGPOOL_EXCLUDE_PADDING ? counts : 9);
  Array expected = stretched(0.5, kImageDims);
  for_each_tap(
      [&](const Index& window, const Index& element, int64_t /*place*/) { expected[element] += shares[window]; });
  CHECK(relative_error(data['d'], expected) < kFloatError);
}

}  // namespace samples
