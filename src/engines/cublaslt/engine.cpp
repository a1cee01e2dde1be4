#include "engines/cublaslt/engine.h"

#include <algorithm>
#include <numeric>

#include "core/text.h"
#include "engines/cublaslt/kernel.h"
#include "engines/cublaslt/library.h"
#include "engines/cublaslt/problem.h"
#include "graph/version.h"
#include "plan/cost.h"

namespace opgraph::cublaslt {
namespace {

constexpr int kOfferCount = 3;

/// The fast 16-bit kernels need columns that start and end at multiples of 16 bytes. The older ones that remain fall
/// off with the alignment.
double alignment_efficiency(const Problem& problem) {
  if (bit_size(problem.a.stored.type) > 16) return 1;
  int64_t alignment = problem.alignment();
  for (const Matrix& matrix : {problem.a.stored, problem.b.stored, problem.d}) {
    if (matrix.row_size > 1) alignment = std::gcd(alignment, byte_size(matrix.type, matrix.row_size));
  }
  const auto fills_cache_lines = [](const Matrix& matrix) {
    return byte_size(matrix.type, matrix.leading_stride()) % 128 == 0;
  };
  if (alignment >= 16) return fills_cache_lines(problem.a.stored) && fills_cache_lines(problem.b.stored) ? 1 : 0.83;
  return alignment >= 4 ? 0.3 : 0.12;
}

double estimate_time(const Problem& problem, const ir::Graph& piece, const Device& device) {
  const double share = alignment_efficiency(problem);
  const bool is_16_bit = is_16_bit_float(problem.a.stored.type);
  plan::Efficiency efficiency{.memory = 0.95 * std::max(share, 0.5), .arithmetic = (is_16_bit ? 1.04 : 0.9) * share};
  if (problem.should_use_tf32) {
    efficiency.arithmetic *= 0.4 * device.tensor_operations_per_time / device.float_operations_per_time;
  }
  // The pipeline takes a while to fill, and about a third of the time to write the result is not hidden.
  constexpr double kStartTime = 1.5;
  const Matrix& d = problem.d;
  const double write_time =
      static_cast<double>(byte_size(d.type, problem.batch_size * d.row_size * d.col_size)) / device.bytes_per_time;
  // A long sum into few tiles is split, and added up by a second kernel.
  const int64_t tile_count = problem.batch_size * ceil_div(d.row_size, 64) * ceil_div(d.col_size, 64);
  const int64_t depth_size = problem.a.is_transposed ? problem.a.stored.row_size : problem.a.stored.col_size;
  if (2 * tile_count <= device.core_count && depth_size >= 2048) ++efficiency.launch_count;
  // Each batch fetches its operands from the L2 cache anew, even one that all share.
  const double fetch_time =
      static_cast<double>(problem.batch_size) *
      static_cast<double>(byte_size(problem.a.stored.type, (d.row_size + d.col_size) * depth_size)) /
      (3.5 * device.bytes_per_time);
  return std::max(plan::estimate(piece, device, efficiency), fetch_time) + kStartTime + 0.35 * write_time;
}

class CublasLtEngine final : public plan::Engine {
 public:
  std::string_view name() const override { return "cublaslt"; }
  DeviceKind device_kind() const override { return DeviceKind::CUDA; }
  bool is_own() const override { return false; }

  std::string version() const override { return version_text(library().cublasLtGetVersion()); }

  std::vector<plan::Offer> propose(const ir::Graph& piece, const plan::Target& target) const override {
    const Problem problem = match(piece, target);
    plan::Offer offer{.time = estimate_time(problem, piece, target.device),
                      .behavior_notes = {BehaviorNote::CUBLASLT_DEPENDENCY}};
    // Programs written for the cuDNN frontend recognise a fused matmul by this note, though nothing is compiled here.
    if (piece.nodes.size() > 1) offer.behavior_notes.insert(BehaviorNote::RUNTIME_COMPILATION);
    if (problem.should_use_tf32) offer.numerical_notes.insert(NumericalNote::DOWN_CONVERT_INPUTS);
    if (problem.should_use_tf32 || problem.a.stored.type != DataType::FLOAT) {
      offer.numerical_notes.insert(NumericalNote::TENSOR_CORE);
    }
    std::vector<plan::Offer> offers;
    for (int rank = 0; rank < kOfferCount; ++rank) {
      offer.label = concat("choice ", rank + 1);
      offer.knobs = {rank};
      offers.push_back(offer);
      offer.time *= 1.04;
    }
    return offers;
  }

  std::shared_ptr<const plan::Kernel> compile(const ir::Graph& piece, const plan::Knobs& knobs,
                                              const plan::Target& target,
                                              std::string_view /*artifact*/) const override {
    return make_kernel(match(piece, target), static_cast<int>(knobs.at(0)), target);
  }

  /// All of its code is at hand, so a new shape need not look on the disk.
  std::shared_ptr<const plan::Kernel> reuse(const ir::Graph& piece, const plan::Knobs& knobs,
                                            const plan::Target& target) const override {
    return compile(piece, knobs, target, {});
  }
};

}  // namespace

const plan::Engine& engine() {
  static const CublasLtEngine instance;
  return instance;
}

}  // namespace opgraph::cublaslt
