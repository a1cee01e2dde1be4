// What a call must supply: uids, scalars and masks, and the ways to supply it.
#include <algorithm>
#include <numeric>
#include <thread>

#include "api/fixtures.h"

namespace opgraph::api_tests {
namespace {

TEST_CASE("automatic uids follow the order of use and avoid the caller's", "[api]") {
  Graph graph = float_graph();
  const TensorPtr unused = input(graph, {2});
  const TensorPtr b = input(graph, {2});
  const TensorPtr a = input(graph, {2});
  const TensorPtr sum = binary(graph, PointwiseMode::ADD, a, b);
  binary(graph, PointwiseMode::MUL, sum, sum)->set_output(true).set_uid(2);
  REQUIRE_GOOD(graph.build(Handle::cpu()));
  CHECK(Dims{a->get_uid(), b->get_uid(), sum->get_uid(), unused->get_uid()} == Dims{1, 3, 4, 5});
  CHECK(graph.get_variant_pack_uids_sorted() == Dims{1, 2, 3});
}

TEST_CASE("arguments tell their place and size", "[api]") {
  Graph graph = float_graph();
  const TensorPtr x = graph.tensor(Tensor().set_dim({2, 3}).set_stride({8, 1}).set_data_type(DataType::HALF));
  const TensorPtr factor = input(graph, {1});
  factor->set_is_pass_by_value(true);
  const TensorPtr y = binary(graph, PointwiseMode::ADD, binary(graph, PointwiseMode::MUL, x, factor), graph.tensor(1));
  y->set_output(true).set_stride({3, 1});
  REQUIRE_GOOD(graph.build_operation_graph(Handle::cpu()));

  const std::vector<Argument>& arguments = graph.arguments();
  REQUIRE(arguments.size() == 3);
  CHECK((arguments[0].tensor == x && arguments[0].byte_size == 22 && !arguments[0].is_output &&
         !arguments[0].is_on_host));
  CHECK((arguments[1].tensor == factor && arguments[1].byte_size == 4 && arguments[1].is_on_host));
  CHECK((arguments[2].tensor == y && arguments[2].byte_size == 24 && arguments[2].is_output));
}

TEST_CASE("only the masks of a norm are packed", "[api]") {
  Graph graph = float_graph();
  const TensorPtr x = input(graph, {4, 16});
  const TensorPtr scale = input(graph, {1, 16});
  const auto mask = [&](const Dims& dims) { return input(graph, dims, "", DataType::BOOLEAN); };
  const auto is_positive = [&](const TensorPtr& value) {
    const TensorPtr result = binary(graph, PointwiseMode::CMP_GT, value, graph.tensor(0.0F));
    result->set_output(true).set_data_type(DataType::BOOLEAN);
    return result;
  };
  const TensorPtr dropout = mask({4, 16});
  const TensorPtr saved = mask({4, 16});
  const TensorPtr by_row = mask({4, 1});
  const auto [y, mean, inv_variance] =
      graph.layernorm(binary(graph, PointwiseMode::MUL, x, dropout), scale, scale,
                      LayernormAttributes().set_forward_phase(NormFwdPhase::TRAINING).set_epsilon(1e-5F));
  const TensorPtr of_result = is_positive(y);
  const TensorPtr of_input = is_positive(x);
  const TensorPtr dy = binary(graph, PointwiseMode::MUL, binary(graph, PointwiseMode::MUL, x, saved), by_row);
  graph
      .layernorm_backward(dy, x, scale,
                          LayernormBackwardAttributes().set_saved_mean_and_inv_variance(mean, inv_variance))[0]
      ->set_output(true);
  REQUIRE_GOOD(graph.build(Handle::cpu()));

  std::vector<uint8_t> plan;
  Graph loaded;
  REQUIRE_GOOD(graph.serialize(plan));
  REQUIRE_GOOD(loaded.deserialize(Handle::cpu(), plan));
  for (const Graph* built : {&graph, &loaded}) {
    Dims sizes;
    for (const TensorPtr& tensor : {of_result, saved, dropout, of_input, by_row}) {
      const Argument& argument = *std::ranges::find(built->arguments(), tensor->get_uid(), &Argument::uid);
      CHECK(argument.tensor->get_data_type() == DataType::BOOLEAN);
      sizes.push_back(argument.byte_size);
    }
    CHECK(sizes == Dims{8, 8, 64, 64, 4});
  }
}

TEST_CASE("a stored scalar takes the type that its tensor is given", "[api]") {
  Graph graph = float_graph();
  const TensorPtr third = graph.tensor(1.0 / 3);
  third->set_data_type(DataType::BFLOAT16);
  binary(graph, PointwiseMode::MUL, input(graph, {1}), third)->set_output(true);
  REQUIRE_GOOD(graph.build(Handle::cpu()));
  float x = 512;
  float y = 0;
  execute_on(graph, {&x, &y});
  CHECK(y == 171);
}

TEST_CASE("what depends on constants alone is computed when they are prepared", "[api]") {
  Graph graph = float_graph();
  const TensorPtr x = input(graph, {1, 2});
  const TensorPtr w = input(graph, {2, 1});
  const TensorPtr y = graph.matmul(x, binary(graph, PointwiseMode::MUL, w, w));
  y->set_output(true);
  REQUIRE_GOOD(graph.build(Handle::cpu(), {HeurMode::FALLBACK}));
  Floats weights = {1, 2};
  Floats values = {1, 10};
  Floats result = {0};
  const auto product = [&] {
    execute_on(graph, {weights.data(), values.data(), result.data()});
    return result[0];
  };

  REQUIRE_GOOD(graph.prepare(Handle::cpu(), TensorMap{{w, weights.data()}}));
  weights[1] = 3;
  CHECK(product() == 41);
  REQUIRE_GOOD(graph.prepare(Handle::cpu(), UidMap{{w->get_uid(), weights.data()}}));
  CHECK(product() == 91);
  check_refusal(graph.prepare(Handle::cpu(), TensorMap{{y, result.data()}}), ErrorCode::INVALID_VARIANT_PACK, "output");
}

TEST_CASE("a pack may be as large as the graph needs", "[api]") {
  Graph graph = float_graph();
  Floats values(101);
  std::iota(values.begin(), values.end(), 1);
  TensorMap pack;
  TensorPtr sum = graph.tensor(0.0F);
  for (size_t i = 0; i < 100; ++i) {
    const TensorPtr x = input(graph, {1});
    pack[x] = &values[i];
    sum = binary(graph, PointwiseMode::ADD, sum, x);
  }
  sum->set_output(true);
  pack[sum] = &values.back();
  std::unordered_map<TensorPtr, Buffer> outputs;
  REQUIRE_GOOD(graph.run(Handle::cpu(), pack, outputs));
  CHECK(values.back() == 5050);
  CHECK(outputs.empty());
}

TEST_CASE("bound graphs outlive their graph and run on many threads", "[api]") {
  std::vector<BoundGraph> calls(4);
  std::vector<Floats> buffers(calls.size(), Floats{0});
  std::vector<Buffer> workspaces(calls.size());
  {
    Graph graph = float_graph();
    const TensorPtr x = input(graph, {1});
    const TensorPtr y = binary(graph, PointwiseMode::ADD, x, graph.tensor(1.0F));
    y->set_output(true);
    REQUIRE_GOOD(graph.build(Handle::cpu()));
    for (size_t i = 0; i < calls.size(); ++i) {
      REQUIRE_GOOD(workspaces[i].allocate(Handle::cpu(), graph.get_workspace_size()));
      const TensorMap in_place = {{x, buffers[i].data()}, {y, buffers[i].data()}};
      REQUIRE_GOOD(graph.bind(Handle::cpu(), in_place, workspaces[i].data(), calls[i]));
    }
  }
  {
    std::vector<std::jthread> threads;
    threads.reserve(calls.size());
    for (const BoundGraph& call : calls) {
      threads.emplace_back([&call] {
        for (int i = 0; i < 100 && call().is_good();) ++i;
      });
    }
  }
  CHECK(buffers == std::vector(calls.size(), Floats{100}));
}

}  // namespace
}  // namespace opgraph::api_tests
