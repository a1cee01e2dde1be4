#include <vector>

#include "cases/cases.h"
#include "catch_shim.h"
#include "cuda/driver.h"

namespace opgraph::testing {
namespace {

using cuda::check;
using cuda::driver;

class CudaGraph {
 public:
  CudaGraph() { check(driver().cuGraphCreate(&graph_, 0), "create a graph"); }
  CudaGraph(const CudaGraph&) = delete;
  CudaGraph& operator=(const CudaGraph&) = delete;
  ~CudaGraph() {
    if (instance_ != nullptr) driver().cuGraphExecDestroy(instance_);
    driver().cuGraphDestroy(graph_);
  }

  CUgraph get() const { return graph_; }

  bool has_child_graph() const {
    size_t count = 0;
    check(driver().cuGraphGetNodes(graph_, nullptr, &count), "count nodes");
    std::vector<CUgraphNode> nodes(count);
    if (count > 0) check(driver().cuGraphGetNodes(graph_, nodes.data(), &count), "list nodes");
    for (CUgraphNode node : nodes) {
      CUgraphNodeType type = CU_GRAPH_NODE_TYPE_EMPTY;
      check(driver().cuGraphNodeGetType(node, &type), "get a node's type");
      if (type == CU_GRAPH_NODE_TYPE_GRAPH) return true;
    }
    return false;
  }

  /// It is instantiated once, and from then on only updated.
  void launch() {
    static const struct {
      SharedLibrary library{{"libcuda.so.1"}};
      OPGRAPH_IMPORT(cuGraphExecUpdate);
    } updater;
    CUgraphExecUpdateResultInfo result = {};
    check(instance_ == nullptr ? driver().cuGraphInstantiate(&instance_, graph_, 0)
                               : updater.cuGraphExecUpdate(instance_, graph_, &result),
          "instantiate or update a graph");
    check(driver().cuGraphLaunch(instance_, nullptr), "launch a graph");
  }

 private:
  CUgraph graph_ = nullptr;
  CUgraphExec instance_ = nullptr;
};

void check_replays(Trial& trial, const Handle& handle) {
  const Graph& graph = trial.graph();
  Memory first(handle, trial.images(), graph.get_workspace_size());
  Memory second(handle, trial.images(), graph.get_workspace_size());
  CudaGraph cuda_graph;
  require_good(graph.populate_cuda_graph(handle, first.pack(), first.workspace(), cuda_graph.get()));
  CHECK_FALSE(cuda_graph.has_child_graph());
  cuda_graph.launch();
  CHECK(trial.faults(first.download()) == std::string());

  first.poison();
  const Snapshot poisoned = first.download();
  require_good(graph.update_cuda_graph(handle, second.pack(), second.workspace(), cuda_graph.get()));
  cuda_graph.launch();
  CHECK(trial.faults(second.download()) == std::string());
  const bool is_first_untouched = first.download() == poisoned;
  CHECK(is_first_untouched);
}

}  // namespace

TEST_CASE("Every GPU plan fills a CUDA graph, and moves it to other buffers", "[sharded][cuda_graphs]") {
  const Handle handle = test_devices().back();
  if (!handle.is_cuda()) SKIP("there is no GPU");
  for_each_case([&](const Case& test_case) {
    Trial trial(test_case);
    const int64_t plan_count = trial.plan(handle, "", Plans::ALL);
    for (int64_t index = 0; index < plan_count; ++index) {
      INFO("plan " << index << ": " << trial.select(index));
      check_replays(trial, handle);
    }
  });
}

}  // namespace opgraph::testing
