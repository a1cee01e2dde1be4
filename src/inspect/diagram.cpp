#include "inspect/diagram.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <numeric>
#include <utility>

#include "inspect/words.h"
#include "plan/explain.h"

namespace opgraph::inspect {
namespace {

constexpr size_t kLongestDrawnName = 36;
constexpr size_t kLongestDrawnTitle = 60;

/// The nodes that `readers` depend on and that are not listed yet, ascending. They count as listed afterwards.
std::vector<ir::NodeId> take_ancestors(const plan::Placement& placement, std::vector<ir::NodeId> readers,
                                       std::vector<bool>& is_listed) {
  std::vector<ir::NodeId> ancestors;
  while (!readers.empty()) {
    const ir::Node& reader = placement.graph.nodes[readers.back()];
    readers.pop_back();
    for (const ir::ValueId input : ir::connected(reader.inputs)) {
      const ir::NodeId producer = placement.uses.producer[input];
      if (producer == ir::kNone || is_listed[producer]) continue;
      is_listed[producer] = true;
      ancestors.push_back(producer);
      readers.push_back(producer);
    }
  }
  std::ranges::sort(ancestors);
  return ancestors;
}

}  // namespace

Diagram diagram_of(const ir::Graph& declared, std::string_view name) {
  std::vector<ir::NodeId> nodes(declared.nodes.size());
  std::iota(nodes.begin(), nodes.end(), 0);
  return {title_text(name), counted(nodes.size(), "operation") + ", as declared", declared, {{nodes}}};
}

Diagram diagram_of(const plan::Plan& plan, std::string_view name) {
  const plan::Placement& placement = *plan.placement;
  std::vector<Diagram::Group> groups;
  std::vector<bool> is_listed(placement.graph.nodes.size());
  for (size_t index = 0; index < plan.steps.size(); ++index) {
    const auto& [nodes, bid] = plan.steps[index];
    for (const ir::NodeId id : nodes) is_listed[id] = true;
    groups.push_back({take_ancestors(placement, nodes, is_listed)});
    groups.push_back({nodes, Diagram::Kernel{.title = concat("kernel ", index, ": ", bid.engine->name()),
                                             .label = bid.offer.label,
                                             .time = time_text(bid.offer.time),
                                             .engine = bid.engine->name()}});
  }
  Diagram::Group& last_views = groups.emplace_back();
  for (ir::NodeId id = 0; id < std::ssize(is_listed); ++id) {
    if (!is_listed[id]) last_views.nodes.push_back(id);
  }
  std::erase_if(groups, [](const Diagram::Group& group) { return group.nodes.empty(); });

  const std::string subtitle = concat(counted(plan.steps.size(), "kernel"), " on ", plan.target.device.label(),
                                      ", estimated at ", time_text(plan.time()));
  return {title_text(name), subtitle, placement.graph, std::move(groups)};
}

std::string title_text(std::string_view graph_name) {
  return graph_name.empty() ? "graph" : printable(graph_name, kLongestDrawnTitle);
}

std::string operation_text(const ir::Node& node) {
  return plan::operation_name(node) + (node.subgraph ? " + modifier" : "");
}

std::string name_text(const ir::Node& node) {
  return plan::is_chosen_name(node.name) ? printable(node.name, kLongestDrawnName) : "";
}

std::string name_text(const ir::Value& value) {
  if (value.is_constant()) {
    if (is_integral(value.constant.type)) return concat(value.constant.as_integer());
    std::array<char, 32> digits{};
    const double number = value.constant.as_double();
    return {digits.data(),
            std::to_chars(digits.data(), digits.data() + digits.size(), number, std::chars_format::general, 4).ptr};
  }
  if (plan::is_chosen_name(value.name)) return printable(value.name, kLongestDrawnName);
  return value.uid ? concat("uid ", *value.uid) : "";
}

}  // namespace opgraph::inspect
