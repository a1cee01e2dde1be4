#include "plan/memory_planner.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <numeric>
#include <set>
#include <utility>

#include "core/layout.h"

namespace opgraph::plan {
namespace {

/// Hands out aligned ranges: each from the smallest gap that holds it, or else after the last.
class Ranges {
 public:
  int64_t take(int64_t byte_size) {
    byte_size = round_up(byte_size, kWorkspaceAlignment);
    int64_t offset = end_before(ends_.end());
    if (const auto gap = gaps_.lower_bound({byte_size, 0}); gap != gaps_.end()) {
      offset = gap->second;
      gaps_.emplace(gap->first - byte_size, offset + byte_size);
      gaps_.erase(gap);
    }
    ends_[offset] = offset + byte_size;
    return offset;
  }

  void release(int64_t offset) {
    const auto range = ends_.find(offset);
    const auto next = std::next(range);
    gaps_.erase(gap_before(range));
    if (next != ends_.end()) gaps_.erase(gap_before(next));
    ends_.erase(range);
    if (next != ends_.end()) gaps_.insert(gap_before(next));
  }

 private:
  using Ends = std::map<int64_t, int64_t>;
  using Gap = std::pair<int64_t, int64_t>;  ///< size, then offset

  int64_t end_before(Ends::const_iterator range) const { return range == ends_.begin() ? 0 : std::prev(range)->second; }
  Gap gap_before(Ends::const_iterator range) const { return {range->first - end_before(range), end_before(range)}; }

  Ends ends_;  ///< of the ranges in use, by offset
  std::set<Gap> gaps_;
};

}  // namespace

MemoryPlan plan_memory(const std::vector<Lease>& leases) {
  std::vector<size_t> order(leases.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t i) { return std::pair(leases[i].first_step, -leases[i].byte_size); });

  MemoryPlan plan{.byte_offsets = std::vector<int64_t>(leases.size(), 0)};
  Ranges ranges;
  std::multimap<size_t, int64_t> live;  // offsets, by their last step
  for (const size_t i : order) {
    const Lease& lease = leases[i];
    if (lease.byte_size == 0) continue;
    for (; !live.empty() && live.begin()->first < lease.first_step; live.erase(live.begin())) {
      ranges.release(live.begin()->second);
    }
    const int64_t offset = plan.byte_offsets[i] = ranges.take(lease.byte_size);
    live.emplace(lease.last_step, offset);
    plan.byte_size = std::max(plan.byte_size, offset + lease.byte_size);
  }
  return plan;
}

}  // namespace opgraph::plan
