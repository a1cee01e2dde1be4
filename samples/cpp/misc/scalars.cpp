// Scalars, which need no device memory, and reductions, which make them.
#include "utils/sample.h"

namespace samples {

TEST_CASE("Fused scalar", "[scalar][graph]") {
  Graph graph = make_graph(DataType::FLOAT);
  const auto x = graph.tensor(row_major("x", {4, 40}));
  const auto stored = graph.tensor(5.0F);
  const auto per_call = graph.tensor(row_major("per_call", {1, 1}).set_is_pass_by_value(true));
  const auto y =
      graph.pointwise(graph.pointwise(x, stored, mode(PointwiseMode::ADD)), per_call, mode(PointwiseMode::MUL));
  y->set_output(true);

  const Handle handle;
  REQUIRE_OK(graph.build(handle));
  const Data data(graph, handle);
  UidMap pack = data.pack();
  for (float factor : {2.0F, -0.5F}) {
    pack[per_call->get_uid()] = &factor;  // host memory, read during the call
    REQUIRE_OK(graph.execute(handle, pack, data.workspace()));
    CHECK(relative_error(data[y], (data[x] + 5) * factor) < kFloatError);
  }
}

TEST_CASE("Compile-time constant scalar multiply and add", "[compile_time_const][graph]") {
  Graph graph = make_graph(DataType::FLOAT);
  const auto x = graph.tensor(row_major("x", {4, 40}));
  const auto tripled = graph.pointwise(x, graph.tensor(3.0F, ScalarType::COMPILE_TIME_CONST), mode(PointwiseMode::MUL));
  const auto y = graph.pointwise(tripled, graph.tensor(1, ScalarType::COMPILE_TIME_CONST), mode(PointwiseMode::ADD));
  y->set_output(true);

  const Data data = build_and_run(graph);
  CHECK(relative_error(data[y], data[x] * 3 + 1) < kFloatError);
  CHECK(graph.arguments().size() == 2);
}

TEST_CASE("Reduction", "[reduction]") {
  Graph graph = make_graph(DataType::FLOAT);
  const auto x = graph.tensor(row_major("x", {3, 20, 50}));
  const auto y = graph.reduction(x, ReductionAttributes().set_mode(ReductionMode::MAX));
  y->set_output(true).set_dim({1, 20, 1});  // each dim that is set to 1 is reduced

  const Data data = build_and_run(graph);
  CHECK(relative_error(data[y], max_to(data[x], {1, 20, 1})) == 0);
}

TEST_CASE("Fused Amax Reduction and type conversion", "[reduction]") {
  Graph graph = make_graph(DataType::FLOAT);
  const auto x = graph.tensor(row_major("x", {3, 20, 50}));
  const auto y = graph.pointwise(x, graph.tensor(64.0F), mode(PointwiseMode::MUL));
  y->set_output(true).set_data_type(DataType::FP8_E4M3);
  const auto x_amax = graph.reduction(x, ReductionAttributes().set_mode(ReductionMode::AMAX));
  x_amax->set_output(true).set_dim({1, 1, 1});

  const Data data = build_and_run(graph);
  CHECK(relative_error(data[y], rounded(data[x] * 64, DataType::FP8_E4M3)) == 0);
  CHECK(relative_error(data[x_amax], amax(data[x])) == 0);
}

}  // namespace samples
