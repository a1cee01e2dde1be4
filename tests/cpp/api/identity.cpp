// What tells graphs apart, and what survives copying, printing and saving.
#include <bit>
#include <cmath>
#include <limits>
#include <set>

#include "api/fixtures.h"

namespace opgraph::api_tests {
namespace {

Graph scaled(const Number& factor, const Dims& dims = {2}) {
  Graph graph = float_graph();
  binary(graph, PointwiseMode::MUL, input(graph, dims), graph.tensor(factor))->set_output(true);
  return graph;
}

Graph saved_and_loaded(const Graph& graph) {
  std::vector<uint8_t> plan;
  Graph loaded = scaled(0);
  REQUIRE_GOOD(graph.serialize(plan));
  REQUIRE_GOOD(loaded.deserialize(Handle::cpu(), plan));
  return loaded;
}

Graph attention_with(const ScoreModifier& modifier) {
  Graph graph = float_graph();
  const TensorPtr x = input(graph, {1, 1, 2, 4});
  graph.sdpa(x, x, x, SdpaAttributes().set_name("attention").set_score_mod(modifier))[0]->set_output(true);
  return graph;
}

TEST_CASE("a key covers values, types, shapes and settings", "[api]") {
  CHECK(scaled(2.0F).key() == scaled(2.0F).key());
  const std::set keys = {scaled(2.0F).key(),
                         scaled(3.0F).key(),
                         scaled(2).key(),
                         scaled(2.0F, {3}).key(),
                         scaled(2.0F).set_allow_tf32(true).key(),
                         scaled(2.0F).set_engines("reference").key()};
  CHECK(keys.size() == 6);
  CHECK(scaled(2.0F, {2}).set_dynamic_shape_enabled(true).key() ==
        scaled(2.0F, {3}).set_dynamic_shape_enabled(true).key());
}

TEST_CASE("a key covers the score modifier, which runs once", "[api]") {
  int call_count = 0;
  const auto adding = [&](float addend) {
    return [&call_count, addend](const std::shared_ptr<Graph>& inner, const TensorPtr& score) {
      ++call_count;
      CHECK(score->get_dim() == Dims{1, 1, 2, 2});
      CHECK(inner->get_io_data_type() == DataType::FLOAT);
      return binary(*inner, PointwiseMode::ADD, score, inner->tensor(addend));
    };
  };
  Graph graph = attention_with(adding(1));
  REQUIRE_GOOD(graph.validate());
  CHECK(call_count == 0);
  const size_t key = graph.key();
  REQUIRE_GOOD(graph.build(Handle::cpu()));
  REQUIRE_GOOD(graph.build(Handle::cpu()));
  CHECK(call_count == 1);

  Graph other = attention_with(adding(2));
  REQUIRE_GOOD(other.validate());
  CHECK(other.key() != key);
}

TEST_CASE("a score modifier that fails gives a status", "[api]") {
  using GraphPtr = std::shared_ptr<Graph>;
  const auto build = [](const ScoreModifier& modifier) { return attention_with(modifier).build(Handle::cpu()); };
  REQUIRE_GOOD(build([](const GraphPtr&, const TensorPtr& score) { return score; }));
  check_refusal(build([](const GraphPtr&, const TensorPtr&) { return nullptr; }), ErrorCode::INVALID_VALUE,
                "returned no tensor");
  check_refusal(build([](const GraphPtr&, const TensorPtr&) -> TensorPtr { throw std::runtime_error("thrown"); }),
                ErrorCode::INVALID_VALUE, "thrown");
  const auto with_output = [](const GraphPtr& inner, const TensorPtr& score) {
    const TensorPtr doubled = binary(*inner, PointwiseMode::ADD, score, score);
    doubled->set_name("doubled").set_output(true);
    return doubled;
  };
  check_refusal(build(with_output), ErrorCode::GRAPH_NOT_SUPPORTED, "marks \"doubled\" as an output");
  CHECK(build([](const GraphPtr& inner, const TensorPtr& score) { return inner->matmul(score, score); }).is_bad());
}

TEST_CASE("a scalar keeps its bits through saving and copying", "[api]") {
  const Number factor =
      GENERATE(Number(0.1F), Number(-0.0F), Number(-std::numeric_limits<float>::infinity()), Number(std::nanf("5")),
               Number((int64_t{1} << 53) + 1), Number::of(DataType::HALF, 0.1));
  auto original = std::make_unique<Graph>(scaled(factor));
  REQUIRE_GOOD(original->build(Handle::cpu()));
  *original = saved_and_loaded(saved_and_loaded(*original));
  const Graph copy = *original;
  original.reset();

  Tensor stored;
  REQUIRE_GOOD(copy.query_tensor_attributes_of_uid(2, stored));
  CHECK((stored.get_value()->type == factor.type && stored.get_value()->bits == factor.bits));
  Floats x = {1, 2};
  Floats y = {0, 0};
  execute_on(copy, {x.data(), y.data()});
  const auto expected = static_cast<float>(2 * factor.as_double());
  CHECK((std::isnan(expected) ? std::isnan(y[1]) : std::bit_cast<uint32_t>(y[1]) == std::bit_cast<uint32_t>(expected)));
}

TEST_CASE("a graph that was moved from is empty and usable", "[api]") {
  Graph graph = scaled(2.0F);
  const Graph moved = std::move(graph);
  CHECK(moved.tensors().size() == 3);
  CHECK(graph.tensors().empty());  // NOLINT(bugprone-use-after-move)
  REQUIRE_GOOD(graph.validate());
}

TEST_CASE("the operations that the frontend lacks survive JSON", "[api]") {
  Graph graph = float_graph();
  const TensorPtr index = input(graph, {1, 1, 3}, "index", DataType::INT32);
  const TensorPtr w = input(graph, {4, 2});
  TensorPtr y = graph.pad(input(graph, {1, 4, 3}),
                          PadAttributes().set_pre_padding({0, 0, 1}).set_post_padding({0, 0, 2}).set_value(0.5));
  y = graph.hard_swish(
      graph.hard_sigmoid(y, PointwiseAttributes().set_hard_sigmoid_alpha(0.25F).set_hard_sigmoid_beta(0.75F)));
  y = graph.group_norm(y, nullptr, nullptr, GroupNormAttributes().set_group_count(2).set_epsilon(1e-3F))[0];
  const TensorPtr picked = graph.gather(y, index, GatherAttributes().set_axis(2));
  y = graph.scatter(y, index, picked, ScatterAttributes().set_axis(2).set_mode(ScatterMode::ADD));
  y = graph.causal_conv1d(y, w, nullptr, CausalConv1dAttributes().set_activation(PointwiseMode::SWISH_FWD));
  y = graph.softmax(graph.causal_conv1d_backward(y, y, w, nullptr)[0],
                    SoftmaxAttributes().set_axis(1).set_engines("reference"));
  y->set_output(true);

  Graph parsed;
  REQUIRE_GOOD(parsed.parse(graph.print()));
  CHECK(parsed.print() == graph.print());

  Floats x = {0, 1, 2, -1, 3, 1, -2, 0, 1, 1, 2, -3};
  std::vector<int32_t> indices = {5, 0, -2};
  Floats filter = {1, 2, -1, 1, 0.5, 1, 2, -2};
  std::vector<Floats> results;
  for (Graph* each : {&graph, &parsed}) {
    REQUIRE_GOOD(each->build(Handle::cpu()));
    execute_on(*each, {x.data(), indices.data(), filter.data(), results.emplace_back(24).data()});
  }
  CHECK(results[0] == results[1]);
  CHECK(results[0][0] + results[0][6] + results[0][12] + results[0][18] == Catch::Approx(1));
}

}  // namespace
}  // namespace opgraph::api_tests
