#include "engines/cudnn/engine.h"

#include "core/error.h"
#include "engines/cudnn/attention.h"
#include "engines/cudnn/convolution.h"
#include "engines/cudnn/kernel.h"
#include "ops/attention.h"
#include "ops/ops.h"

namespace opgraph::cudnn {
namespace {

/// What cuDNN compiles at run time, it compiles again for each shape, which takes up to a second. Where shapes change,
/// that pays only for a kernel that saves this many microseconds in each run.
constexpr double kRecompilingSurcharge = 2000;

class Engine final : public plan::Engine {
 public:
  std::string_view name() const override { return "cudnn"; }
  DeviceKind device_kind() const override { return DeviceKind::CUDA; }
  bool is_own() const override { return false; }
  std::string version() const override { return library_version(); }

  std::vector<plan::Offer> propose(const ir::Graph& piece, const plan::Target& target) const override {
    const ir::Node& first = piece.nodes.front();
    const bool is_convolution = ops::is_convolution(first);
    decline_unless(is_convolution || first.is(ops::kAttention) || first.is(ops::kAttentionBackward),
                   "it takes only a piece that begins with a convolution or attention");
    std::vector<plan::Offer> offers =
        is_convolution ? propose_convolution(piece, target) : propose_attention(piece, target);
    for (plan::Offer& offer : offers) {
      if (target.is_dynamic && offer.behavior_notes.contains(BehaviorNote::RUNTIME_COMPILATION))
        offer.surcharge = kRecompilingSurcharge;
    }
    return offers;
  }

  std::shared_ptr<const plan::Kernel> compile(const ir::Graph& piece, const plan::Knobs& knobs,
                                              const plan::Target& target, std::string_view artifact) const override {
    const Choice choice = Choice::from(knobs);
    if (!ops::is_convolution(piece.nodes.front())) return attention_kernel(piece, choice, target.device, artifact);
    return make_kernel(convolution_graph(piece), choice, target.device, artifact);
  }
};

}  // namespace

const plan::Engine& engine() {
  static const Engine instance;
  return instance;
}

}  // namespace opgraph::cudnn
