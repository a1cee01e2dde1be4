// Two ways to serve many shapes: a graph for each, or one graph whose shapes each call overrides.
#include "utils/sample.h"

namespace samples {

namespace {

enum MatmulUid : int8_t { kLhs = 1, kRhs, kProduct };

Graph product_of_rows(int64_t row_count) {
  Graph graph = make_graph(DataType::HALF);
  const auto a = graph.tensor(row_major("A", {1, row_count, 64}).set_uid(kLhs));
  const auto b = graph.tensor(row_major("B", {1, 64, 32}).set_uid(kRhs));
  graph.matmul(a, b)->set_output(true).set_uid(kProduct);
  return graph;
}

}  // namespace

TEST_CASE("Matmul dynamic shape", "[matmul][graph][dynamic_shape]") {
  const auto kernel_cache = std::make_shared<KernelCache>();
  for (const int64_t row_count : {16, 24, 40}) {
    Graph graph = product_of_rows(row_count);
    graph.set_dynamic_shape_enabled(true).set_kernel_cache(kernel_cache);
    const Data data = build_and_run(graph);
    CHECK(relative_error(data[kProduct], reference::matmul(data[kLhs], data[kRhs])) < kHalfError);
  }
}

TEST_CASE("Matmul dynamic shape overrides", "[matmul][graph][dynamic_shape]") {
  const Handle handle;
  Graph graph = product_of_rows(16);
  graph.set_override_shape_enabled(true);
  REQUIRE_OK(graph.build(handle));

  for (const int64_t rows : {8, 40}) {
    Graph sized = product_of_rows(rows);  // only to give the buffers their sizes
    REQUIRE_OK(sized.build_operation_graph(handle));
    const Data data(sized, handle);

    const Uids uids = {kLhs, kProduct};
    const Shapes dims = {{1, rows, 64}, {1, rows, 32}};
    const Shapes strides = {{rows * 64, 64, 1}, {rows * 32, 32, 1}};
    Buffer workspace;
    REQUIRE_OK(workspace.allocate(handle, graph.get_workspace_size(handle, uids, dims, strides)));
    REQUIRE_OK(graph.execute(handle, data.pack(), workspace.data(), uids, dims, strides));
    CHECK(relative_error(data[kProduct], reference::matmul(data[kLhs], data[kRhs])) < kHalfError);
  }
}

}  // namespace samples
