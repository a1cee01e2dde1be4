// What `Graph::profile`, `Graph::check_kernels` and `Graph::trace` find. Times are in microseconds.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace opgraph {

/// One kernel of a plan.
struct KernelInfo {
  int64_t index = 0;  ///< as in `explain`
  std::string engine;
  std::string label;   ///< the engine's name for its schedule
  std::string nodes;   ///< `"proj": matmul; add; relu_fwd`
  std::string shapes;  ///< of its chief operands: `bf16[8, 64] bf16[64, 32]`
};

struct KernelProfile : KernelInfo {
  int64_t first_equal_index = 0;  ///< of the plan's first kernel with the same code and shapes
  double time = 0;
  double estimated_time = 0;   ///< what the planner went by
  double byte_count = 0;       ///< in its inputs and outputs
  double operation_count = 0;  ///< in its matrix products, two for each multiply-add
  /// The time to move the bytes or to do the operations at the device's nominal rates, whichever is longer.
  double floor_time = 0;

  double share_of_floor() const { return time > 0 ? floor_time / time : 0; }
};

struct Profile {
  std::string device;
  double time = 0;  ///< of one run, which the kernels' times add up to
  double floor_time = 0;
  std::vector<KernelProfile> kernels;  ///< in running order, less those that `prepare` has run for good

  /// A table, slowest first, in which equal kernels share a row. One last row sums up those past `most_rows`.
  std::string print(size_t most_rows = 30) const;
};

struct KernelCheck : KernelInfo {
  bool is_compared = true;
  bool is_different = false;
  std::string finding;  ///< how it differs, or why it could not be compared
};

struct CheckReport {
  std::vector<KernelCheck> kernels;  ///< in running order

  /// Null if every kernel agrees with the reference.
  const KernelCheck* first_difference() const;
  std::string print() const;
};

struct TracedTensor {
  int64_t uid = 0;
  std::string name;
  std::string path;
};

}  // namespace opgraph
