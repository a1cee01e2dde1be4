#include <algorithm>
#include <iterator>
#include <utility>
#include <vector>

#include "passes/editor.h"
#include "passes/passes.h"

namespace opgraph::passes {

void remove_dead_code(ir::Graph& graph) {
  std::vector<bool> is_needed(graph.values.size());
  for (size_t id = 0; id < graph.values.size(); ++id) is_needed[id] = graph.values[id].is_argument();
  const auto matters = [&](ir::ValueId id) { return id != ir::kNone && is_needed[id] && volume(graph[id].dims) > 0; };

  std::vector<ir::Node> kept;
  kept.reserve(graph.nodes.size());
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (!node->is(ir::OpClass::COLLECTIVE) && std::ranges::none_of(node->outputs, matters)) continue;
    for (size_t port = 0; port < node->outputs.size(); ++port) {
      const bool is_droppable = node->is(ir::OpClass::ANCHOR) && node->op->outputs[port].is_optional;
      if (is_droppable && !matters(node->outputs[port])) node->outputs[port] = ir::kNone;
    }
    for (const std::vector<ir::ValueId>* ports : {&node->inputs, &node->outputs}) {
      for (const ir::ValueId id : *ports) {
        if (id != ir::kNone) is_needed[id] = true;
      }
    }
    kept.push_back(std::move(*node));
  }
  std::ranges::reverse(kept);

  ir::Graph live{.values = {}, .nodes = std::move(kept)};
  live.values.reserve(graph.values.size());
  std::vector<ir::ValueId> renamed(graph.values.size(), ir::kNone);
  for (ir::ValueId id = 0; id < std::ssize(graph.values); ++id) {
    if (is_needed[id]) renamed[id] = live.add(std::move(graph[id]));
  }
  ir::rename_ports(live, renamed);
  graph = std::move(live);
}

}  // namespace opgraph::passes
