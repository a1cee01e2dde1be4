// Matrix products of 8-bit, mixed and complex operands.
#include <array>
#include <complex>

#include "utils/sample.h"

namespace samples {

TEST_CASE("Int8 Matmul", "[matmul][graph]") {
  Graph graph = make_graph(DataType::INT8);
  const auto a = graph.tensor(row_major("A", {2, 32, 64}));
  const auto b = graph.tensor(column_major("B", {2, 64, 48}));
  const auto bias = graph.tensor(row_major("bias", {1, 1, 48}, DataType::FLOAT));
  const auto product = graph.matmul(a, b, MatmulAttributes().set_compute_data_type(DataType::INT32));
  product->set_data_type(DataType::INT32);
  const auto y = graph.pointwise(product, bias, mode(PointwiseMode::ADD));
  y->set_output(true).set_data_type(DataType::FLOAT);

  const Data data = build_and_run(graph);
  CHECK(relative_error(data[y], reference::matmul(data[a], data[b]) + data[bias]) < kFloatError);
}

TEST_CASE("Mixed Precision Matmul", "[matmul][graph]") {
  Graph graph = make_graph(DataType::BFLOAT16);
  const auto a = graph.tensor(row_major("A", {2, 32, 64}, DataType::INT8));
  const auto b = graph.tensor(row_major("B", {2, 64, 48}));
  const auto cast = graph.pointwise(a, mode(PointwiseMode::IDENTITY));
  cast->set_data_type(DataType::BFLOAT16);
  const auto c = graph.matmul(cast, b);
  c->set_output(true);

  const Data data = build_and_run(graph);
  CHECK(relative_error(data[c], reference::matmul(data[a], data[b])) < kBfloat16Error);
}

TEST_CASE("Matmul fp8 precision", "[matmul][graph]") {
  Graph graph = make_graph(DataType::FLOAT);
  const auto a = graph.tensor(row_major("A", {2, 32, 64}, DataType::FP8_E4M3));
  const auto b = graph.tensor(column_major("B", {2, 64, 48}, DataType::FP8_E4M3));
  const auto descale_a = graph.tensor(row_major("descale_a", {1, 1, 1}));
  const auto descale_b = graph.tensor(row_major("descale_b", {1, 1, 1}));
  const auto half_descaled = graph.pointwise(graph.matmul(a, b), descale_a, mode(PointwiseMode::MUL));
  const auto c = graph.pointwise(half_descaled, descale_b, mode(PointwiseMode::MUL));
  c->set_output(true).set_data_type(DataType::BFLOAT16);
  const auto c_amax = graph.reduction(c, ReductionAttributes().set_mode(ReductionMode::AMAX));
  c_amax->set_output(true).set_dim({1, 1, 1});

  const Data data = build_and_run(graph, {{descale_a, 0.5}, {descale_b, 3}});
  const Array expected = reference::matmul(data[a], data[b]) * 1.5;
  CHECK(relative_error(data[c], expected) < kBfloat16Error);
  CHECK(relative_error(data[c_amax], amax(expected)) < kBfloat16Error);
}

// This one also shows `run`, which builds the graph and allocates its outputs.
TEST_CASE("Complex FP32 Matmul", "[matmul][graph]") {
  using Matrix = std::array<std::complex<float>, 4>;
  const Matrix values = {{{1, 2}, {0, 1}, {3, 0}, {-1, 1}}};

  Graph graph;
  graph.set_io_data_type(DataType::COMPLEX_FP32).set_compute_data_type(DataType::COMPLEX_FP32);
  const auto a = graph.tensor(row_major("A", {1, 2, 2}));
  const auto square = graph.matmul(a, a);
  square->set_output(true);

  const Handle handle;
  Buffer input;
  REQUIRE_OK(input.allocate(handle, sizeof values));
  REQUIRE_OK(input.copy_from_host(values.data()));
  std::unordered_map<TensorPtr, Buffer> outputs;
  REQUIRE_OK(graph.run(handle, {{a, input.data()}}, outputs));

  Matrix result;
  REQUIRE_OK(outputs[square].copy_to_host(result.data()));
  CHECK(result == Matrix{{{-3, 7}, {-3, 0}, {0, 9}, {0, 1}}});
}

}  // namespace samples
