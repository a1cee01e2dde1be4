// Attention as a CUDA graph, whose buffers change from one launch to the next.
#include "sdpa/heads.h"
#include "utils/cuda.h"

namespace samples {

namespace {

/// Launches the graph on one set of buffers, then on another, and compares each with `execute`.
void launch_and_update(Graph& graph, const Inputs& inputs, const TensorPtr& result) {
  if (cuda_device_count() == 0) SKIP("CUDA graphs need a GPU");
  const Handle handle = Handle::cuda();
  const Array expected = build_and_run(graph, inputs)[result];
  const Data first(graph, handle, inputs);
  const Data second(graph, handle, inputs);

  cudaGraph_t cuda_graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  REQUIRE_CUDA(cudaGraphCreate(&cuda_graph, 0));
  REQUIRE_OK(graph.populate_cuda_graph(handle, first.pack(), first.workspace(), cuda_graph));
  REQUIRE_CUDA(cudaGraphInstantiate(&executable, cuda_graph, 0));
  REQUIRE_CUDA(cudaGraphLaunch(executable, handle.get_stream()));
  CHECK(relative_error(first[result], expected) < kHalfError);

  cudaGraphExecUpdateResultInfo update;
  REQUIRE_OK(graph.update_cuda_graph(handle, second.pack(), second.workspace(), cuda_graph));
  REQUIRE_CUDA(cudaGraphExecUpdate(executable, cuda_graph, &update));
  REQUIRE_CUDA(cudaGraphLaunch(executable, handle.get_stream()));
  CHECK(relative_error(second[result], expected) < kHalfError);

  REQUIRE_CUDA(cudaGraphExecDestroy(executable));
  REQUIRE_CUDA(cudaGraphDestroy(cuda_graph));
}

}  // namespace

TEST_CASE("Toy sdpa forward as CUDA graph", "[graph][sdpa][flash][cudagraph][forward]") {
  Graph graph = make_graph(DataType::HALF);
  const Heads heads(graph);
  const auto o =
      graph.sdpa(heads.q, heads.k, heads.v, SdpaAttributes().set_attn_scale(kScale).set_causal_mask(true))[0];
  set_output_like(o, *heads.q);
  launch_and_update(graph, heads.inputs(), o);
}

TEST_CASE("Toy sdpa backward as CUDA graph", "[graph][sdpa][flash][cudagraph][backward]") {
  Graph graph = make_graph(DataType::HALF);
  const Backward heads(graph);
  const auto gradients = graph.sdpa_backward(heads.q, heads.k, heads.v, heads.o, heads.d_o, heads.stats,
                                             SdpaBackwardAttributes().set_attn_scale(kScale));
  heads.set_outputs(gradients);
  launch_and_update(graph, heads.inputs_after(reference::softmax(heads.scores())), gradients[0]);
}

}  // namespace samples
