// A graph as one node of a larger CUDA graph, with a scalar and a buffer that change between launches.
#include "utils/cuda.h"

namespace samples {

TEST_CASE("Cuda graphs with matmul add", "[cudagraph][graph]") {
  if (cuda_device_count() == 0) SKIP("CUDA graphs need a GPU");
  const Handle handle = Handle::cuda();

  Graph graph = make_graph(DataType::HALF);
  const auto a = graph.tensor(row_major("A", {2, 32, 64}));
  const auto b = graph.tensor(row_major("B", {2, 64, 48}));
  const auto addend = graph.tensor(row_major("addend", {1, 1, 1}, DataType::FLOAT).set_is_pass_by_value(true));
  const auto y = graph.pointwise(graph.matmul(a, b), addend, mode(PointwiseMode::ADD));
  y->set_output(true);
  REQUIRE_OK(graph.build_operation_graph(handle));
  REQUIRE_OK(graph.create_execution_plans({HeurMode::A}));
  REQUIRE_OK(graph.select_behavior_notes({BehaviorNote::SUPPORTS_CUDA_GRAPH_NATIVE_API}).build_plans());

  const Data first(graph, handle, {{addend, 2}});
  cudaGraph_t child = nullptr;
  REQUIRE_CUDA(cudaGraphCreate(&child, 0));
  REQUIRE_OK(graph.populate_cuda_graph(handle, first.pack(), first.workspace(), child));

  cudaGraph_t parent = nullptr;
  cudaGraphNode_t node = nullptr;
  cudaGraphExec_t executable = nullptr;
  REQUIRE_CUDA(cudaGraphCreate(&parent, 0));
  REQUIRE_CUDA(cudaGraphAddChildGraphNode(&node, parent, nullptr, 0, child));
  REQUIRE_CUDA(cudaGraphDestroy(child));  // the parent has a clone
  REQUIRE_CUDA(cudaGraphInstantiate(&executable, parent, 0));
  REQUIRE_CUDA(cudaGraphLaunch(executable, handle.get_stream()));
  CHECK(relative_error(first[y], reference::matmul(first[a], first[b]) + 2) < kHalfError);

  const Data second(graph, handle, {{addend, -5}});
  REQUIRE_CUDA(cudaGraphChildGraphNodeGetGraph(node, &child));
  REQUIRE_OK(graph.update_cuda_graph(handle, second.pack(), second.workspace(), child));
  REQUIRE_CUDA(cudaGraphExecChildGraphNodeSetParams(executable, node, child));
  REQUIRE_CUDA(cudaGraphLaunch(executable, handle.get_stream()));
  CHECK(relative_error(second[y], reference::matmul(second[a], second[b]) - 5) < kHalfError);

  REQUIRE_CUDA(cudaGraphExecDestroy(executable));
  REQUIRE_CUDA(cudaGraphDestroy(parent));
}

}  // namespace samples
