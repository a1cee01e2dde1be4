#pragma once

#include <memory>

#include "api/declaration.h"
#include "api/plans.h"
#include "core/error.h"
#include "graph/graph.h"

namespace opgraph::api {

struct GraphState {
  Declaration declaration;
  int32_t sm_version = -1;
  std::shared_ptr<KernelCache> kernel_cache;
  std::shared_ptr<const DeviceProperties> device_properties;
  Limits limits;
  std::shared_ptr<Plans> plans;  ///< null until the operation graph is built

  static GraphState& of(Graph& graph) { return *graph.state_; }

  /// Fails with `code` if the operation graph has not been built.
  Plans& plans_or_fail(ErrorCode code = ErrorCode::GRAPH_EXECUTION_FAILED) const {
    if (!plans) fail(code, "the operation graph has not been built: call build, or build_operation_graph, first");
    return *plans;
  }
};

}  // namespace opgraph::api
