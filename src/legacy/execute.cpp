// Running a plan on a variant pack.
#include "api/boundary.h"
#include "api/handle.h"
#include "core/log.h"
#include "inspect/standing_observer.h"
#include "legacy/descriptor.h"
#include "legacy/listing.h"
#include "runtime/compilation.h"

namespace opgraph::legacy {
namespace {

using runtime::Call;
using runtime::Executable;

thread_local std::string failure_message;

void* buffer_of(const PackDescriptor& pack, int64_t id) {
  std::optional<void*> buffer;
  for (size_t entry = 0; entry < pack.ids.size(); ++entry) {
    if (pack.ids[entry] != id) continue;
    if (buffer && *buffer != pack.pointers[entry]) {
      fail(ErrorCode::INVALID_VARIANT_PACK, "the variant pack has two buffers for tensor ", id_label(id));
    }
    buffer = pack.pointers[entry];
  }
  if (!buffer) fail(ErrorCode::INVALID_VARIANT_PACK, "the variant pack has no buffer for tensor ", id_label(id));
  return *buffer;
}

/// Calls `action(executable, call)`.
template <class Action>
Status with_call(const Handle& handle, const Descriptor* plan, const Descriptor* pack, const Action& action) {
  Status status = api::guarded(ErrorCode::GRAPH_EXECUTION_FAILED, [&] {
    const PlanChoice& choice = finalized<PlanDescriptor>(plan, "the plan").choice;
    const auto& buffers = finalized<PackDescriptor>(pack, "the variant pack");
    std::vector<void*> pointers;
    pointers.reserve(choice.listing->argument_ids.size());
    for (const int64_t id : choice.listing->argument_ids) pointers.push_back(buffer_of(buffers, id));
    action(executable_of(choice), Call{HandleAccess::queue(handle), pointers, buffers.workspace});
  });
  if (status.is_bad()) {
    failure_message = status.err_msg;
    log_line(LogLevel::INFO, status.err_msg);
  }
  return status;
}

}  // namespace

void PackDescriptor::complete() {
  if (ids.size() == pointers.size()) return;
  fail(ErrorCode::INVALID_VARIANT_PACK, "the variant pack has ", pointers.size(), " pointers but ", ids.size(), " ids");
}

std::string PackDescriptor::describe() const { return concat("variant pack for the tensors ", ids); }

Status execute(const Handle& handle, const Descriptor* plan, const Descriptor* pack) {
  return with_call(handle, plan, pack, [](const Executable& executable, Call call) {
    call.observer = inspect::standing_observer();
    executable.execute(call);
  });
}

Status measure(const Handle& handle, const Descriptor* plan, const Descriptor* pack, float& milliseconds) {
  return with_call(handle, plan, pack, [&](const Executable& executable, const Call& call) {
    milliseconds = static_cast<float>(executable.measure(call) / 1000);
  });
}

Status populate_cuda_graph(const Handle& handle, const Descriptor* plan, const Descriptor* pack, CUgraph_st* graph) {
  return with_call(handle, plan, pack, [&](const Executable& executable, const Call& call) {
    executable.populate_cuda_graph(call, graph);
  });
}

Status update_cuda_graph(const Handle& handle, const Descriptor* plan, const Descriptor* pack, CUgraph_st* graph) {
  return with_call(handle, plan, pack,
                   [&](const Executable& executable, const Call& call) { executable.update_cuda_graph(call, graph); });
}

const std::string& last_failure() { return failure_message; }

}  // namespace opgraph::legacy
