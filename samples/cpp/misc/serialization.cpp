// A built graph as bytes or as a file, for another thread, process or machine. Uids say which buffer is which.
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <thread>

#include "utils/sample.h"

namespace samples {

namespace {

enum LayerUid : int8_t { kImage = 1, kFilter, kFactor, kBias, kActivation };
constexpr const char* kPlanVariable = "OPGRAPH_SAMPLE_PLAN";

Graph describe_layer() {
  Graph graph = make_graph(DataType::HALF);
  const auto x = graph.tensor(channels_last("image", {2, 16, 6, 6}).set_uid(kImage));
  const auto w = graph.tensor(channels_last("filter", {16, 16, 3, 3}).set_uid(kFilter));
  const auto scale = graph.tensor(channels_last("scale", {1, 16, 1, 1}).set_uid(kFactor));
  const auto bias = graph.tensor(channels_last("bias", {1, 16, 1, 1}).set_uid(kBias));
  auto y = graph.conv_fprop(x, w, ConvFpropAttributes().set_padding({1, 1}).set_stride({1, 1}).set_dilation({1, 1}));
  y = graph.pointwise(graph.pointwise(y, scale, mode(PointwiseMode::MUL)), bias, mode(PointwiseMode::ADD));
  graph.pointwise(y, mode(PointwiseMode::RELU_FWD))->set_output(true).set_uid(kActivation);
  return graph;
}

void run_layer(const Graph& graph, const Handle& handle) {
  const Data data(graph, handle);
  REQUIRE_OK(graph.execute(handle, data.pack(), data.workspace()));
  const Array expected =
      reference::relu(reference::conv_fprop(data[kImage], data[kFilter]) * data[kFactor] + data[kBias]);
  CHECK(relative_error(data[kActivation], expected) < kHalfError);
}

}  // namespace

TEST_CASE("CSBR Graph with serialization", "[conv][graph][serialization]") {
  const Handle handle;
  std::vector<uint8_t> bytes;
  Status status;
  std::thread([&] {
    Graph built = describe_layer();
    status = built.build(handle);
    if (status.is_good()) status = built.serialize(bytes);
  }).join();
  REQUIRE_OK(status);

  Graph graph;
  REQUIRE_OK(graph.deserialize(handle, bytes));
  run_layer(graph, handle);
}

// The sample starts itself again, and the second process finds the file's path in its environment.
TEST_CASE("Serialization to another process", "[conv][graph][serialization]") {
  const Handle handle;
  if (const char* saved_path = std::getenv(kPlanVariable)) {
    Graph graph;
    REQUIRE_OK(graph.load(handle, saved_path));
    run_layer(graph, handle);
    return;
  }

  Graph graph = describe_layer();
  REQUIRE_OK(graph.build(handle));
  const std::string path = std::filesystem::temp_directory_path() / ("opgraph-" + std::to_string(getpid()) + ".plan");
  REQUIRE_OK(graph.save(path));

  const std::string program = std::filesystem::read_symlink("/proc/self/exe");
  const std::string command = "'" + program + "' 'Serialization to another process' > /dev/null";
  setenv(kPlanVariable, path.c_str(), 1);
  CHECK(std::system(command.c_str()) == 0);  // NOLINT(bugprone-command-processor)
  unsetenv(kPlanVariable);
  std::filesystem::remove(path);
}

// The device's properties travel to a machine that lacks the device, and the plan travels back.
TEST_CASE("Deviceless compilation", "[conv][graph][serialization]") {
  const Handle handle;
  DeviceProperties measured;
  std::vector<uint8_t> properties_bytes;
  REQUIRE_OK(measured.set_handle(handle).build());
  REQUIRE_OK(measured.serialize(properties_bytes));

  const auto properties = std::make_shared<DeviceProperties>();
  REQUIRE_OK(properties->deserialize(properties_bytes));
  Graph built = describe_layer();
  std::vector<uint8_t> plan_bytes;
  REQUIRE_OK(built.set_device_properties(properties).build({HeurMode::A}));
  REQUIRE_OK(built.serialize(plan_bytes));

  Graph graph;
  REQUIRE_OK(graph.deserialize(handle, plan_bytes));
  run_layer(graph, handle);
}

// The description alone is plain JSON with no code in it. Whoever reads it builds it.
TEST_CASE("SDPA Graph with serialization", "[sdpa][graph][serialization]") {
  Graph described = make_graph(DataType::HALF);
  const auto x = described.tensor(row_major("x", {1, 2, 32, 64}).set_uid(1));
  const auto o =
      described.sdpa(x, x, x, SdpaAttributes().set_attn_scale(0.125F).set_causal_mask(true).set_alibi_mask(true))[0];
  set_output_like(o, *x);
  o->set_uid(2);

  Graph graph;
  REQUIRE_OK(graph.parse(described.print()));
  CHECK(graph.key() == described.key());

  const Data data = build_and_run(graph);
  const Array alibi = Array::tabulate({2, 32, 32}, [](int64_t, int64_t head, int64_t query, int64_t key) {
    return static_cast<double>(key - query) / (head == 0 ? 16 : 256);
  });
  const Array scores = reference::matmul(data[x], reference::transposed(data[x])) * 0.125 + alibi;
  const Array probabilities = reference::softmax(scores + reference::causal_mask(32)).probabilities;
  CHECK(relative_error(data[o], reference::matmul(probabilities, data[x])) < kHalfError);
}

}  // namespace samples
