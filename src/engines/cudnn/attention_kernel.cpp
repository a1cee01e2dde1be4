// cuDNN (9.19) scales the scores after it has masked them and found their maximum, which is wrong unless the scale is
// positive. A spelling that prevents this is right for any scale, and up to a tenth slower.
#include <mutex>
#include <utility>

#include "core/error.h"
#include "engines/cudnn/attention.h"

namespace opgraph::cudnn {
namespace {

/// Looks at a scale that is passed by value. Few are not positive, so the kernel for those is built on first need.
class ScaleCheckingKernel final : public plan::Kernel {
 public:
  ScaleCheckingKernel(ir::Graph piece, const Choice& choice, Device device, std::string_view artifact)
      : piece_(std::move(piece)),
        choice_(choice),
        device_(std::move(device)),
        scale_position_(piece_[piece_.nodes.front().input("SCALE")].uid.value()),
        for_positive_(build(true, artifact)) {}

  int64_t scratch_byte_size() const override { return for_positive_->scratch_byte_size(); }
  std::string artifact() const override { return for_positive_->artifact(); }
  void load() const override { for_positive_->load(); }

  void launch(const plan::Launch& launch) const override {
    const float scale = *static_cast<const float*>(launch.arguments[scale_position_]);
    (scale > 0 ? *for_positive_ : for_any()).launch(launch);
  }

 private:
  std::shared_ptr<const plan::Kernel> build(bool is_scale_positive, std::string_view artifact) const {
    return make_kernel(attention_graph(piece_, choice_.may_be_nondeterministic, is_scale_positive), choice_, device_,
                       artifact);
  }

  const plan::Kernel& for_any() const {
    const std::scoped_lock lock(mutex_);
    if (!for_any_) for_any_ = build(false, {});
    decline_unless(for_any_->scratch_byte_size() <= scratch_byte_size(),
                   "cuDNN has no room for attention with a scale that is not positive; leave that engine out");
    return *for_any_;
  }

  ir::Graph piece_;
  Choice choice_;
  Device device_;
  int64_t scale_position_;
  std::shared_ptr<const plan::Kernel> for_positive_;
  mutable std::mutex mutex_;
  mutable std::shared_ptr<const plan::Kernel> for_any_;
};

}  // namespace

std::shared_ptr<const plan::Kernel> attention_kernel(const ir::Graph& piece, const Choice& choice, const Device& device,
                                                     std::string_view artifact) {
  const ir::Value& scale = piece[piece.nodes.front().input("SCALE")];
  if (scale.storage == ir::Storage::HOST) return std::make_shared<ScaleCheckingKernel>(piece, choice, device, artifact);
  // A constant that is not positive has been declined.
  return make_kernel(attention_graph(piece, choice.may_be_nondeterministic, scale.is_constant()), choice, device,
                     artifact);
}

}  // namespace opgraph::cudnn
