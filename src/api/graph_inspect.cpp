// Graph: seeing inside.
#include "api/boundary.h"
#include "api/call.h"
#include "api/graph_state.h"
#include "api/handle.h"
#include "inspect/check.h"
#include "inspect/profile.h"
#include "inspect/trace.h"

namespace opgraph {
namespace {

/// Sets `result` to what `examine` finds in a call of the selected plan.
template <class Pack, class Examine, class Result>
Status examine_call(const api::GraphState& state, const Handle& handle, const Pack& pack, Examine examine,
                    Result& result) {
  return api::guarded(ErrorCode::GRAPH_EXECUTION_FAILED, [&] {
    const api::Plans& plans = state.plans_or_fail();
    const runtime::Executable& executable = plans.selected();
    const api::Addresses addresses(plans.arguments(), pack);
    const runtime::Queue queue = HandleAccess::queue(handle);
    const runtime::Allocation workspace(queue, executable.workspace_byte_size());
    result = examine(executable, {queue, addresses.span(), workspace.data()});
  });
}

template <class Pack>
Status trace_call(const api::GraphState& state, const Handle& handle, const Pack& pack, const std::string& folder,
                  std::vector<TracedTensor>& files) {
  return api::guarded(ErrorCode::GRAPH_EXECUTION_FAILED, [&] {
    const api::Plans& plans = state.plans_or_fail();
    const api::Addresses addresses(plans.arguments(), pack);
    files = inspect::trace(plans.compilation(), HandleAccess::queue(handle), addresses.span(), folder);
  });
}

}  // namespace

Status Graph::profile(const Handle& handle, const TensorMap& pack, Profile& result) const {
  return examine_call(*state_, handle, pack, inspect::profile, result);
}

Status Graph::profile(const Handle& handle, const UidMap& pack, Profile& result) const {
  return examine_call(*state_, handle, pack, inspect::profile, result);
}

Status Graph::check_kernels(const Handle& handle, const TensorMap& pack, CheckReport& report) const {
  return examine_call(*state_, handle, pack, inspect::check_kernels, report);
}

Status Graph::check_kernels(const Handle& handle, const UidMap& pack, CheckReport& report) const {
  return examine_call(*state_, handle, pack, inspect::check_kernels, report);
}

Status Graph::trace(const Handle& handle, const TensorMap& pack, const std::string& folder,
                    std::vector<TracedTensor>& files) const {
  return trace_call(*state_, handle, pack, folder, files);
}

Status Graph::trace(const Handle& handle, const UidMap& pack, const std::string& folder,
                    std::vector<TracedTensor>& files) const {
  return trace_call(*state_, handle, pack, folder, files);
}

}  // namespace opgraph
