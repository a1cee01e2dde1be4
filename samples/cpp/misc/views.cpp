// Slices, transposes and reshapes. Next to another operation they cost nothing: it reads through them.
#include "utils/sample.h"

namespace samples {

TEST_CASE("Slice gemm", "[slice][gemm][graph][fusion]") {
  Graph graph = make_graph(DataType::HALF);
  const auto packed = graph.tensor(row_major("packed", {1, 32, 96}));
  const auto b = graph.tensor(row_major("B", {1, 32, 48}));
  const auto a = graph.slice(packed, SliceAttributes().set_slices({{0, 1}, {0, 32}, {64, 96}}));
  a->set_data_type(DataType::HALF);
  const auto y = graph.pointwise(graph.matmul(a, b), mode(PointwiseMode::RELU_FWD));
  y->set_output(true);

  const Data data = build_and_run(graph);
  const Array whole = data[packed];
  const Array part =
      Array::tabulate({32, 32}, [&](int64_t, int64_t, int64_t row, int64_t col) { return whole(0, 0, row, 64 + col); });
  CHECK(relative_error(data[y], reference::relu(reference::matmul(part, data[b]))) < kHalfError);
}

TEST_CASE("Fusion reshape then ReLU", "[membound][fusion][reshape][graph]") {
  Graph graph = make_graph(DataType::FLOAT);
  const auto x = graph.tensor(column_major("x", {3, 4, 5}));
  const auto flat = graph.reshape(x, ReshapeAttributes().set_dim({6, 10}).set_reshape_mode(ReshapeMode::LOGICAL));
  const auto y = graph.pointwise(flat, mode(PointwiseMode::RELU_FWD));
  y->set_output(true);

  const Data data = build_and_run(graph);
  CHECK(relative_error(data[y], reference::relu(Array({6, 10}, data[x].values()))) == 0);
}

TEST_CASE("Fusion transpose then add bias tensor", "[membound][fusion][transpose][graph]") {
  Graph graph = make_graph(DataType::FLOAT);
  const auto x = graph.tensor(row_major("x", {2, 40, 24}));
  const auto bias = graph.tensor(row_major("bias", {1, 1, 40}));
  const auto swapped = graph.transpose(x, TransposeAttributes().set_permutation({0, 2, 1}));
  const auto y = graph.pointwise(swapped, bias, mode(PointwiseMode::ADD));
  set_output_like(y, row_major("y", {2, 24, 40}));

  const Data data = build_and_run(graph);
  CHECK(relative_error(data[y], reference::transposed(data[x]) + data[bias]) < kFloatError);
}

TEST_CASE("Boolean CMP_GT and LOGICAL_AND fusion", "[membound][boolean][pointwise][graph]") {
  Graph graph = make_graph(DataType::FLOAT);
  const auto x = graph.tensor(row_major("x", {4, 50}));
  const auto threshold = graph.tensor_like(x, "threshold");
  const auto is_allowed = graph.tensor(row_major("is_allowed", {4, 50}, DataType::BOOLEAN));  // a byte for each
  const auto is_above = graph.pointwise(x, threshold, mode(PointwiseMode::CMP_GT));
  const auto y = graph.pointwise(is_above, is_allowed, mode(PointwiseMode::LOGICAL_AND));
  y->set_output(true).set_data_type(DataType::BOOLEAN);

  const Data data = build_and_run(graph);
  CHECK(relative_error(data[y], (data[x] > data[threshold]) * data[is_allowed]) == 0);
}

}  // namespace samples
