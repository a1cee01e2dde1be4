// Graph: running a built plan.
#include <algorithm>
#include <optional>

#include "api/boundary.h"
#include "api/call.h"
#include "api/graph_state.h"
#include "api/handle.h"
#include "inspect/standing_observer.h"

namespace opgraph {
namespace {

using api::guarded;
using api::PointerArray;
using api::rethrow;
using enum ErrorCode;

/// The index of a plan, or nothing for the selected one.
using PlanChoice = std::optional<int64_t>;

const runtime::Executable& chosen(const api::Plans& plans, PlanChoice plan) {
  return plan ? plans.built(*plan) : plans.selected();
}

template <class Pack>
Status execute_plan(const api::GraphState& state, PlanChoice plan, const Handle& handle, const Pack& pack,
                    void* workspace, const Uids& uids = {}, const Shapes& shapes = {}, const Shapes& strides = {}) {
  return guarded(GRAPH_EXECUTION_FAILED, [&] {
    const api::Plans& plans = state.plans_or_fail();
    const runtime::Executable& executable = chosen(plans, plan);
    const api::Addresses addresses(plans.arguments(), pack);
    const auto overrides = api::zip_overrides(uids, shapes, strides);
    executable.execute({.queue = HandleAccess::queue(handle),
                        .arguments = addresses.span(),
                        .workspace = workspace,
                        .overrides = overrides,
                        .observer = inspect::standing_observer()});
  });
}

/// Calls `action(plans, call)`.
template <class Pack, class Action>
Status with_call(const api::GraphState& state, const Handle& handle, const Pack& pack, void* workspace,
                 const Action& action) {
  return guarded(GRAPH_EXECUTION_FAILED, [&] {
    api::Plans& plans = state.plans_or_fail();
    plans.selected();
    const api::Addresses addresses(plans.arguments(), pack);
    action(plans, runtime::Call{HandleAccess::queue(handle), addresses.span(), workspace});
  });
}

template <class Pack>
Status prepare_constants(const api::GraphState& state, const Handle& handle, const Pack& constants) {
  return guarded(GRAPH_EXECUTION_FAILED, [&] {
    const api::Plans& plans = state.plans_or_fail();
    const api::Addresses addresses(plans.arguments(), constants, api::IfMissing::USE_NULL);
    plans.selected().prepare(HandleAccess::queue(handle), addresses.span());
  });
}

using CudaGraphMethod = void (runtime::Executable::*)(const runtime::Call&, void*) const;

auto on_cuda_graph(CudaGraphMethod method, CUgraph_st* cuda_graph) {
  return [=](const api::Plans& plans, const runtime::Call& call) { (plans.selected().*method)(call, cuda_graph); };
}

void rank_by_time(api::Plans& plans, const runtime::Call& call) { plans.rank_by_time(call); }

Status workspace_size(const api::GraphState& state, PlanChoice plan, int64_t& byte_size, const Uids& uids = {},
                      const Shapes& shapes = {}, const Shapes& strides = {}) {
  return guarded(GRAPH_EXECUTION_FAILED, [&] {
    const runtime::Executable& executable = chosen(state.plans_or_fail(), plan);
    const auto overrides = api::zip_overrides(uids, shapes, strides);
    byte_size = overrides.empty() ? executable.workspace_byte_size() : executable.workspace_byte_size(overrides);
  });
}

int64_t workspace_size_or_zero(const api::GraphState& state, PlanChoice plan, const Uids& uids = {},
                               const Shapes& shapes = {}, const Shapes& strides = {}) {
  int64_t byte_size = 0;
  return workspace_size(state, plan, byte_size, uids, shapes, strides).is_good() ? byte_size : 0;
}

}  // namespace

Status Graph::get_workspace_size(int64_t& byte_size) const { return workspace_size(*state_, {}, byte_size); }
int64_t Graph::get_workspace_size() const { return workspace_size_or_zero(*state_, {}); }
int64_t Graph::get_workspace_size_plan_at_index(int64_t index) const { return workspace_size_or_zero(*state_, index); }

Status Graph::get_workspace_size_plan_at_index(int64_t index, int64_t& byte_size) const {
  return workspace_size(*state_, index, byte_size);
}

int64_t Graph::get_autotune_workspace_size() const {
  int64_t largest = 0;
  for (int64_t index = 0; index < get_execution_plan_count(); ++index) {
    largest = std::max(largest, get_workspace_size_plan_at_index(index));
  }
  return largest;
}

Status Graph::get_workspace_size(const Handle& /*handle*/, int64_t& byte_size, const Uids& override_uids,
                                 const Shapes& override_shapes, const Shapes& override_strides) const {
  return workspace_size(*state_, {}, byte_size, override_uids, override_shapes, override_strides);
}

int64_t Graph::get_workspace_size(const Handle& /*handle*/, const Uids& override_uids, const Shapes& override_shapes,
                                  const Shapes& override_strides) const {
  return workspace_size_or_zero(*state_, {}, override_uids, override_shapes, override_strides);
}

Status Graph::get_workspace_size_plan_at_index(const Handle& /*handle*/, int64_t index, int64_t& byte_size,
                                               const Uids& override_uids, const Shapes& override_shapes,
                                               const Shapes& override_strides) const {
  return workspace_size(*state_, index, byte_size, override_uids, override_shapes, override_strides);
}

int64_t Graph::get_workspace_size_plan_at_index(const Handle& /*handle*/, int64_t index, const Uids& override_uids,
                                                const Shapes& override_shapes, const Shapes& override_strides) const {
  return workspace_size_or_zero(*state_, index, override_uids, override_shapes, override_strides);
}

int64_t Graph::get_workspace_size_plan_at_index(int64_t index, const Handle& /*handle*/, const Uids& override_uids,
                                                const Shapes& override_shapes, const Shapes& override_strides) const {
  return workspace_size_or_zero(*state_, index, override_uids, override_shapes, override_strides);
}

const std::vector<Argument>& Graph::arguments() const {
  static const std::vector<Argument> none;
  return state_->plans ? state_->plans->arguments() : none;
}

Uids Graph::get_variant_pack_uids_sorted() const {
  Uids uids(arguments().size());
  std::ranges::transform(arguments(), uids.begin(), &Argument::uid);
  return uids;
}

Status Graph::prepare_variant_pack_template() const {
  return guarded(GRAPH_EXECUTION_FAILED, [&] { state_->plans_or_fail(); });
}

Status Graph::execute(const Handle& handle, const TensorMap& pack, void* workspace) const {
  return execute_plan(*state_, {}, handle, pack, workspace);
}

Status Graph::execute(const Handle& handle, const UidMap& pack, void* workspace) const {
  return execute_plan(*state_, {}, handle, pack, workspace);
}

Status Graph::execute(const Handle& handle, const UidMap& pack, void* workspace, const Uids& override_uids,
                      const Shapes& override_shapes, const Shapes& override_strides) const {
  return execute_plan(*state_, {}, handle, pack, workspace, override_uids, override_shapes, override_strides);
}

Status Graph::execute(const Handle& handle, void* const* pointers, int count, void* workspace) const {
  return execute_plan(*state_, {}, handle, PointerArray{pointers, count}, workspace);
}

Status Graph::execute(const Handle& handle, void* const* pointers, int count, void* workspace,
                      const Uids& override_uids, const Shapes& override_shapes, const Shapes& override_strides) const {
  return execute_plan(*state_, {}, handle, PointerArray{pointers, count}, workspace, override_uids, override_shapes,
                      override_strides);
}

Status Graph::execute_plan_at_index(const Handle& handle, const TensorMap& pack, void* workspace, int64_t index) const {
  return execute_plan(*state_, index, handle, pack, workspace);
}

Status Graph::execute_plan_at_index(const Handle& handle, const UidMap& pack, void* workspace, int64_t index,
                                    const Uids& override_uids, const Shapes& override_shapes,
                                    const Shapes& override_strides) const {
  return execute_plan(*state_, index, handle, pack, workspace, override_uids, override_shapes, override_strides);
}

Status Graph::execute_plan_at_index(const Handle& handle, void* const* pointers, int count, void* workspace,
                                    int64_t index, const Uids& override_uids, const Shapes& override_shapes,
                                    const Shapes& override_strides) const {
  return execute_plan(*state_, index, handle, PointerArray{pointers, count}, workspace, override_uids, override_shapes,
                      override_strides);
}

Status Graph::bind(const Handle& handle, const TensorMap& pack, void* workspace, BoundGraph& bound) const {
  return with_call(*state_, handle, pack, workspace, [&](const api::Plans&, const runtime::Call& call) {
    bound = {state_->plans, handle, {call.arguments.begin(), call.arguments.end()}, workspace};
  });
}

Status Graph::bind(const Handle& handle, const UidMap& pack, void* workspace, BoundGraph& bound) const {
  return with_call(*state_, handle, pack, workspace, [&](const api::Plans&, const runtime::Call& call) {
    bound = {state_->plans, handle, {call.arguments.begin(), call.arguments.end()}, workspace};
  });
}

BoundGraph::BoundGraph(std::shared_ptr<const api::Plans> plans, const Handle& handle, std::vector<void*> pointers,
                       void* workspace)
    : plans_(std::move(plans)),
      handle_(handle),
      pointers_(std::move(pointers)),
      workspace_(workspace),
      workspace_byte_size_(plans_->selected().workspace_byte_size()) {}

Status BoundGraph::operator()() const {
  return guarded(GRAPH_EXECUTION_FAILED, [&] {
    if (!plans_) fail(GRAPH_EXECUTION_FAILED, "nothing is bound: call Graph::bind first");
    const runtime::Executable& executable = plans_->selected();
    require(executable.workspace_byte_size() <= workspace_byte_size_, INVALID_VARIANT_PACK,
            "the selected plan needs more workspace than the one that was bound; bind the graph again");
    executable.execute({.queue = HandleAccess::queue(handle_),
                        .arguments = pointers_,
                        .workspace = workspace_,
                        .observer = inspect::standing_observer()});
  });
}

Status Graph::prepare(const Handle& handle, const TensorMap& constants) {
  return prepare_constants(*state_, handle, constants);
}

Status Graph::prepare(const Handle& handle, const UidMap& constants) {
  return prepare_constants(*state_, handle, constants);
}

Status Graph::run(const Handle& handle, const TensorMap& pack, std::unordered_map<TensorPtr, Buffer>& outputs) {
  return guarded(GRAPH_EXECUTION_FAILED, [&] {
    if (!has_current_plans()) rethrow(build(handle));
    rethrow(build_plans());
    const api::Addresses given(arguments(), pack, api::IfMissing::USE_NULL);
    TensorMap full_pack = pack;
    std::unordered_map<TensorPtr, Buffer> results;  // `pack` may point into the old ones
    for (size_t position = 0; const Argument& argument : arguments()) {
      if (given.span()[position++] != nullptr || !argument.is_output) continue;
      Buffer& result = results[argument.tensor];
      rethrow(result.allocate(handle, argument.byte_size));
      full_pack[argument.tensor] = result.data();
    }
    Buffer workspace;
    rethrow(workspace.allocate(handle, get_workspace_size()));
    rethrow(execute(handle, full_pack, workspace.data()));
    for (auto& [tensor, result] : results) outputs[tensor] = std::move(result);
  });
}

Status Graph::autotune(const Handle& handle, const TensorMap& pack, void* workspace, void* /*unused*/) {
  return with_call(*state_, handle, pack, workspace, rank_by_time);
}

Status Graph::autotune(const Handle& handle, const UidMap& pack, void* workspace, void* /*unused*/) {
  return with_call(*state_, handle, pack, workspace, rank_by_time);
}

Status Graph::warmup(const Handle& handle) const {
  return guarded(GRAPH_EXECUTION_FAILED,
                 [&] { state_->plans_or_fail().selected().warm_up(HandleAccess::queue(handle)); });
}

Status Graph::populate_cuda_graph(const Handle& handle, const TensorMap& pack, void* workspace,
                                  CUgraph_st* graph) const {
  return with_call(*state_, handle, pack, workspace, on_cuda_graph(&runtime::Executable::populate_cuda_graph, graph));
}

Status Graph::populate_cuda_graph(const Handle& handle, const UidMap& pack, void* workspace, CUgraph_st* graph) const {
  return with_call(*state_, handle, pack, workspace, on_cuda_graph(&runtime::Executable::populate_cuda_graph, graph));
}

Status Graph::update_cuda_graph(const Handle& handle, const TensorMap& pack, void* workspace, CUgraph_st* graph) const {
  return with_call(*state_, handle, pack, workspace, on_cuda_graph(&runtime::Executable::update_cuda_graph, graph));
}

Status Graph::update_cuda_graph(const Handle& handle, const UidMap& pack, void* workspace, CUgraph_st* graph) const {
  return with_call(*state_, handle, pack, workspace, on_cuda_graph(&runtime::Executable::update_cuda_graph, graph));
}

}  // namespace opgraph
