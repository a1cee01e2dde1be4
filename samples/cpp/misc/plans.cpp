// Choosing among the plans of a graph: by timing, by hand, and within limits.
#include <thread>
#include <vector>

#include "utils/sample.h"

namespace samples {

namespace {

struct Linear {
  Graph graph = make_graph(DataType::HALF);
  TensorPtr x = graph.tensor(row_major("x", {1, 64, 64}));
  TensorPtr weight = graph.tensor(column_major("weight", {1, 64, 64}));
  TensorPtr y = graph.pointwise(graph.matmul(x, weight), mode(PointwiseMode::RELU_FWD));

  explicit Linear(const Handle& handle) {
    y->set_output(true);
    REQUIRE_OK(graph.build_operation_graph(handle));
  }

  void run_and_check(const Handle& handle, int64_t plan_index) const {
    const Data data(graph, handle);
    REQUIRE_OK(graph.execute_plan_at_index(handle, data.pack(), data.workspace(), plan_index));
    CHECK(relative_error(data[y], reference::relu(reference::matmul(data[x], data[weight]))) < kHalfError);
  }
};

}  // namespace

TEST_CASE("Matmul autotuning", "[matmul][graph][autotuning]") {
  const Handle handle;
  Linear linear(handle);
  Graph& graph = linear.graph;
  REQUIRE_OK(graph.create_execution_plans({HeurMode::A, HeurMode::FALLBACK}));
  REQUIRE_OK(graph.build_plans(BuildPlanPolicy::ALL));

  const Data data(graph, handle);  // its workspace has `get_autotune_workspace_size()` bytes
  REQUIRE_OK(graph.autotune(handle, data.pack(), data.workspace()));
  CHECK(graph.get_selected_plan_index() == 0);  // the fastest is now the first
  linear.run_and_check(handle, 0);
}

TEST_CASE("Matmul custom plan", "[matmul][graph][autotuning]") {
  const Handle handle;
  Linear linear(handle);
  Graph& graph = linear.graph;
  int64_t engine_count = 0;
  REQUIRE_OK(graph.get_engine_count(engine_count));

  for (int64_t engine = 0; engine < engine_count; ++engine) {
    std::vector<Knob> knobs;
    REQUIRE_OK(graph.get_knobs_for_engine(engine, knobs));
    KnobChoices choices;
    for (const Knob& knob : knobs) choices[knob.type] = knob.minValue + knob.stride;
    REQUIRE_OK(graph.create_execution_plan(engine, choices));
    REQUIRE_OK(graph.build_plan_at_index(engine));
    linear.run_and_check(handle, engine);
  }
}

TEST_CASE("Parallel build", "[matmul][graph][parallel]") {
  const Handle handle;
  Linear linear(handle);
  REQUIRE_OK(linear.graph.create_execution_plans({HeurMode::A, HeurMode::FALLBACK}));

  std::vector<Status> statuses(linear.graph.get_execution_plan_count());
  std::vector<std::thread> threads;
  threads.reserve(statuses.size());
  for (int64_t index = 0; index < std::ssize(statuses); ++index) {
    threads.emplace_back([&, index] { statuses[index] = linear.graph.build_plan_at_index(index); });
  }
  for (std::thread& thread : threads) thread.join();

  for (int64_t index = 0; index < std::ssize(statuses); ++index) {
    REQUIRE_OK(statuses[index]);
    linear.run_and_check(handle, index);
  }
}

TEST_CASE("Matmul with restricted shared memory", "[matmul][graph]") {
  const Handle handle;
  Linear linear(handle);
  REQUIRE_OK(linear.graph.create_execution_plans({HeurMode::A, HeurMode::FALLBACK}));
  REQUIRE_OK(linear.graph.deselect_shared_mem_greater_than(128 * 1024).build_plans());
  linear.run_and_check(handle, linear.graph.get_selected_plan_index());
}

// A plan for some of the GPU's multiprocessors leaves the others to work on another stream.
TEST_CASE("SGBN with SM carveout", "[batchnorm][graph][sm_carveout]") {
  Graph graph = make_graph(DataType::FLOAT);
  graph.set_sm_count(8);
  const auto x = graph.tensor(channels_last("x", {4, 32, 8, 8}));
  const auto scale = graph.tensor(channels_last("scale", {1, 32, 1, 1}));
  const auto bias = graph.tensor_like(scale, "bias");
  const auto y = graph.batchnorm(x, scale, bias, BatchnormAttributes().set_epsilon(graph.tensor(1e-5F)))[0];
  y->set_output(true);

  const Data data = build_and_run(graph);
  const Array x_hat = reference::norm(data[x], scale->get_dim(), 1e-5).x_hat;
  CHECK(relative_error(data[y], x_hat * data[scale] + data[bias]) < kFloatError);
}

}  // namespace samples
