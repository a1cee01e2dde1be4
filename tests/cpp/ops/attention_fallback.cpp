// The decomposition of the attention anchors, which runs only when every engine declines them.
#include <algorithm>
#include <cmath>
#include <mutex>
#include <string_view>
#include <vector>

#include "catch_shim.h"
#include "core/error.h"
#include "engines/reference/engine.h"
#include "harness/problem.h"
#include "ops/lower.h"
#include "ops/rows.h"
#include "runtime/program.h"

namespace opgraph::testing {
namespace {

class ReferenceWithoutAttention final : public plan::Engine {
 public:
  std::string_view name() const override { return "without attention"; }
  DeviceKind device_kind() const override { return DeviceKind::CPU; }
  bool is_own() const override { return true; }
  std::string version() const override { return ""; }

  std::vector<plan::Offer> propose(const ir::Graph& piece, const plan::Target& target) const override {
    for (const ir::Node& node : piece.nodes) decline_unless(node.op->decompose == nullptr, "it takes no attention");
    return reference::engine().propose(piece, target);
  }

  std::shared_ptr<const plan::Kernel> compile(const ir::Graph& piece, const plan::Knobs& knobs,
                                              const plan::Target& target, std::string_view artifact) const override {
    return reference::engine().compile(piece, knobs, target, artifact);
  }
};

/// A description whose every tensor is an argument, with its data.
struct Declared {
  ir::Description description{{.io_type = DataType::FLOAT, .intermediate_type = DataType::FLOAT}, {}};
  std::vector<std::vector<double>> data;
  Random random{1};

  ir::ValueId output(DataType type = DataType::FLOAT) {
    const int64_t uid = std::ssize(data);
    data.emplace_back();
    return description.graph.add({.type = type, .storage = ir::Storage::DEVICE, .uid = uid});
  }

  /// Random numbers follow the given ones.
  ir::ValueId input(const Dims& dims, DataType type = DataType::FLOAT, std::vector<double> numbers = {}) {
    const ir::ValueId id = output(type);
    description.graph[id].dims = dims;
    description.graph[id].strides = row_major_strides(dims);
    while (std::ssize(numbers) < volume(dims)) numbers.push_back(2 * random.uniform() - 1);
    data.back() = std::move(numbers);
    return id;
  }

  std::vector<std::vector<float>> run(const plan::Engine& engine) {
    ops::infer(description);
    const ir::Graph& graph = description.graph;
    std::vector<std::vector<float>> buffers(data.size());
    std::vector<void*> addresses;
    std::vector<int64_t> uids;
    for (const ir::ValueId id : graph.arguments()) {
      buffers[id].resize(volume(graph[id].dims));
      for (int64_t i = 0; i < std::ssize(data[id]); ++i) {
        store_bits(graph[id].type, buffers[id].data(), i, encode(graph[id].type, data[id][i]));
      }
      addresses.push_back(buffers[id].data());
      uids.push_back(id);
    }
    const std::vector<const plan::Engine*> engines = {&engine};
    plan::Planner planner(ops::lower(description), {Device::cpu()}, engines, "");
    std::mutex mutex;
    const runtime::Program program = runtime::build_program(planner.plan({}), planner, mutex, uids);
    std::vector<char> workspace(program.workspace_byte_size());
    program.run(addresses, workspace.data(), {});
    return buffers;
  }
};

/// score * capture, and the same for the gradient.
std::shared_ptr<const ir::Graph> scaling_modifier(bool is_backward) {
  ir::Graph modifier;
  const auto argument = [&](int64_t uid) { return modifier.add({.storage = ir::Storage::DEVICE, .uid = uid}); };
  const ir::ValueId factor = argument(ops::kFirstCapture);
  for (const int64_t input : is_backward ? Dims{ops::kScoreIn, ops::kGradientIn} : Dims{ops::kScoreIn}) {
    ir::Node& product = modifier.nodes.emplace_back(ops::kPointwise).set("mode", PointwiseMode::MUL);
    product.set_input("IN_0", argument(input)).set_input("IN_1", factor).set_output("OUT_0", argument(input + 1));
  }
  return std::make_shared<const ir::Graph>(std::move(modifier));
}

/// Two batch entries, four heads, 5 queries and 132 keys.
ir::Node with_every_option(Declared& g, const ir::Op& op) {
  ir::Node node(op);
  node.set("attn_scale", 0.5)
      .set("alibi_mask", op.tag == "SDPA_FP8_FWD")
      .set("padding_mask", true)
      .set("dropout_probability", 0.25);
  node.set("diagonal_alignment", DiagonalAlignment::BOTTOM_RIGHT).set("diagonal_band_left_bound", 9);
  node.set("diagonal_band_right_bound", 1)
      .set_input("Q", g.input({2, 4, 5, 3}))
      .set_input("K", g.input({2, 2, 132, 3}));
  node.set_input("Bias", g.input({1, 4, 5, 132})).set_input("SINK_TOKEN", g.input({4}));
  node.set_input("SEQ_LEN_Q", g.input({2}, DataType::INT32, {5, 4}));
  node.set_input("SEQ_LEN_KV", g.input({2}, DataType::INT32, {132, 2}));
  node.set_input("Seed", g.input({1}, DataType::INT32, {7})).set_input("Offset", g.input({1}, DataType::INT32, {3}));
  node.set_input("Block_mask", g.input({1, 4, 1, 1}, DataType::UINT8, {0, 1, 2, 3}));
  node.inputs.push_back(g.input({132}));
  node.subgraph = scaling_modifier(node.is(ops::kSdpaFp8Backward));
  for (const ir::Port& port : op.inputs) {
    if (port.name.starts_with("Descale_") && !port.name.ends_with("_T")) node.set_input(port.name, g.input({1}));
  }
  for (ir::ValueId& port : node.outputs) port = g.output();
  return node;
}

void check_against_the_anchor(Declared& g, const ir::Node& node) {
  g.description.graph.nodes = {node};
  const auto expected = g.run(reference::engine());
  const auto actual = g.run(ReferenceWithoutAttention());
  for (const ir::Port& port : node.op->outputs) {
    const ir::ValueId id = node.output(port.name);
    INFO(port.name);
    const auto is_close = [](float a, float b) { return a == b || std::abs(a - b) <= 1e-5 * (1 + std::abs(b)); };
    CHECK(std::ranges::equal(actual[id], expected[id], is_close));
    CHECK(std::ranges::count(expected[id], 0) < std::ssize(expected[id]));
  }
}

}  // namespace

TEST_CASE("Decomposed attention equals the anchor", "[ops]") {
  Declared g;
  ir::Node node = with_every_option(g, ops::kSdpaFp8);
  node.set_input("V", g.input({3, 1, 66, 2}))
      .set_input("Page_table_V", g.input({2, 1, 2, 1}, DataType::INT32, {2, 0, 1, -9}));
  check_against_the_anchor(g, node);
}

TEST_CASE("Decomposed backward attention equals the anchor", "[ops]") {
  Declared g;
  ir::Node node = with_every_option(g, ops::kSdpaFp8Backward);
  node.set_input("V", g.input({2, 1, 132, 2})).set_input("O", g.input({2, 4, 5, 2}));
  node.set_input("dO", g.input({2, 4, 5, 2})).set_input("Stats", g.input({2, 4, 5, 1}));
  check_against_the_anchor(g, node);
}

}  // namespace opgraph::testing
