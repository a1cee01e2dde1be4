#include "engines/nvrtc/engine.h"

#include <iterator>
#include <utility>

#include "core/error.h"
#include "engines/nvrtc/attention/generators.h"
#include "engines/nvrtc/compiler.h"
#include "engines/nvrtc/conv/generators.h"
#include "engines/nvrtc/kernel.h"
#include "engines/nvrtc/loops/generator.h"
#include "engines/nvrtc/loops/scatter.h"
#include "engines/nvrtc/matmul/generators.h"

namespace opgraph::nvrtc {
namespace {

const std::vector<const Generator*>& generators() {
  static const std::vector<const Generator*> list = {
      &kFusedLoop,     &kOwnedScatter,    &kTiledProduct,   &kSkinnyMatmul,           &kHopperMatmul,
      &kDepthwiseConv, &kFewChannelsConv, &kTiledAttention, &kTiledAttentionBackward,
  };
  return list;
}

class NvrtcEngine final : public plan::Engine {
 public:
  std::string_view name() const override { return "nvrtc"; }
  DeviceKind device_kind() const override { return DeviceKind::CUDA; }
  bool is_own() const override { return true; }
  std::string version() const override { return compiler_version(); }

  std::vector<plan::Offer> propose(const ir::Graph& piece, const plan::Target& target) const override {
    std::vector<plan::Offer> offers;
    std::vector<std::string> refusals;
    for (int64_t position = 0; position < std::ssize(generators()); ++position) {
      const Generator& generator = *generators()[position];
      if (!generator.is_for(piece)) continue;
      try {
        for (plan::Offer& offer : generator.propose(piece, target)) {
          offer.knobs.insert(offer.knobs.begin(), position);
          offer.behavior_notes.insert(BehaviorNote::RUNTIME_COMPILATION);
          offers.push_back(std::move(offer));
        }
      } catch (const Error& refusal) {
        refusals.push_back(concat(generator.name, ": ", refusal.what()));
      }
    }
    if (offers.empty()) decline(refusals.empty() ? "it has no kernel for these operations" : join(refusals, "; "));
    return offers;
  }

  std::shared_ptr<const plan::Kernel> compile(const ir::Graph& piece, const plan::Knobs& knobs,
                                              const plan::Target& target, std::string_view artifact) const override {
    return make_kernel(generate(piece, knobs, target), target.device, artifact);
  }
};

}  // namespace

const plan::Engine& engine() {
  static const NvrtcEngine instance;
  return instance;
}

Program generate(const ir::Graph& piece, const plan::Knobs& knobs, const plan::Target& target) {
  const bool is_known = !knobs.empty() && knobs[0] >= 0 && knobs[0] < std::ssize(generators());
  decline_unless(is_known && generators()[knobs[0]]->is_for(piece), "the knobs ", knobs,
                 " name no kernel for this piece");
  return generators()[knobs[0]]->generate(piece, {knobs.begin() + 1, knobs.end()}, target);
}

}  // namespace opgraph::nvrtc
