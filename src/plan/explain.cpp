#include "plan/explain.h"

#include <algorithm>
#include <map>

#include "ops/ops.h"

namespace opgraph::plan {
namespace {

/// A pointwise node or a reduction goes by its mode.
std::string operation(const ir::Node& node) {
  if (node.is(ops::kPointwise)) return lower_case(name_of(node.get<PointwiseMode>("mode")));
  if (node.is(ops::kReduction)) return "reduce_" + lower_case(name_of(node.get<ReductionMode>("mode")));
  return std::string(node.op->name);
}

/// The nodes that a decomposition made share their name, which is given once: `"norm": reduce_avg, sub, mul`.
std::string list_nodes(const ir::Graph& piece) {
  std::string text;
  for (size_t i = 0; i < piece.nodes.size(); ++i) {
    const std::string& name = piece.nodes[i].name;
    const bool is_new = i == 0 || name != piece.nodes[i - 1].name;
    if (i > 0) text += is_new ? "; " : ", ";
    if (is_new && !name.empty()) text += quote(name) + ": ";
    text += operation(piece.nodes[i]);
  }
  return text;
}

}  // namespace

std::string explain(const Plan& plan, Market& market) {
  std::string text;
  if (!plan.recipe.rewrites.empty()) text += concat("rewrites: ", join(plan.recipe.rewrites, ", "), '\n');
  for (size_t index = 0; index < plan.steps.size(); ++index) {
    const Bid& chosen = plan.steps[index].bid;
    const ir::Graph piece = plan.piece(plan.steps[index]).graph;
    text += concat("kernel ", index, ": ", chosen.engine->name(), " (", chosen.offer.label, "), ",
                   fixed(chosen.offer.time, 1), " us\n  nodes: ", list_nodes(piece), '\n');

    std::map<std::string_view, double> rivals;
    for (const Bid& bid : market.bids(piece, plan.target)) {
      if (bid.engine == chosen.engine) continue;
      double& best = rivals.try_emplace(bid.engine->name(), bid.offer.time).first->second;
      best = std::min(best, bid.offer.time);
    }
    for (const auto& [name, time] : rivals) text += concat("  ", name, ": offered ", fixed(time, 1), " us\n");
    for (const std::string& refusal : market.refusals(piece, plan.target)) text += concat("  ", refusal, '\n');
  }
  return text;
}

}  // namespace opgraph::plan
