#include <numbers>

#include "utils.h"

namespace samples {
namespace {

double normal_distribution(double x) { return std::erfc(-x / std::numbers::sqrt2) / 2; }
double gelu(double x) { return x * normal_distribution(x); }
double gelu_slope(double x) {
  return normal_distribution(x) + x * std::exp(-x * x / 2) / std::sqrt(2 * std::numbers::pi);
}

}  // namespace

TEST_CASE("MatmulBiasAct sample", "[frontend][fusion][MatmulBiasAct]") {
  const fe::Tensor a = nchw('a', {2, 24, 32}, CUDNN_DATA_HALF).build();
  const fe::Tensor b = strided('b', {2, 32, 40}, {1280, 1, 32}, CUDNN_DATA_HALF).build();
  const fe::Tensor bias = nchw('z', {1, 1, 40}, CUDNN_DATA_HALF).build();
  const fe::Tensor before = nchw('p', {2, 24, 40}, CUDNN_DATA_HALF).build();
  const fe::Tensor y = fe::TensorBuilder().cloneFrom(before, 'y').build();
  Operations operations;
  operations.pointwise(CUDNN_POINTWISE_ADD, {operations.matmul(a, b), bias}, before);
  operations.pointwise(CUDNN_POINTWISE_GELU_FWD, {before}, y);

  const Data data = run(operations, {a, b, bias}, {before, y});
  const Array expected = reference::matmul(data['a'], data['b']) + data['z'];
  CHECK(relative_error(data['p'], expected) < kHalfError);
  CHECK(relative_error(data['y'], map(expected, gelu)) < kHalfError);
}

TEST_CASE("MatmulDGeluDBias sample", "[frontend][fusion][MatmulDGeluDBias]") {
  const fe::Tensor dy = nchw('y', {1, 24, 32}, CUDNN_DATA_HALF).build();
  const fe::Tensor w = nchw('w', {1, 32, 40}, CUDNN_DATA_HALF).build();
  const fe::Tensor forward_input = nchw('f', {1, 24, 40}, CUDNN_DATA_HALF).build();
  const fe::Tensor dx = fe::TensorBuilder().cloneFrom(forward_input, 'x').build();
  const fe::Tensor dbias = nchw('b', {1, 1, 40}).build();
  Operations operations;
  operations.pointwise(CUDNN_POINTWISE_GELU_BWD, {operations.matmul(dy, w), forward_input}, dx);
  operations.reduce(CUDNN_REDUCE_TENSOR_ADD, dx, dbias);

  const Data data = run(operations, {dy, w, forward_input}, {dx, dbias});
  const Array expected = reference::matmul(data['y'], data['w']) * map(data['f'], gelu_slope);
  CHECK(relative_error(data['x'], expected) < kHalfError);
  CHECK(relative_error(data['b'], sum_to(expected, dims_of(dbias))) < kHalfError);
}

TEST_CASE("Back2Back Batch GEMM sample", "[frontend][fusion][back2backBatchGemm]") {
  const fe::Tensor q = nhwc('q', {2, 3, 24, 16}, CUDNN_DATA_HALF).build();
  const fe::Tensor k = nchw('k', {2, 3, 16, 32}, CUDNN_DATA_HALF).build();
  const fe::Tensor v = nchw('v', {2, 3, 32, 16}, CUDNN_DATA_HALF).build();
  const fe::Tensor o = nchw('o', {2, 3, 24, 16}, CUDNN_DATA_HALF).build();
  Operations operations;
  operations.matmul(operations.matmul(q, k, operations.intermediate({2, 3, 24, 32}, CUDNN_DATA_HALF)), v, o);

  const Data data = run(operations, {q, k, v}, {o});
  CHECK(relative_error(data['o'], reference::matmul(reference::matmul(data['q'], data['k']), data['v'])) < kHalfError);
}

}  // namespace samples
