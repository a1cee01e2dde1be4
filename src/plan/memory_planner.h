#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace opgraph::plan {

inline constexpr int64_t kWorkspaceAlignment = 256;

/// Memory that is needed from one step to another, both included.
struct Lease {
  int64_t byte_size = 0;
  size_t first_step = 0;
  size_t last_step = 0;
};

struct MemoryPlan {
  std::vector<int64_t> byte_offsets;  ///< of each lease, aligned to kWorkspaceAlignment
  int64_t byte_size = 0;
};

/// Lays leases out in one workspace, so that two overlap only if no step needs both. Each takes the smallest gap that
/// holds it when it begins.
MemoryPlan plan_memory(const std::vector<Lease>& leases);

}  // namespace opgraph::plan
