#include "runtime/subject.h"

#include <algorithm>
#include <utility>

#include "core/log.h"
#include "ops/lower.h"
#include "runtime/engines.h"

namespace opgraph::runtime {

Subject::Subject(ir::Description declared, Device chosen)
    : description(std::move(declared)), device(std::move(chosen)) {
  const ir::Settings& settings = description.settings;
  const std::string_view filter = settings.engines.empty() ? environment("OPGRAPH_ENGINES") : settings.engines;
  check_filter(filter);
  for (const ir::Node& node : description.graph.nodes) check_filter(node.engines);

  plan::Target target{device, settings.should_allow_tf32 || environment("OPGRAPH_ALLOW_TF32") == "1"};
  target.is_dynamic = settings.is_dynamic_shape_enabled || settings.is_override_shape_enabled;
  if (device.is_cuda() && settings.sm_count > 0)
    target.device.core_count = std::min(device.core_count, settings.sm_count);

  ir::Graph graph = ops::lower(description);
  for (const ir::ValueId id : graph.arguments()) argument_uids.push_back(graph[id].uid.value_or(0));
  planner = std::make_unique<plan::Planner>(std::move(graph), std::move(target), engines(), filter);
}

}  // namespace opgraph::runtime
