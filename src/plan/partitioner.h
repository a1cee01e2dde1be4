#pragma once

#include <cstdint>
#include <unordered_map>
#include <vector>

#include "core/error.h"
#include "plan/market.h"
#include "plan/schedule.h"

namespace opgraph::plan {

/// One kernel of a plan.
struct Step {
  NodeSet nodes;
  Bid bid;
};

/// Microseconds, by the id of a bid.
using KernelTimes = std::unordered_map<uint64_t, double>;

/// How to choose among bids.
struct Policy {
  bool should_fuse_anchors = true;
  bool should_prefer_own = false;
  std::vector<NumericalNote> forbidden_notes = {};
  /// Takes for every kernel the choice that is this many places behind the best, starting over after the last.
  size_t rank = 0;
  /// These times replace the estimates, and a bid that has one beats any that has not.
  KernelTimes known_times = {};
  /// Microseconds more that count against each offer that has a surcharge.
  double extra_surcharge = 0;

  /// Whether the offer has none of the forbidden notes.
  bool allows(const Offer& offer) const;
};

/// No engine takes a node, even alone.
struct Unclaimed : Error {
  Unclaimed(const ir::Node& unclaimed, const std::string& message)
      : Error(ErrorCode::HEURISTIC_QUERY_FAILED, message), node(unclaimed) {}

  ir::Node node;
};

/// Cuts a graph into kernels, in running order. Around each anchor in turn it takes the piece and bid that leave the
/// least time for the whole graph, counting what the loop ops in the piece would cost outside it; the remaining loop
/// ops are then grouped. The time taken is about linear in the number of nodes.
std::vector<Step> partition(const Placement& placement, Market& market, const Target& target, const Policy& policy);

}  // namespace opgraph::plan
