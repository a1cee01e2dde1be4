// Matrix products, alone and fused with pointwise operations.
#include <cmath>

#include "utils/sample.h"

namespace samples {

TEST_CASE("Matmul", "[matmul][graph]") {
  const int64_t b = 2;
  const int64_t m = 32;
  const int64_t n = 48;
  const int64_t k = 64;

  Graph graph;
  graph.set_io_data_type(DataType::BFLOAT16).set_compute_data_type(DataType::FLOAT);
  const auto lhs = graph.tensor(Tensor().set_name("A").set_dim({b, m, k}).set_stride({m * k, k, 1}));
  const auto rhs = graph.tensor(Tensor().set_name("B").set_dim({b, k, n}).set_stride({k * n, n, 1}));
  const auto product = graph.matmul(lhs, rhs, MatmulAttributes().set_name("product"));
  product->set_output(true).set_data_type(DataType::FLOAT);

  const Handle handle;  // the GPU if there is one, else the CPU
  REQUIRE_OK(graph.validate());
  REQUIRE_OK(graph.build_operation_graph(handle));
  REQUIRE_OK(graph.create_execution_plans({HeurMode::A}));
  REQUIRE_OK(graph.check_support());
  REQUIRE_OK(graph.build_plans());

  const Data data(graph, handle);  // a buffer for each argument, and the workspace
  REQUIRE_OK(graph.execute(handle, data.pack(), data.workspace()));
  CHECK(relative_error(data[product], reference::matmul(data[lhs], data[rhs])) < kFloatError);
}

TEST_CASE("Abs + Matmul", "[matmul][graph]") {
  Graph graph = make_graph(DataType::BFLOAT16);
  const auto a = graph.tensor(row_major("A", {2, 32, 64}));
  const auto b = graph.tensor(row_major("B", {2, 64, 48}));
  const auto magnitude = graph.pointwise(a, mode(PointwiseMode::ABS));
  magnitude->set_data_type(DataType::BFLOAT16);
  const auto c = graph.matmul(magnitude, b);
  c->set_output(true);

  const Data data = build_and_run(graph);
  const Array expected = reference::matmul(map(data[a], [](double x) { return std::abs(x); }), data[b]);
  CHECK(relative_error(data[c], expected) < kBfloat16Error);
}

TEST_CASE("Bias + Matmul", "[matmul][graph]") {
  Graph graph = make_graph(DataType::HALF);
  const auto a = graph.tensor(row_major("A", {2, 32, 64}));
  const auto weight = graph.tensor(column_major("weight", {1, 64, 48}));  // shared by the batch, and stored transposed
  const auto bias = graph.tensor(row_major("bias", {1, 1, 48}));
  const auto y = graph.pointwise(graph.matmul(a, weight), bias, mode(PointwiseMode::ADD));
  y->set_output(true);

  const Data data = build_and_run(graph);
  CHECK(relative_error(data[y], reference::matmul(data[a], data[weight]) + data[bias]) < kHalfError);
}

TEST_CASE("Matmul SBR Graph", "[matmul][graph]") {
  Graph graph = make_graph(DataType::HALF);
  const auto a = graph.tensor(row_major("A", {2, 32, 64}));
  const auto b = graph.tensor(row_major("B", {2, 64, 48}));
  const auto scale = graph.tensor(row_major("scale", {2, 32, 48}));
  const auto bias = graph.tensor(row_major("bias", {2, 32, 48}));
  const auto scaled = graph.pointwise(graph.matmul(a, b), scale, mode(PointwiseMode::MUL));
  const auto y =
      graph.pointwise(graph.pointwise(scaled, bias, mode(PointwiseMode::ADD)), mode(PointwiseMode::RELU_FWD));
  y->set_output(true);

  const Data data = build_and_run(graph);
  const Array expected = reference::relu(reference::matmul(data[a], data[b]) * data[scale] + data[bias]);
  CHECK(relative_error(data[y], expected) < kHalfError);
}

}  // namespace samples
