#include "inspect/rails.h"

#include <set>

namespace opgraph::inspect {

Rails lay_rails(const Diagram& diagram, const ir::Uses& uses) {
  const ir::Graph& graph = diagram.graph;
  Rails rails{std::vector<int>(graph.nodes.size()), std::vector<int>(graph.values.size(), ir::kNone)};
  std::set<int> free_lanes;
  const auto take_lane = [&] {
    return free_lanes.empty() ? rails.lane_count++ : free_lanes.extract(free_lanes.begin()).value();
  };

  std::vector<size_t> reader_counts(graph.values.size());
  for (const Diagram::Group& group : diagram.groups) {
    for (const ir::NodeId id : group.nodes) {
      const std::vector<ir::ValueId> inputs = ir::connected(graph.nodes[id].inputs);
      for (const ir::ValueId input : std::set(inputs.begin(), inputs.end())) {
        const bool is_last_reader = ++reader_counts[input] == uses.consumers[input].size();
        if (is_last_reader && rails.value_lanes[input] != ir::kNone) free_lanes.insert(rails.value_lanes[input]);
      }
      const int own_lane = rails.node_lanes[id] = take_lane();
      bool is_own_lane_taken = false;
      for (const ir::ValueId output : ir::connected(graph.nodes[id].outputs)) {
        if (uses.consumers[output].empty()) continue;
        rails.value_lanes[output] = is_own_lane_taken ? take_lane() : own_lane;
        is_own_lane_taken = true;
      }
      if (!is_own_lane_taken) free_lanes.insert(own_lane);
    }
  }
  return rails;
}

}  // namespace opgraph::inspect
