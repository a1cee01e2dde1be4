#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "ir/piece.h"
#include "plan/partitioner.h"

namespace opgraph::plan {

/// The notes that callers filter plans by. Some plan has none of them.
inline constexpr std::array kRiskyNotes = {NumericalNote::DOWN_CONVERT_INPUTS, NumericalNote::NONDETERMINISTIC,
                                           NumericalNote::WINOGRAD};

/// All that decides a plan, given the graph, the device and the engines.
struct Recipe {
  std::vector<std::string> rewrites = {};  ///< the optional ones to apply, by name
  Policy policy = {};
};

struct Plan {
  Recipe recipe;
  Target target;
  std::shared_ptr<const Placement> placement;
  std::vector<Step> steps;
  bool has_narrowed_operands = false;

  double time() const;
  Notes<NumericalNote> numerical_notes() const;
  /// Whether it has none of kRiskyNotes.
  bool is_strict() const;
  ir::Piece piece(const Step& step) const;
  bool has_same_kernels(const Plan& other) const;
};

/// Plans one logical graph. It names no engine, and needs no device.
class Planner {
 public:
  /// `filter` applies to the nodes that have none of their own.
  Planner(ir::Graph graph, Target target, std::span<const Engine* const> engines, std::string_view filter);

  /// The best plans under a policy, best first. If all have one of kRiskyNotes, one that has none follows.
  /// Fails with HEURISTIC_QUERY_FAILED if there is none.
  std::vector<Plan> rank(const Policy& policy, size_t most_plans);
  Plan plan(const Recipe& recipe);
  /// The recipe's plan without its steps. It has no placement if a rewrite does not apply.
  Plan unpartitioned(const Recipe& recipe);

  const Target& target() const { return target_; }
  Market& market() { return market_; }

 private:
  /// The graph under some rewrites.
  struct Variant {
    std::shared_ptr<const Placement> placement;  ///< null if the last rewrite finds nothing to do
    bool has_narrowed_operands = false;
  };

  const Variant& variant(const Recipe& recipe);
  /// Withdraws the first engine of the plan whose library is missing, and returns whether there was one.
  bool withdraw_missing_engine(const Plan& plan);

  ir::Graph graph_;
  Target target_;
  Market market_;
  std::map<std::string, Variant> variants_;
  std::vector<std::string> unclaimed_;  ///< fingerprints of the anchors that must be decomposed
  std::vector<const Engine*> present_;
};

}  // namespace opgraph::plan
