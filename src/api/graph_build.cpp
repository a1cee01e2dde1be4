// Graph: from the description to a built plan.
#include <mutex>
#include <ostream>
#include <unordered_set>

#include "api/boundary.h"
#include "api/graph_state.h"
#include "api/handle.h"
#include "api/masks.h"
#include "api/tensor.h"
#include "ops/lower.h"

namespace opgraph {
namespace {

using api::guarded;
using api::rethrow;
using enum ErrorCode;

/// Checks the declaration, and writes what inference finds into the caller's tensors and into the nodes.
api::Translation infer_in_place(api::GraphState& state) {
  decline_unless(!state.kernel_cache || state.declaration.settings.is_dynamic_shape_enabled,
                 "the graph has a kernel cache, so it needs set_dynamic_shape_enabled(true)");
  api::Translation translation = translate(state.declaration);
  for (const TensorPtr& tensor : translation.tensors) TensorAccess::check_storage(*tensor);
  ops::infer(translation.description);
  for (ir::ValueId id = 0; id < std::ssize(translation.tensors); ++id) {
    const ir::Value& value = translation.description.graph[id];
    translation.tensors[id]->set_data_type(value.type).set_dim(value.dims).set_stride(value.strides);
  }
  for (size_t index = 0; index < state.declaration.nodes.size(); ++index) {
    state.declaration.nodes[index].attributes.compute_data_type =
        translation.description.graph.nodes[index].compute_type;
  }
  return translation;
}

/// Gives each tensor that has no uid the next free one, in the order of use.
void assign_uids(api::Translation& translation) {
  ir::Graph& graph = translation.description.graph;
  std::unordered_set<int64_t> taken;
  for (const ir::Value& value : graph.values) {
    if (value.uid) taken.insert(*value.uid);
  }
  int64_t next = 1;
  const auto assign = [&](ir::ValueId id) {
    if (id == ir::kNone || graph[id].uid) return;
    while (taken.contains(next)) ++next;
    graph[id].uid = next;
    translation.tensors[id]->set_uid(next++);
  };
  for (const ir::Node& node : graph.nodes) {
    for (const ir::ValueId id : node.inputs) assign(id);
    for (const ir::ValueId id : node.outputs) assign(id);
  }
  for (ir::ValueId id = 0; id < std::ssize(graph.values); ++id) assign(id);
}

void compile_for(api::GraphState& state, const Device& device) {
  state.plans.reset();
  run_score_modifiers(state.declaration);
  api::Translation translation = infer_in_place(state);
  assign_uids(translation);
  ir::Graph& graph = translation.description.graph;
  for (const ir::ValueId id : api::packed_masks(graph)) graph[id].type = DataType::BIT;
  auto compilation = std::make_unique<runtime::Compilation>(std::move(translation.description), device);
  state.plans = std::make_shared<api::Plans>(std::move(compilation), translation.tensors);
}

Device absent_device(const api::GraphState& state) {
  if (state.device_properties) return HandleAccess::device(*state.device_properties);
  require(state.sm_version > 0, ATTRIBUTE_NOT_SET,
          "building with no handle needs set_device_properties or set_sm_version");
  require(state.sm_version >= 50, INVALID_VALUE, "the SM version ", state.sm_version,
          " is no generation of GPU that can be planned for; that of the H100 is 90");
  return Device::typical_cuda(state.sm_version);
}

void log_description(const Graph& graph) {
  if (!is_frontend_log_enabled()) return;
  static std::mutex mutex;
  const std::string json = graph.print();
  const std::scoped_lock lock(mutex);
  frontend_log() << "[opgraph] built the operation graph\n" << json << '\n' << std::flush;
}

Status plan_and_build(Graph& graph, const Status& operation_graph, const std::vector<HeurMode>& modes,
                      BuildPlanPolicy policy, bool is_multithreaded) {
  if (operation_graph.is_bad()) return operation_graph;
  const Status status = graph.create_execution_plans(modes);
  return status.is_bad() ? status : graph.build_plans(policy, is_multithreaded);
}

}  // namespace

Status Graph::validate() {
  return guarded(INVALID_VALUE, [&] { infer_in_place(*state_); });
}

Status Graph::build_operation_graph(const Handle& handle) { return build_operation_graph_for(&handle); }
Status Graph::build_operation_graph() { return build_operation_graph_for(nullptr); }

Status Graph::build_operation_graph_for(const Handle* handle) {
  return guarded(INVALID_VALUE, [&] {
    compile_for(*state_, handle != nullptr ? HandleAccess::device(*handle) : absent_device(*state_));
    if (state_->kernel_cache) state_->kernel_cache->is_finalized_ = true;
    log_description(*this);
  });
}

Status Graph::create_execution_plans(const std::vector<HeurMode>& modes) {
  return guarded(HEURISTIC_QUERY_FAILED, [&] {
    api::Plans& plans = state_->plans_or_fail(HEURISTIC_QUERY_FAILED);
    require(!modes.empty(), HEURISTIC_QUERY_FAILED, "no heuristic mode was given");
    Status status;
    for (const HeurMode mode : modes) {
      status = guarded(HEURISTIC_QUERY_FAILED, [&] { plans.add(mode); });
      if (status != HEURISTIC_QUERY_FAILED) rethrow(status);
    }
    if (plans.count() == 0) rethrow(status);
  });
}

bool Graph::has_current_plans() const {
  return get_execution_plan_count() > 0 && !state_->plans->is_outdated(state_->declaration);
}

Status Graph::check_support() {
  return guarded(GRAPH_EXECUTION_PLAN_CREATION_FAILED,
                 [&] { state_->plans_or_fail(GRAPH_EXECUTION_PLAN_CREATION_FAILED).first_supported(state_->limits); });
}

// Kernels are compiled in parallel whatever the caller asks.
Status Graph::build_plans(BuildPlanPolicy policy, bool /*is_multithreaded*/) {
  return guarded(GRAPH_EXECUTION_PLAN_CREATION_FAILED, [&] {
    api::Plans& plans = state_->plans_or_fail(GRAPH_EXECUTION_PLAN_CREATION_FAILED);
    if (policy == BuildPlanPolicy::ALL) {
      plans.build_all(state_->limits);
    } else if (plans.selected_index() < 0) {
      plans.build(plans.first_supported(state_->limits), state_->limits);
    }
  });
}

Status Graph::build_plan_at_index(int64_t index) {
  return guarded(GRAPH_EXECUTION_PLAN_CREATION_FAILED, [&] { state_->plans_or_fail().build(index, state_->limits); });
}

Status Graph::check_support(const Handle& /*handle*/) { return check_support(); }
Status Graph::build_plan_at_index(const Handle& /*handle*/, int64_t index) { return build_plan_at_index(index); }

Status Graph::build_plans(const Handle& /*handle*/, BuildPlanPolicy policy, bool is_multithreaded) {
  return build_plans(policy, is_multithreaded);
}

Status Graph::build(const Handle& handle, const std::vector<HeurMode>& modes, BuildPlanPolicy policy,
                    bool is_multithreaded) {
  return plan_and_build(*this, build_operation_graph(handle), modes, policy, is_multithreaded);
}

Status Graph::build(const std::vector<HeurMode>& modes, BuildPlanPolicy policy, bool is_multithreaded) {
  return plan_and_build(*this, build_operation_graph(), modes, policy, is_multithreaded);
}

}  // namespace opgraph
