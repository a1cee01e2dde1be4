#include "plan/planner.h"

#include <algorithm>
#include <array>
#include <unordered_set>
#include <utility>

#include "passes/passes.h"

namespace opgraph::plan {
namespace {

struct Rewrite {
  std::string_view name;  ///< as plan files store it
  bool (*apply)(ir::Graph&);
};

// In the order in which they apply: those that simplify the graph come before those that add copies.
constexpr std::array kRewrites = {
    Rewrite{"attention", passes::recognise_attention},
    Rewrite{"convolution as matmul", passes::convolve_points_by_matmul},
    Rewrite{"patches as matmul", passes::convolve_patches_by_matmul},
    Rewrite{"pads after slices", passes::pad_after_slicing},
    Rewrite{"casts apart", passes::cast_products_apart},
    Rewrite{"channels last", passes::convolve_channels_last},
    Rewrite{"aligned operands", passes::align_matmul_operands},
    Rewrite{"aligned results", passes::align_matmul_results},
};

/// Larger graphs get fewer plans, so that planning them takes no longer than planning this many nodes once.
constexpr size_t kNodeBudget = 8000;
/// A rewrite that is declined stays among the plans if it costs no more than this many times the best.
constexpr double kWorstVariantRatio = 3;

bool may_narrow(const Policy& policy) {
  return std::ranges::count(policy.forbidden_notes, NumericalNote::DOWN_CONVERT_INPUTS) == 0;
}

/// The time, and the surcharge of each distinct kernel.
double cost_with_surcharges(const Plan& plan) {
  double cost = plan.time();
  std::unordered_set<uint64_t> charged;
  for (const Step& step : plan.steps) {
    if (step.bid.offer.surcharge == 0 || !charged.insert(step.bid.id).second) continue;
    cost += step.bid.offer.surcharge + plan.recipe.policy.extra_surcharge;
  }
  return cost;
}

void add_if_new(std::vector<Plan>& plans, Plan plan) {
  if (std::ranges::none_of(plans, [&](const Plan& other) { return other.has_same_kernels(plan); })) {
    plans.push_back(std::move(plan));
  }
}

}  // namespace

double Plan::time() const {
  double total = 0;
  for (const Step& step : steps) total += step.bid.offer.time;
  return total;
}

Notes<NumericalNote> Plan::numerical_notes() const {
  Notes<NumericalNote> notes;
  for (const Step& step : steps) notes.merge(step.bid.offer.numerical_notes);
  if (has_narrowed_operands) notes.insert(NumericalNote::DOWN_CONVERT_INPUTS);
  return notes;
}

bool Plan::is_strict() const {
  return std::ranges::none_of(kRiskyNotes, [&](NumericalNote note) { return numerical_notes().contains(note); });
}

ir::Piece Plan::piece(const Step& step) const { return ir::cut(placement->graph, placement->uses, step.nodes); }

bool Plan::has_same_kernels(const Plan& other) const {
  return std::ranges::equal(steps, other.steps, [](const Step& a, const Step& b) { return a.bid.id == b.bid.id; });
}

Planner::Planner(ir::Graph graph, Target target, std::span<const Engine* const> engines, std::string_view filter)
    : graph_(std::move(graph)), target_(std::move(target)), market_(engines) {
  for (ir::Node& node : graph_.nodes) {
    if (node.engines.empty()) node.engines = filter;
  }
  passes::decompose(graph_, [](const ir::Node&) { return false; });
  passes::widen_sub_byte_views(graph_);
  if (!target_.device.is_cuda()) passes::widen_collective_reductions(graph_);
  passes::simplify(graph_);
}

const Planner::Variant& Planner::variant(const Recipe& recipe) {
  const std::string key = concat(may_narrow(recipe.policy), join(recipe.rewrites, ","));
  if (const auto found = variants_.find(key); found != variants_.end()) return found->second;

  ir::Graph graph = graph_;
  const auto is_unclaimed = [&](const ir::Node& node) {
    return std::ranges::count(unclaimed_, concat(ir::fingerprint(node), node.name)) > 0;
  };
  if (!unclaimed_.empty()) passes::decompose(graph, is_unclaimed);
  Variant made{.has_narrowed_operands = passes::match_operand_types(graph, may_narrow(recipe.policy))};
  if (!unclaimed_.empty() || graph.values.size() != graph_.values.size()) passes::simplify(graph);
  for (const Rewrite& rewrite : kRewrites) {
    if (std::ranges::count(recipe.rewrites, rewrite.name) > 0 && !rewrite.apply(graph)) return variants_[key];
  }
  passes::remove_dead_code(graph);
  made.placement = std::make_shared<const Placement>(place(std::move(graph)));
  return variants_[key] = std::move(made);
}

bool Planner::withdraw_missing_engine(const Plan& plan) {
  for (const Step& step : plan.steps) {
    const Engine& engine = *step.bid.engine;
    if (std::ranges::count(present_, &engine) > 0) continue;
    try {
      engine.version();
      present_.push_back(&engine);
    } catch (const Error& error) {
      market_.withdraw(engine, error.what());
      return true;
    }
  }
  return false;
}

Plan Planner::unpartitioned(const Recipe& recipe) {
  const Variant& graph = variant(recipe);
  Plan made{recipe, target_, graph.placement, {}, graph.has_narrowed_operands};
  made.target.should_allow_tf32 = target_.should_allow_tf32 && may_narrow(recipe.policy);
  return made;
}

Plan Planner::plan(const Recipe& recipe) {
  while (true) {
    Plan made = unpartitioned(recipe);
    require(made.placement != nullptr, ErrorCode::HEURISTIC_QUERY_FAILED, "the rewrites do not apply to the graph");
    try {
      made.steps = partition(*made.placement, market_, made.target, recipe.policy);
      if (!withdraw_missing_engine(made)) return made;
    } catch (const Unclaimed& unclaimed) {
      const std::string mark = concat(ir::fingerprint(unclaimed.node), unclaimed.node.name);
      if (unclaimed.node.op->decompose == nullptr || std::ranges::count(unclaimed_, mark) > 0) throw;
      unclaimed_.push_back(mark);
      variants_.clear();
    }
  }
}

std::vector<Plan> Planner::rank(const Policy& policy, size_t most_plans) {
  std::vector<Plan> plans;
  std::string failure;
  const auto attempt = [&](const Recipe& recipe) {
    try {
      if (variant(recipe).placement != nullptr) add_if_new(plans, plan(recipe));
    } catch (const Unclaimed& unclaimed) {
      if (failure.empty()) failure = unclaimed.what();
    }
  };
  const auto best = [&] { return plans.empty() ? Recipe{{}, policy} : plans.front().recipe; };
  const auto sort = [&] { std::ranges::stable_sort(plans, {}, cost_with_surcharges); };

  attempt(best());
  for (const Rewrite& rewrite : kRewrites) {
    if (!policy.should_fuse_anchors && !plans.empty()) break;
    Recipe recipe = best();
    recipe.rewrites.emplace_back(rewrite.name);
    attempt(recipe);
    sort();
  }
  require(!plans.empty(), ErrorCode::HEURISTIC_QUERY_FAILED, failure);
  const double limit = kWorstVariantRatio * plans.front().time();
  std::erase_if(plans, [&](const Plan& other) { return other.time() > limit; });

  const size_t rank_count = std::min(kNodeBudget / (graph_.nodes.size() + 1), most_plans);
  const Recipe chosen = best();
  for (Recipe recipe = chosen; ++recipe.policy.rank < rank_count;) attempt(recipe);
  sort();
  plans.resize(std::min(plans.size(), most_plans));

  if (std::ranges::none_of(plans, &Plan::is_strict)) {
    Recipe strict = chosen;
    strict.policy.forbidden_notes.assign(kRiskyNotes.begin(), kRiskyNotes.end());
    if (variant(strict).placement == nullptr) strict.rewrites.clear();
    attempt(strict);
  }
  return plans;
}

}  // namespace opgraph::plan
