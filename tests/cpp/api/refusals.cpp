// Bad input gets a status that says what is wrong, and writes nothing.
#include <cstdint>

#include "api/fixtures.h"

namespace opgraph::api_tests {
namespace {

using enum ErrorCode;

TEST_CASE("a graph that is not built refuses every question", "[api]") {
  Graph graph;
  const Handle cpu = Handle::cpu();
  std::string text;
  std::vector<uint8_t> bytes;
  int64_t number = 0;
  BoundGraph bound;
  check_refusal(graph.execute(cpu, UidMap(), nullptr), GRAPH_EXECUTION_FAILED, "has not been built");
  check_refusal(graph.check_support(), GRAPH_EXECUTION_PLAN_CREATION_FAILED, "has not been built");
  check_refusal(graph.get_plan_name(text), INVALID_VALUE, "no plan has been built");
  check_refusal(bound(), GRAPH_EXECUTION_FAILED, "nothing is bound");
  for (const Status& status :
       {graph.explain(text), graph.serialize(bytes), graph.get_workspace_size(number), graph.get_engine_count(number),
        graph.warmup(cpu), graph.build_plans(), graph.build_plan_at_index(0), graph.autotune(cpu, UidMap(), nullptr),
        graph.bind(cpu, UidMap(), nullptr, bound), graph.create_execution_plan(0, {})}) {
    CHECK(status.is_bad());
  }
  CHECK(graph.get_workspace_size() == 0);
  CHECK(graph.select_behavior_notes({BehaviorNote::RUNTIME_COMPILATION}).arguments().empty());
}

TEST_CASE("a bad description is refused by name, and can still be printed", "[api]") {
  Graph graph = float_graph();
  const TensorPtr x = input(graph, {2, 2}, "x");
  auto attributes = PointwiseAttributes().set_name("op").set_mode(PointwiseMode::NEG);
  ErrorCode code = INVALID_VALUE;
  std::string part;

  SECTION("a null operand") {
    graph.matmul(x, nullptr, MatmulAttributes().set_name("op"));
    code = ATTRIBUTE_NOT_SET;
    part = "matmul \"op\"";
  }
  SECTION("a null part") {
    graph.concatenate({x, nullptr}, ConcatenateAttributes().set_axis(0));
    code = ATTRIBUTE_NOT_SET;
    part = "input 1 is null";
  }
  SECTION("a number that is no enumerator") {
    graph.pointwise(x, attributes.set_mode(static_cast<PointwiseMode>(1000)));
    part = "pointwise \"op\" was given a value that its attribute mode cannot have";
  }
  SECTION("a setting or a port of another operation") {
    const bool is_port = GENERATE(false, true);
    if (is_port) attributes.inputs["Q"] = x;
    if (!is_port) attributes.values["stride"] = int64_t{1};
    graph.pointwise(x, attributes);
    part = is_port ? "has no port \"Q\"" : "has no attribute \"stride\"";
  }
  SECTION("a virtual tensor on the host") {
    x->set_is_virtual(true).set_is_pass_by_value(true);
    code = ATTRIBUTE_NOT_SET;
    part = "tensor \"x\" cannot be both virtual and passed by value";
  }
  SECTION("a repeated uid") {
    x->set_uid(7);
    input(graph, {2}, "other")->set_uid(7);
    part = "\"other\"";
  }
  SECTION("a number that is no type") {
    x->set_data_type(static_cast<DataType>(-5));
    graph.pointwise(x, attributes)->set_output(true);
    code = GRAPH_NOT_SUPPORTED;
    part = "\"x\"";
  }
  check_refusal(graph.validate(), code, part);
  check_refusal(graph.build(Handle::cpu()), code, part);
  CHECK(graph.print().starts_with('{'));
}

TEST_CASE("a bad call writes nothing", "[api]") {
  Graph graph = float_graph();
  const TensorPtr x = input(graph, {2}, "x");
  const TensorPtr y = binary(graph, PointwiseMode::ADD, x, x);
  y->set_output(true);
  const Handle cpu = Handle::cpu();
  REQUIRE_GOOD(graph.build(cpu));
  Floats in = {1, 2};
  Floats out = {-1, -1};
  const UidMap pack = {{1, in.data()}, {2, out.data()}, {99, nullptr}};

  check_refusal(graph.execute(cpu, TensorMap{{y, out.data()}, {nullptr, nullptr}}, nullptr), INVALID_VARIANT_PACK,
                "no entry for \"x\", uid 1");
  check_refusal(graph.execute(cpu, nullptr, 2, nullptr), INVALID_VARIANT_PACK, "null");
  check_refusal(graph.execute(cpu, UidMap{{1, nullptr}, {2, out.data()}}, nullptr), INVALID_VARIANT_PACK, "\"x\"");
  check_refusal(graph.execute_plan_at_index(cpu, pack, nullptr, 1000), GRAPH_EXECUTION_FAILED, "there is no plan 1000");
  check_refusal(graph.execute(cpu, pack, nullptr, {1}, {}, {}), INVALID_VALUE, "1 uids, 0 shapes and 0 strides");
  check_refusal(graph.create_execution_plan(0, {{KnobType::STAGES, 1}}), INVALID_VALUE, "no knob STAGES");
  check_refusal(graph.create_execution_plan(-1, {}), INVALID_VALUE, "no engine -1");
  CHECK(graph.execute(Handle::cuda(), pack, nullptr).is_bad());
  CHECK(graph.create_execution_plans({static_cast<HeurMode>(77)}).is_bad());
  CHECK(out == Floats{-1, -1});
}

TEST_CASE("a device that is not there is refused", "[api]") {
  const Handle handle = Handle::cuda(GENERATE(-1, -2, 1000));
  Buffer buffer;
  CHECK(handle.is_cuda());
  CHECK(handle.status() == INVALID_CUDA_DEVICE);
  CHECK(Graph().build(handle) == INVALID_CUDA_DEVICE);
  CHECK(DeviceProperties().set_handle(handle).build() == INVALID_CUDA_DEVICE);
  CHECK(buffer.allocate(handle, 16).is_bad());
}

TEST_CASE("a buffer refuses an impossible size", "[api]") {
  Buffer buffer;
  CHECK(buffer.allocate(Handle::cpu(), GENERATE(int64_t{-1}, INT64_MAX)).is_bad());
  CHECK(buffer.data() == nullptr);
}

TEST_CASE("text that is not what was asked for is refused", "[api]") {
  const std::string text = GENERATE("", "[1]", "{\"name\": 3}", "{\"name\": \"x\", \"inputs\": {\"X\": 1}}");
  const std::vector<uint8_t> bytes(text.begin(), text.end());
  CHECK(Graph().parse(text) == UNSUPPORTED_GRAPH_FORMAT);
  CHECK(Graph().deserialize(Handle::cpu(), bytes) == UNSUPPORTED_GRAPH_FORMAT);
  CHECK(Tensor().parse(text) == UNSUPPORTED_GRAPH_FORMAT);
  CHECK(MatmulAttributes().parse(text) == UNSUPPORTED_GRAPH_FORMAT);
  CHECK(DeviceProperties().deserialize(bytes) == UNSUPPORTED_GRAPH_FORMAT);
  check_refusal(Graph().load(Handle::cpu(), "/nonexistent/plan"), INVALID_VALUE, "/nonexistent/plan");
}

}  // namespace
}  // namespace opgraph::api_tests
