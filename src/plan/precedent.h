// Planning a graph after another of the same outline, at a small part of the cost of a search.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "plan/planner.h"

namespace opgraph::plan {

/// How a graph was cut into kernels for a dynamic target. It holds nothing of the graph itself.
class Precedent {
 public:
  /// `plan` is one of the planner's.
  Precedent(const Plan& plan, Planner& planner);

  /// The same rewrites and cuts for the planner's graph, each piece with the best offer that needs no new code. Nothing
  /// if they do not fit it. Of the policy, only the forbidden notes count.
  std::optional<Plan> follow(Planner& planner, const Policy& policy) const;

 private:
  struct Cut {
    Step step;
    std::vector<const Engine*> bidders;
  };

  std::optional<Bid> choose(const Cut& cut, const ir::Graph& piece, const std::string& fingerprint, const Plan& plan,
                            Market& market) const;

  Recipe recipe_;
  /// Whether the kernels were picked by more than their estimates. Their engines are then kept.
  bool is_deliberate_;
  uint64_t structure_;
  std::vector<Cut> cuts_;
};

}  // namespace opgraph::plan
