#include "engines/nvrtc/engine.h"

#include <algorithm>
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
#include "engines/nvrtc/repertoire.h"
#include "ir/outline.h"

namespace opgraph::nvrtc {
namespace {

/// On a dynamic target, new code must promise to be this much faster than what is at hand.
constexpr double kLeastGainOfNewCode = 0.12;

const std::vector<const Generator*>& generators() {
  static const std::vector<const Generator*> list = {
      &kFusedLoop,     &kOwnedScatter,    &kTiledProduct,   &kSkinnyMatmul,           &kHopperMatmul,
      &kDepthwiseConv, &kFewChannelsConv, &kTiledAttention, &kTiledAttentionBackward,
  };
  return list;
}

Repertoire& repertoire() {
  static auto& instance = *new Repertoire;  // never destroyed, like the cache of the kernels in it
  return instance;
}

std::string kind_of(const ir::Graph& piece, const plan::Target& target) {
  return concat(target.device.index, ' ', target.device.sm_version, target.should_allow_tf32, ir::outline(piece));
}

/// Appends a generator's offers as the engine's.
void adopt(std::vector<plan::Offer>& offers, std::vector<plan::Offer> made, int64_t position) {
  for (plan::Offer& offer : made) {
    offer.knobs.insert(offer.knobs.begin(), position);
    offer.behavior_notes.insert(BehaviorNote::RUNTIME_COMPILATION);
    if (std::ranges::count(offers, offer.knobs, &plan::Offer::knobs) == 0) offers.push_back(std::move(offer));
  }
}

std::vector<plan::Offer> refit(const Generator& generator, const ir::Graph& piece,
                               const std::vector<plan::Knobs>& earlier, const plan::Target& target) {
  if (generator.refit != nullptr) return generator.refit(piece, earlier, target);
  std::vector<plan::Offer> offers = generator.propose(piece, target);
  std::erase_if(offers, [&](const plan::Offer& offer) { return std::ranges::count(earlier, offer.knobs) == 0; });
  return offers;
}

class NvrtcEngine final : public plan::Engine {
 public:
  std::string_view name() const override { return "nvrtc"; }
  DeviceKind device_kind() const override { return DeviceKind::CUDA; }
  bool is_own() const override { return true; }
  std::string version() const override { return compiler_version(); }

  std::vector<plan::Offer> propose(const ir::Graph& piece, const plan::Target& target) const override {
    std::vector<plan::Offer> offers = target.is_dynamic ? propose_at_hand(piece, target) : std::vector<plan::Offer>();
    const size_t at_hand_count = offers.size();
    std::vector<std::string> refusals;
    for (int64_t position = 0; position < std::ssize(generators()); ++position) {
      const Generator& generator = *generators()[position];
      if (!generator.is_for(piece)) continue;
      try {
        adopt(offers, generator.propose(piece, target), position);
      } catch (const Error& refusal) {
        refusals.push_back(concat(generator.name, ": ", refusal.what()));
      }
    }
    if (offers.empty()) decline(refusals.empty() ? "it has no kernel for these operations" : join(refusals, "; "));
    if (!target.is_dynamic) return offers;
    for (plan::Offer& offer : std::span(offers).subspan(at_hand_count))
      offer.surcharge = kLeastGainOfNewCode * offer.time;
    return offers;
  }

  std::vector<plan::Offer> propose_at_hand(const ir::Graph& piece, const plan::Target& target) const override {
    const std::vector<plan::Knobs> known = repertoire().knobs_of(kind_of(piece, target));
    std::vector<plan::Offer> offers;
    for (int64_t position = 0; position < std::ssize(generators()); ++position) {
      std::vector<plan::Knobs> earlier;
      for (const plan::Knobs& knobs : known) {
        if (knobs[0] == position) earlier.emplace_back(knobs.begin() + 1, knobs.end());
      }
      if (earlier.empty()) continue;
      try {
        adopt(offers, refit(*generators()[position], piece, earlier, target), position);
      } catch (const Error&) {
        continue;  // the generator is not for these shapes
      }
    }
    return offers;
  }

  std::shared_ptr<const plan::Kernel> compile(const ir::Graph& piece, const plan::Knobs& knobs,
                                              const plan::Target& target, std::string_view artifact) const override {
    Program program = generate(piece, knobs, target);
    if (!target.is_dynamic) return make_kernel(std::move(program), target.device, artifact);
    auto code = std::make_shared<const Code>(program.source, target.device, artifact);
    repertoire().add(program, target.device, code);
    repertoire().note(kind_of(piece, target), knobs, code);
    return bind_code(std::move(program), target.device, std::move(code));
  }

  std::shared_ptr<const plan::Kernel> reuse(const ir::Graph& piece, const plan::Knobs& knobs,
                                            const plan::Target& target) const override {
    Program program = generate(piece, knobs, target);
    std::shared_ptr<const Code> code = repertoire().find(program, target.device);
    if (code == nullptr) return nullptr;
    repertoire().note(kind_of(piece, target), knobs, code);
    return bind_code(std::move(program), target.device, std::move(code));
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
