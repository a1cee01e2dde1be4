#include "engines/simd/engine.h"

#include <algorithm>
#include <functional>

#include "core/error.h"
#include "engines/simd/families.h"
#include "engines/simd/program.h"
#include "fusion/shape.h"
#include "ops/attention.h"
#include "ops/ops.h"
#include "plan/cost.h"

namespace opgraph::simd {
namespace {

const ir::Node* find_anchor(const ir::Graph& piece) {
  const auto found =
      std::ranges::find_if(piece.nodes, [](const ir::Node& node) { return node.is(ir::OpClass::ANCHOR); });
  return found == piece.nodes.end() ? nullptr : &*found;
}

/// A lone store is the last thing done at each index, after everything there has been read.
bool is_in_place_safe(const fusion::Loop& loop) {
  int store_count = 0;
  for (const fusion::Instruction& instruction : loop.body) {
    if (instruction.opcode == fusion::Opcode::LOAD && !instruction.operands.empty()) return false;
    if (instruction.opcode != fusion::Opcode::STORE) continue;
    if (++store_count > 1 || instruction.axes != fusion::long_axes(loop.extents)) return false;
  }
  return true;
}

plan::Offer offer_loop(const ir::Graph& piece, const Device& device) {
  const fusion::Loop loop = fusion::make_loop(piece);
  return {.label = "fused loop",
          .time = device.launch_time + fusion::traffic(loop) / device.bytes_per_time +
                  arithmetic_time(loop) / device.core_count,
          .is_in_place_safe = is_in_place_safe(loop)};
}

void add_jobs(const plan::Knobs& knobs, Sequence& sequence, const ir::Graph& piece) {
  const ir::Node* anchor = find_anchor(piece);
  if (anchor == nullptr) return sequence.add(std::make_unique<Program>(fusion::make_loop(piece)));
  if (anchor->is(ops::kMatmul)) return add_matmul(sequence, piece, *anchor);
  if (ops::is_convolution(*anchor)) return add_convolution(sequence, piece, *anchor, knobs);
  if (anchor->is(ops::kScatter)) return add_scatter(sequence, piece, *anchor);
  if (anchor->is(ops::kAttention)) return add_attention_forward(sequence, piece, *anchor);
  add_attention_backward(sequence, piece, *anchor);
}

class SimdEngine final : public plan::Engine {
 public:
  std::string_view name() const override { return "simd"; }
  DeviceKind device_kind() const override { return DeviceKind::CPU; }
  bool is_own() const override { return true; }
  std::string version() const override { return primitives().name(); }

  std::vector<plan::Offer> propose(const ir::Graph& piece, const plan::Target& target) const override {
    const ir::Node* anchor = find_anchor(piece);
    if (anchor == nullptr) return {offer_loop(piece, target.device)};
    if (anchor->is(ops::kMatmul)) return {offer_matmul(piece, *anchor, target.device)};
    if (ops::is_convolution(*anchor)) return offer_convolution(piece, *anchor, target.device);
    if (anchor->is(ops::kScatter)) return {offer_scatter(piece, *anchor, target.device)};
    decline_unless(anchor->is(ops::kAttention) || anchor->is(ops::kAttentionBackward), "there is no kernel for ",
                   anchor->label());
    return {offer_attention(piece, *anchor, target.device)};
  }

  std::shared_ptr<const plan::Kernel> compile(const ir::Graph& piece, const plan::Knobs& knobs,
                                              const plan::Target& /*target*/,
                                              std::string_view /*artifact*/) const override {
    return std::make_shared<Sequence>(piece, std::bind_front(add_jobs, knobs));
  }
};

}  // namespace

const plan::Engine& engine() {
  static const SimdEngine instance;
  return instance;
}

}  // namespace opgraph::simd
