// Graph::run and Graph::bind, when their graph or their buffers change between calls.
#include <algorithm>
#include <numeric>

#include "api/fixtures.h"

namespace opgraph::api_tests {
namespace {

struct Doubling {
  Graph graph = float_graph();
  TensorPtr x = input(graph, {1000});
  TensorPtr y = binary(graph, PointwiseMode::ADD, x, x);
  Floats ones = Floats(1000, 1);
  std::unordered_map<TensorPtr, Buffer> outputs;

  Doubling() { y->set_output(true); }

  Floats result(const TensorPtr& tensor) {
    Floats numbers(ones.size());
    REQUIRE_GOOD(outputs.at(tensor).copy_to_host(numbers.data()));
    return numbers;
  }
};

}  // namespace

TEST_CASE("run takes its own last output as an input, and keeps it if the call is refused", "[api]") {
  Doubling d;
  REQUIRE_GOOD(d.graph.run(Handle::cpu(), {{d.x, d.ones.data()}}, d.outputs));
  REQUIRE_GOOD(d.graph.run(Handle::cpu(), {{d.x, d.outputs[d.y].data()}}, d.outputs));
  check_refusal(d.graph.run(Handle::cpu(), {}, d.outputs), ErrorCode::INVALID_VARIANT_PACK, "has no entry");
  CHECK(d.result(d.y) == Floats(1000, 4));
}

TEST_CASE("run builds a graph again that has grown", "[api]") {
  Doubling d;
  REQUIRE_GOOD(d.graph.run(Handle::cpu(), {{d.x, d.ones.data()}}, d.outputs));
  CHECK(d.graph.set_name("renamed").has_current_plans());
  const TensorPtr z = binary(d.graph, PointwiseMode::ADD, d.x, d.y);
  z->set_output(true);
  CHECK_FALSE(d.graph.has_current_plans());
  REQUIRE_GOOD(d.graph.run(Handle::cpu(), {{d.x, d.ones.data()}}, d.outputs));
  CHECK(d.result(z) == Floats(1000, 3));
}

TEST_CASE("a loaded graph runs into an output that is given by the original's tensor", "[api]") {
  Doubling d;
  std::vector<uint8_t> file;
  REQUIRE_GOOD(d.graph.build(Handle::cpu()));
  REQUIRE_GOOD(d.graph.serialize(file));
  Graph loaded;
  REQUIRE_GOOD(loaded.deserialize(Handle::cpu(), file));
  CHECK(loaded.has_current_plans());
  Floats sums(1000);
  REQUIRE_GOOD(loaded.run(Handle::cpu(), {{d.x, d.ones.data()}, {d.y, sums.data()}}, d.outputs));
  CHECK(sums == Floats(1000, 2));
  CHECK(d.outputs.empty());
}

TEST_CASE("a bound graph refuses a plan that has outgrown its workspace", "[api]") {
  Graph graph = float_graph();
  const TensorPtr x = input(graph, {1, 256, 256});
  const TensorPtr y = binary(graph, PointwiseMode::ADD, graph.matmul(x, x, {}), x);
  y->set_output(true);
  REQUIRE_GOOD(graph.build(Handle::cpu(), {HeurMode::A, HeurMode::FALLBACK}, BuildPlanPolicy::ALL));
  const auto size_of = [&](int64_t index) { return graph.get_workspace_size_plan_at_index(index); };
  std::vector<int64_t> indices(graph.get_execution_plan_count());
  std::iota(indices.begin(), indices.end(), 0);
  const auto [leanest, hungriest] = std::ranges::minmax(indices, {}, size_of);
  REQUIRE(size_of(leanest) < size_of(hungriest));

  Floats in(volume(x->get_dim()));
  Floats out(in.size());
  std::vector<char> workspace(size_of(leanest));
  BoundGraph bound;
  REQUIRE_GOOD(graph.build_plan_at_index(leanest));
  REQUIRE_GOOD(graph.bind(Handle::cpu(), TensorMap{{x, in.data()}, {y, out.data()}}, workspace.data(), bound));
  REQUIRE_GOOD(bound());
  REQUIRE_GOOD(graph.build_plan_at_index(hungriest));
  check_refusal(bound(), ErrorCode::INVALID_VARIANT_PACK, "bind the graph again");
}

TEST_CASE("the text of what is not a graph is not read back as an empty one", "[api]") {
  Graph graph = float_graph();
  graph.concatenate({input(graph, {4}), nullptr}, ConcatenateAttributes().set_axis(0));
  check_refusal(Graph().parse(graph.print()), ErrorCode::UNSUPPORTED_GRAPH_FORMAT, "it is not a whole graph");
}

}  // namespace opgraph::api_tests
