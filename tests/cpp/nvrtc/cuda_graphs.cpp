#include <chrono>
#include <future>
#include <memory>
#include <vector>

#include "cases/cases.h"
#include "catch_shim.h"
#include "core/error.h"
#include "cuda/graphs.h"
#include "cuda/retention.h"
#include "runtime/platform.h"

namespace opgraph::testing {
namespace {

using cuda::check;
using cuda::driver;

/// The driver's functions that only a caller needs.
struct Extras {
  SharedLibrary library{{"libcuda.so.1"}};
  OPGRAPH_IMPORT(cuGraphClone);
  OPGRAPH_IMPORT(cuGraphExecUpdate);
};

const Extras& extras() {
  static const Extras instance;
  return instance;
}

class CudaGraph {
 public:
  CudaGraph() { check(driver().cuGraphCreate(&graph_, 0), "create a graph"); }
  /// A clone, as a framework keeps of the graph that it was given.
  explicit CudaGraph(CUgraph original) { check(extras().cuGraphClone(&graph_, original), "clone a graph"); }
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
    CUgraphExecUpdateResultInfo result = {};
    check(instance_ == nullptr ? driver().cuGraphInstantiate(&instance_, graph_, 0)
                               : extras().cuGraphExecUpdate(instance_, graph_, &result),
          "instantiate or update a graph");
    check(driver().cuGraphLaunch(instance_, nullptr), "launch a graph");
  }

 private:
  CUgraph graph_ = nullptr;
  CUgraphExec instance_ = nullptr;
};

/// The same buffers with zeros for the host scalars, which a replay must not still be using after an update.
UidMap with_other_scalars(const Trial& trial, UidMap pack) {
  static uint64_t zero = 0;
  for (const Image& image : trial.images()) {
    if (image.argument().is_on_host) pack[image.argument().uid] = &zero;
  }
  return pack;
}

/// Launches, and checks that the results are in `target` and that `other` is as it was.
void check_launch(CudaGraph& cuda_graph, const Trial& trial, const Memory& target, const Memory& other) {
  const Snapshot before = other.download();
  cuda_graph.launch();
  CHECK(trial.faults(target.download()) == std::string());
  const bool is_other_untouched = other.download() == before;
  CHECK(is_other_untouched);
}

void check_updates(Trial& trial, const Handle& handle) {
  const Graph& graph = trial.graph();
  Memory first(handle, trial.images(), graph.get_workspace_size());
  Memory second(handle, trial.images(), graph.get_workspace_size());
  Memory third(handle, trial.images(), graph.get_workspace_size());
  auto original = std::make_unique<CudaGraph>();
  require_good(
      graph.populate_cuda_graph(handle, with_other_scalars(trial, first.pack()), first.workspace(), original->get()));
  CHECK_FALSE(original->has_child_graph());
  original->launch();
  first.poison();
  CudaGraph clone(original->get());

  require_good(graph.update_cuda_graph(handle, second.pack(), second.workspace(), original->get()));
  check_launch(*original, trial, second, first);
  original.reset();

  clone.launch();
  first.poison();
  require_good(graph.update_cuda_graph(handle, third.pack(), third.workspace(), clone.get()));
  check_launch(clone, trial, third, first);
}

/// In the strictest mode, in which allocating, waiting or using the null stream would end the capture.
void check_capture(Trial& trial, Handle handle) {
  Memory memory(handle, trial.images(), trial.graph().get_workspace_size());
  CudaGraph captured;
  CUgraph graph = captured.get();
  CUstream stream = nullptr;
  check(driver().cuStreamCreate(&stream, CU_STREAM_DEFAULT), "create a stream");
  handle.set_stream(stream);
  check(driver().cuStreamBeginCaptureToGraph(stream, graph, nullptr, nullptr, 0, CU_STREAM_CAPTURE_MODE_GLOBAL),
        "begin a capture");
  const Status status = trial.graph().execute(handle, memory.pack(), memory.workspace());
  const CUresult result = driver().cuStreamEndCapture(stream, &graph);
  handle.set_stream(nullptr);
  driver().cuStreamDestroy(stream);
  require_good(status);
  check(result, "end a capture");
  captured.launch();
  CHECK(trial.faults(memory.download()) == std::string());
}

void check_cases(const std::vector<std::string>& filters, Plans plans) {
  const Handle handle = test_devices().back();
  if (!handle.is_cuda()) SKIP("there is no GPU");
  for_each_case([&](const Case& test_case) {
    Trial trial(test_case);
    const bool is_shifted_attention =
        test_case.name.starts_with("attention") && test_case.name.find("shifted") != std::string::npos;
    for (const std::string& engines : filters) {
      if (engines == "cudnn" && is_shifted_attention) continue;  // it would need another engine's help
      const int64_t plan_count = trial.plan(handle, engines, plans);
      for (int64_t index = 0; index < plan_count; ++index) {
        INFO("plan " << index << ": " << trial.select(index));
        check_capture(trial, handle);
        check_updates(trial, handle);
      }
    }
  });
}

}  // namespace

TEST_CASE("Every GPU plan is captured, and fills a CUDA graph that moves to other buffers and scalars",
          "[sharded][cuda_graphs]") {
  check_cases({""}, Plans::ALL);
}

TEST_CASE("The same holds for the best plan of every engine", "[.best_cuda_graphs]") {
  check_cases({"", "cublaslt", "cudnn"}, Plans::BEST);
}

TEST_CASE("What a CUDA graph retains is freed with its last clone", "[cuda_graphs]") {
  if (!test_devices().back().is_cuda()) SKIP("there is no GPU");
  const runtime::DeviceScope scope({DeviceKind::CUDA});
  auto resource = std::make_shared<std::promise<void>>();
  const std::future<void> freed = resource->get_future();
  auto original = std::make_unique<CudaGraph>();
  cuda::make_retainer(std::move(resource))(original->get());
  auto clone = std::make_unique<CudaGraph>(original->get());
  original.reset();
  CHECK(freed.wait_for(std::chrono::milliseconds(100)) == std::future_status::timeout);
  clone.reset();
  CHECK(freed.wait_for(std::chrono::minutes(1)) == std::future_status::ready);
}

TEST_CASE("A CUDA graph that could not be populated is empty again", "[cuda_graphs]") {
  if (!test_devices().back().is_cuda()) SKIP("there is no GPU");
  const runtime::DeviceScope scope({DeviceKind::CUDA});
  const runtime::Allocation memory({DeviceKind::CUDA}, 4);
  const auto fill = [&](void* stream) { scope->fill(stream, memory.data(), 7, 4); };
  const auto fill_and_fail = [&](void* stream) {
    fill(stream);
    decline("the second kernel fails");
  };
  const CudaGraph graph;
  CHECK_THROWS_AS(cuda::populate_graph(graph.get(), fill_and_fail), Error);
  CHECK_NOTHROW(cuda::populate_graph(graph.get(), fill));
}

}  // namespace opgraph::testing
