// Graph: pictures of it.
#include <algorithm>

#include "api/boundary.h"
#include "api/graph_state.h"
#include "inspect/pictures.h"
#include "ops/lower.h"

namespace opgraph {
namespace {

/// With all that inference finds. A graph that is not valid is the one that most needs a picture.
ir::Graph declared_graph(const api::Declaration& declaration) {
  ir::Description description = translate(declaration).description;
  static_cast<void>(api::guarded(ErrorCode::INVALID_VALUE, [&] { ops::infer(description); }));
  return std::move(description.graph);
}

Status draw(const api::GraphState& state, bool should_partition, std::string (*write)(const inspect::Diagram&),
            std::string& picture) {
  return api::guarded(ErrorCode::INVALID_VALUE, [&] {
    const std::string& name = state.declaration.settings.name;
    if (should_partition) {
      const int64_t index = std::max<int64_t>(state.plans->selected_index(), 0);
      picture = write(inspect::diagram_of(state.plans->compilation().plan(index), name));
    } else {
      picture = write(inspect::diagram_of(declared_graph(state.declaration), name));
    }
  });
}

}  // namespace

Status Graph::to_dot(std::string& dot, bool should_partition) const {
  return draw(*state_, should_partition && has_current_plans(), inspect::to_dot, dot);
}

Status Graph::to_svg(std::string& svg, bool should_partition) const {
  return draw(*state_, should_partition && has_current_plans(), inspect::to_svg, svg);
}

Status Graph::workspace_to_svg(std::string& svg) const {
  return api::guarded(ErrorCode::GRAPH_EXECUTION_FAILED, [&] {
    svg = inspect::workspace_to_svg(state_->plans_or_fail().selected().program(), get_name());
  });
}

}  // namespace opgraph
