#include "plan/explain.h"

#include <algorithm>
#include <map>

#include "ops/collectives.h"
#include "ops/ops.h"

namespace opgraph::plan {

std::string operation_name(const ir::Node& node) {
  if (node.is(ops::kCollective)) return lower_case(name_of(node.get<CollectiveKind>("kind")));
  const bool may_have_mode = node.is(ops::kPointwise) || node.is(ops::kReduction);
  if (!may_have_mode || !node.has("mode")) return std::string(node.op->name);
  if (node.is(ops::kPointwise)) return lower_case(name_of(node.get<PointwiseMode>("mode")));
  return "reduce_" + lower_case(name_of(node.get<ReductionMode>("mode")));
}

bool is_chosen_name(std::string_view name) {
  return name.substr(0, name.find("::")).find_first_not_of("0123456789") != std::string_view::npos;
}

std::string list_nodes(const ir::Graph& graph, const NodeSet& nodes) {
  std::string text;
  for (size_t i = 0; i < nodes.size(); ++i) {
    const std::string& name = graph.nodes[nodes[i]].name;
    const bool is_new = i == 0 || name != graph.nodes[nodes[i - 1]].name;
    if (i > 0) text += is_new ? "; " : ", ";
    if (is_new && is_chosen_name(name)) text += quote(name) + ": ";
    text += operation_name(graph.nodes[nodes[i]]);
  }
  return text;
}

std::string explain(const Plan& plan, Market& market) {
  std::string text;
  if (!plan.recipe.rewrites.empty()) text += concat("rewrites: ", join(plan.recipe.rewrites, ", "), '\n');
  for (size_t index = 0; index < plan.steps.size(); ++index) {
    const Bid& chosen = plan.steps[index].bid;
    const ir::Graph piece = plan.piece(plan.steps[index]).graph;
    text += concat("kernel ", index, ": ", chosen.engine->name(), " (", chosen.offer.label, "), ",
                   fixed(chosen.offer.time, 1),
                   " us\n  nodes: ", list_nodes(plan.placement->graph, plan.steps[index].nodes), '\n');

    std::map<std::string_view, double> rivals;
    for (const Bid& bid : market.bids(piece, plan.target)) {
      if (bid.engine == chosen.engine) continue;
      double& best = rivals.try_emplace(bid.engine->name(), bid.offer.time).first->second;
      best = std::min(best, bid.offer.time);
    }
    for (const auto& [name, time] : rivals) {
      text +=
          concat("  ", name, ": offered ", time < kLastResortTime ? fixed(time, 1) + " us" : "as a last resort", '\n');
    }
    for (const std::string& refusal : market.refusals(piece, plan.target)) text += concat("  ", refusal, '\n');
  }
  return text;
}

}  // namespace opgraph::plan
