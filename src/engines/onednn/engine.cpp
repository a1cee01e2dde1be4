#include "engines/onednn/engine.h"

#include "core/error.h"
#include "engines/onednn/kernel.h"
#include "engines/onednn/library.h"
#include "engines/onednn/problem.h"
#include "ops/ops.h"
#include "plan/cost.h"

namespace opgraph::onednn {
namespace {

/// A reorder reads and writes its tensor, at about half the memory's rate.
double reorder_time(const Operand& operand, const Device& device) {
  if (operand.is_in_order()) return 0;
  return device.launch_time +
         4 * static_cast<double>(byte_size(operand.type, volume(operand.dims))) / device.bytes_per_time;
}

double estimate(const ir::Graph& piece, const Problem& problem, const Device& device) {
  // A matmul copies its weights into blocks as it goes, which is all of its time when the rows are few.
  const bool is_matmul = problem.anchor->is(ops::kMatmul);
  const double speed = problem.source.type == DataType::BFLOAT16 ? 2 : 1;
  double time =
      plan::estimate(piece, device, {.memory = is_matmul ? 0.5 : 0.8, .arithmetic = 0.8 * speed, .launch_count = 3});
  for (const Operand* operand : {&problem.source, &problem.weights, &problem.destination})
    time += reorder_time(*operand, device);
  for (const PostOp& post_op : problem.post_ops) time += reorder_time(post_op.operand, device);
  return time;
}

class OnednnEngine final : public plan::Engine {
 public:
  std::string_view name() const override { return "onednn"; }
  DeviceKind device_kind() const override { return DeviceKind::CPU; }
  bool is_own() const override { return false; }

  std::string version() const override {
    const dnnl_version_t& version = *dnnl_version();
    return concat(version.major, ".", version.minor, ".", version.patch);
  }

  std::vector<plan::Offer> propose(const ir::Graph& piece, const plan::Target& target) const override {
    const Problem problem = make_problem(piece);
    return {{.label = problem.anchor->is(ops::kMatmul) ? "matmul" : "direct convolution",
             .time = estimate(piece, problem, target.device)}};
  }

  std::shared_ptr<const plan::Kernel> compile(const ir::Graph& piece, const plan::Knobs& /*knobs*/,
                                              const plan::Target& /*target*/,
                                              std::string_view /*artifact*/) const override {
    return make_kernel(piece);
  }
};

}  // namespace

const plan::Engine& engine() {
  static const OnednnEngine instance;
  return instance;
}

}  // namespace opgraph::onednn
