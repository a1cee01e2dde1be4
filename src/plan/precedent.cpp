#include "plan/precedent.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "core/hash.h"
#include "ir/outline.h"
#include "plan/prefer.h"

namespace opgraph::plan {
namespace {

/// If what is at hand has become this many times slower, it is worth searching again.
constexpr double kWorstSlowdown = 2.5;

/// Equal for two placed graphs that can be cut alike: their axes of size 1 decide what broadcasts and what is reduced.
uint64_t structure_of(const ir::Graph& graph) {
  std::string bytes = ir::outline(graph);
  for (const ir::Value& value : graph.values) {
    for (const int64_t size : value.dims) bytes += static_cast<char>('0' + std::min<int64_t>(size, 2));
    bytes += ' ';
  }
  return hash_bytes(bytes);
}

double cost_of(const Bid& bid) { return bid.offer.time + bid.offer.surcharge; }

}  // namespace

Precedent::Precedent(const Plan& plan, Planner& planner)
    : recipe_(plan.recipe),
      is_deliberate_(!recipe_.policy.known_times.empty() || recipe_.policy.rank > 0 ||
                     recipe_.policy.should_prefer_own),
      structure_(structure_of(plan.placement->graph)) {
  recipe_.policy.known_times.clear();
  recipe_.policy.rank = 0;
  recipe_.policy.extra_surcharge = 0;
  for (const Step& step : plan.steps) {
    Cut& cut = cuts_.emplace_back(Cut{step, {}});
    cut.step.bid.offer.surcharge = 0;
    for (const Bid& bid : planner.market().bids(plan.piece(step).graph, plan.target)) {
      if (std::ranges::count(cut.bidders, bid.engine) == 0) cut.bidders.push_back(bid.engine);
    }
  }
}

std::optional<Bid> Precedent::choose(const Cut& cut, const ir::Graph& piece, const std::string& fingerprint,
                                     const Plan& plan, Market& market) const {
  const Bid& before = cut.step.bid;
  const auto is_forbidden = [&](const Bid& bid) { return !plan.recipe.policy.allows(bid.offer); };
  if (bid_id(fingerprint, before, plan.target) == before.id && !is_forbidden(before)) return before;

  std::vector<Bid> bids = market.bids_at_hand(cut.bidders, piece, fingerprint, plan.target);
  std::erase_if(bids, is_forbidden);
  if (is_deliberate_) {
    prefer(bids, [&](const Bid& bid) { return bid.engine == before.engine; });
    prefer(bids, [&](const Bid& bid) { return bid.offer.knobs == before.offer.knobs; });
  }
  const auto best = std::ranges::min_element(bids, {}, cost_of);
  if (best == bids.end() || best->offer.time > kWorstSlowdown * before.offer.time) return std::nullopt;
  return std::move(*best);
}

std::optional<Plan> Precedent::follow(Planner& planner, const Policy& policy) const {
  Recipe recipe = recipe_;
  recipe.policy.forbidden_notes = policy.forbidden_notes;
  Plan plan = planner.unpartitioned(recipe);
  if (plan.placement == nullptr || structure_of(plan.placement->graph) != structure_) return std::nullopt;

  std::unordered_map<std::string, std::optional<Bid>> chosen;  // by fingerprint
  for (const Cut& cut : cuts_) {
    const ir::Graph piece = plan.piece(cut.step).graph;
    const auto [entry, is_new] = chosen.try_emplace(ir::fingerprint(piece));
    if (is_new) entry->second = choose(cut, piece, entry->first, plan, planner.market());
    if (!entry->second) return std::nullopt;
    plan.steps.push_back({cut.step.nodes, *entry->second});
  }
  return plan;
}

}  // namespace opgraph::plan
