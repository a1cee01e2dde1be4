#include "engines/reference/engine.h"

#include <utility>

#include "core/error.h"
#include "engines/reference/nodes.h"
#include "ops/attention.h"
#include "ops/ops.h"

namespace opgraph::reference {
namespace {

void run_node(const ir::Graph& graph, const ir::Node& node, const Frame& frame) {
  if (node.is(ops::kPointwise)) return run_pointwise(node, frame);
  if (node.is(ops::kReduction)) return run_reduction(node, frame);
  if (node.is(ops::kGather)) return run_gather(node, frame);
  if (node.is(ops::kScatter)) return run_scatter(node, frame);
  if (node.is(ops::kPad)) return run_pad(node, frame);
  if (node.is(ops::kRandom)) return run_random(node, frame);
  if (node.is(ops::kMatmul)) return run_matmul(node, frame);
  if (ops::is_convolution(node)) return run_convolution(node, frame);
  if (node.is(ops::kAttention)) return run_attention(graph, node, frame);
  expect(node.is(ops::kAttentionBackward), "a piece holds ", node.label());
  run_attention_backward(graph, node, frame);
}

class Interpreter final : public plan::Kernel {
 public:
  explicit Interpreter(ir::Graph piece) : piece_(std::move(piece)) {}

  void launch(const plan::Launch& launch) const override {
    const Frame frame(piece_, launch.arguments);
    for (const ir::Node& node : piece_.nodes) run_node(piece_, node, frame);
  }

 private:
  ir::Graph piece_;
};

class ReferenceEngine final : public plan::Engine {
 public:
  std::string_view name() const override { return "reference"; }
  DeviceKind device_kind() const override { return DeviceKind::CPU; }
  bool is_own() const override { return true; }
  std::string version() const override { return "built in"; }

  std::vector<plan::Offer> propose(const ir::Graph& piece, const plan::Target& /*target*/) const override {
    // A piece costs less than its nodes apart, which would round the values between them.
    return {{.label = "interpreted in float64",
             .time = plan::kLastResortTime * static_cast<double>(piece.nodes.size() + 1)}};
  }

  std::shared_ptr<const plan::Kernel> compile(const ir::Graph& piece, const plan::Knobs& /*knobs*/,
                                              const plan::Target& /*target*/,
                                              std::string_view /*artifact*/) const override {
    return std::make_shared<Interpreter>(piece);
  }
};

}  // namespace

const plan::Engine& engine() {
  static const ReferenceEngine instance;
  return instance;
}

}  // namespace opgraph::reference
