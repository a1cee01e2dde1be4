#include "plan/memory_planner.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

#include "core/layout.h"

namespace opgraph::plan {

MemoryPlan plan_memory(const std::vector<Lease>& leases) {
  std::vector<size_t> order(leases.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t i) { return std::pair(leases[i].first_step, -leases[i].byte_size); });

  MemoryPlan plan{.byte_offsets = std::vector<int64_t>(leases.size(), 0)};
  std::map<int64_t, const Lease*> live;  // by offset
  for (const size_t i : order) {
    const Lease& lease = leases[i];
    if (lease.byte_size == 0) continue;
    std::erase_if(live, [&](const auto& entry) { return entry.second->last_step < lease.first_step; });

    int64_t end = 0;
    int64_t best_offset = -1;
    int64_t best_gap = 0;
    for (const auto& [offset, other] : live) {
      if (offset - end >= lease.byte_size && (best_offset < 0 || offset - end < best_gap)) {
        best_offset = end;
        best_gap = offset - end;
      }
      end = offset + round_up(other->byte_size, kWorkspaceAlignment);
    }
    const int64_t offset = plan.byte_offsets[i] = best_offset < 0 ? end : best_offset;
    live[offset] = &lease;
    plan.byte_size = std::max(plan.byte_size, offset + lease.byte_size);
  }
  return plan;
}

}  // namespace opgraph::plan
